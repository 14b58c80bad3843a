"""The figures that a file of runs gives."""

from collections import defaultdict
from dataclasses import replace
from math import inf
from pathlib import Path
from statistics import mean, median
from typing import NamedTuple

from benchmarks.harness import Evaluation
from benchmarks.runner import read_runs
from benchmarks.tasks import TASKS, Task

Curve = list[Evaluation]


class Solve(NamedTuple):
    """When a run first solved its task, and whether each later evaluation within the horizon passed."""

    steps: float
    seconds: float
    later: list[bool]


def first_solve(curve: Curve, task: Task) -> Solve:
    assert task.threshold is not None
    for index, (steps, seconds, score) in enumerate(curve):
        if score >= task.threshold:
            later = [x.score >= task.threshold for x in curve[index + 1 :] if x.steps <= task.horizon]
            return Solve(steps, seconds, later)
    return Solve(inf, inf, [])


def late_score(curve: Curve, task: Task) -> float:
    return mean(x.score for x in curve if task.horizon / 2 < x.steps <= task.horizon)


def tables(path: Path) -> str:
    """Markdown tables of the runs in a file: one for tasks with a threshold, one for the noisy ones."""
    curves: dict[tuple[str, str, int], list[Curve]] = defaultdict(list)
    for run in read_runs(path):
        curves[run["task"], run["agent"], run["horizon"]].append(
            [Evaluation(*point) for point in run["curve"]]
        )
    solving = [
        (
            "task",
            "agent",
            "solved",
            "median steps",
            "worst steps",
            "median seconds",
            "at 1 ms a step",
            "stays solved",
        )
    ]
    noisy = [("task", "agent", "seeds", "median score", "mean score", "worst score")]
    for (name, agent, horizon), runs in sorted(
        curves.items(), key=lambda item: (list(TASKS).index(item[0][0]), item[0][1])
    ):
        task = replace(TASKS[name], horizon=horizon)
        if task.threshold is None:
            scores = [late_score(curve, task) for curve in runs]
            noisy.append(
                (
                    name,
                    agent,
                    str(len(runs)),
                    f"{median(scores):.3g}",
                    f"{mean(scores):.3g}",
                    f"{min(scores):.3g}",
                )
            )
            continue
        steps, seconds, later = zip(*(first_solve(curve, task) for curve in runs), strict=True)
        passes = [passed for run in later for passed in run]
        solved = f"{sum(x < inf for x in steps)}/{len(runs)}"
        stays = f"{mean(passes):.0%}" if passes else ""
        solving.append(
            (
                name,
                agent,
                solved,
                f"{median(steps):,.0f}",
                f"{max(steps):,.0f}",
                f"{median(seconds):.2f}",
                f"{median(x + y / 1_000 for x, y in zip(seconds, steps, strict=True)):.2f}",
                stays,
            )
        )
    return "\n\n".join(markdown(rows) for rows in (solving, noisy) if len(rows) > 1)


def markdown(rows: list) -> str:
    return "\n".join(
        f"| {' | '.join(map(str, row))} |" for row in (rows[0], ["---"] * len(rows[0]), *rows[1:])
    )
