"""Times calls that take turns."""

import time
import timeit
from collections.abc import Callable, Sequence
from statistics import median


def microseconds(
    calls: Sequence[Callable[[], object]], clock: Callable[[], float] = time.process_time, rounds: int = 9
) -> list[float]:
    """The median time of each call, over rounds of about 20 ms each, after four calls that warm it up."""
    numbers = []
    for call in calls:
        once = min(timeit.repeat(call, number=1, repeat=4))
        numbers.append(max(int(0.02 / once), 1))
    times = [
        [timeit.timeit(call, number=n, timer=clock) / n for call, n in zip(calls, numbers, strict=True)]
        for _ in range(rounds)
    ]
    return [1e6 * median(x) for x in zip(*times, strict=True)]
