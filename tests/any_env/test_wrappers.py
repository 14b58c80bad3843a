"""What the agents learn from under SB3's wrappers, against the same run without ``VecNormalize``."""

from itertools import product

import numpy as np
import pytest
import torch as th
from gymnasium import spaces
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.preprocessing import preprocess_obs
from stable_baselines3.common.torch_layers import CombinedExtractor
from stable_baselines3.common.utils import obs_as_tensor
from stable_baselines3.common.vec_env import (
    SubprocVecEnv,
    VecExtractDictObs,
    VecFrameStack,
    VecNormalize,
    unwrap_vec_normalize,
)

from sb3_treegen import HaarSarsa, Planner, TreeGenDQN
from tests.worlds import ALGORITHMS, Scripted, any_agent, quick, stored

BOX, TWO = spaces.Box(3, 9, (2, 2)), spaces.Discrete(2)
COUNTS = spaces.Dict(y=spaces.Box(3, 9, (2, 2), int))
MIXED = spaces.Dict(
    box=BOX,
    bits=spaces.MultiBinary(3),
    cells=spaces.MultiDiscrete([2, 3]),
    image=spaces.Box(0, 255, (3, 4, 4), np.uint8),
    kind=spaces.Discrete(3),
)


def stacked(space, order, channels=None):
    env = make_vec_env(lambda: Scripted(space, TWO), 2)
    keys = {"norm_obs_keys": ["y"]} if isinstance(space, spaces.Dict) else {}
    for wrapper in order:
        env = VecFrameStack(env, 3, channels) if wrapper == "s" else VecNormalize(env, **keys)
    return env


@pytest.mark.parametrize("channels", ["first", "last"])
@pytest.mark.parametrize(
    ("space", "order"), [*product([BOX, spaces.Dict(x=BOX, y=BOX)], ["ns", "sn"]), (COUNTS, "sn")]
)
def test_stacked_frames_are_raw_on_either_side_of_vec_normalize(space, channels, order):
    plain, wrapped = (quick(stacked(space, x, channels), learning_starts=99).learn(60) for x in ("s", order))
    for raw, undone in zip(stored(plain)[:5], stored(wrapped)[:5], strict=True):
        np.testing.assert_allclose(undone, raw, atol=1e-5)

    wrapped.get_vec_normalize_env().training = False
    raw, seen = (model.env.reset() for model in (plain, wrapped))
    for _ in range(4):
        np.testing.assert_allclose(
            wrapped.policy._raw_batch(seen)[0], plain.policy.codec.pack(raw), atol=1e-5
        )
        raw, seen = (model.env.step(np.zeros(2, int))[0] for model in (plain, wrapped))


def test_haar_sarsa_learns_the_same_from_stacked_frames_under_vec_normalize():
    plain, wrapped = (HaarSarsa(stacked(BOX, x), learning_starts=20, seed=0).learn(60) for x in ("s", "ns"))
    points = np.random.default_rng(0).uniform(3, 9, (20, 12))
    np.testing.assert_allclose(*(x.policy.forest.values(points) for x in (plain, wrapped)), atol=1e-4)


@pytest.mark.parametrize(("space", "order"), [(BOX, "ns"), (COUNTS, "sn")])
def test_a_planner_shows_the_agent_stacked_frames_as_its_wrappers_would(space, order):
    normalizer = unwrap_vec_normalize(env := stacked(space, order))
    agent = DQN("MlpPolicy" if space is BOX else "MultiInputPolicy", env, buffer_size=9, device="cpu", seed=0)
    env.reset()
    for _ in range(30):
        env.step(np.zeros(2, int))
    normalizer.training = False
    planner, seen = Planner(agent, depth=1).fit(env, 100, 1), env.reset()
    for _ in range(4):
        expected = agent.q_net(obs_as_tensor(seen, agent.device)).detach() * np.sqrt(
            normalizer.ret_rms.var + 1e-8
        )
        np.testing.assert_allclose(planner.plan(seen).action_values, expected, atol=1e-4)
        seen = env.step(np.zeros(2, int))[0]


def test_another_wrapper_that_reshapes_must_be_inside_vec_normalize():
    with pytest.raises(ValueError, match="VecNormalize must wrap"):
        quick(VecExtractDictObs(stacked(spaces.Dict(x=BOX, y=BOX), "n"), "y"))
    with pytest.raises(ValueError, match="Put it inside VecNormalize"):
        quick(stacked(COUNTS, "ns"))


