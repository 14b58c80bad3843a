"""Targets against the method written out for one transition at a time."""

import gymnasium as gym
import numpy as np
import pytest

from sb3_treegen.common.targets import WIDENING, corrections, q_targets, target_rule
from tests.worlds import quick

CAUTION = 0.5


class ByHand:
    def __init__(self, model):
        self.model, self.gamma = model, model.gamma
        self.real = model.model_trainer.steps(model.replay_buffer, np.arange(model.replay_buffer.size()))
        self.paid = self.real.rewards + model.model_trainer.novelty.bonus * self.real.novelties
        self.episode = np.concatenate([[0], model.replay_buffer.dones[:, 0].cumsum()])

    def is_in_episode(self, start, index):
        return index < len(self.paid) and self.episode[index] == self.episode[start]

    def step(self, state, action):
        return [x[0] for x in self.model.policy.dynamics.step(state[None], np.array([action]))[:3]]

    def trust(self, state, action):
        expected_error = np.exp(self.model.policy.dynamics.net.infer(state[None]).reshape(2, -1)[action, -1])
        return self.model.trust / (1 + CAUTION * expected_error)

    def error(self, start, index):
        if not self.is_in_episode(start, index):
            return 0
        return self.real.next_states[index] - self.step(self.real.states[index], self.real.actions[index])[0]

    def imagined(self, state, action, start, index, depth):
        child, reward, continues = self.step(state, action)
        return reward + self.gamma * continues * self.value(
            child + self.error(start, index), start, index + 1, depth
        )

    def value(self, state, start, index, depth):
        q = self.model.q_net_target.infer(state[None])[0]
        trust = self.trust(state, q.argmax())
        return (
            q.max()
            if depth == 1
            else (1 - trust) * q.max() + trust * self.imagined(state, q.argmax(), start, index, depth - 1)
        )

    def actual(self, start, index, steps):
        if self.real.terminations[index]:
            return self.paid[index]
        if steps > 1 and self.is_in_episode(start, index + 1):
            return self.paid[index] + self.gamma * self.actual(start, index + 1, steps - 1)
        return self.paid[index] + self.gamma * self.value(
            self.real.next_states[index], start, index + 1, self.model.depth
        )


@pytest.mark.parametrize("n_steps", [1, 3])
@pytest.mark.parametrize(("depth", "trust"), [(4, 0.7), (2, 1.0), (4, 0.0), (1, 0.7)])
def test_targets_follow_the_method(depth, trust, n_steps):
    model = quick(gym.make("CartPole-v1", max_episode_steps=14), depth=depth, trust=trust, gamma=0.9).learn(
        100
    )
    hand = ByHand(model)
    assert 0 < hand.real.terminations.sum() < hand.episode[-1]  # both kinds of ending
    assert hand.real.novelties.all()

    rule = target_rule(model.policy.learning_rule._replace(caution=CAUTION))
    runs = model.model_trainer.runs(model.replay_buffer, np.arange(100), n_steps, rule, model._rng)
    states, targets, weights = q_targets(model.policy, runs, rule)
    for start, (state, action) in enumerate(zip(states, hand.real.actions, strict=True)):
        q = model.q_net_target.infer(state[None])[0]
        targets[start] += WIDENING * (q.max() - q)
        assert weights[start, action] == 1
        assert targets[start, action] == pytest.approx(hand.actual(start, start, n_steps), abs=1e-4)
        assert weights[start, 1 - action] == pytest.approx(hand.trust(state, 1 - action) * (depth > 1))
        if weights[start, 1 - action]:
            assert targets[start, 1 - action] == pytest.approx(
                hand.imagined(state, 1 - action, start, start, depth), abs=1e-4
            )


def test_the_models_claim_is_the_real_correction_where_the_model_is_right():
    model = quick(exploration_bonus=0).learn(60)
    real = ByHand(model).real
    imagined = model.policy.dynamics.step(real.states, real.actions)
    *_, (_, biases) = model.policy.dynamics.net.layers()
    biases.data[7::9] = -50  # the model foresees no termination
    model.policy.dynamics.fences[:] = [[-np.inf], [np.inf]]
    as_foreseen = real._replace(rewards=imagined.rewards, next_states=imagined.children)
    actual, claimed = corrections(model.policy, model.model_trainer, as_foreseen)
    q = model.q_net.infer(real.states)[np.arange(60), real.actions]
    ended = real.terminations
    assert ended.any()
    np.testing.assert_allclose(actual[~ended], claimed[~ended], atol=1e-6)
    np.testing.assert_allclose(actual[ended], (real.rewards - q)[ended], atol=1e-6)


@pytest.mark.parametrize("sign", [1, -1])
def test_a_diverged_value_is_cut_to_the_largest_possible_return(sign):
    model = quick(gamma=0.9, trust=0.5).learn(40)
    weights, biases = list(model.q_net_target.layers())[-1]
    weights.zero_(), biases.fill_(sign * 1e4)
    rule = target_rule(model.policy.learning_rule)
    runs = model.model_trainer.runs(model.replay_buffer, np.arange(40), 1, rule, model._rng)
    assert (sign * q_targets(model.policy, runs, rule).targets).max() == pytest.approx(
        (0.1 + 0.2) / (1 - 0.9)
    )
