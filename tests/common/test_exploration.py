import numpy as np
import pytest

from sb3_treegen.common.exploration import HeldActions, Novelty
from sb3_treegen.common.trust import TrustMeter


def test_novelty_falls_with_visits_and_less_so_further_away():
    novelty, states = Novelty(2, bonus=1.0), np.array([[0, 0], [0.3, 0], [-2.9, 2.9]], np.float32)
    novelty.visit(states[:1].repeat(99, 0))
    # The second state shares the cells of the two coarse grids.
    np.testing.assert_allclose(novelty.of(states), [0.1, (0.1 + 1) / 2, 1], rtol=1e-6)


def test_the_bonus_lasts_until_two_known_returns_differ():
    novelty = Novelty(2, bonus=1.0)
    for episode_return in (-200, np.nan, -200):
        novelty.end_episode(episode_return)
        novelty.fade(10_000)
    assert novelty.share == 1
    novelty.end_episode(-150)
    novelty.fade(100)
    assert novelty.share == pytest.approx(0.5 * 0.996**100)
    novelty.fade(2_000)
    assert novelty.bonus == 0


def test_each_env_holds_its_own_action_and_lets_go_on_release():
    held, rng = HeldActions(2, 1_000), np.random.default_rng(0)
    actions = np.array([held.draw(1.0, rng) for _ in range(5_000)])
    assert (actions[:, 0] == actions[:, 1]).mean() < 0.01
    mean_hold = sum(min(n, 30) / n**2 for n in range(1, 10**5)) * 6 / np.pi**2
    assert 1 / (np.diff(actions, axis=0) != 0).mean() == pytest.approx(mean_hold, rel=0.1)
    for _ in range(20):
        held.draw(1.0, rng)
        held.release(0)
        assert held.draw(0.0, rng)[0] == -1


@pytest.mark.parametrize(("slope", "trust"), [(1.5, 1), (0.6, 0.6), (0, 0), (-1, 0)])
def test_trust_is_the_share_of_the_models_claims_that_comes_true(slope, trust):
    meter, rng = TrustMeter(), np.random.default_rng(0)
    assert meter.trust == 0
    for claimed in rng.normal(size=(2_000, 1)):
        meter.update(slope * claimed + rng.normal(0, 0.05), claimed)
    assert meter.trust == pytest.approx(trust, abs=0.05)


def test_trust_survives_one_surprise_but_not_a_changed_world():
    meter = TrustMeter()
    meter.update(np.full(200, 0.1), np.full(200, 0.1))
    meter.update(np.zeros(1), np.array([10.0]))
    assert meter.trust > 0.99
    meter.update(np.zeros(500), np.full(500, 0.1))
    assert meter.trust < 0.05
