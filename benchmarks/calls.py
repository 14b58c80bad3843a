"""Time ``predict`` and ``plan`` beside stock DQN's ``predict``: ``python -m benchmarks.calls``."""

import time
import timeit
from collections.abc import Callable
from functools import partial
from statistics import median

import numpy as np
import torch as th
from stable_baselines3 import DQN
from stable_baselines3.common.type_aliases import PolicyPredictor
from threadpoolctl import threadpool_limits

from benchmarks.dynamics import DYNAMICS
from benchmarks.results import markdown
from benchmarks.tasks import TASKS
from sb3_treegen import Planner, TreeGenA2C, TreeGenDQN

SEARCHES = {"depth 5, beam 16": (5, 16), "depth 10, beam 8": (10, 8)}


def microseconds(calls: list[Callable[[], object]], number: int) -> list[float]:
    """The median CPU time of each call, over rounds in which they take turns."""
    rounds = [
        [timeit.timeit(call, number=number, timer=time.process_time) for call in calls] for _ in range(15)
    ]
    return [1e6 * median(times) / number for times in zip(*rounds, strict=True)]


def searches() -> str:
    rows: list[tuple] = [("env", "observations", "search", "DQN.predict", "predict", "plan")]
    for env in ("CartPole-v1", "Acrobot-v1"):
        # A fixed trust, since an agent that has none skips the search.
        ours, stock = TreeGenDQN(env, trust=0.9, seed=0).learn(2_000), DQN("MlpPolicy", env, device="cpu")
        for count in (1, 16):
            seen = np.squeeze(ours.replay_buffer.observations[1_000 : 1_000 + count])
            for name, (ours.depth, ours.beam_width) in SEARCHES.items():
                predicts = (partial(agent.predict, seen, deterministic=True) for agent in (stock, ours))
                times = microseconds([*predicts, partial(ours.plan, seen)], 1_000 // count)
                rows.append((env, count, name, *(f"{x:.0f}" for x in times)))
    return markdown(rows)


def callers() -> str:
    """``predict`` of everything that calls the search, on its defaults."""
    names = "DQN", "TreeGenDQN", "with dynamics=", "TreeGenA2C", "Planner, known", "Planner, fitted"
    rows: list[tuple] = [("task", "observations", *names)]
    for task in ("cartpole", "acrobot"):
        env, dynamics = TASKS[task].env_id, DYNAMICS[task]
        stock = DQN("MlpPolicy", env, seed=0, device="cpu").learn(4_096)
        ours = TreeGenDQN(env, trust=0.9, seed=0).learn(1_000)
        players: list[PolicyPredictor] = [
            stock,
            ours,
            TreeGenDQN(env, trust=0.9, dynamics=dynamics, seed=0).learn(1_000),
            TreeGenA2C(env, trust=0.9, seed=0).learn(1_000),
            Planner(stock, dynamics=dynamics),
            Planner(stock, seed=0).fit(env, 3_000),
        ]
        for count in (1, 16):
            # Planner's time depends on the state, so each call gets another.
            seen = ours.replay_buffer.observations[1_000 - 10 * count : 1_000].reshape(10, count, -1)
            calls = [partial(_predict_each, player, seen) for player in players]
            rows.append((task, count, *(f"{x / len(seen):,.0f}" for x in microseconds([*calls], 1))))
    return markdown(rows)


def _predict_each(player: PolicyPredictor, batches: np.ndarray) -> None:
    for batch in batches:
        player.predict(batch, deterministic=True)


def main() -> None:
    th.set_num_threads(1)
    threadpool_limits(1)
    print(searches(), callers(), sep="\n\n")


if __name__ == "__main__":
    main()
