"""``replan_every``: several actions from one plan."""

import numpy as np
import pytest
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy

from sb3_treegen import TreeGenA2C, TreeGenDQN
from tests.worlds import ALGORITHMS, Clock, quick, stored


@pytest.fixture(scope="module", params=ALGORITHMS)
def model(request):
    return quick("Acrobot-v1", request.param, replan_every=3, trust=0.9).learn(120)


def searched_times(model, monkeypatch):
    """Fills with the time on the clock at every root from which the agent plans."""
    times, search = [], model.policy.search

    def spy(roots, rule, q_net):
        if q_net is model.policy.acting_net:
            times.extend(model.policy.scales.to_rows(roots.states)[:, 1].round().tolist())
        return search(roots, rule, q_net)

    monkeypatch.setattr(model.policy, "search", spy)
    return times


def clocks():
    lengths = iter([4, 7])
    return make_vec_env(lambda: Clock(next(lengths)), 2)


def test_predict_runs_a_plan_to_its_end_whatever_it_sees_and_then_makes_another(model):
    first, later = np.split(stored(model).observations, 2)
    actions, state = [], None
    for observations in (first, later, later, later, first):
        action, state = model.predict(observations, state, deterministic=True)
        actions.append(action)
    expected = np.hstack([model.plan(first).actions[:, :3], model.plan(later).actions[:, :2]])
    np.testing.assert_array_equal(np.transpose(actions), expected)
    assert (expected[:, 1] != expected[:, 3]).any()


@pytest.mark.parametrize("cause", ["episode_start", "action_masks"])
def test_a_plan_is_void_for_the_env_that_starts_again_or_forbids_it(model, cause):
    first, later = np.split(stored(model).observations, 2)
    planned, void = model.plan(first).actions[:, 1], np.arange(60) % 2 == 0
    masks = (np.arange(3) != planned[:, None]) | ~void[:, None] if cause == "action_masks" else None
    _, state = model.predict(first, deterministic=True)
    actions, _ = model.predict(later, state, void if masks is None else None, True, masks)
    np.testing.assert_array_equal(actions, np.where(void, model.plan(later, masks).actions[:, 0], planned))
    assert (actions != planned).any()


def test_a_random_action_voids_the_plan():
    model = quick("Acrobot-v1", replan_every=3, exploration_final_eps=0.5)
    observations = np.zeros((40, 6))
    actions, (left,) = model.predict(observations)
    strays = actions != model.predict(observations, deterministic=True)[0]
    assert 0 < strays.sum() < 40
    np.testing.assert_array_equal(left[:, 0] < 0, strays)


def test_a_plan_is_void_after_the_end_that_it_foresaw():
    model = quick(Clock(), replan_every=4, dynamics=lambda x, a: (x + x.new_tensor([0, 1]), a, x[:, 1] == 2))
    assert [(model.predict([1, time], deterministic=True)[1][0] >= 0).sum() for time in range(3)] == [2, 1, 0]


@pytest.mark.parametrize(
    ("algorithm", "settings"), [(TreeGenDQN, {"exploration_final_eps": 0}), (TreeGenA2C, {"n_steps": 4})]
)
def test_each_env_replans_by_its_own_episodes_in_training_and_evaluation(algorithm, settings, monkeypatch):
    model = quick(clocks(), algorithm, replan_every=3, outcome=lambda x, a, _: (a, a < 0), **settings).learn(
        40
    )
    times = searched_times(model, monkeypatch)
    model.learn(56)
    assert sorted(times) == sorted([0, 3] * 7 + [0, 3, 6] * 4)
    times.clear()
    evaluate_policy(model, make_vec_env(Clock), n_eval_episodes=3)
    assert times == [0, 3, 6] * 3


def test_bad_plans_are_refused(model):
    with pytest.raises(ValueError, match="replan_every=3 is more than the depth=2"):
        model.depth = 2
    with pytest.raises(ValueError, match="plans of 2 envs"):
        model.predict(np.zeros(6), model.predict(np.zeros((2, 6)))[1])
