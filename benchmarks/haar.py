"""The speed and memory of the Haar tree, beside its peers: ``python -m benchmarks.haar``."""

import argparse
import resource
import time
from collections.abc import Callable, Iterator
from functools import partial
from statistics import median
from typing import Any

import numpy as np
import torch as th
from stable_baselines3 import DQN
from stable_baselines3.common.env_util import make_vec_env
from threadpoolctl import threadpool_limits
lazy import swiftsarsa

from benchmarks import cmac
from benchmarks.results import markdown
from benchmarks.timing import microseconds
from sb3_treegen import HaarSarsa, HaarTD
from sb3_treegen.envs import PUDDLE_WORLD, SUTTON_ACROBOT
from sb3_treegen.haar.learning import Steps
from sb3_treegen.sarsa import PAPER_SETTINGS

Row = tuple[Any, ...]
_ON_THE_ACROBOT = {**PAPER_SETTINGS, "learning_rate": 0.2, "beta": 0.9}


def seconds(call: Callable[[], object]) -> float:
    start = time.process_time()
    call()
    return time.process_time() - start


def in_turns(setups: dict[str, Any], n_steps: int, rounds: int) -> Iterator[Row]:
    """The median microseconds a step of each contestant, whose setup returns the call to time."""
    times = [[seconds(setup()) for setup in setups.values()] for _ in range(rounds + 1)][1:]
    for name, own in zip(setups, zip(*times, strict=True), strict=True):
        yield name, f"{1e6 * median(own) / n_steps:.2f}"


def loop(n_steps: int = 10_000) -> Iterator[Row]:
    def at_random() -> Callable[[], object]:
        env, actions = make_vec_env("CartPole-v1"), np.random.default_rng(0).integers(2, size=(n_steps, 1))
        env.reset()
        return lambda: all(map(env.step, actions))

    def agent(**settings: Any) -> Callable[[], object]:
        return partial(HaarSarsa(make_vec_env("CartPole-v1"), seed=0, **settings).learn, n_steps)

    yield "CartPole", "µs a step"
    setups = {"random actions, drawn beforehand": at_random, "single tree": partial(agent, **PAPER_SETTINGS)}
    yield from in_turns({**setups, "default forest": agent}, n_steps, rounds=15)


def acrobot_steps(n_steps: int) -> Steps:
    """What the paper's agent meets while it learns."""
    agent = HaarSarsa(SUTTON_ACROBOT, seed=0, **_ON_THE_ACROBOT)
    forest, rows = agent.policy.forest, []
    learn_one = forest.learn_one

    def record(rule: tuple, step: tuple, *settings: float) -> int:
        action = learn_one(rule, step, *settings)
        rows.append((step[0][0], step[1], step[2], step[3][0], action, *step[4:]))
        return action

    forest.learn_one = record  # type: ignore[assignment]
    agent.learn(n_steps)
    return Steps(*map(np.array, zip(*rows, strict=True)))


def update() -> Iterator[Row]:
    steps, counts = acrobot_steps(100_000), (2_000, 20_000, 100_000)
    yield "µs an update, over the first", *(f"{count:,} steps" for count in counts)
    for rows in zip(*(updates(Steps(*(x[:count] for x in steps))) for count in counts), strict=True):
        yield rows[0][0], *(figure for _, figure in rows)


