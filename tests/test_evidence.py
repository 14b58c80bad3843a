from importlib import import_module
from math import inf

import numpy as np
import pytest

from benchmarks.estimates import estimate
from benchmarks.evidence import runs
from benchmarks.evidence.tables import task_table
from benchmarks.publishing import ROOT, with_tables
from benchmarks.runner import read_runs
from benchmarks.tasks import TASKS, Task


def test_an_estimate_leaves_out_the_outer_quarters_and_its_interval_covers():
    middle, low, high = estimate([1, 2, 3, 10, inf])
    assert (middle, high) == (5, inf)
    assert 1 <= low < 2
    _, low, high = estimate(np.random.default_rng(1).normal(size=(20, 200)))
    assert 0.88 < np.mean((low < 0) & (high > 0)) < 0.99


@pytest.mark.parametrize(
    ("short", "costs"),
    [
        ([], "1,000 | 2.00 | 3.0"),
        ([[1_500, 4, 500]], "1,500 | 4.0 | 5.5"),
        ([[1_000, 1, 500]], "1,000 | 1.00 | 2.0"),
    ],
)
def test_costs_come_from_the_short_runs_where_there_are_any(short, costs):
    cell = {"task": "cartpole", "agent": "dqn", "seed": 0}
    whole = {
        "whole": True,
        "budget": 3_000,
        "final": 490,
        "curve": [[1_000, 2, 500], [2_000, 4, 9], [3_000, 6, 480]],
    }
    table = task_table([cell | whole, *(cell | {"whole": False, "curve": [x]} for x in short)], "cartpole")
    assert table.endswith(f"| DQN | 1/1 | {costs} | 490.0 | 50% | 1 of 3,000 steps |")


def test_seeds_that_end_unsolved_give_a_lower_bound():
    curves = [[500, 1, 500]], [[500, 1, 9], [2_000, 4, 9]], [[6_500, 10, 9]]
    cell = {"task": "cartpole", "agent": "dqn", "whole": False}
    table = task_table([cell | {"seed": seed, "curve": x} for seed, x in enumerate(curves)], "cartpole")
    assert "| DQN | 1/3 | over 3,000 | over 5 | over 8 |" in table


def test_a_short_run_is_the_start_of_the_whole_one(monkeypatch):
    monkeypatch.setitem(TASKS, "cartpole", Task("CartPole-v1", 20, horizon=1, episodes=2))
    monkeypatch.setitem(runs.BUDGETS, "haar_sarsa", 2_000)
    short, whole = (runs.run("cartpole", "haar_sarsa", 0, x) for x in (False, True))
    first, second = ([(x.steps, x.score) for x in run["curve"]] for run in (short, whole))
    assert first == second[: len(first)] != second
    assert (second[-1][0], whole["final"] > 20) == (2_000, True)


@pytest.mark.parametrize("name", ["evidence", "papers"])
def test_the_docs_tables_are_those_of_the_runs(name):
    command = import_module(f"benchmarks.{name}.__main__")
    found = read_runs(ROOT / "benchmarks" / "runs" / f"{name}.jsonl")
    for page in command.PAGES:
        text = (ROOT / page).read_text("utf-8")
        assert "<!-- table: " in text
        assert with_tables(page, command.tables(found)) == text
    for picture in command.figures(found):
        assert (ROOT / "docs" / "pictures" / f"{picture}.png").exists()
