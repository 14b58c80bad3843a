"""What the model learns from steps whose truth is known."""

import numpy as np
import pytest
import torch as th
from gymnasium import spaces

from sb3_treegen.dynamics import LearnedDynamics, Steps
from sb3_treegen.nets import Descent, approach
from sb3_treegen.spaces import ObservationCodec

PLACES = np.array([[-1], [1]], np.float32)


@pytest.fixture(scope="module")
def dynamics():
    """On the left all is calm. On the right a step in five jumps, one in four ends, and rewards are rare."""
    th.manual_seed(0)
    rng, count = np.random.default_rng(0), 64 * 600
    model = LearnedDynamics(ObservationCodec(spaces.Box(-9, 9, (1,))), 1, [16], th.nn.ReLU)
    model.limits[:, 1:3] = [[1], [-9], [9]]
    is_right, draws = rng.integers(2, size=count), rng.random((3, count))
    states, jumps, ended = PLACES[is_right], is_right * (draws[0] < 0.2), is_right * (draws[1] < 0.25) > 0
    rewards = np.where(ended, -4, is_right * 5 * (draws[2] < 0.2)).astype(np.float32)
    steps = Steps(
        states, 0 * is_right, rewards, 0 * rewards, ended, states + np.float32(0.5 + 3 * jumps[:, None])
    )
    optimizer = th.optim.Adam(model.learner.parameters())
    for part, rows in enumerate(np.split(np.arange(count), 60)):
        regression = model.regression(Steps(*(x[rows] for x in steps)))
        model.learner.fit(regression, 10, Descent(optimizer, 0.03 * (1 - part / 60)))
        approach(model.net, model.learner, 1.0)
    return model


def test_rare_jumps_do_not_move_the_predicted_change(dynamics):
    np.testing.assert_allclose(dynamics.step_all(PLACES).children[:, 0] - PLACES, 0.5, atol=0.08)


def test_the_reward_is_the_mean_over_endings_and_rare_payments(dynamics):
    _, rewards, continues, _ = dynamics.step_all(PLACES)
    np.testing.assert_allclose(continues[:, 0], [1, 0.75], atol=0.03)
    np.testing.assert_allclose(rewards[:, 0], [0, 0.25 * -4 + 0.75 * 1], atol=0.15)


def test_it_doubts_itself_where_it_errs(dynamics):
    calm, wild = np.exp(dynamics.doubts(PLACES)[:, 0])
    assert calm < 0.1 < 1 < wild
