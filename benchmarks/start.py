"""CPU seconds from a new process to its first update: ``python -m benchmarks.start``."""

import os
import subprocess
import sys
import tempfile
from statistics import median

from benchmarks.results import markdown

_PROGRAMS = {
    "DQN": "from stable_baselines3 import DQN; DQN('MlpPolicy', 'CartPole-v1').learn(120)",
    **{
        name: f"from sb3_treegen import {name}; {name}('CartPole-v1').learn({steps})"
        for name, steps in {"TreeGenDQN": 120, "TreeGenA2C": 120, "HaarSarsa": 1_020}.items()
    },
}


def seconds(program: str, cache: str) -> float:
    timed = f"{program}; import time; print(time.process_time())"
    settings = os.environ | {"NUMBA_CACHE_DIR": cache, "OMP_NUM_THREADS": "1"}
    return float(subprocess.check_output([sys.executable, "-c", timed], env=settings))


def main() -> None:
    rows: list[tuple] = [("agent", "first run", "later runs", "DQN, in turns with those")]
    for name in list(_PROGRAMS)[1:]:
        with tempfile.TemporaryDirectory() as cache:
            first = seconds(_PROGRAMS[name], cache)
            turns = [[seconds(_PROGRAMS[x], cache) for x in (name, "DQN")] for _ in range(3)]
        rows.append((name, f"{first:.1f}", *(f"{median(x):.2f}" for x in zip(*turns, strict=True))))
    print(markdown(rows))


if __name__ == "__main__":
    main()
