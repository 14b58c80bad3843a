"""Time each interface beside stock agents', in CPU µs on one thread: ``python -m benchmarks.calls TABLE``."""

import argparse
import io
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
import torch as th
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.env_util import make_vec_env
from threadpoolctl import threadpool_limits

from benchmarks.results import markdown
from benchmarks.timing import microseconds
from sb3_treegen import HaarFeaturesExtractor, HaarSarsa, Planner, TreeGenA2C, TreeGenDQN

SEARCHES = {"depth 5, beam 16": (5, 16), "depth 10, beam 8": (10, 8)}
_TRUST = 0.9  # fixed, since an agent that has none skips the search


class Drift(gym.Env):
    """A point that is pushed about and paid for staying near the origin. No default was chosen on it."""

    def __init__(self, size: int, n_actions: int) -> None:
        self.observation_space, self.action_space = (
            gym.spaces.Box(-9, 9, (size,)),
            gym.spaces.Discrete(n_actions),
        )
        self._pushes = np.random.default_rng(0).normal(0, 0.1, (n_actions, size)).astype(np.float32)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self._point, self._time = self.np_random.standard_normal(len(self._pushes.T), np.float32), 0
        return self._point, {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict]:
        self._point, self._time = 0.95 * self._point + self._pushes[action], self._time + 1
        return self._point, -float(self._point @ self._point), False, self._time == 100, {}

    def dynamics(self, obs: th.Tensor, actions: th.Tensor) -> tuple[np.ndarray, ...]:
        after = 0.95 * obs.numpy() + self._pushes[actions.numpy()]
        return after, -np.square(after).sum(1), np.zeros(len(after), bool)


def searches() -> list[tuple]:
    rows: list[tuple] = [("env", "observations", "search", "DQN.predict", "predict", "plan")]
    for env in ("CartPole-v1", "Acrobot-v1"):
        ours, stock = TreeGenDQN(env, trust=_TRUST, seed=0).learn(2_000), DQN("MlpPolicy", env, device="cpu")
        for count in (1, 16):
            seen = np.squeeze(ours.replay_buffer.observations[1_000 : 1_000 + count])
            for name, (ours.depth, ours.beam_width) in SEARCHES.items():
                predicts = (partial(agent.predict, seen, deterministic=True) for agent in (stock, ours))
                times = microseconds([*predicts, partial(ours.plan, seen)])
                rows.append((env, count, name, *(f"{x:.0f}" for x in times)))
    return rows


def _step_time(agent: Any, steps: int) -> float:
    start, done = time.process_time(), agent.num_timesteps
    agent.learn(steps, reset_num_timesteps=False)
    return 1e6 * (time.process_time() - start) / (agent.num_timesteps - done)


def _save_and_load(agent: Any) -> None:
    agent.save(file := io.BytesIO())
    type(agent).load(file)


def _interfaces(world: Callable[[], Drift], n_envs: int) -> dict[str, float]:
    known, extracted = world().dynamics, {"features_extractor_class": HaarFeaturesExtractor}
    makers: dict[str, Callable[..., Any]] = {
        "DQN": partial(DQN, device="cpu", buffer_size=10_000),
        "DQN with the extractor": partial(DQN, device="cpu", buffer_size=10_000, policy_kwargs=extracted),
        "PPO": partial(PPO, device="cpu", n_steps=256 // n_envs),
        "TreeGenDQN": partial(TreeGenDQN, trust=_TRUST),
        "TreeGenDQN with `dynamics`": partial(TreeGenDQN, trust=_TRUST, dynamics=known),
        "TreeGenA2C": partial(TreeGenA2C, trust=_TRUST),
        "HaarSarsa": HaarSarsa,
    }
    agents = {
        x: make("MlpPolicy", make_vec_env(world, n_envs), seed=0).learn(256) for x, make in makers.items()
    }
    times = {f"`learn`, a step: {name}": _step_time(agent, 256) for name, agent in agents.items()}
    planners = {
        "Planner with `dynamics`": Planner(agents["DQN"], dynamics=known),
        "Planner, fitted": Planner(agents["DQN"], seed=0).fit(world(), 500, 200),
    }
    seen = np.squeeze([world().reset(seed=seed)[0] for seed in range(n_envs)])
    calls: dict[str, Callable[[], object]] = {
        f"`predict`: {x}": partial(agent.predict, seen, deterministic=True)
        for x, agent in (agents | planners).items()
    }
    calls["`plan`: TreeGenDQN"] = partial(agents["TreeGenDQN"].plan, seen)
    calls |= {
        f"`save` and `load`: {x}": partial(_save_and_load, agents[x])
        for x in ("DQN", "TreeGenDQN", "HaarSarsa")
    }
    return times | dict(zip(calls, microseconds(list(calls.values()), rounds=3), strict=True))


def interfaces() -> list[tuple]:
    sizes = [(size, n_actions, n_envs) for size, n_actions in ((3, 2), (30, 9)) for n_envs in (1, 16)]
    columns = [_interfaces(partial(Drift, size, n_actions), n_envs) for size, n_actions, n_envs in sizes]
    header = (
        "",
        *(f"{size} numbers, {n_actions} actions, {n} env{'s' * (n > 1)}" for size, n_actions, n in sizes),
    )
    return [header, *((name, *(f"{x[name]:,.0f}" for x in columns)) for name in columns[0])]


def replay() -> list[tuple]:
    """A step of ``learn`` once so many transitions are stored, with the buffer's rescaling shared out."""
    agents, rescales = {}, []
    for stored in (10_000, 1_000_000):
        agent = TreeGenDQN(Drift(6, 3), trust=_TRUST, exploration_bonus=0, seed=0).learn(1_000)
        buffer = agent.replay_buffer
        for rows in (x for x in vars(buffer).values() if getattr(x, "ndim", 0) > 1):
            rows[:stored] = np.resize(rows[:1_000], rows[:stored].shape)
        buffer.pos, buffer.full = stored % buffer.buffer_size, stored == buffer.buffer_size
        agent.model_trainer._rescale_at, agents[stored] = 10**9, agent
        rescales += [
            x / (stored / 20) for x in microseconds([partial(agent.model_trainer._rescale, buffer)], rounds=1)
        ]
    steps = np.median([[_step_time(agent, 200) for agent in agents.values()] for _ in range(7)], 0)
    return [
        ("stored", "µs a step"),
        *((f"{x:,}", f"{y:.0f}") for x, y in zip(agents, steps + rescales, strict=True)),
    ]


def main() -> None:
    tables = {x.__name__: x for x in (searches, interfaces, replay)}
    parser = argparse.ArgumentParser("python -m benchmarks.calls", description=__doc__)
    parser.add_argument("table", choices=tables)
    th.set_num_threads(1)
    threadpool_limits(1)
    print(markdown(tables[parser.parse_args().table]()))


if __name__ == "__main__":
    main()
