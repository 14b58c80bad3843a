from math import inf

import numpy as np
import pytest

from sb3_treegen.dynamics import find_fences
from tests.worlds import quick, stored


@pytest.mark.parametrize(
    ("going_on", "ended", "fences"),
    [
        ([0, 1, 3], [4, 9, 9], [-inf, 3.5]),
        ([0, 1, 3], [-2, -2, -3, 2, 3], [-1, inf]),
        ([0, 1, 5], [4, 9, 9, 9], [-inf, 7]),
        ([0, 1, 3], [4], [-inf, 3.5]),
        ([0, 1, 3], [3.001, 3.002, 3.003], [-inf, inf]),
        ([0, 1], [], [-inf, inf]),
        ([], [0, 1, 2], [-inf, inf]),
    ],
)
@pytest.mark.parametrize("order", [1, -1])
def test_a_fence_stands_halfway_to_the_nearest_ending_beyond_all_that_went_on(going_on, ended, fences, order):
    pairs = [(x, False) for x in going_on] + [(x, True) for x in ended]
    batches = [(np.array([[x, 7]], np.float32), np.array([ends])) for x, ends in pairs[::order]]
    assert find_fences(batches, np.ones(2)).T.tolist() == [fences, [-inf, inf]]


def test_the_agent_finds_cartpoles_angle_and_stops_a_slow_fall_there():
    model = quick(learning_starts=600, trust=1.0).learn(600)
    assert stored(model).terminations.sum() > 10
    scales = model.policy.scales
    angles = (model.policy.dynamics.fences * scales.spread + scales.centre)[:, 2]
    np.testing.assert_allclose(angles, np.radians([-12, 12]), atol=0.01)
    assert model.plan([[0, 0, 0.25, 0], [0, 0, 0, 0]]).length.tolist() == [1, 4]
