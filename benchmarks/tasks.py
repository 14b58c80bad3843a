"""The benchmark tasks, and what counts as solving each."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import wrappers

from benchmarks.maze import MAZE
from benchmarks.tabular import PENALTIES
from sb3_treegen.envs import PUDDLE_WORLD

BREAKOUT = "MinAtar/Breakout-v1"
gym.register(
    BREAKOUT,
    "minatar.gym:BaseEnv",
    max_episode_steps=2_500,  # the game has no limit of its own
    kwargs={"game": "breakout", "use_minimal_action_set": True},
)


def three_torques(env: gym.Env) -> gym.Env:
    torques = np.array([[-2.0], [0.0], [2.0]], dtype=np.float32)
    return wrappers.TransformAction(env, lambda action: torques[action], gym.spaces.Discrete(3))


def noisy_sensors(env: gym.Env) -> gym.Env:
    def measure(state: np.ndarray) -> np.ndarray:
        return env.np_random.normal(state, [0.1, 0.2, 0.02, 0.2]).astype(np.float32)

    return wrappers.TransformObservation(env, measure, None)


def slipping_actions(env: gym.Env) -> gym.Env:
    def slip(action: int) -> int:
        return int(env.np_random.integers(2)) if env.np_random.random() < 0.2 else action

    return wrappers.TransformAction(env, slip, None)


class CostlyPushes(gym.Wrapper):
    """MountainCar that pays 1 at the goal, and nothing on the way but -0.002 for a push."""

    def step(self, action: int) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        observation, _, terminated, truncated, info = self.env.step(action)
        return observation, terminated - 0.002 * (action != 1), terminated, truncated, info


def other_units(env: gym.Env) -> gym.Env:
    """Each number gets a unit of its own and a far-off zero."""
    box = env.observation_space
    assert isinstance(box, gym.spaces.Box)
    units, zeros = np.resize([1e-4, 1e3, 0.05, 1e6], box.shape), np.resize([300, -1e7, 5e3, 0], box.shape)
    space = gym.spaces.Box(box.low * units + zeros, box.high * units + zeros, dtype=np.float64)
    return wrappers.TransformObservation(env, lambda x: x * units + zeros, space)


def cluttered(env: gym.Env) -> gym.Env:
    """Absurd bounds, a constant, and two numbers that are fresh noise at every step."""
    space = gym.spaces.Box(-1e30, 1e30, (gym.spaces.flatdim(env.observation_space) + 3,), np.float64)
    return wrappers.TransformObservation(env, lambda x: np.r_[x, 42, env.np_random.normal(size=2)], space)


def scaled_rewards(env: gym.Env, scale: float) -> gym.Env:
    return wrappers.TransformReward(env, lambda reward: scale * float(reward))


@dataclass(frozen=True)
class Task:
    """An env and the way that it is judged.

    :param threshold: The mean return that solves it. A noisy task has none, and is judged by its
        mean score over the second half of ``horizon``.
    :param horizon: The steps over which scores are followed, solved or not.
    :param episodes: Episodes in one evaluation.
    :param interval: The fewest steps between evaluations.
    """

    env_id: str
    threshold: float | None
    horizon: int
    wrapper: Callable[[gym.Env], gym.Env] | None = None
    episodes: int = 10
    interval: int = 500
    env_kwargs: dict[str, Any] = field(default_factory=dict)

    def make_env(self) -> gym.Env:
        env = gym.make(self.env_id, **self.env_kwargs)
        return self.wrapper(env) if self.wrapper else env


TASKS = {
    "cartpole": Task("CartPole-v1", 475, 6_000),
    "acrobot": Task("Acrobot-v1", -100, 10_000),
    "mountaincar": Task("MountainCar-v0", -110, 10_000),
    "pendulum3": Task("Pendulum-v1", -200, 2_000, three_torques),
    "pendulum": Task("Pendulum-v1", -200, 2_000),
    "lunarlander": Task("LunarLander-v3", 200, 50_000),
    "sparse-mountaincar": Task("MountainCar-v0", 0.7, 10_000, CostlyPushes),
    "breakout": Task(BREAKOUT, None, 100_000, episodes=50, interval=10_000),
    "puddle": Task(PUDDLE_WORLD, -45, 2_000, lambda env: wrappers.TimeLimit(env, 200), episodes=20),
    "maze": Task(MAZE, -12, 2_000, episodes=20),
    "frozenlake": Task("FrozenLake-v1", None, 8_000, episodes=200),
    "noisy-cartpole": Task("CartPole-v1", None, 8_000, noisy_sensors),
    "slipping-cartpole": Task("CartPole-v1", None, 8_000, slipping_actions),
    "lake4": Task("FrozenLake-v1", 1, 2_000, episodes=1, interval=25, env_kwargs={"is_slippery": False}),
    "lake8": Task("FrozenLake8x8-v1", 1, 4_000, episodes=1, interval=25, env_kwargs={"is_slippery": False}),
    "penalties": Task(PENALTIES, 4, 2_000, episodes=1, interval=25),
}
for _name, _scale in {"cartpole": 1e4, "acrobot": 1e3, "mountaincar": 1e-3}.items():
    _task = TASKS[_name]
    assert _task.threshold
    TASKS[f"{_name}-units"] = replace(_task, wrapper=other_units)
    TASKS[f"{_name}-rewards"] = replace(
        _task, threshold=_scale * _task.threshold, wrapper=partial(scaled_rewards, scale=_scale)
    )
    TASKS[f"{_name}-cluttered"] = replace(_task, wrapper=cluttered)