def updates(steps: Steps) -> Iterator[Row]:
    n_steps, tilings = len(steps.points), cmac.for_acrobot(np.random.default_rng(0))
    n_tiles, tiles = int(tilings.starts[-1]), np.empty((n_steps, 48), np.int64)
    for point, found in zip(steps.next_points, tiles, strict=True):
        cmac.find_tiles(tilings, point, found)
    columns = steps.actions, steps.rewards, steps.next_actions, steps.terminations, tiles
    rows = list(
        zip(steps.points[:, None], steps.next_points[:, None], *(x.tolist() for x in columns), strict=True)
    )

    def tree(one_by_one: bool) -> Callable[[], object]:
        agent = HaarSarsa(SUTTON_ACROBOT, **_ON_THE_ACROBOT)
        forest, rule = agent.policy.forest, agent._rule()
        plain_rule = tuple(rule)

        def step_by_step() -> None:
            for point, next_point, action, reward, _, ends, _ in rows:
                forest.learn_one(plain_rule, (point, action, reward, next_point, ends, ends), 0.2, 0.5, 0.1)

        return step_by_step if one_by_one else partial(forest.learn_many, rule, steps, 0.2)

    def swift() -> Callable[[], object]:
        learner = swiftsarsa.SwiftSarsaBinaryFeatures(
            n_tiles, 3, cmac.LAM, 0.2 / 48, 1e-3, 0.2, 0.999, 0.01, 1e-8
        )

        def step_by_step() -> None:
            for _, _, _, reward, next_action, ends, features in rows:
                learner.get_action_values(features)
                learner.learn(features, reward, 1.0 - ends, next_action)

        return step_by_step

    setups = {
        "single tree, in a compiled loop": partial(tree, False),
        "CMAC, in a compiled loop": lambda: partial(cmac.learn_many, cmac.make(tilings, 3, 0.2), steps),
        "single tree, called from Python": partial(tree, True),
        "swiftsarsa, called from Python with its tiles ready": swift,
    }
    yield from in_turns(setups, n_steps, rounds=7)


def long_run(window: int = 50_000) -> Iterator[Row]:
    """A step's cost is also given against the env's own, timed next, since a machine's speed drifts."""
    agent, env = HaarSarsa(PUDDLE_WORLD, seed=0, **PAPER_SETTINGS), make_vec_env(PUDDLE_WORLD)
    td, rng = HaarTD(2, max_nodes=agent.max_nodes), np.random.default_rng(0)
    env.reset()

    def advance(n_steps: int) -> tuple[float, float]:
        walk = (0.05 * rng.normal(size=(n_steps + 1, 2))).cumsum(0) % 1
        learn = partial(agent.learn, n_steps, log_interval=None, reset_num_timesteps=False)
        return seconds(learn), seconds(partial(td.update, walk[:-1], walk[1:, 0], walk[1:]))

    advance(1)
    HaarTD(max_nodes=3).update([0.1, 0.2, 0.3], 0, [0.1, 0.2, 0.3])
    yield "steps", "nodes", "peak MB", "HaarSarsa, µs", "the env alone, µs", "HaarTD, µs"
    for total in (100_000, 300_000, 1_000_000, 10_000_000):
        while agent.num_timesteps < total - window:
            advance(min(window, total - window - agent.num_timesteps))
        sarsa, prediction = advance(window)
        alone = seconds(lambda: all(map(env.step, rng.integers(4, size=(window, 1)))))
        megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
        times = (f"{1e6 * x / window:.2f}" for x in (sarsa, alone, prediction))
        yield f"{total:,}", f"{agent.policy.forest.n_nodes:,}", megabytes, *times


def calls() -> Iterator[Row]:
    rng = np.random.default_rng(0)
    td, points = HaarTD(2), rng.random((20_000, 2))
    td.update(points, 1.0, points)
    ours, stock = (
        HaarSarsa("CartPole-v1", seed=0).learn(10_000),
        DQN("MlpPolicy", "CartPole-v1", device="cpu"),
    )
    yield "points", "HaarTD.value", "HaarTD.update", "HaarSarsa.predict", "DQN.predict"
    for count in (1, 16, 1_000):
        x, seen = points[:count].squeeze(), rng.normal(0, 0.05, (count, 4)).squeeze()
        predicts = (partial(agent.predict, seen, deterministic=True) for agent in (ours, stock))
        times = microseconds([partial(td.value, x), partial(td.update, x, 1.0, x), *predicts])
        yield f"{count:,}", *(f"{x:,.0f}" for x in times)


def main() -> None:
    tables = {table.__name__: table for table in (loop, update, long_run, calls)}
    parser = argparse.ArgumentParser(prog="python -m benchmarks.haar", description=__doc__)
    parser.add_argument("table", choices=tables)
    table: Any = tables[parser.parse_args().table]
    th.set_num_threads(1)
    threadpool_limits(1)
    print(markdown(list(table())))


if __name__ == "__main__":
    main()
