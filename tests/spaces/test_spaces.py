import numpy as np
import pytest
from gymnasium import spaces

from sb3_treegen.spaces import REWARD_SIZE, STATE_RADIUS, ObservationCodec, Scales, Statistics


def summary(rows):
    statistics = Statistics(rows.shape[1])
    for part in np.array_split(rows, 3):
        statistics.update(part)
    return statistics.summary(slice(None))


def fitted(space, observations, rewards=(1.0, 1.0, 1.0)):
    scales = Scales(ObservationCodec(space))
    scales.fit(summary(scales.codec.to_vectors(observations)), summary(np.array(rewards)[:, None]))
    return scales


def test_statistics_in_parts_equal_those_of_the_whole():
    rows = np.random.default_rng(0).normal([3, 0, 1e9, 3], 2, (50, 4))
    rows[::3, 3] = np.nan
    np.testing.assert_allclose(
        summary(rows), [f(rows, 0) for f in (np.nanmin, np.nanmax, np.nanmean, np.nanstd)], 1e-6
    )


@pytest.mark.parametrize(
    "space",
    [
        spaces.Box(-1, 5, (2, 3)),
        spaces.Box(-9, 9, (3,), np.int64),
        spaces.Box(0, 1, ()),
        spaces.Discrete(5, start=-2),
    ],
)
def test_observations_come_back_from_states(space):
    space.seed(0)
    observations = np.array([space.sample() for _ in range(20)])
    scales = fitted(space, observations)
    back = scales.to_rows(scales.to_states(observations))
    assert back.dtype == space.dtype
    np.testing.assert_allclose(back, observations, atol=1e-5)


def test_states_are_the_same_in_any_units_and_a_constant_is_zero():
    space = spaces.Box(-np.inf, np.inf, (3,), np.float64)
    plain = np.random.default_rng(0).normal(size=(30, 3)) * [1, 1, 0]
    odd = plain * [1e-9, 1e3, 1] + [0, 1e10, 7]
    states = fitted(space, plain).to_states(plain)
    np.testing.assert_allclose(fitted(space, odd).to_states(odd), states, atol=1e-6)
    np.testing.assert_allclose(states.mean(0), 0, atol=1e-6)
    np.testing.assert_allclose(np.ptp(states, axis=0), [2 * STATE_RADIUS, 2 * STATE_RADIUS, 0], 1e-6)


def test_wild_values_squeeze_the_others_only_past_three_times_the_usual_width():
    usual = np.random.default_rng(0).normal(size=(5_000, 2))
    rows = np.vstack([usual, [10, 100]])
    states = fitted(spaces.Box(-np.inf, np.inf, (2,)), rows).to_states(rows)
    np.testing.assert_allclose([states[:, 0].std(), np.ptp(states[:, 1])], [1, 6 * STATE_RADIUS], 1e-5)


@pytest.mark.parametrize(
    ("rewards", "unit"),
    [([-5.0] * 9, 5 / REWARD_SIZE), ([0.0] * 999 + [40.0], 40), ([0.0] * 9, 1)],
    ids=["dense", "sparse", "none"],
)
def test_the_reward_unit_suits_dense_and_sparse_rewards(rewards, unit):
    assert fitted(spaces.Discrete(3), np.arange(3), rewards).reward_unit == pytest.approx(unit)
