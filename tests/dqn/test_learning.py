"""What the agent learns, on its defaults unless a test says otherwise."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces, wrappers

from benchmarks.tasks import TASKS
from sb3_treegen import TreeGenDQN
from sb3_treegen.dynamics import LearnedDynamics
from tests.worlds import Clock, Corridor, quick, stored


def test_values_and_plans_match_the_exact_ones_in_the_envs_own_terms():
    env = wrappers.TimeLimit(Corridor(5, first_cell=10, first_action=-1), 20)
    model = TreeGenDQN(env, gamma=0.9, exploration_bonus=0, depth=6, seed=0).learn(600)
    plans = model.plan(np.arange(10, 14))
    steps_to_go = np.array([[5, 4], [5, 3], [4, 2], [3, 1]])
    np.testing.assert_allclose(plans.action_values, -(1 - 0.9**steps_to_go) / 0.1, atol=0.1)
    assert plans.length.tolist() == [4, 3, 2, 1]
    plan = model.plan(11)
    assert plan.observations.tolist() == [11, 12, 13, 14, 14, 14, 14]
    assert plan.actions.tolist() == [0] * 6
    np.testing.assert_allclose(plan.rewards, [-1, -1, -1, 0, 0, 0], atol=1e-6)
    assert plan.value == plan.action_values[1]


@pytest.mark.parametrize(("terminates", "value", "length"), [(True, 1, 1), (False, 2, 4)])
def test_a_path_stops_at_a_termination_and_runs_through_a_time_limit(terminates, value, length):
    env = wrappers.TransformObservation(Clock(1, terminates), np.zeros_like, None)
    plan = quick(env, gamma=0.5, exploration_bonus=0, trust=1.0).learn(400).plan(np.zeros(2))
    assert plan.value == pytest.approx(value, abs=0.05)
    assert plan.length == length


def test_a_plan_foresees_the_real_trajectory():
    model, env = TreeGenDQN("MountainCar-v0", seed=0).learn(1_000), gym.make("MountainCar-v0")
    start = env.reset(seed=0)[0]
    plan = model.plan(start)
    real = np.array([start, *(env.step(action)[0] for action in plan.actions)])
    assert np.abs(plan.observations - real).max() < 0.25 * np.abs(real - start).max()


def test_trust_stays_low_where_the_model_is_wrong(monkeypatch):
    def trust():
        return TreeGenDQN("Pendulum-v1", seed=0).learn(800).policy.rule.trust

    def backwards(self, steps, masks):
        return regression(self, steps._replace(next_states=2 * steps.states - steps.next_states), masks)

    assert trust() > 0.7
    regression = LearnedDynamics.regression
    monkeypatch.setattr(LearnedDynamics, "regression", backwards)
    assert trust() < 0.3


def test_the_bonus_finds_a_far_goal_that_random_actions_miss():
    def finds_goal(seed, **settings):
        return stored(TreeGenDQN("MountainCar-v0", seed=seed, **settings).learn(2_000)).terminations.any()

    assert all(finds_goal(seed) for seed in range(3))
    assert not any(finds_goal(seed, learning_starts=2_000) for seed in range(3))


def test_units_do_not_change_a_run():
    """Powers of two, so that not even the rounding changes."""
    factors = np.array([2**12, 2**-12, 1, 2**5], np.float32)
    plain = gym.make("CartPole-v1")
    space = spaces.Box(plain.observation_space.low * factors, plain.observation_space.high * factors)
    odd = wrappers.TransformObservation(gym.make("CartPole-v1"), lambda x: x * factors, space)
    first, second = (
        quick(env).learn(200) for env in (plain, wrappers.TransformReward(odd, lambda r: 1024 * r))
    )
    np.testing.assert_array_equal(stored(first).actions, stored(second).actions)
    np.testing.assert_array_equal(
        1024 * first.plan(np.zeros(4)).action_values, second.plan(np.zeros(4)).action_values
    )


def test_a_number_that_first_moves_late_is_rescaled_before_it_is_trained_on():
    env = wrappers.TransformObservation(Clock(50), lambda x: x * [1e6 * (x[0] > 2), 1], None)
    model = quick(env).learn(104)
    assert np.ptp(model.policy.scales.to_states(stored(model).next_observations)[:, 0]) == pytest.approx(6)
    assert all(parameter.abs().max() < 10 for parameter in model.policy.parameters())


def test_small_costs_do_not_end_the_search_for_a_far_reward():
    for seed in range(2):
        model = TreeGenDQN(TASKS["sparse-mountaincar"].make_env(), seed=seed)
        while not model.replay_buffer.rewards.max() > 0:
            assert model.model_trainer.novelty.share == 1
            assert model.learn(200, reset_num_timesteps=False).num_timesteps <= 4_000
        assert model.model_trainer.novelty.share <= 0.5
        assert model.policy.scales.reward_unit == pytest.approx(1, abs=0.01)


def test_no_step_is_spent_past_the_budget():
    assert quick(train_freq=8).learn(21).learn(3, reset_num_timesteps=False).num_timesteps == 24
