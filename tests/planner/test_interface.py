"""Planner as users call it, over every kind of agent."""

import copy
import pickle

import gymnasium as gym
import numpy as np
import pytest
import torch as th
from sb3_contrib import QRDQN, MaskablePPO, RecurrentPPO
from stable_baselines3 import A2C, DQN, PPO, SAC
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import VecNormalize

from benchmarks.dynamics import cartpole
from sb3_treegen import HaarSarsa, Planner, TreeGenDQN
from tests.worlds import Clock

ENV = "CartPole-v1"
RAW = np.random.default_rng(0).normal(size=(30, 4)).astype(np.float32) * 0.05
SETTINGS = {
    DQN: {"buffer_size": 500},
    QRDQN: {"buffer_size": 500, "policy_kwargs": {"n_quantiles": 5}},
    A2C: {},
    PPO: {"n_steps": 32, "n_epochs": 2},
    MaskablePPO: {"n_steps": 32, "n_epochs": 2},
    HaarSarsa: {},
}


def trained(algorithm=DQN, normalized=False):
    env = make_vec_env(ENV, 2, seed=0)
    env = VecNormalize(env) if normalized else env
    agent = algorithm("MlpPolicy", env, seed=0, device="cpu", **SETTINGS[algorithm])
    return agent.learn(192, **{"use_masking": False} if algorithm is MaskablePPO else {})


def seen_by(agent):
    wrapper = agent.get_vec_normalize_env()
    return wrapper.normalize_obs(RAW) if wrapper else RAW


def assert_same_plans(first, second, observations):
    for got, wanted in zip(first.plan(observations), second.plan(observations), strict=True):
        np.testing.assert_array_equal(got, wanted)


@pytest.fixture(scope="module", params=[(x, y) for x in SETTINGS for y in (False, True)], ids=str)
def agent(request):
    return trained(*request.param)


def test_depth_1_is_the_agent_alone(agent):
    seen = seen_by(agent)
    own = agent.predict(seen, deterministic=True)[0]
    np.testing.assert_array_equal(Planner(agent, 1, dynamics=cartpole).predict(seen)[0], own)


def test_a_plan_is_in_the_envs_own_units_and_does_not_depend_on_the_batch(agent):
    planner, seen = Planner(agent, 3, rollout_steps=9, dynamics=cartpole), seen_by(agent)
    plan = planner.plan(seen)
    after = cartpole(th.tensor(RAW), th.tensor(plan.actions[:, 0]))[0]
    np.testing.assert_allclose(plan.observations[:, 1], after, atol=1e-5)
    assert [planner.predict(x)[0] for x in seen[:8]] == plan.actions[:8, 0].tolist()


def test_fitting_and_planning_change_nothing_of_the_agent_and_a_file_restores_all(agent, tmp_path):
    wrapper, seen = agent.get_vec_normalize_env(), seen_by(agent)
    parameters, random_state = copy.deepcopy(agent.policy.state_dict()), th.get_rng_state()
    statistics = wrapper and pickle.dumps((wrapper.obs_rms, wrapper.ret_rms, wrapper.training))
    planner = Planner(agent, 3, rollout_steps=9).fit(agent.get_env(), 200, 100)
    planner.plan(seen)
    th.testing.assert_close(agent.policy.state_dict(), parameters, rtol=0, atol=0)
    assert th.equal(th.get_rng_state(), random_state)
    assert statistics == (wrapper and pickle.dumps((wrapper.obs_rms, wrapper.ret_rms, wrapper.training)))
    assert (planner.transitions.rewards == 1).all()

    planner.save(tmp_path / "planner")
    assert_same_plans(Planner.load(tmp_path / "planner"), planner, seen)


def test_a_normalized_critic_is_read_in_the_envs_own_rewards():
    agent = trained(DQN, normalized=True)
    wrapper, seen = agent.get_vec_normalize_env(), seen_by(agent)
    expected = wrapper.unnormalize_reward(agent.q_net(th.tensor(seen)).numpy(force=True))
    np.testing.assert_allclose(
        Planner(agent, 1, dynamics=cartpole).plan(seen).action_values, expected, atol=1e-4
    )


@pytest.mark.parametrize("terminates", [False, True])
def test_gathered_transitions_are_real(terminates):
    env = make_vec_env(lambda: Clock(7, terminates), 3)
    log = Planner(A2C("MlpPolicy", env, device="cpu")).fit(env, 105, 1).transitions
    np.testing.assert_array_equal(log.next_observations - log.observations, [[0, 1]] * 105)
    np.testing.assert_array_equal(log.terminations, terminates & (log.next_observations[:, 1] == 7))


