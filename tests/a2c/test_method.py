"""The policy and its gradient, against the method written out."""

import copy

import gymnasium as gym
import numpy as np
import pytest
import torch as th
from gymnasium import spaces
from scipy.special import log_softmax, logsumexp
from stable_baselines3.common.env_util import make_vec_env

from sb3_treegen import TreeGenA2C
from sb3_treegen.a2c import gradient
from tests.worlds import Clock, RandomMdp, quick

STATES = np.arange(3, 12)


def on_random_mdp(masked=False, **settings):
    """An agent whose critic and actor are random tables, soft enough for every path to count."""
    mdp = RandomMdp(1, masked)
    model = quick(
        mdp, TreeGenA2C, dynamics=mdp.dynamics, gamma=0.9, policy_kwargs={"net_arch": []}, **settings
    )
    tables = th.randn(2, 10, 3)
    tables[:, 9] = 0
    model.policy.q_net.flat.data[:], model.policy.actor.net.flat.data[:] = tables.flatten(1)
    model.policy.actor.log_sharpness.data.fill_(np.log(0.7))
    return model, mdp, *tables[:, :9].numpy()


def distribution(model, observations, masks=None):
    return (
        model.policy.get_distribution(th.as_tensor(observations), masks).distribution.logits.detach().numpy()
    )


@pytest.mark.parametrize("masked", [False, True])
@pytest.mark.parametrize(
    ("depth", "beam_width", "trust"), [(1, None, 0.8), (2, None, 1.0), (4, None, 0.8), (6, 4, 0.8)]
)
def test_a_logit_is_the_log_mean_exp_at_each_node_that_the_beam_left(depth, beam_width, trust, masked):
    model, mdp, q, actor = on_random_mdp(masked, depth=depth, beam_width=beam_width, trust=trust)
    policy = model.policy
    leaves = policy.search(
        policy.roots(STATES, mdp.legal), policy.rule._replace(keep_leaves=True), policy.q_net
    ).leaves
    kept = {
        (root, *path[:end])
        for root, path in zip(leaves.roots, leaves.paths, strict=True)
        for end in range(depth)
    }

    def logits(node, state, weight):
        """For each action of a node, the soft maximum of all that its paths add from there on."""
        legal = mdp.legal[state].nonzero()[0]
        if len(node) == depth:
            return {a: weight * (0.7 * q[state, a] + actor[state, a]) for a in legal}
        found = {}
        for a in (a for a in range(3) if (*node, a) in kept):
            deeper = logits((*node, a), mdp.after[state, a], weight * trust * 0.9 * ~mdp.ends[state, a])
            gain = 0.7 * weight * ((1 - trust) * q[state, a] + trust * mdp.pays[state, a])
            own = (1 - trust) * actor[state, a] * (len(node) == 1)
            found[a] = gain + own + logsumexp(list(deeper.values())) - np.log(len(deeper))
        return found

    expected = [[logits((s,), s, 1.0).get(a, -np.inf) for a in range(3)] for s in range(9)]
    np.testing.assert_allclose(distribution(model, STATES, mdp.legal), log_softmax(expected, 1), atol=1e-5)


def test_a_path_that_ends_early_is_not_outnumbered():
    def dynamics(obs, actions):
        return obs, th.zeros(len(obs)), actions == 0

    model = quick(Clock(), TreeGenA2C, dynamics=dynamics, depth=6, beam_width=None)
    for net in (model.policy.q_net, model.policy.actor.net):
        net.flat.data.zero_()
    np.testing.assert_allclose(np.exp(distribution(model, [1.0, 1.0])), [[0.5, 0.5]])


def test_actions_are_drawn_from_the_distribution():
    model, *_ = on_random_mdp(depth=5, beam_width=4, trust=0.8)
    actions = model.predict(STATES.repeat(1_500))[0].reshape(9, -1)
    shares = (actions[..., None] == [-1, 0, 1]).mean(1)
    np.testing.assert_allclose(shares, np.exp(distribution(model, STATES)), atol=0.04)
    np.testing.assert_array_equal(
        model.predict(STATES, deterministic=True)[0], distribution(model, STATES).argmax(1) - 1
    )


