"""What Planner chooses, against tables whose values can be worked out."""

from itertools import product

import gymnasium as gym
import numpy as np
import pytest
import torch as th
from gymnasium.wrappers import TimeLimit
from sb3_contrib import MaskablePPO
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.monitor import Monitor

from sb3_treegen import Planner
from tests.worlds import Corridor, RandomMdp

STATES, GAMMA = np.arange(9), 0.9


class FromZero(RandomMdp):
    """Stock agents need spaces that start at 0."""

    observation_space, action_space = gym.spaces.Discrete(9), gym.spaces.Discrete(3)

    def reset(self, **kwargs):
        return super().reset(**kwargs)[0] - 3, {}

    def step(self, action):
        assert self.legal[self.state, action]
        observation, *rest = super().step(action - 1)
        return observation - 3, *rest

    def action_masks(self):
        return self.legal[self.state]

    def dynamics(self, obs, actions):
        after, *rest = super().dynamics(obs + 3, actions - 1)
        return after - 3, *rest

    def value_of(self, actions):
        """Of the policy that takes ``actions [9]``, by solving Bellman's equation."""
        moves = np.eye(9)[self.after[STATES, actions]] * ~self.ends[STATES, actions, None]
        return np.linalg.solve(np.eye(9) - GAMMA * moves, self.pays[STATES, actions])


def table_agent(env, q):
    agent = DQN("MlpPolicy", env, gamma=GAMMA, buffer_size=1, policy_kwargs={"net_arch": []}, device="cpu")
    agent.q_net.q_net[0].load_state_dict({"weight": th.tensor(q.T), "bias": th.zeros(q.shape[1])})
    return agent


def random_values(seed):
    return np.random.default_rng([seed, 1]).normal(size=(9, 3)) * 3


@pytest.mark.parametrize(("seed", "masked", "depth"), list(product(range(2), [False, True], [1, 2, 5])))
def test_a_full_search_without_rollouts_gives_bellman_backups(seed, masked, depth):
    env, q = FromZero(seed, masked), random_values(seed)
    planner = Planner(table_agent(env, q), depth, None, rollout_steps=0, dynamics=env.dynamics)
    expected = np.where(env.legal, env.backed_up(q, GAMMA, depth - 1), -np.inf)
    np.testing.assert_allclose(planner.plan(STATES, env.legal).action_values, expected, atol=1e-5)


def test_with_long_rollouts_no_state_is_worse_off_where_plain_search_does_harm():
    gained = harmed = 0
    for seed in range(20):
        env, q = FromZero(seed), random_values(seed)
        planner = Planner(table_agent(env, q), 3, rollout_steps=120, dynamics=env.dynamics)
        alone, planned = env.value_of(q.argmax(1)), env.value_of(planner.predict(STATES)[0])
        assert (planned >= alone - 1e-3).all()
        planner.rollout_steps = 0
        gained += (planned > alone + 0.1).any()
        harmed += (env.value_of(planner.predict(STATES)[0]) < alone - 0.1).any()
    assert gained >= 18
    assert harmed >= 3


@pytest.mark.parametrize("masked", [False, True])
def test_a_plans_value_is_that_of_its_actions_and_then_the_agents(masked):
    env, q = FromZero(3, masked), random_values(3)
    planner = Planner(table_agent(env, q), 4, rollout_steps=2, dynamics=env.dynamics)
    plan, allowed = planner.plan(STATES, env.legal), np.where(env.legal, q, -np.inf)
    assert (plan.actions[:, 0] != allowed.argmax(1)).any()
    for state, actions, value in zip(STATES, plan.actions, plan.value, strict=True):
        total, discount = 0.0, 1.0
        for step in range(6):
            action = actions[step] if step < 4 else allowed[state].argmax()
            assert not discount or env.legal[state, action]
            total += discount * env.pays[state, action]
            discount, state = discount * GAMMA * (not env.ends[state, action]), env.after[state, action]
        assert value == pytest.approx(total + discount * allowed[state].max(), abs=1e-5)


