import copy

import gymnasium as gym
import numpy as np
import pytest
import torch as th
from stable_baselines3.common.callbacks import CheckpointCallback, EvalCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from stable_baselines3.common.vec_env import VecNormalize
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch import nn

from sb3_treegen import HaarFeaturesExtractor, TreeGenA2C, TreeGenDQN
from sb3_treegen.a2c import MlpPolicy
from tests.common.test_collection import StopAt, assert_all_real
from tests.worlds import Clock, Corridor, assert_same_parameters, quick, stored


def a2c(env="CartPole-v1", **settings):
    return quick(env, TreeGenA2C, **settings)


@pytest.fixture(scope="module")
def trained():
    return a2c("Acrobot-v1", trust=0.8).learn(120)


@pytest.mark.parametrize("depth", [2, 5, 10])
def test_it_learns_cartpole_at_depths_where_the_thesis_failed(depth):
    model = TreeGenA2C("CartPole-v1", depth=depth, seed=0).learn(1_200)
    assert max(episode["r"] for episode in model.ep_info_buffer) > 150


def test_every_form_of_the_call_makes_the_same_on_policy_agent():
    reference = TreeGenA2C("CartPole-v1", seed=0).learn(120)
    assert isinstance(reference, OnPolicyAlgorithm)
    for policy in ("MlpPolicy", MlpPolicy):
        assert_same_parameters(TreeGenA2C(policy, gym.make("CartPole-v1"), seed=0).learn(120), reference)


def test_a_seed_fixes_the_run_whatever_its_length_and_however_it_is_watched(tmp_path):
    watchers = [
        EvalCallback(
            make_vec_env("CartPole-v1"), n_eval_episodes=2, eval_freq=30, deterministic=False, verbose=0
        ),
        CheckpointCallback(40, tmp_path, save_replay_buffer=True),
    ]
    long = a2c().learn(120, watchers, log_interval=1)
    np.testing.assert_array_equal(stored(long).observations[:80], stored(a2c().learn(80)).observations)
    assert_same_parameters(long, a2c().learn(120, log_interval=None))
    assert len(list(tmp_path.iterdir())) == 6


def test_predict_and_plan_agree_alone_and_in_a_batch(trained):
    observations = stored(trained).observations
    actions, plans = trained.predict(observations, deterministic=True)[0], trained.plan(observations)
    assert [field.shape for field in plans] == [(120, 4), (120, 5, 6), (120, 4), (120,), (120,), (120, 3)]
    np.testing.assert_array_equal(plans.actions[:, 0], actions)
    np.testing.assert_array_equal(plans.value, plans.action_values[np.arange(120), actions])
    np.testing.assert_array_equal([trained.plan(x).actions for x in observations], plans.actions)
    chosen, values, log_probs = trained.policy(th.from_numpy(observations), deterministic=True)
    np.testing.assert_array_equal(chosen, actions)
    assert values.shape == (120, 1)
    assert (log_probs >= np.log(1 / 3)).all()


@pytest.mark.parametrize("deterministic", [True, False])
def test_a_masked_action_is_never_chosen(trained, deterministic):
    observations = stored(trained).observations
    masks = np.arange(3) != trained.predict(observations, deterministic=True)[0][:, None]
    actions = trained.predict(observations, deterministic=deterministic, action_masks=masks)[0]
    assert masks[np.arange(120), actions].all()


def test_discrete_spaces_may_start_anywhere():
    assert a2c(Corridor(4, first_cell=-2, first_action=5)).learn(200).plan(-2).actions.tolist() == [6] * 4


def test_a_resumed_agent_learns_exactly_as_if_never_saved(tmp_path):
    model = a2c(use_rms_prop=True, policy_kwargs={"net_arch": {"pi": [8], "vf": [16]}}).learn(80)
    model.save(tmp_path / "agent")
    model.save_replay_buffer(tmp_path / "replay")
    model.policy.save(tmp_path / "policy.pth")
    loaded, observations = TreeGenA2C.load(tmp_path / "agent"), stored(model).observations
    for twin in (loaded, MlpPolicy.load(tmp_path / "policy.pth", "cpu"), copy.deepcopy(model.policy)):
        np.testing.assert_equal(twin.plan(observations), model.plan(observations))
    for agent in (model, loaded):
        agent.load_replay_buffer(tmp_path / "replay")
        agent.set_env(gym.make("CartPole-v1"))
        agent.set_random_seed(1)
        agent.learn(40, reset_num_timesteps=False)
    assert_same_parameters(model, loaded)
    np.testing.assert_array_equal(model.predict(observations)[0], loaded.predict(observations)[0])
    with pytest.raises(ValueError, match="TreeGenDQN cannot use a TreeGenA2CPolicy"):
        TreeGenDQN.load(tmp_path / "agent")


def test_no_step_is_lost_or_invented_under_vec_normalize_or_at_a_stop():
    model = a2c(VecNormalize(make_vec_env(Clock, 2), clip_obs=1e6)).learn(100, StopAt(21))
    assert model.num_timesteps == model.replay_buffer.n_transitions == 42
    with pytest.raises(KeyboardInterrupt):
        model.learn(100, StopAt(5, KeyboardInterrupt), reset_num_timesteps=False)
    assert_all_real(model.learn(16, reset_num_timesteps=False))


def test_tensorboard_gets_a2cs_keys_and_ours(tmp_path):
    a2c(tensorboard_log=str(tmp_path)).learn(120, log_interval=5)
    assert set(EventAccumulator(str(tmp_path / "TreeGenA2C_1")).Reload().Tags()["scalars"]) == {
        *(f"rollout/{key}" for key in ("ep_len_mean", "ep_rew_mean", "exploration_bonus")),
        *(f"train/{key}_loss" for key in ("policy", "entropy", "value", "model")),
        *(f"train/{key}" for key in ("explained_variance", "learning_rate", "sharpness")),
        *(f"model/error_depth_0{depth}" for depth in range(1, 5)),
        "model/trust",
        "search/overrule_rate",
        "time/fps",
    }


@pytest.mark.parametrize(
    "settings",
    [
        {"n_steps": 4},
        {"gae_lambda": 0.1},
        {"ent_coef": 0.5},
        {"vf_coef": 0.1},
        {"max_grad_norm": 1e-3},
        {"use_rms_prop": True},
        {"normalize_advantage": True},
        {"learning_rate": lambda _: 1e-3},
        {"replan_every": 2},
        {"batch_size": 8},
        {"policy_kwargs": {"activation_fn": nn.Tanh}},
        {"policy_kwargs": {"features_extractor_class": HaarFeaturesExtractor}},
    ],
    ids=lambda settings: next(iter(settings)),
)
def test_no_setting_is_ignored(settings):
    runs = [a2c(use_sde=False, **x).learn(48) for x in ({}, settings)]
    sharpness = [model.policy.actor.log_sharpness.item() for model in runs]
    assert np.isfinite(sharpness).all()
    assert sharpness[0] != sharpness[1]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("n_steps", 0),
        ("gae_lambda", 2),
        ("ent_coef", "0.1"),
        ("vf_coef", -1),
        ("use_sde", True),
        ("sde_sample_freq", 4),
        ("replay_ratio", 0),
        ("replan_every", 0),
        ("buffer_size", 0),
        ("policy_kwargs", {"ortho_init": False}),
    ],
)
def test_a_bad_setting_is_named(name, value):
    with pytest.raises(ValueError, match=name):
        a2c(**{name: value})


def test_a_tree_whose_leaves_cannot_be_kept_is_refused():
    with pytest.raises(ValueError, match="1,000,000 nodes"):
        a2c(depth=21, beam_width=None)
