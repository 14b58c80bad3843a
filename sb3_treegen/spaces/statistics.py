"""Running statistics of a stream of vectors."""

from typing import NamedTuple

import numpy as np

from sb3_treegen.compiling import jit
from sb3_treegen.nets import HostArrays


class Summary(NamedTuple):
    """The lowest value, the highest, the mean and the standard deviation of each column."""

    low: np.ndarray
    high: np.ndarray
    mean: np.ndarray
    deviation: np.ndarray

    @property
    def rms(self) -> np.ndarray:
        return np.hypot(self.mean, self.deviation)


class Statistics(HostArrays):
    """Keeps a :class:`Summary` of all rows seen, in which NaN stands for no value."""

    saved = ("low", "high", "means", "squares", "counts")

    def __init__(self, columns: int) -> None:
        super().__init__()
        self.low, self.high = np.full(columns, np.inf), np.full(columns, -np.inf)
        self.means, self.squares, self.counts = (np.zeros(columns) for _ in range(3))

    def update(self, rows: np.ndarray) -> None:
        """Take in ``rows [N, columns]``."""
        _welford(rows, self.low, self.high, self.means, self.squares, self.counts)

    def summary(self, columns: slice | np.ndarray) -> Summary:
        deviations = np.sqrt(self.squares[columns] / self.counts[columns])
        return Summary(self.low[columns], self.high[columns], self.means[columns], deviations)


@jit
def _welford(
    rows: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
    means: np.ndarray,
    squares: np.ndarray,
    counts: np.ndarray,
) -> None:
    """Squares about the running mean, which a far-off zero does not drown in rounding."""
    for row in range(len(rows)):
        for i in range(len(means)):
            value = rows[row, i]
            if not np.isnan(value):
                low[i], high[i] = min(low[i], value), max(high[i], value)
                counts[i] += 1
                offset = value - means[i]
                means[i] += offset / counts[i]
                squares[i] += offset * (value - means[i])
