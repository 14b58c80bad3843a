"""Small envs whose right answers are known, and agents that train on them in a moment."""

import copy

import gymnasium as gym
import numpy as np
import torch as th
from gymnasium import spaces

from sb3_treegen import HaarSarsa, TreeGenA2C, TreeGenDQN

ALGORITHMS = [TreeGenDQN, TreeGenA2C]
ALL = [*ALGORITHMS, HaarSarsa]


class Corridor(gym.Env):
    """Cells in a row. Every step costs 1, and the last cell ends the episode."""

    def __init__(self, cells=5, first_cell=0, first_action=0):
        self.observation_space = spaces.Discrete(cells, start=first_cell)
        self.action_space = spaces.Discrete(2, start=first_action)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cell = 0
        return self.observation_space.start, {}

    def step(self, action):
        assert action in self.action_space
        self.cell = max(self.cell + (1 if action > self.action_space.start else -1), 0)
        return (
            self.observation_space.start + self.cell,
            -1.0,
            self.cell == self.observation_space.n - 1,
            False,
            {},
        )


class Clock(gym.Env):
    """Shows the episode's number and the steps taken in it, so that any false transition stands out."""

    observation_space = spaces.Box(0, np.inf, (2,))
    action_space = spaces.Discrete(2)

    def __init__(self, length=7, terminates=False):
        self.length, self.terminates, self.episode = length, terminates, 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.episode, self.time = self.episode + 1, 0
        return np.array([self.episode, 0], np.float32), {}

    def step(self, action):
        self.time += 1
        ends = self.time == self.length
        observation = np.array([self.episode, self.time], np.float32)
        return observation, 1.0, ends and self.terminates, ends and not self.terminates, {}


class RandomMdp(gym.Env):
    """Random tables of next states, rewards, terminations and legal actions. Neither space starts at 0."""

    observation_space = spaces.Discrete(9, start=3)
    action_space = spaces.Discrete(3, start=-1)

    def __init__(self, seed=0, masked=False):
        rng = np.random.default_rng(seed)
        self.after, self.pays = rng.integers(9, size=(9, 3)), rng.normal(size=(9, 3))
        self.ends, self.masked = rng.random((9, 3)) < 0.15, masked
        self.legal = np.arange(3) != rng.integers(3, size=(9, 1)) if masked else np.ones((9, 3), bool)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = self.np_random.integers(9)
        return self.state + 3, {}

    def step(self, action):
        taken = self.state, action + 1
        self.state = self.after[taken]
        return self.state + 3, self.pays[taken], bool(self.ends[taken]), False, {}

    def dynamics(self, obs, actions):
        taken = obs.numpy() - 3, actions.numpy() + 1
        step = self.after[taken] + 3, self.pays[taken], self.ends[taken]
        return (*step, self.legal[self.after[taken]]) if self.masked else step

    def backed_up(self, q, gamma, backups):
        """``q [9, 3]`` after so many Bellman backups."""
        for _ in range(backups):
            q = self.pays + gamma * ~self.ends * np.where(self.legal, q, -np.inf).max(1)[self.after]
        return q


def quick(env="CartPole-v1", algorithm=TreeGenDQN, **settings):
    defaults = {"learning_starts": 20, "batch_size": 16, "depth": 4, "buffer_size": 2_000, "seed": 0}
    return algorithm(env, **{**defaults, **settings})


def stored(model):
    replay = model.replay_buffer
    return replay.transitions(replay.latest(replay.size()))


def assert_same_parameters(first, second):
    def tensors(model):
        return {name: x["state"] if "optimizer" in name else x for name, x in model.get_parameters().items()}

    th.testing.assert_close(tensors(first), tensors(second), rtol=0, atol=0)


