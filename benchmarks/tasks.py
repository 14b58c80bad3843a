"""The benchmark tasks, and what counts as solving each."""

from collections.abc import Callable
from dataclasses import dataclass

import gymnasium as gym
import numpy as np
from gymnasium import wrappers

from benchmarks.maze import MAZE
from sb3_treegen.envs import PUDDLE_WORLD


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

    def make_env(self) -> gym.Env:
        env = gym.make(self.env_id)
        return self.wrapper(env) if self.wrapper else env


TASKS = {
    "cartpole": Task("CartPole-v1", 475, 6_000),
    "acrobot": Task("Acrobot-v1", -100, 10_000),
    "mountaincar": Task("MountainCar-v0", -110, 10_000),
    "pendulum3": Task("Pendulum-v1", -200, 2_000, three_torques),
    "pendulum": Task("Pendulum-v1", -200, 2_000),
    "lunarlander": Task("LunarLander-v3", 200, 50_000),
    "puddle": Task(PUDDLE_WORLD, -45, 2_000, lambda env: wrappers.TimeLimit(env, 200), episodes=20),
    "maze": Task(MAZE, -12, 2_000, episodes=20),
    "frozenlake": Task("FrozenLake-v1", None, 8_000, episodes=200),
    "noisy-cartpole": Task("CartPole-v1", None, 8_000, noisy_sensors),
    "slipping-cartpole": Task("CartPole-v1", None, 8_000, slipping_actions),
}
