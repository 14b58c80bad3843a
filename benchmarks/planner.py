"""Stock agents alone and under Planner, with known and with fitted dynamics."""

import time
from collections import defaultdict
from functools import partial
from itertools import product
from pathlib import Path
from statistics import median

import torch as th
from stable_baselines3.common.type_aliases import PolicyPredictor
from threadpoolctl import threadpool_limits

from benchmarks.dynamics import DYNAMICS
from benchmarks.harness import mean_return
from benchmarks.results import markdown
from benchmarks.runner import Run, read_runs, run_missing, run_parser
from benchmarks.tasks import TASKS
from benchmarks.trained import ALGORITHMS, STAGES, trained
from sb3_treegen import Planner

FITTING_STEPS = 3_000


def run(task: str, agent: str, stage: str, seed: int, folder: Path) -> Run:
    th.set_num_threads(1)
    model, make_env = trained(folder, task, agent, stage, seed), TASKS[task].make_env
    with threadpool_limits(1):
        start = time.process_time()
        fitted = Planner(model, seed=seed).fit(make_env(), FITTING_STEPS)
        seconds = time.process_time() - start
        players: dict[str, PolicyPredictor] = {
            "alone": model,
            "known": Planner(model, dynamics=DYNAMICS[task]),
            "fitted": fitted,
            "plain": Planner(model, dynamics=DYNAMICS[task], rollout_steps=0),
        }
        envs, normalizer = [make_env() for _ in range(TASKS[task].episodes)], model.get_vec_normalize_env()
        scores = {name: round(mean_return(player, envs, normalizer), 1) for name, player in players.items()}
    return {"steps": model.num_timesteps, "fit_seconds": round(seconds, 2), **scores}


def table(runs: list[Run]) -> str:
    """Median returns and, in brackets, the worst change from the same agent alone."""
    groups = defaultdict(list)
    for x in runs:
        groups[x["task"], x["stage"], x["agent"]].append(x)
    rows: list[tuple] = [("task", "trained", "agent", "alone", "known", "fitted", "known, no rollouts")]
    for key in filter(groups.__contains__, product(DYNAMICS, STAGES, ALGORITHMS)):
        cells = [f"{median(x['alone'] for x in groups[key]):.0f}"]
        for name in ("known", "fitted", "plain"):
            worst = min((x[name] - x["alone"]) / abs(x["alone"]) for x in groups[key])
            cells.append(f"{median(x[name] for x in groups[key]):.0f} ({worst:+.0%})")
        rows.append((*key, *cells))
    return markdown(rows)


def main() -> None:
    parser = run_parser("python -m benchmarks.planner", __doc__)
    parser.add_argument("--tasks", nargs="+", choices=DYNAMICS, default=[])
    parser.add_argument("--agents", nargs="+", choices=ALGORITHMS, default=list(ALGORITHMS))
    parser.add_argument("--folder", type=Path, default="build/agents", help="where trained agents are kept")
    options = parser.parse_args()
    jobs = product(STAGES, options.seeds, options.tasks, options.agents)
    run_missing(
        options,
        partial(run, folder=options.folder),
        ({"task": task, "agent": agent, "stage": stage, "seed": seed} for stage, seed, task, agent in jobs),
    )
    print(table(read_runs(options.file)))


if __name__ == "__main__":
    main()
