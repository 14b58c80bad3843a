"""Bad envs, bad arguments, interruptions, damaged files and a read-only install."""

import io
import itertools
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch as th
from gymnasium import spaces
from stable_baselines3 import PPO

import sb3_treegen
from sb3_treegen import HaarSarsa, Planner, TreeGenDQN
from tests.worlds import ALGORITHMS, ALL, Scripted, any_agent

PACKAGE = Path(sb3_treegen.__file__).parent
SPACE = spaces.Dict(x=spaces.Box(-1, 1, (2,)), y=spaces.MultiDiscrete([2, 3]))
FAULTS = {
    "NaN or infinite observation": lambda obs, reward, env: (obs | {"x": obs["x"] * np.inf}, reward),
    "NaN or infinite reward": lambda obs, reward, env: (obs, np.nan),
    "3.0 is outside": lambda obs, reward, env: (obs | {"y": np.array([0, 3])}, reward),
    "forbids every action": lambda obs, reward, env: (env.mask.fill(False) or obs, reward),
    r"action_masks\(\) has shape": lambda obs, reward, env: (setattr(env, "mask", [True]) or obs, reward),
}


class Faulty(Scripted):
    fault = None

    def step(self, action):
        observation, reward, *_ = super().step(action)
        return (
            *(self.fault(observation, reward, self) if self.fault else (observation, reward)),
            False,
            False,
            {},
        )


def learned(model):
    return {name: x.clone() for name, x in model.policy.state_dict().items()}


@pytest.mark.parametrize("algorithm", ALL)
@pytest.mark.parametrize("cause", FAULTS)
def test_an_envs_fault_is_named_before_anything_learned_is_touched(algorithm, cause):
    model = any_agent(algorithm, env := Faulty(SPACE, spaces.Discrete(3), masked=True)).learn(40)
    before, env.fault = learned(model), FAULTS[cause]
    with pytest.raises(ValueError, match=cause):
        model.learn(40, reset_num_timesteps=False)
    th.testing.assert_close(learned(model), before, rtol=0, atol=0)
    env.fault = None
    assert model.learn(8, reset_num_timesteps=False).num_timesteps == 48


@pytest.mark.parametrize("algorithm", ALL)
def test_a_nan_at_the_first_reset_is_named(algorithm):
    env = gym.wrappers.TransformObservation(gym.make("CartPole-v1"), lambda x: x * np.nan, None)
    with pytest.raises(ValueError, match="NaN or infinite observation at its reset"):
        any_agent(algorithm, env).learn(8)


@pytest.mark.parametrize(
    ("observation", "cause"),
    [
        ({"x": [0, 0]}, r"dict of \['x', 'y'\], not \['x'\]"),
        (np.zeros(4), "not ndarray"),
        ({"x": [0], "y": [0, 0]}, r"'x' has shape \(1,\)"),
        ({"x": [[0, 0]] * 2, "y": [[0, 0]] * 3}, "different sizes"),
        ({"x": [0, 0], "y": [0, 0.5]}, "0.5 is outside"),
    ],
)
def test_a_bad_dict_is_named(observation, cause):
    with pytest.raises(ValueError, match=cause):
        HaarSarsa(Scripted(SPACE, spaces.Discrete(2))).predict(observation)


@pytest.mark.parametrize("algorithm", ALL)
def test_an_unknown_argument_is_answered_with_the_nearest(algorithm):
    model = any_agent(algorithm, "CartPole-v1")
    model.save(file := io.BytesIO())
    for call, meant in (
        (lambda: algorithm("CartPole-v1", gama=0.9), "gamma"),
        (lambda: algorithm.load(file, gama=0.9), "gamma"),
        (lambda: model.learn(timesteps=9), "total_timesteps"),
        (lambda: Planner(model, dept=3), "depth"),
    ):
        with pytest.raises(ValueError, match=f"The nearest is '{meant}'"):
            call()


def interrupt(call, line):
    """Ctrl-C before that line of ours. Return whether the call got so far."""
    lines = itertools.count()

    def trace(frame, event, _):
        if event == "line" and next(lines) == line:
            raise KeyboardInterrupt
        return trace if frame.f_code.co_filename.startswith(str(PACKAGE)) else None

    earlier = sys.gettrace()
    sys.settrace(trace)
    try:
        call()
    except KeyboardInterrupt:
        return True
    finally:
        sys.settrace(earlier)
    return False


