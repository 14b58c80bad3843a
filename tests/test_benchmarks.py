import json
import sys
from math import inf

import numpy as np
import pytest

from benchmarks.__main__ import main
from benchmarks.agents import AGENTS
from benchmarks.harness import Evaluation, mean_return
from benchmarks.results import first_solve, late_score
from benchmarks.tasks import TASKS, Task


def test_the_figures_of_a_curve():
    curve = [Evaluation(500 * i, i / 10, score) for i, score in enumerate([1, 5, 2, 8, 9], 1)]
    assert first_solve(curve, Task("", 5, horizon=2_000)) == (1_000, 0.2, [False, True])
    assert first_solve(curve, Task("", 10, horizon=2_000)) == (inf, inf, [])
    assert late_score(curve, Task("", None, horizon=2_000)) == 5


def test_peers_get_the_zoos_settings_or_acrobots():
    def construct(agent, task):
        return AGENTS[agent](TASKS[task], 0).construct()

    assert construct("dqn", "noisy-cartpole").learning_rate == 2.3e-3
    assert construct("dqn", "pendulum3").learning_rate == construct("dqn", "acrobot").learning_rate
    assert construct("qrdqn", "cartpole").policy.net_arch == [256, 256]
    assert construct("ppo", "cartpole").lr_schedule(0.5) == 0.0005
    assert construct("a2c", "pendulum3").get_vec_normalize_env().num_envs == 16
    assert construct("sac", "pendulum").learning_rate == 1e-3


@pytest.mark.parametrize("name", TASKS)
def test_an_evaluation_repeats_exactly(name):
    class Still:
        def get_vec_normalize_env(self):
            return None

        def predict(self, observations, deterministic):
            seen.append(observations)
            return np.ones((len(observations), *envs[0].action_space.shape), envs[0].action_space.dtype), None

    envs, seen = [TASKS[name].make_env() for _ in range(2)], []
    assert mean_return(Still(), envs) == mean_return(Still(), envs)
    np.testing.assert_array_equal(*np.split(np.concatenate(seen), 2))


def test_the_command_records_runs_and_does_not_redo_them(tmp_path, monkeypatch, capsys):
    monkeypatch.setitem(TASKS, "cartpole", Task("CartPole-v1", 5, horizon=1_000, episodes=2))
    file = tmp_path / "runs.jsonl"
    monkeypatch.setattr(sys, "argv", ["", str(file), "--tasks", "cartpole", "--seeds", "0"])
    main()
    main()
    runs = [json.loads(line) for line in file.read_text().splitlines()]
    assert [run["agent"] for run in runs] == ["treegen_dqn", "dqn"]
    assert all([point[0] for point in run["curve"]] == [500, 1_000] for run in runs)
    assert "| cartpole | treegen_dqn | 1/1 | 500 | 500 |" in capsys.readouterr().out