def test_the_same_seed_gives_the_same_fit_from_an_env_or_its_log():
    agent = trained()
    first, second = (Planner(agent, 3, rollout_steps=5, seed=4).fit(ENV, 150, 50) for _ in range(2))
    assert_same_plans(first, second, RAW)
    assert_same_plans(first, second.fit_offline(first.transitions, 50), RAW)


def test_it_fits_from_a_stock_buffers_file(tmp_path):
    agent = trained()
    agent.save_replay_buffer(tmp_path / "replay")
    plan = Planner(agent, 2, seed=0).fit_offline(tmp_path / "replay.pkl", 1_000).plan(RAW)
    after = cartpole(th.tensor(RAW), th.tensor(plan.actions[:, 0]))[0]
    assert np.linalg.norm(plan.observations[:, 1] - after) < 0.1 * np.linalg.norm(after - RAW)


def test_evaluate_policy_follows_plans_of_several_actions(monkeypatch):
    planner, env = (
        Planner(trained(), 4, rollout_steps=3, replan_every=3, dynamics=cartpole),
        make_vec_env(ENV),
    )
    searches, best = [], planner.policy.best
    monkeypatch.setattr(planner.policy, "best", lambda *args: searches.append(1) or best(*args))
    _, lengths = evaluate_policy(planner, env, 2, return_episode_rewards=True)
    assert len(searches) == sum(-(-length // 3) for length in lengths)


def test_settings_change_in_place_or_on_loading(tmp_path):
    planner = Planner(trained(), dynamics="benchmarks.dynamics.cartpole")
    planner.save(tmp_path / "planner")
    planner.depth, planner.rollout_steps = 3, 2
    with pytest.raises(ValueError, match="depth"):
        planner.depth = 0
    assert planner.plan(RAW).actions.shape == (30, planner.depth) == (30, 3)
    assert_same_plans(Planner.load(tmp_path / "planner", depth=3, rollout_steps=2), planner, RAW)
    with pytest.raises(ValueError, match="no 'dept'"):
        Planner.load(tmp_path / "planner", dept=3)


def test_a_failed_fit_keeps_the_earlier_model():
    planner = Planner(trained(), 3, rollout_steps=5).fit(ENV, 100, 20)
    before = planner.plan(RAW).action_values
    with pytest.raises(ValueError, match="NaN or infinite reward"):
        planner.fit(gym.wrappers.TransformReward(gym.make(ENV), lambda _: np.nan))
    with pytest.raises(ValueError, match="at least 100 transitions"):
        planner.fit_offline(tuple(x[:50] for x in planner.transitions[:5]))
    np.testing.assert_array_equal(planner.plan(RAW).action_values, before)


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda agent: Planner(agent).predict(RAW), "no model yet"),
        (lambda agent: Planner(agent, dynamics=cartpole).fit(ENV), "nothing to fit"),
        (lambda agent: Planner(agent).fit("Acrobot-v1"), "Observation spaces do not match"),
        (lambda agent: Planner(agent).fit(agent.replay_buffer), "fit_offline"),
        (lambda agent: Planner(agent).fit(ENV, 10), "total_timesteps"),
        (lambda agent: Planner(agent).fit(VecNormalize(make_vec_env(ENV))), "the agent is not"),
        (lambda agent: Planner(agent, rollout_steps=-1), "rollout_steps"),
        (lambda agent: Planner(agent, 30, None), "beam_width"),
        (lambda agent: Planner("agent.zip"), "takes a trained DQN"),
        (lambda agent: Planner(TreeGenDQN(ENV)), "not a TreeGenDQN"),
        (lambda agent: Planner(RecurrentPPO("MlpLstmPolicy", ENV, device="cpu")), "not a RecurrentPPO"),
        (lambda agent: Planner(SAC("MlpPolicy", "Pendulum-v1", buffer_size=1)), "not a SAC"),
    ],
)
def test_misuse_is_named(misuse, message):
    with pytest.raises(ValueError, match=message):
        misuse(DQN("MlpPolicy", ENV, buffer_size=10, device="cpu"))


def test_an_agents_file_and_an_agent_without_its_statistics_are_refused(tmp_path):
    trained(PPO, normalized=True).save(tmp_path / "ppo")
    with pytest.raises(ValueError, match="not saved by a Planner"):
        Planner.load(tmp_path / "ppo")
    with pytest.raises(ValueError, match="trained under VecNormalize"):
        Planner(PPO.load(tmp_path / "ppo", device="cpu"), dynamics=cartpole)
