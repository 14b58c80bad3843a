"""Draw the pictures in the README and the docs: ``python -m benchmarks.pictures``."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from benchmarks.runner import read_runs
from benchmarks.tasks import TASKS
from sb3_treegen import HaarSarsa, TreeGenDQN, plots

RUNS, FOLDER = Path(__file__).parent / "runs", Path(__file__).parents[1] / "docs" / "pictures"
CURVES = {  # each agent's name, and the file that holds its runs
    "treegen_dqn": ("TreeGenDQN", "treegen_dqn"),
    "haar_sarsa": ("HaarSarsa", "haar_sarsa"),
    "dqn": ("DQN, tuned", "haar_sarsa"),
    "ppo": ("PPO, tuned", "haar_sarsa"),
    "a2c": ("A2C, tuned", "haar_sarsa"),
}


def learning_curves(task: str) -> Figure:
    """Each seed's best score so far, since a peer's run stops once it has solved the task."""
    figure = Figure((5.5, 4.5), layout="constrained")
    axes = figure.subplots()
    for agent, (name, file) in CURVES.items():
        runs = [x for x in read_runs(RUNS / f"{file}.jsonl") if (x["task"], x["agent"]) == (task, agent)]
        curves = [np.array(run["curve"]) for run in runs]
        steps = np.geomspace(max(x[0, 0] for x in curves), max(x[-1, 0] for x in curves), 300)
        best = [np.maximum.accumulate(x[:, 2])[x[:, 0].searchsorted(steps, "right") - 1] for x in curves]
        axes.plot(steps, np.median(best, 0), label=name, linewidth=2)
        axes.fill_between(steps, np.min(best, 0), np.max(best, 0), alpha=0.1)
    axes.axhline(TASKS[task].threshold or 0, color="grey", linestyle=":", label="solved")
    axes.set(xscale="log", xlabel="env steps", ylabel="best return so far")
    axes.set_title(f"{TASKS[task].env_id}: median and range of five seeds")
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside lower center", ncols=3, frameon=False)
    return figure


def main() -> None:
    car = TreeGenDQN("MountainCar-v0", seed=0).learn(5_000)
    sarsa = HaarSarsa("MountainCar-v0", seed=0).learn(30_000)
    figures = {
        "learning_curves": learning_curves("mountaincar"),
        "search_tree": plots.search_tree(car, [-0.85, -0.02], action_names=["left", "coast", "right"]),
        "imagined_trajectory": plots.imagined_trajectory(car, names=["position", "velocity"]),
        "model_error": plots.model_error(car),
        "haar_values": plots.haar_values(sarsa, names=["position", "velocity"]),
    }
    FOLDER.mkdir(exist_ok=True)
    for name, figure in figures.items():
        figure.savefig(FOLDER / f"{name}.png", dpi=90)


if __name__ == "__main__":
    main()
