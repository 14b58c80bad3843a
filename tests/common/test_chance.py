"""A model that knows the chances of categories, set by hand."""

import numpy as np
import pytest
import torch as th
from gymnasium import spaces

from sb3_treegen.common.targets import corrections, q_targets, target_rule
from sb3_treegen.dynamics import Steps
from tests.worlds import Scripted, quick

# Action 0 most likely leads to the best cell, but has the lower expectation.
CHANCES, VALUES, GAMMA = np.array([[1 / 2, 1 / 4, 1 / 4], [0, 1, 0]]), np.array([3.0, 1.0, -5.0]), 0.5


@pytest.fixture
def model():
    env = Scripted(spaces.Discrete(3), spaces.Discrete(2))
    settings = {"policy_kwargs": {"net_arch": []}, "learning_starts": 999, "exploration_bonus": 0}
    model = quick(env, depth=2, gamma=GAMMA, trust=1.0, **settings).learn(30)
    policy = model.policy
    policy.dynamics.net.flat.zero_()
    ((weights, biases),) = policy.dynamics.net.layers()
    weights.view(3, 2, -1)[..., :3] = th.tensor(CHANCES - np.eye(3)[:, None])
    biases.view(2, -1)[:, 6] = -99  # no ending
    for net in (policy.q_net, policy.q_net_target, policy.q_net_mean):
        net.flat.data[:] = th.tensor([*VALUES.repeat(2), 0, 0])
    return model


def test_acting_backs_up_the_expectation_and_not_the_likeliest_child(model):
    plans = model.plan(np.arange(3))
    np.testing.assert_allclose(plans.action_values, np.tile(GAMMA * CHANCES @ VALUES, (3, 1)))
    assert plans.actions[:, 0].tolist() == [1] * 3
    assert model.plan(0, action_masks=[True, False]).observations.tolist()[1] == 0


def test_below_the_first_level_a_guess_counts_for_nothing(model):
    model.depth = 3
    deeper = np.maximum(VALUES, GAMMA * VALUES[1])  # Q's own value for action 0, and the model's for 1
    np.testing.assert_allclose(model.plan(0).action_values, GAMMA * CHANCES @ deeper)


def test_targets_draw_categories_by_their_chances(model):
    replay, rule = model.replay_buffer, target_rule(model.policy.learning_rule)
    starts = np.full(4_000, replay.actions[:30].ravel().tolist().index(1))
    runs = model.model_trainer.runs(replay, starts, 1, rule, np.random.default_rng(0))._replace(reach=np.inf)
    imagined = q_targets(model.policy, runs, rule).targets[:, 0] / GAMMA**2
    np.testing.assert_allclose([(imagined == x).mean() for x in VALUES], CHANCES[0], atol=0.03)


def test_trust_is_measured_on_the_expectation(model):
    cells, zeros = np.eye(3, dtype=np.float32), np.zeros(3, np.float32)
    real = Steps(cells, np.array([0, 0, 1]), zeros, zeros, zeros > 0, cells)
    _, claimed = corrections(model.policy, model.model_trainer, real)
    np.testing.assert_allclose(claimed, GAMMA * CHANCES[real.actions] @ VALUES - VALUES)
