"""Grids of actions, and masks."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from sb3_contrib.common.maskable.callbacks import MaskableEvalCallback
from sb3_contrib.common.maskable.evaluation import evaluate_policy
from sb3_contrib.common.wrappers import ActionMasker
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv

from sb3_treegen import HaarSarsa, Transitions
from sb3_treegen.common.targets import q_targets, target_rule
from sb3_treegen.spaces import ActionCodec
from tests.worlds import ALGORITHMS, ALL, RandomMdp, Scripted, any_agent, quick, stored

BOX = spaces.Box(-2, 2, (1,))


@pytest.mark.parametrize(
    ("space", "grid", "table"),
    [
        (BOX, None, [[-2], [0], [2]]),
        (BOX, 5, [[-2], [-1], [0], [1], [2]]),
        (BOX, [0.5, -1], [[0.5], [-1]]),
        (spaces.Box(np.float32([0, 3]), np.float32([1, 3])), None, [[0, 3], [0.5, 3], [1, 3]]),
        (spaces.Box(0, 1, (1,), int), None, [[0], [1]]),
        (spaces.MultiDiscrete([2, 2], start=[5, -1]), None, [[5, -1], [5, 0], [6, -1], [6, 0]]),
        (spaces.MultiBinary(20), np.eye(20)[:2], np.eye(20)[:2]),
    ],
)
def test_the_branches_are_the_envs_own_actions(space, grid, table):
    codec = ActionCodec(space, grid)
    actions = codec.to_actions(np.arange(len(table)))
    np.testing.assert_array_equal(actions, table)
    assert (actions.dtype, codec.n_branches) == (space.dtype, len(table))
    assert codec.to_branches(actions).tolist() == list(range(len(table)))


@pytest.mark.parametrize("algorithm", ALL)
@pytest.mark.parametrize(
    ("space", "grid", "cause"),
    [
        (spaces.Box(-1, 1, (17,)), None, "129,140,163 actions, and the most is 256. Give action_grid fewer"),
        (spaces.MultiBinary(64), None, "the most is 256. Give action_grid a list"),
        (BOX, 1e12, "the most is 256"),
        (spaces.Box(0, np.inf, (1,)), None, "finite bounds"),
        (BOX, 1, "action_grid must be"),
        (BOX, "five", "action_grid must be"),
        (BOX, [[1, 2]], r"shape \(1,\)"),
        (BOX, [1, 3], "not in Box"),
        (BOX, [1, 1], "twice"),
        (spaces.MultiDiscrete([3]), [0.5], "not in MultiDiscrete"),
        (spaces.Discrete(3), 3, "is for a Box"),
        (spaces.Tuple([BOX]), None, "TransformAction"),
    ],
)
def test_a_space_or_grid_that_cannot_be_searched_is_refused(algorithm, space, grid, cause):
    with pytest.raises(ValueError, match=cause):
        algorithm(Scripted(BOX, space), action_grid=grid)


@pytest.mark.parametrize("algorithm", ALL)
def test_a_grid_is_saved_and_cannot_change(algorithm, tmp_path):
    model = any_agent(algorithm, env := Scripted(BOX, BOX), action_grid=[0.25, 1.5]).learn(32)
    assert np.unique(env.taken).tolist() == [0.25, 1.5]
    model.save(tmp_path / "agent")
    assert algorithm.load(tmp_path / "agent").predict([0.0])[0] in ([0.25], [1.5])
    with pytest.raises(ValueError, match="action_grid cannot change"):
        algorithm.load(tmp_path / "agent", action_grid=2)


def test_a_box_grid_learns_exactly_as_the_same_actions_made_discrete():
    torques = np.float32([[-2], [0], [2]])
    wrapped = gym.wrappers.TransformAction(gym.make("Pendulum-v1"), torques.__getitem__, spaces.Discrete(3))
    discrete, box = (stored(quick(env).learn(80)) for env in (wrapped, "Pendulum-v1"))
    np.testing.assert_array_equal(box.actions, torques[discrete.actions])


def test_a_logged_action_off_the_grid_is_refused():
    log = Transitions(np.zeros((2, 3)), np.array([2.0, 1.3]), np.zeros(2), np.zeros((2, 3)), np.zeros(2))
    with pytest.raises(ValueError, match=r"actions hold 1\.3"):
        quick("Pendulum-v1").learn_offline(log)


def masked_mdp(limit=6):
    """Its forbidden actions would pay best. With no time limit it has no loops."""
    mdp = RandomMdp(4, masked=True)
    mdp.pays[~mdp.legal] = 9
    mdp.ends |= (mdp.after <= np.arange(9)[:, None]) & (limit is None)

    def check(action):
        assert mdp.legal[mdp.state, action + 1]
        return action

    env = gym.wrappers.TimeLimit(gym.wrappers.TransformAction(mdp, check, None), limit or 99)
    return mdp, ActionMasker(Monitor(env), lambda _: mdp.legal[mdp.state])


@pytest.mark.parametrize("algorithm", ALL)
def test_masks_hold_in_contribs_evaluation_and_are_asked_for(algorithm):
    (_, env), (_, other) = masked_mdp(), masked_mdp()
    callback = MaskableEvalCallback(other, eval_freq=20, deterministic=False, verbose=0)
    model = any_agent(algorithm, env).learn(64, callback)
    assert np.isfinite([callback.last_mean_reward, *evaluate_policy(model, other)]).all()
    with pytest.raises(ValueError, match="needs action_masks="):
        model.predict(3)


@pytest.mark.parametrize("trust", [0.0, 1.0])
def test_a_target_backs_up_legal_actions_alone(trust):
    mdp, env = masked_mdp(limit=99)
    model = quick(env, trust=trust, depth=2, exploration_bonus=0, dynamics=mdp.dynamics).learn(60)
    policy, real, unit = model.policy, stored(model), float(model.policy.scales.reward_unit)
    q = policy.q_net_target.infer(np.eye(9, dtype=np.float32)) * unit
    if trust:  # the search below an outcome follows Q's best legal action
        q = np.where(
            np.where(mdp.legal, q, -np.inf).argmax(1)[:, None] == range(3), mdp.backed_up(q, 0.99, 1), -np.inf
        )
    taken = real.actions + 1
    rule = target_rule(policy.learning_rule)
    runs = model.model_trainer.runs(model.replay_buffer, np.arange(60), 1, rule, model._rng)
    targets = q_targets(policy, runs, rule).targets
    expected = mdp.backed_up(q, 0.99, 1)[real.observations.ravel() - 3, taken]
    np.testing.assert_allclose(targets[np.arange(60), taken] * unit, expected, atol=1e-4)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("knows_steps", [False, True])
def test_the_model_learns_the_masks_and_plans_keep_to_them(algorithm, knows_steps):
    mdp, env = masked_mdp()
    dynamics = (lambda obs, actions: mdp.dynamics(obs, actions)[:3]) if knows_steps else None
    model = quick(env, algorithm, dynamics=dynamics).learn(600)
    for state in range(9):
        plan = model.plan(state + 3, mdp.legal[state])
        assert mdp.legal[plan.observations[: plan.length] - 3, plan.actions[: plan.length] + 1].all()


@pytest.mark.parametrize("n_envs", [1, 2])
def test_haar_sarsa_finds_the_values_of_the_best_legal_policy(n_envs):
    mdp, _ = masked_mdp(None)
    env = DummyVecEnv([lambda: masked_mdp(None)[1]] * n_envs)
    model = HaarSarsa(
        env, gamma=0.5, lam=0, learning_starts=0, exploration_rate=0, initial_value=20, seed=0
    ).learn(3_000)
    best = np.where(mdp.legal, mdp.backed_up(np.zeros((9, 3)), 0.5, 50), -np.inf).max(1)
    learned = np.where(mdp.legal, model.action_values(np.arange(3, 12)), -np.inf).max(1)
    np.testing.assert_allclose(learned, best, atol=0.05)


def test_an_envs_masks_at_an_episodes_end_are_not_taken_for_the_last_observations():
    mdp, env = masked_mdp()
    replay = (model := quick(env).learn(60)).replay_buffer
    known = mdp.legal[stored(model).next_observations.ravel() - 3] & (replay.dones[:60] == 0)
    np.testing.assert_array_equal(replay.masks_after(np.arange(60)), known)
