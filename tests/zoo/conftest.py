import sys

import gymnasium as gym
import pytest

from sb3_treegen.__main__ import main

# The zoo patches TimeLimit when it is imported, and the other tests must see Gymnasium's own.
HOLDERS = gym.wrappers, gym.wrappers.common, gym.envs.registration
TIME_LIMIT = gym.wrappers.TimeLimit


@pytest.fixture(autouse=True)
def zoo():
    import rl_zoo3.gym_patches

    for holder in HOLDERS:
        holder.TimeLimit = rl_zoo3.gym_patches.PatchedTimeLimit
    yield rl_zoo3
    for holder in HOLDERS:
        holder.TimeLimit = TIME_LIMIT


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs a command line in an empty folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")

    def command(line, *flags):
        monkeypatch.setattr(sys, "argv", ["sb3_treegen", *line.split(), *flags])
        main()

    return command
