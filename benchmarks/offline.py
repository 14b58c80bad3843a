"""The return of agents that have learned from a log of random steps, and taken none of their own."""

import time
from itertools import product
from statistics import median

import torch as th
from stable_baselines3 import DQN
from threadpoolctl import threadpool_limits

from benchmarks.harness import mean_return
from benchmarks.results import markdown
from benchmarks.runner import Run, read_runs, run_missing, run_parser
from benchmarks.tasks import TASKS
from sb3_treegen import TreeGenDQN

LOG_STEPS = {"cartpole": 2_000, "pendulum3": 2_000, "acrobot": 10_000, "mountaincar": 10_000}


def run(task: str, seed: int) -> Run:
    th.set_num_threads(1)
    make_env, steps = TASKS[task].make_env, LOG_STEPS[task]
    logger = DQN("MlpPolicy", make_env(), learning_starts=steps, seed=seed, device="cpu").learn(steps)
    assert logger.replay_buffer
    with threadpool_limits(1):
        start = time.process_time()
        model = TreeGenDQN(make_env(), seed=seed).learn_offline(logger.replay_buffer)
        seconds = time.process_time() - start
    score = mean_return(model, [make_env() for _ in range(TASKS[task].episodes)])
    return {"score": round(score, 1), "seconds": round(seconds, 1)}


def main() -> None:
    options = run_parser("python -m benchmarks.offline", __doc__).parse_args()
    run_missing(options, run, ({"task": x, "seed": seed} for seed, x in product(options.seeds, LOG_STEPS)))
    rows: list[tuple] = [("task", "logged steps", "median return", "worst return", "median seconds")]
    for task, steps in LOG_STEPS.items():
        scores, seconds = (
            [x[key] for x in read_runs(options.file) if x["task"] == task] for key in ("score", "seconds")
        )
        rows.append(
            (task, f"{steps:,}", *(f"{x:.0f}" for x in (median(scores), min(scores), median(seconds))))
        )
    print(markdown(rows))


if __name__ == "__main__":
    main()
