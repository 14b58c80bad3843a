"""The command line as a user has it: in a new venv, far from the checkout, with nothing but the extra."""

import os
import subprocess
import sys
from functools import partial
from pathlib import Path

import imageio_ffmpeg
import pytest

from sb3_treegen import HaarSarsa, TreeGenA2C, TreeGenDQN

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
ALGORITHMS = {"treegen_dqn": TreeGenDQN, "treegen_a2c": TreeGenA2C, "haar_sarsa": HaarSarsa}
ENVS = {"CartPole-v0": "", "Ramp-v0": "--gym-packages ramp"}
ENVIRONMENT = {**os.environ, "PYTHONPATH": "", "SDL_VIDEODRIVER": "dummy"}
RAMP = """
import gymnasium as gym
import numpy as np

class Ramp(gym.Env):
    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}
    observation_space, action_space = gym.spaces.Box(0, 1, (1,)), gym.spaces.Discrete(2)

    def __init__(self, render_mode=None):
        self.render_mode = render_mode

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.place = self.np_random.uniform(0, 0.2, 1).astype(np.float32)
        return self.place, {}

    def step(self, action):
        self.place = (self.place + (0.1 if action else -0.1)).clip(0, 1)
        return self.place, -1.0, bool(self.place[0] == 1), False, {}

    def render(self):
        return np.full((32, 32, 3), 255 * self.place[0], np.uint8)

gym.register("Ramp-v0", Ramp, max_episode_steps=30)
"""


@pytest.fixture(scope="module", params=["wheel", "git"])
def script(request, tmp_path_factory):
    """The console script of the last commit."""
    folder = tmp_path_factory.mktemp(request.param)
    call = partial(subprocess.run, cwd=folder, env=ENVIRONMENT, check=True)
    call([sys.executable, "-m", "venv", folder])
    pip, source = folder / "bin/pip", f"git+file://localhost{ROOT}"
    if request.param == "wheel":
        call([pip, "wheel", "--no-deps", source])
        source = next(folder.glob("*.whl")).as_uri()
    call([pip, "install", "--quiet", f"sb3_treegen[zoo] @ {source}"])
    return folder / "bin/sb3_treegen"


@pytest.mark.parametrize("env", ENVS)
@pytest.mark.parametrize("algo", ALGORITHMS)
def test_it_trains_resumes_is_enjoyed_records_and_is_tuned(script, algo, env, tmp_path):
    def run(line):
        command = [script, *f"{line} --algo {algo} --env {env} {ENVS[env]}".split()]
        return subprocess.check_output(command, cwd=tmp_path, env=ENVIRONMENT, text=True)

    (tmp_path / "ramp.py").write_text(RAMP)
    files = [tmp_path / f"logs/{algo}/{env}_{number}/{env}.zip" for number in (1, 2)]
    run("train -n 256 --progress --tensorboard-log board")
    run(f"train -n 64 --trained-agent {files[0]}")
    first, second = map(ALGORITHMS[algo].load, files)
    assert second._n_updates == first._n_updates + 64 > 64
    assert "Episode Reward" in run("enjoy --no-render -n 200")
    run("record_video -n 10 -o films")
    assert imageio_ffmpeg.count_frames_and_secs(next(tmp_path.glob("films/*.mp4")))[0] >= 10
    assert "Number of finished trials:  2" in run("train -n 200 --optimize --n-trials 2 --eval-episodes 1")
    assert list(tmp_path.glob(f"logs/{algo}/report_*.csv"))