@pytest.mark.parametrize("algorithm", [TreeGenDQN, HaarSarsa])
def test_envs_in_subprocesses_pass_dicts_and_masks(algorithm):
    def make():
        return Scripted(spaces.Dict(x=BOX, y=TWO), spaces.MultiDiscrete([2, 3]), masked=True)

    here = any_agent(algorithm, make_vec_env(make, 2)).learn(60)
    there = make_vec_env(make, 2, vec_env_cls=SubprocVecEnv, vec_env_kwargs={"start_method": "fork"})
    any_agent(algorithm, there).learn(60)
    np.testing.assert_array_equal(there.get_attr("taken"), here.env.get_attr("taken"))
    there.close()


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_a_custom_extractor_sees_what_sb3_would_show_it(algorithm):
    shown = []

    class Spy(CombinedExtractor):
        def __init__(self, space):
            super().__init__(spaces.Dict({k: spaces.flatten_space(x) for k, x in space.items()}))

        def forward(self, observations):
            shown.append(observations)
            return super().forward(observations)

    model = quick(Scripted(MIXED, TWO), algorithm, policy_kwargs={"features_extractor_class": Spy}).learn(32)
    seen, _ = model.env.reset(), shown.clear()
    model.depth = 1
    model.plan(seen)
    expected = preprocess_obs(model.policy.obs_to_tensor(seen)[0], MIXED)
    th.testing.assert_close(shown[0], expected)


def test_an_image_can_be_given_with_its_channels_last():
    env = Scripted(spaces.Box(0, 255, (5, 6, 3), np.uint8), TWO)
    model, (image, _) = quick(env).learn(30), env.reset()
    np.testing.assert_array_equal(model.plan(image).observations[0], image.transpose(2, 0, 1))
    with pytest.raises(ValueError, match="HaarSarsa cannot learn from images"):
        HaarSarsa(env)


def test_a_dicts_transitions_come_back_from_any_log(tmp_path):
    space = spaces.Dict({key: x for key, x in MIXED.items() if key != "image"})
    stock = DQN("MultiInputPolicy", Scripted(space, TWO), buffer_size=200, device="cpu").learn(100)
    first = quick(Scripted(space, TWO)).learn_offline(stock.replay_buffer, 2)
    first.save_replay_buffer(tmp_path / "log")
    second = quick(Scripted(space, TWO)).learn_offline(tmp_path / "log.pkl", 2)
    for key, array in second.policy.codec.unpack(stored(second).next_observations).items():
        np.testing.assert_array_equal(array.ravel(), stock.replay_buffer.next_observations[key][:100].ravel())
    assert second.replay_buffer.sample(5).observations["box"].shape == (5, 2, 2)


def test_known_dynamics_take_and_give_dicts_and_the_envs_own_actions():
    def dynamics(obs, actions):
        return {"at": obs["at"] + actions, "odd": 1 - obs["odd"]}, actions[:, 0], th.zeros(len(actions))

    env = Scripted(spaces.Dict(at=spaces.Box(-99, 99, (1,)), odd=TWO), spaces.Box(-1, 2, (1,)))
    plan = quick(env, dynamics=dynamics, exploration_bonus=0).plan({"at": [1], "odd": 0})
    np.testing.assert_array_equal(plan.observations["at"][:4, 0], [1, 3, 5, 7])
    np.testing.assert_array_equal(plan.observations["odd"], [0, 1, 0, 1, 0])
    with pytest.raises(ValueError, match=r"next_obs as a dict of \['at', 'odd'\]"):
        quick(env, dynamics=lambda obs, actions: (obs["at"], actions[:, 0], actions[:, 0])).learn(1)


@pytest.mark.parametrize(
    "actions", [spaces.MultiDiscrete([3, 2]), spaces.MultiBinary(3), spaces.Box(-0.01, 0.01, (2,))]
)
def test_a_planner_of_depth_1_takes_the_branch_nearest_to_the_agents_action(actions):
    env = Scripted(spaces.Dict(x=spaces.Box(-9, 9, (2,)), y=TWO), actions)
    agent = PPO("MultiInputPolicy", env, device="cpu", seed=0)
    planner = Planner(agent, depth=1).fit(env, 100, 1)
    seen = planner.transitions.observations
    own = agent.predict(seen, deterministic=True)[0]
    nearest = np.round(own, 2) if isinstance(actions, spaces.Box) else own
    assert len(np.unique(nearest, axis=0)) > 1
    np.testing.assert_allclose(planner.predict(seen)[0], nearest, atol=1e-6)
