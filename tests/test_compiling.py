import os
import subprocess
import sys

PROGRAM = """
import numpy as np
from sb3_treegen.spaces import Statistics
Statistics(1).update(np.zeros((1, 1)))
Statistics(1).update(np.zeros((1, 1), np.float32))
"""


def test_a_first_run_says_once_that_it_compiles_and_a_later_one_says_nothing(tmp_path):
    settings = {"env": os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}, "capture_output": True, "text": True}
    runs = [subprocess.run([sys.executable, "-c", PROGRAM], check=True, **settings) for _ in range(2)]
    assert [run.stderr.count("is compiling its kernels") for run in runs] == [1, 0]