class Scripted(gym.Env):
    """Shows random members of any space, and fails on an action outside its own or against its masks."""

    def __init__(self, observation_space, action_space, masked=False, length=9):
        self.observation_space, self.action_space = copy.deepcopy((observation_space, action_space))
        self.length, self.mask, self.taken = length, None, []
        if masked:
            self.action_masks = lambda: self.mask

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(int(self.np_random.integers(2**31)))
        self.time = 0
        return self.observe(), {}

    def observe(self):
        if hasattr(self, "action_masks"):
            groups = [self.np_random.permutation(n) <= self.np_random.integers(n) for n in self.choices()]
            self.mask = np.concatenate(groups)
        return self.observation_space.sample()

    def choices(self):
        space = self.action_space
        if isinstance(space, spaces.Box):
            return [3**space.low.size]
        if isinstance(space, spaces.MultiBinary):
            return [2] * space.n
        return space.nvec if space.shape else [space.n]

    def allows(self, action, mask):
        space = self.action_space
        if mask is None:
            return True
        if isinstance(space, spaces.Box):
            digits = np.rint(2 * (action - space.low) / (space.high - space.low)).astype(int).ravel()
            return mask[np.ravel_multi_index(digits, [3] * len(digits))]
        firsts = np.cumsum(self.choices()) - self.choices()
        return mask[firsts + action - getattr(space, "start", 0)].all()

    def step(self, action):
        assert action in self.action_space
        assert self.allows(action, self.mask)
        self.time += 1
        self.taken.append(action)
        reward, ends = self.np_random.normal(), self.np_random.random() < 0.05
        return self.observe(), reward, ends, self.time == self.length, {}


def any_agent(algorithm, env, **settings):
    if algorithm is HaarSarsa:
        return HaarSarsa(env, **{"learning_starts": 20, "seed": 0, **settings})
    return quick(env, algorithm, **settings)


class Catch(gym.Env):
    """A ball falls to a paddle in a picture of bytes, and pays 1 if it is caught and -1 if not."""

    action_space = spaces.Discrete(3)

    def __init__(self, zoom=1, pays=True):
        self.zoom, self.pays = zoom, pays
        self.observation_space = spaces.Box(0, 255, (6 * zoom, 5 * zoom, 1), np.uint8)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.height, self.column, self.paddle = 0, self.np_random.integers(5), 2
        return self.picture(), {}

    def picture(self):
        cells = np.zeros((6, 5, 1), np.uint8)
        cells[self.height, self.column] = cells[5, self.paddle] = 255
        return cells.repeat(self.zoom, 0).repeat(self.zoom, 1)

    def step(self, action):
        self.height, self.paddle = self.height + 1, np.clip(self.paddle + action - 1, 0, 4)
        ends = self.height == 5
        reward = self.pays * ends * (1.0 if self.paddle == self.column else -1.0)
        return self.picture(), reward, ends and self.pays, ends and not self.pays, {}


DEVICE_WORLDS = {
    "vectors": lambda: ("MlpPolicy", "CartPole-v1"),
    "cells": lambda: ("MlpPolicy", "FrozenLake-v1"),
    "masks": lambda: ("MlpPolicy", Scripted(spaces.Box(-1, 1, (3,)), spaces.Discrete(3), masked=True)),
    "images": lambda: ("CnnPolicy", Catch()),
}


def few_updates(world, algorithm, **settings):
    """On random steps, so that rounding cannot make two runs part ways. Small rates keep them close."""
    policy, env = DEVICE_WORLDS[world]()
    small = {"batch_size": 16, "depth": 4, "beam_width": 4, "buffer_size": 2_000, "learning_rate": 3e-4}
    model = algorithm(policy, env, trust=0.8, learning_starts=999, seed=0, **small, **settings).learn(96)
    for _ in range(6):
        model._learn_from_replay(2, 16)
    return model


def assert_plans_alike(model, reference):
    observations = stored(reference).observations.reshape(-1, *reference.observation_space.shape)
    masks = np.ones((len(observations), reference.action_space.n), bool)
    got, wanted = (x.plan(observations, masks).action_values for x in (model, reference))
    assert np.isclose(got, wanted, rtol=0, atol=0.02 * wanted.std()).mean() > 0.95
