import copy
import io
import pickle
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch as th
from stable_baselines3 import DQN
from stable_baselines3.common.env_util import make_vec_env

from sb3_treegen import TreeGenDQN
from sb3_treegen.common.saving import FORMAT_VERSION
from sb3_treegen.dqn import MlpPolicy
from tests.worlds import assert_same_parameters, quick, stored

RELEASED = Path(__file__).parents[1] / "saved"


@pytest.fixture
def model():
    return quick(policy_kwargs={"net_arch": [16]}).learn(120)


def assert_same_plans(first, second, observations):
    for ours, theirs in zip(first.plan(observations), second.plan(observations), strict=True):
        np.testing.assert_array_equal(ours, theirs)


@pytest.mark.parametrize("name", ["agent", "new/folder/agent.zip", "agent.v1", None])
def test_a_loaded_agent_is_the_saved_one(model, name, tmp_path):
    place = str(tmp_path / name) if name else io.BytesIO()
    model.save(place)
    loaded = TreeGenDQN.load(place)
    assert_same_parameters(model, loaded)
    assert_same_plans(model, loaded, stored(model).observations)
    assert loaded.policy.rule == model.policy.rule
    assert loaded.policy.rule.trust > 0


def test_a_resumed_agent_learns_exactly_as_if_never_saved(model, tmp_path):
    model.save(tmp_path / "agent")
    model.save_replay_buffer(tmp_path / "replay")
    loaded = TreeGenDQN.load(tmp_path / "agent")
    for agent in (model, loaded):
        agent.load_replay_buffer(tmp_path / "replay")
        agent.set_env(gym.make("CartPole-v1"))
        agent.set_random_seed(1)
        agent.learn(60, reset_num_timesteps=False)
    assert loaded._n_updates == 164
    assert_same_parameters(model, loaded)


def test_without_its_buffer_a_loaded_agent_keeps_acting_and_waits_for_data(model, tmp_path):
    model.save(tmp_path / "agent")
    loaded = TreeGenDQN.load(tmp_path / "agent", make_vec_env("CartPole-v1", 2), exploration_final_eps=0.0)
    model.trust = loaded.trust = 0.8  # a measured one is bolder in training
    batch = stored(loaded.learn(18, reset_num_timesteps=False))
    assert th.equal(loaded.q_net.flat, model.q_net.flat)
    np.testing.assert_array_equal(batch.actions, model.predict(batch.observations, deterministic=True)[0])
    assert loaded.learn(4, reset_num_timesteps=False)._n_updates == model._n_updates + 4


@pytest.mark.parametrize("lean", [False, True])
def test_a_saved_buffer_takes_room_only_for_its_transitions_and_can_still_fill_up(lean, tmp_path):
    model = quick(buffer_size=100_000, optimize_memory_usage=lean).learn(50)
    model.save_replay_buffer(tmp_path / "replay")
    before = stored(model)
    assert (tmp_path / "replay.pkl").stat().st_size < 10_000
    model.load_replay_buffer(tmp_path / "replay")
    for got, wanted in zip(stored(model.learn(10))[:5], before, strict=False):
        np.testing.assert_array_equal(got[:50], wanted)
    assert len(model.replay_buffer.observations) == 100_000


def test_a_new_agent_takes_its_scales_from_a_loaded_buffer(model, tmp_path):
    model.save_replay_buffer(tmp_path / "replay")
    new = quick()
    new.load_replay_buffer(tmp_path / "replay")
    seen = stored(new.learn(1)).next_observations
    np.testing.assert_allclose(new.policy.scales.centre, seen.mean(0), atol=1e-6)


def test_settings_given_to_load_or_set_later_reach_the_search(model, tmp_path):
    model.save(tmp_path / "agent")
    loaded = TreeGenDQN.load(tmp_path / "agent", depth=7, trust=0.5, custom_objects={"learning_rate": 0.0})
    assert loaded.policy.rule[:4] == (7, 8, 0.99, 0.5)
    loaded.depth = 2
    with pytest.raises(ValueError, match="depth"):
        loaded.depth = 0
    assert len(loaded.plan(np.zeros(4)).actions) == loaded.depth == 2


def test_a_policy_saves_and_copies_on_its_own(model, tmp_path):
    model.policy.save(tmp_path / "policy.pth")
    observations = stored(model).observations
    for policy in (MlpPolicy.load(tmp_path / "policy.pth", "cpu"), copy.deepcopy(model.policy)):
        assert_same_plans(model, policy, observations)
        np.testing.assert_array_equal(
            policy(th.from_numpy(observations)), model.plan(observations).actions[:, 0]
        )


def test_any_parameters_can_be_set(model):
    parameters = model.get_parameters()
    parameters["policy"] = {name: th.rand_like(value) for name, value in parameters["policy"].items()}
    other = quick(policy_kwargs={"net_arch": [16]})
    other.set_parameters(parameters)
    th.testing.assert_close(dict(other.policy.state_dict()), parameters["policy"])
    del parameters["policy"]["scales.centre"]
    with pytest.raises(RuntimeError, match=r"scales\.centre"):
        other.set_parameters(parameters)


@pytest.mark.parametrize("method", ["save", "save_replay_buffer"])
def test_a_failed_save_leaves_the_earlier_file_whole(model, method, tmp_path):
    getattr(model, method)(tmp_path / "file")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    model.unpicklable = model.replay_buffer.unpicklable = (x for x in ())
    with pytest.raises((TypeError, pickle.PicklingError)):
        getattr(model, method)(tmp_path / "file")
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_newer_and_foreign_files_are_refused(model, tmp_path):
    model.format_version = model.replay_buffer.format_version = FORMAT_VERSION + 1
    for agent, reason in (
        (model, "Upgrade"),
        (DQN("MlpPolicy", "CartPole-v1", buffer_size=9), "sb3_treegen"),
    ):
        agent.save(tmp_path / "agent")
        with pytest.raises(ValueError, match=reason):
            TreeGenDQN.load(tmp_path / "agent")
    model.save_replay_buffer(tmp_path / "newer")
    (tmp_path / "foreign.pkl").write_bytes(pickle.dumps([]))
    for name, reason in (("newer", "Upgrade"), ("foreign", "not a replay buffer")):
        with pytest.raises(ValueError, match=reason):
            model.load_replay_buffer(tmp_path / name)
    assert model.replay_buffer.n_transitions == 120


@pytest.mark.parametrize(
    ("env", "n_envs", "cause"), [("CartPole-v1", 2, "n_envs"), ("Acrobot-v1", 1, "observation_space")]
)
def test_a_buffer_from_another_setting_is_refused(model, env, n_envs, cause, tmp_path):
    model.save_replay_buffer(tmp_path / "replay")
    with pytest.raises(ValueError, match=cause):
        quick(make_vec_env(env, n_envs)).load_replay_buffer(tmp_path / "replay")


def test_files_of_format_1_open_whole_and_train_on():
    model, expected = (
        TreeGenDQN.load(RELEASED / "dqn_1.zip", gym.make("CartPole-v1")),
        np.load(RELEASED / "dqn_1.npz"),
    )
    model.load_replay_buffer(RELEASED / "dqn_1.pkl")
    np.testing.assert_array_equal(stored(model).observations, expected["observations"])
    np.testing.assert_allclose(
        model.plan(expected["observations"]).action_values, expected["action_values"], rtol=1e-4
    )
    assert model.learn(10, reset_num_timesteps=False)._n_updates == expected["updates"] + 10
