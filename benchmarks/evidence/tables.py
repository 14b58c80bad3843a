"""The tables that a file of runs gives."""

from collections.abc import Iterable
from dataclasses import replace
from math import inf
from statistics import mean

from benchmarks.estimates import Estimate, estimate, number
from benchmarks.evidence.runs import BUDGETS
from benchmarks.harness import Evaluation
from benchmarks.results import Solve, first_solve, markdown
from benchmarks.runner import Run
from benchmarks.tasks import TASKS

_FEWEST_SEEDS = 5
TASK_NAMES = {
    "cartpole": "CartPole",
    "acrobot": "Acrobot",
    "mountaincar": "MountainCar",
    "pendulum": "Pendulum",
    "pendulum3": "Pendulum, three torques",
    "lunarlander": "LunarLander",
}
AGENT_NAMES = {
    "treegen_dqn": "TreeGenDQN",
    "treegen_a2c": "TreeGenA2C",
    "haar_sarsa": "HaarSarsa",
    "dqn": "DQN",
    "sbx_dqn": "SBX's DQN",
    "qrdqn": "QRDQN",
    "a2c": "A2C",
    "ppo": "PPO",
    "sac": "SAC",
}


def by_agent(runs: list[Run], task: str) -> dict[str, list[Run]]:
    own = sorted((x for x in runs if x["task"] == task), key=lambda x: x["seed"])
    return {agent: found for agent in AGENT_NAMES if (found := [x for x in own if x["agent"] == agent])}


def _solve(run: Run) -> Solve:
    return first_solve([Evaluation(*x) for x in run["curve"]], replace(TASKS[run["task"]], horizon=10**9))


def _timed(runs: list[Run]) -> list[Run]:
    """Runs that stop at their solve are short enough to be made side by side, so costs come from them."""
    return [x for x in runs if not x["whole"]] or runs


def _spent(run: Run) -> Solve:
    """Up to its solve, or else its end."""
    solve, (steps, seconds, _) = _solve(run), run["curve"][-1]
    return solve if solve.steps < inf else Solve(steps, seconds, [])


def _costs(solves: Iterable[Solve]) -> list[Estimate]:
    """The steps to solve, the seconds, and the seconds at 1 ms a step."""
    steps, seconds, _ = zip(*solves, strict=True)
    slower = [x + y / 1_000 for x, y in zip(seconds, steps, strict=True)]
    return [estimate(x) for x in (steps, seconds, slower)]


def _cost_cells(runs: list[Run]) -> list[str]:
    """Where too many seeds ended unsolved, what they spent is a lower bound."""
    steps, seconds, slower = _costs(map(_solve, runs))
    if steps.middle == inf:
        return [f"over {x.middle:,.0f}" for x in _costs(map(_spent, runs))]
    form = ",.2f" if seconds.middle < 3 else ",.1f"
    return [steps.text(",.0f"), seconds.text(form), number(slower.middle, ",.1f")]


def _finals(runs: list[Run]) -> list[float]:
    return [x["final"] for x in runs if x["whole"]]


def task_table(runs: list[Run], task: str) -> str:
    rows: list[tuple] = [
        (
            "agent",
            "solved",
            "steps",
            "seconds",
            "at 1 ms a step",
            "final return",
            "stays solved",
            "whole runs",
        )
    ]
    for agent, own in by_agent(runs, task).items():
        timed, whole = _timed(own), [x for x in own if x["whole"]]
        stays = [mean(later) for x in whole if (later := _solve(x).later)]
        rows.append(
            (
                AGENT_NAMES[agent],
                f"{sum(_solve(x).steps < inf for x in timed)}/{len(timed)}",
                *_cost_cells(timed),
                estimate(_finals(own)).text(",.1f") if whole else "",
                estimate(stays).text(".0%") if stays else "",
                f"{len(whole)} of {whole[0]['budget']:,} steps" if whole else "",
            )
        )
    return markdown(rows)


def headline(runs: list[Run]) -> str:
    """TreeGenDQN beside whichever peer is the best by each measure, of those with enough seeds."""

    def beside(figures: dict[str, float], form: str, sign: int = 1) -> str:
        texts = {agent: number(x, form) for agent, x in figures.items()}
        best = min(figures.keys() - BUDGETS.keys(), key=lambda x: (sign * figures[x], x), default=None)
        return texts["treegen_dqn"] + (f" / {texts[best]} ({AGENT_NAMES[best]})" if best else "")

    rows = [("Task", "Steps to solve", "CPU seconds to solve", "Final return")]
    for task, name in TASK_NAMES.items():
        agents = by_agent(runs, task)
        costs = {
            agent: _costs(map(_solve, x))
            for agent, own in agents.items()
            if len(x := _timed(own)) >= _FEWEST_SEEDS
        }
        finals = {
            agent: estimate(returns).middle
            for agent, own in agents.items()
            if len(returns := _finals(own)) >= _FEWEST_SEEDS
        }
        if "treegen_dqn" in finals:
            steps, seconds = ({agent: x[measure].middle for agent, x in costs.items()} for measure in (0, 1))
            rows.append((name, beside(steps, ",.0f"), beside(seconds, ",.1f"), beside(finals, ",.0f", -1)))
    return markdown(rows)


def tables(runs: list[Run]) -> dict[str, str]:
    return {"headline": headline(runs)} | {task: task_table(runs, task) for task in TASK_NAMES}
