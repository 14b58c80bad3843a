"""The peer on grid worlds, and one of those."""

from typing import Any

import gymnasium as gym
import numpy as np
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.policies import BasePolicy

PENALTIES = "PenaltyGrid-v0"
_MAP = ("S..~~..", ".#.~~#.", ".#...#.", ".###.#.", "..X..#.", "#.##X#.", ".....~G")
_PAY = {"S": -1.0, ".": -1.0, "~": -6.0, "X": -50.0, "G": 20.0}


class PenaltyGrid(gym.Env):
    """Steps cost 1 and mud 6. A trap costs 50 and the goal pays 20, and either ends the episode."""

    observation_space, action_space = gym.spaces.Discrete(49), gym.spaces.Discrete(4)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[int, dict]:
        super().reset(seed=seed)
        self.cell = 0
        return self.cell, {}

    def step(self, action: int) -> tuple[int, float, bool, bool, dict]:
        row, column = np.add(divmod(self.cell, 7), ((0, -1), (1, 0), (0, 1), (-1, 0))[action]).clip(0, 6)
        if _MAP[row][column] != "#":
            self.cell = int(7 * row + column)
        ground = "".join(_MAP)[self.cell]
        return self.cell, _PAY[ground], ground in "XG", False, {}


gym.register(PENALTIES, f"{__name__}:PenaltyGrid", max_episode_steps=100)


class OptimisticQLearning(BaseAlgorithm):
    """At its best for a world without chance: a step size of 1, and no random actions but to break ties.

    :param optimism: Every value at first, which is the largest reward that the env has.
    """

    def __init__(self, env: gym.Env, optimism: float, seed: int) -> None:
        super().__init__(BasePolicy, env, 1.0, device="cpu", seed=seed)
        self.optimism = optimism
        self._setup_model()

    def _setup_model(self) -> None:
        sizes = [gym.spaces.flatdim(space) for space in (self.observation_space, self.action_space)]
        self.values, self.rng = np.full(sizes, self.optimism), np.random.default_rng(self.seed)

    def predict(self, observation: Any, *_: Any, **__: Any) -> tuple[np.ndarray, None]:
        return self.values[observation].argmax(-1), None

    def learn(self, total_timesteps: int, callback: Any = None, *_: Any, **__: Any) -> Any:
        callback = self._setup_learn(total_timesteps, callback)[1]
        assert self.env
        state = np.asarray(self._last_obs).item()
        while self.num_timesteps < total_timesteps:
            action = self.rng.choice(np.flatnonzero(self.values[state] == self.values[state].max()))
            seen, (reward,), (done,), (info,) = self.env.step(np.array([action]))
            goes_on, after = not done or info["TimeLimit.truncated"], np.asarray(seen).item()
            following = self.values[info.get("terminal_observation", after)].max()
            self.values[state, action], state = reward + 0.99 * goes_on * following, after
            self.num_timesteps += 1
            if not callback.on_step():
                break
        return self
