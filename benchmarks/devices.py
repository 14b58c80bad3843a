"""Env steps a second in training, on the CPU and on a GPU: ``python -m benchmarks.devices``."""

import time
from collections.abc import Callable
from functools import partial

import gymnasium as gym
import numpy as np
from stable_baselines3 import DQN
from stable_baselines3.common.base_class import BaseAlgorithm

from benchmarks.results import markdown
from benchmarks.tasks import TASKS
from sb3_treegen import ImageExtractor, TreeGenDQN


def large_breakout() -> gym.Env:
    """In Atari's size: four channels of 80 by 80 bytes."""
    space = gym.spaces.Box(0, 255, (4, 80, 80), np.uint8)
    return gym.wrappers.TransformObservation(
        TASKS["breakout"].make_env(), lambda x: (x.T * np.uint8(255)).repeat(8, 1).repeat(8, 2), space
    )


def steps_a_second(agent: BaseAlgorithm, steps: int) -> float:
    agent.learn(steps)
    start = time.perf_counter()
    agent.learn(steps, reset_num_timesteps=False)
    return steps / (time.perf_counter() - start)


def main() -> None:
    """Stock DQN is on its defaults, but with our extractor and at its final exploration rate throughout."""
    rows: list[tuple] = [("observations", "device", "TreeGenDQN", "DQN")]
    worlds: list[tuple[str, Callable[[], gym.Env], str, str]] = [
        ("CartPole", TASKS["cartpole"].make_env, "MlpPolicy", "cpu"),
        ("CartPole", TASKS["cartpole"].make_env, "MlpPolicy", "cuda"),
        ("10 by 10 by 4", TASKS["breakout"].make_env, "CnnPolicy", "cuda"),
        ("80 by 80 by 4", large_breakout, "CnnPolicy", "cuda"),
    ]
    for name, make_env, policy, device in worlds:
        extractor = {"features_extractor_class": ImageExtractor} if policy == "CnnPolicy" else {}
        stock = partial(DQN, exploration_initial_eps=0.05, policy_kwargs=extractor)
        agents = (
            cls(policy, make_env(), buffer_size=50_000, seed=0, device=device) for cls in (TreeGenDQN, stock)
        )
        rows.append((name, device, *(f"{steps_a_second(x, 2_500):,.0f}" for x in agents)))
    print(markdown(rows))


if __name__ == "__main__":
    main()
