"""SB3's own tests, from its source package, with our classes in DQN's and A2C's place."""

import os
import re
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest
import stable_baselines3

TOPICS = "save_load", "predict", "spaces", "dict_env", "callbacks", "logger", "deterministic"


@pytest.mark.slow
def test_the_dqn_and_a2c_cases_pass(tmp_path):
    wanted = f"stable-baselines3=={stable_baselines3.__version__}"
    download = "pip", "download", "--no-deps", "--no-build-isolation", "--no-binary=stable-baselines3", wanted
    subprocess.run([sys.executable, "-m", *download], cwd=tmp_path, check=True)
    with tarfile.open(next(tmp_path.glob("*.tar.gz"))) as archive:
        for name in archive.getnames():
            if name.endswith(tuple(f"/tests/test_{topic}.py" for topic in TOPICS)):
                (tmp_path / Path(name).name).write_bytes(archive.extractfile(name).read())
    command = [sys.executable, "-m", "pytest", "-q", "-p", "in_sb3s_place"]
    environment = {**os.environ, "PYTHONPATH": str(Path(__file__).parent)}
    result = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout
    assert int(re.search(r"(\d+) passed", result.stdout)[1]) >= 70
