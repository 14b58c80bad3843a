"""CnnPolicy."""

import gymnasium as gym
import numpy as np
import pytest
import torch as th
from gymnasium import spaces
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecFrameStack, VecNormalize

from sb3_treegen import HaarSarsa, ImageExtractor, TreeGenDQN
from sb3_treegen.common import latent_updates
from sb3_treegen.common.latent_policy import LatentPolicy
from sb3_treegen.dynamics import collapse_penalty
from tests.worlds import ALGORITHMS, Catch, Scripted, assert_same_parameters, quick, stored


def cnn(env, algorithm=TreeGenDQN, **settings):
    return algorithm("CnnPolicy", env, **{"learning_starts": 20, "buffer_size": 2_000, "seed": 0, **settings})


def test_it_learns_to_catch_and_its_tree_foresees_the_catch():
    model, env = cnn(Catch(), replay_ratio=0.5).learn(1_500), Catch()
    returns, foreseen = [], []
    for seed in range(20):
        obs, ended = env.reset(seed=seed)[0], False
        while not ended:
            plan = model.plan(obs)
            obs, reward, ended, *_ = env.step(plan.actions[0])
        returns.append(reward)
        foreseen.append(plan.length == 1 and plan.rewards[0] * reward > 0)
    assert np.mean(returns) >= 0.8
    assert np.mean(foreseen) >= 0.8
    assert plan.observations is None


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_a_picture_gets_a_cnn_stays_bytes_and_resumes_exactly(algorithm, tmp_path):
    def env():
        return VecFrameStack(make_vec_env(lambda: Catch(zoom=8), 2), 3)

    model = quick(env(), algorithm, batch_size=4, buffer_size=200).learn(48)
    assert isinstance(model.policy, LatentPolicy)
    assert (stored(model).observations.dtype, stored(model).observations.shape) == (np.uint8, (48, 3, 48, 40))
    model.save(tmp_path / "agent")
    model.save_replay_buffer(tmp_path / "replay")
    model.policy.save(tmp_path / "policy")
    loaded, seen = algorithm.load(tmp_path / "agent"), env().reset()
    np.testing.assert_array_equal(
        type(model.policy).load(tmp_path / "policy", "cpu").plan(seen).value, model.plan(seen).value
    )
    for agent in (model, loaded):
        agent.load_replay_buffer(tmp_path / "replay")
        agent.set_env(env())
        agent.set_random_seed(1)
        agent.learn(32, reset_num_timesteps=False)
    assert_same_parameters(model, loaded)


def test_states_do_not_collapse_where_a_constant_would_be_predicted_best(monkeypatch):
    """With no reward and no end, nothing but the penalty keeps two images apart."""

    def least_spread():
        model = cnn(Catch(pays=False), exploration_bonus=0, policy_kwargs={"latent_dim": 4}).learn(800)
        states = model.policy.scales.to_states(stored(model).observations)
        return np.linalg.eigvalsh(np.cov(states.T)).min() ** 0.5

    assert 0.5 < least_spread() < 1.5
    monkeypatch.setattr(latent_updates, "_SPREAD", 0.0)
    assert not 0.5 < least_spread() < 1.5


def test_the_penalty_is_least_for_white_states_and_pushes_harder_the_nearer_a_collapse():
    white = th.tensor([[1.0, 1], [1, -1], [-1, 1], [-1, -1]])
    assert collapse_penalty(white) == pytest.approx(1)
    assert all(collapse_penalty(x) > 1.1 for x in (white + 1, 2 * white, white / 2, white[:, [0, 0]]))
    for scale in (0.1, 0.01, 0.001):
        states = (scale * white).requires_grad_()
        collapse_penalty(states).backward()
        assert (states.grad * white).sum() < -1 / scale


@pytest.mark.parametrize("shape", [(10, 10, 4), (4, 10, 10), (1, 2, 9), (40, 50, 3), (3, 40, 50)])
def test_the_extractor_finds_the_channels(shape):
    extractor = ImageExtractor(spaces.Box(0, 1, shape), 7)
    assert extractor(th.rand(2, *shape)).shape == (2, 7)
    assert next(extractor.parameters()).shape[1] == min(shape)


def test_masks_hold_over_images():
    env = Scripted(spaces.Box(0, 1, (5, 5, 2), bool), spaces.Discrete(4), masked=True)
    assert cnn(env).learn(100)._n_updates > 0  # the env fails on a forbidden action


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: cnn("CartPole-v1"), "three axes"),
        (lambda: cnn("FrozenLake-v1"), "takes images"),
        (lambda: cnn(Catch(), dynamics=print), "imagines none"),
        (lambda: cnn(Catch(), policy_kwargs={"latent_dim": 0}), "latent_dim"),
        (lambda: cnn(VecNormalize(make_vec_env(Catch))), "norm_obs=False"),
        (lambda: TreeGenDQN("MlpPolicy", Catch(zoom=30), buffer_size=9), "CnnPolicy"),
        (lambda: TreeGenDQN(gym.make("CartPole-v1"), policy_kwargs={"latent_dim": 8}), "latent_dim"),
        (lambda: HaarSarsa(Catch(zoom=8)), "cannot learn from images"),
        (lambda: HaarSarsa("CnnPolicy", Catch()), "cannot learn from images"),
    ],
)
def test_what_cannot_work_is_refused(make, cause):
    with pytest.raises(ValueError, match=cause):
        make()