def after_one_rollout(**settings):
    model = quick(
        make_vec_env("CartPole-v1", 3, seed=0), TreeGenA2C, depth=6, beam_width=3, trust=0.8, **settings
    )
    model.learn(96).policy.actor.log_sharpness.data.zero_()
    _, callback = model._setup_learn(24, reset_num_timesteps=False)
    model.collect_rollouts(model.env, callback, model.rollout_buffer, model.n_steps)
    return model


@pytest.mark.parametrize("leaves_at_once", [gradient.LEAVES_AT_ONCE, 40])
@pytest.mark.parametrize("replan_every", [1, 3])
def test_the_gradient_is_that_of_the_distribution_that_acted_beam_included(
    replan_every, leaves_at_once, monkeypatch
):
    monkeypatch.setattr(gradient, "LEAVES_AT_ONCE", leaves_at_once)
    model = after_one_rollout(ent_coef=0.3, replan_every=replan_every)
    rollout, acting = model.rollout_buffer, copy.deepcopy(model.policy)
    drawn = rollout.log_probs.ravel() != 0
    assert drawn.all() if replan_every == 1 else 6 <= drawn.sum() <= 12
    observations, actions, advantages, recorded = (
        th.as_tensor(x).flatten(0, 1)[drawn]
        for x in (rollout.observations, rollout.actions, rollout.advantages, rollout.log_probs)
    )
    _, log_probs, entropies = acting.evaluate_actions(observations, actions)
    np.testing.assert_allclose(log_probs.detach(), recorded, atol=1e-5)
    acting.zero_grad()
    (-(advantages * log_probs).mean() - 0.3 * entropies.mean()).backward()

    model.beam_width = None  # the full tree is another distribution, which the gradient must not meet
    assert (model.policy.evaluate_actions(observations, actions)[1] - recorded).abs().max() > 1e-3
    model.train()
    for ours, expected in zip(model.policy.actor.parameters(), acting.actor.parameters(), strict=True):
        assert expected.grad.abs().max() > 1e-5
        np.testing.assert_allclose(ours.grad, expected.grad, atol=1e-6)


def test_masks_give_no_nan_gradient():
    model, mdp, *_ = on_random_mdp(masked=True, depth=3, trust=0.8)
    actions = th.as_tensor(model.predict(STATES, action_masks=mdp.legal)[0])
    _, log_probs, entropies = model.policy.evaluate_actions(th.as_tensor(STATES), actions, mdp.legal)
    (log_probs + entropies).sum().backward()
    assert all(x.grad.isfinite().all() and x.grad.any() for x in model.policy.actor.parameters())


@pytest.mark.parametrize("terminates", [False, True])
def test_a_time_limit_pays_the_last_states_value_and_the_model_never_sees_that(terminates):
    model = quick(
        Clock(8, terminates), TreeGenA2C, learning_starts=99, exploration_bonus=0, gae_lambda=1, gamma=0.5
    )
    model.policy.q_net.flat.data.zero_()[-2:] = th.tensor([3.0, 10.0])
    returns = model.learn(8).rollout_buffer.returns[:, 0]
    steps_left = np.arange(8, 0, -1)
    np.testing.assert_allclose(returns, 2 + 0.5**steps_left * (10 * (not terminates) - 2), rtol=1e-6)
    assert (model.replay_buffer.rewards[:8] == 1).all()


class Bandit(gym.Env):
    observation_space, action_space = spaces.Discrete(2), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.answer = self.np_random.integers(2)
        return self.answer, {}

    def step(self, action):
        return self.answer, float(action == self.answer), True, False, {}


def test_the_actor_learns_with_no_help_from_the_critic():
    model = quick(Bandit(), TreeGenA2C, depth=1, vf_coef=0, learning_rate=0.04, replay_ratio=0.2)
    model.policy.q_net.flat.data.zero_()
    assert np.exp(distribution(model.learn(400), [0, 1])).diagonal().min() > 0.9