@pytest.mark.parametrize(("algorithm", "stride"), list(zip(ALL, (61, 73, 13), strict=True)))
def test_ctrl_c_at_any_line_leaves_a_model_that_saves_and_resumes(algorithm, stride):
    def make():
        return Scripted(SPACE, spaces.Discrete(3), masked=True, length=3)

    settings = {"learning_starts": 4} | ({} if algorithm is TreeGenDQN else {"n_steps": 3})
    any_agent(algorithm, make(), **settings).learn(12)  # so that the compiler is not what is traced
    for line in itertools.count(0, stride):
        model = any_agent(algorithm, make(), **settings)
        if not interrupt(lambda model=model: model.learn(7), line):
            break
        model.save(file := io.BytesIO())
        loaded = algorithm.load(file, make())
        if algorithm in ALGORITHMS:
            model.save_replay_buffer(file := io.BytesIO())
            file.seek(0)
            loaded.load_replay_buffer(file)
        for agent in (model, loaded):
            assert agent.learn(6, reset_num_timesteps=False)._n_updates
            assert all(x.isfinite().all() for x in agent.policy.parameters())
    assert line > 30 * stride


def test_a_killed_save_leaves_the_earlier_file_whole(tmp_path):
    HaarSarsa("CartPole-v1").save(path := tmp_path / "agent.zip")
    before = path.read_bytes()
    script = (
        "import os, torch; from sb3_treegen import HaarSarsa\n"
        "torch.save = lambda *_: os.kill(os.getpid(), 9)\n"
        f"HaarSarsa('Acrobot-v1').save({str(path)!r})"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == -9
    assert path.read_bytes() == before


@pytest.mark.parametrize("cls", ALL)
def test_damaged_weights_are_not_set(cls, tmp_path):
    (agent := any_agent(cls, "CartPole-v1")).save(path := tmp_path / "agent.zip")
    with zipfile.ZipFile(path) as archive:
        weights = archive.read("policy.pth")
    content = bytearray(path.read_bytes())
    content[content.index(weights) + len(weights) // 2] ^= 1
    path.write_bytes(content)
    with pytest.raises(ValueError, match=r"policy\.pth fails its checksum"):
        agent.set_parameters(path)


@pytest.mark.parametrize("in_planner", [False, True])
def test_code_that_another_python_saved_must_be_passed_again(in_planner, tmp_path, monkeypatch):
    agent = HaarSarsa("CartPole-v1", learning_rate=lambda _: 0.1)
    saved, path = Planner(agent) if in_planner else agent, tmp_path / "agent.zip"
    saved.save(path)
    type(saved).load(path)
    with monkeypatch.context() as earlier:
        earlier.setattr("platform.python_version", lambda: "3.11.7")
        saved.save(path)
    with pytest.raises(ValueError, match=r"Another version of Python.*custom_objects=\{'learning_rate': "):
        type(saved).load(path)
    loaded = type(saved).load(path, custom_objects={"learning_rate": lambda _: 0.3})
    assert (loaded.agent if in_planner else loaded).lr_schedule(1) == 0.3


@pytest.mark.parametrize("cls", [*ALL, Planner])
def test_a_damaged_or_foreign_file_is_named(cls, tmp_path):
    agent = any_agent(HaarSarsa if cls is Planner else cls, "CartPole-v1")
    (Planner(agent) if cls is Planner else agent).save(path := tmp_path / "agent.zip")
    whole, middle = path.read_bytes(), path.stat().st_size // 2
    with zipfile.ZipFile(other := io.BytesIO(), "w") as archive:
        archive.writestr("notes.txt", "hello")
    for content in (
        b"",
        whole[:middle],
        whole[:middle] + bytes(500 * [7]) + whole[middle + 500 :],
        other.getvalue(),
    ):
        path.write_bytes(content)
        with pytest.raises(ValueError, match=r"agent\.zip (is cut short, damaged|was not saved)"):
            cls.load(path)
    PPO("MlpPolicy", "CartPole-v1", device="cpu").save(path)
    with pytest.raises(ValueError, match="not saved by"):
        cls.load(path)


def test_a_cut_replay_buffer_is_named_and_the_agents_own_is_kept(tmp_path):
    model = any_agent(TreeGenDQN, "CartPole-v1").learn(10)
    model.save_replay_buffer(path := tmp_path / "replay.pkl")
    path.write_bytes(path.read_bytes()[:-200])
    for read in (model.load_replay_buffer, model.learn_offline):
        with pytest.raises(ValueError, match=r"replay\.pkl is cut short"):
            read(path)
    assert model.replay_buffer.n_transitions == 10


def test_it_runs_where_nothing_can_be_written(tmp_path):
    """Permissions do not stop root, so a file stands wherever a cache would need a folder."""
    copy = shutil.copytree(PACKAGE, tmp_path / "sb3_treegen", ignore=shutil.ignore_patterns("__pycache__"))
    for package in copy.rglob("__init__.py"):
        package.with_name("__pycache__").touch()
    nowhere = dict.fromkeys(("HOME", "XDG_CACHE_HOME"), str(copy / "__pycache__"))
    script = "import sb3_treegen as s; print(s.__file__, s.HaarSarsa('CartPole-v1').learn(250)._n_updates)"
    environment = {**os.environ, **nowhere, "NUMBA_CACHE_DIR": ""}
    output = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, env=environment, text=True)
    assert output.split() == [str(copy / "__init__.py"), "250"]
    assert not list(tmp_path.rglob("*.nbi"))