def two_roads(first_reward):
    """Action 1 leads from state 0 to state 2 for good, and action 0 to state 1. Only that step can pay."""

    def dynamics(obs, actions):
        return th.where(obs == 0, actions + 1, obs), first_reward * (obs == 0) * actions, obs < 0

    return dynamics


@pytest.mark.parametrize(("reward", "value", "action"), [(0, 50, 0), (1, -50, 0), (1, 0, 1)])
def test_leaving_the_agents_action_takes_both_reward_and_value(reward, value, action):
    q = np.array([[1.0, 0], [0, 0], [value, value]])
    planner = Planner(table_agent(Corridor(3), q), 2, rollout_steps=3, dynamics=two_roads(reward))
    assert planner.predict(0)[0] == action


def test_a_gain_that_the_models_errors_can_undo_is_no_reason():
    """Action 1 pays a little, and leads to the edge of a cliff."""

    class Ledge(Corridor):
        def __init__(self):
            self.observation_space, self.action_space = gym.spaces.Box(-9, 9, (1,)), gym.spaces.Discrete(2)

    def outcome(obs, actions, next_obs):
        return th.where(obs[:, 0] > 1.05, -9.0, 0.1 * actions), obs[:, 0] > 1.05

    rng, chosen = np.random.default_rng(0), {}
    before, actions = rng.uniform(-1, 2, (600, 1)), rng.integers(2, size=600)
    agent = table_agent(Ledge(), np.zeros((1, 2)))
    for noise in (0.0, 0.2):
        after = actions[:, None] + noise * rng.normal(size=(600, 1))
        planner = Planner(agent, 2, rollout_steps=2, outcome=outcome, seed=0)
        planner.fit_offline((before, actions, 0.1 * actions, after, np.zeros(600)), 1_000)
        chosen[noise] = planner.predict(np.zeros(1))[0]
    assert chosen == {0.0: 1, 0.2: 0}


@pytest.mark.parametrize("slippery", [False, True])
def test_discrete_outcomes_count_only_if_the_model_can_name_them(slippery):
    env = gym.make("FrozenLake-v1", desc=["SFF", "FFF", "FFG"], is_slippery=slippery)
    q = np.tile([0.1, 0, 0, 0], (9, 1))  # always left, which never arrives
    observations, actions = np.arange(8).repeat(200), np.tile(np.arange(4), 400)
    rng, table = np.random.default_rng(0), env.unwrapped.P
    outcomes = [
        table[s][a][rng.integers(len(table[s][a]))] for s, a in zip(observations, actions, strict=True)
    ]
    _, after, rewards, ends = map(np.array, zip(*outcomes, strict=True))
    planner = Planner(table_agent(env, q), 5, None, seed=0)
    planner.fit_offline((observations, actions, rewards, after, ends), 800)
    if slippery:
        assert not planner.predict(np.arange(8))[0].any()
    else:
        assert evaluate_policy(planner, Monitor(env), 1, return_episode_rewards=True) == ([1], [4])


def test_fitting_learns_the_masks_and_never_takes_a_forbidden_action():
    env = FromZero(1, masked=True)
    agent = MaskablePPO("MlpPolicy", env, gamma=GAMMA, seed=0, device="cpu")
    planner = Planner(agent, 4, seed=0).fit(env, 3_000, 1_500)
    plan = planner.plan(STATES, env.legal)
    for states, actions, length in zip(plan.observations, plan.actions, plan.length, strict=True):
        assert env.legal[states[:length], actions[:length]].all()
    own = agent.predict(STATES, deterministic=True, action_masks=env.legal)[0]
    assert env.value_of(plan.actions[:, 0]).sum() > env.value_of(own).sum()


def test_a_few_steps_of_fitting_lift_an_untrained_agent():
    env = Monitor(TimeLimit(gym.make("CartPole-v1"), 40))
    agent = PPO("MlpPolicy", env, seed=0, device="cpu")
    agent.policy.action_net.bias.data[0] = 1  # so that it always pushes left
    planner = Planner(agent, rollout_steps=20, seed=0).fit(env, 1_000, 2_000)
    assert evaluate_policy(planner, env, 2)[0] > 3 * evaluate_policy(agent, env, 2)[0]
