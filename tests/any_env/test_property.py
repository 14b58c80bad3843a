"""Random spaces, wrappers and numbers of envs, through all that a user does."""

import io

import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st
from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack, VecNormalize

from sb3_treegen import HaarSarsa, Planner
from tests.worlds import ALL, Scripted, any_agent

SHAPES = st.sampled_from([(1,), (3,), (2, 2), (2, 1, 2)])
STARTS, SIZES = st.integers(-3, 3), st.integers(1, 3)
FLOATS = st.builds(
    lambda bounds, shape, dtype: spaces.Box(*bounds, shape, dtype),
    st.sampled_from([(-1, 1), (-np.inf, np.inf), (0, np.inf), (1e6, 1e6 + 9), (-1e30, 1e30), (7, 7)]),
    SHAPES,
    st.sampled_from([np.float32, np.float64]),
)
BOXES = FLOATS | st.builds(
    lambda shape, dtype: spaces.Box(0, 1 if dtype is np.bool_ else 9, shape, dtype),
    SHAPES,
    st.sampled_from([np.uint8, np.int64, np.float16, np.bool_]),
)
DISCRETES = st.builds(spaces.Discrete, SIZES, start=STARTS)
MULTIS = st.lists(st.tuples(SIZES, STARTS), min_size=1, max_size=3).map(
    lambda pairs: spaces.MultiDiscrete([n for n, _ in pairs], start=[start for _, start in pairs])
)
MEMBERS = BOXES | DISCRETES | MULTIS | st.builds(spaces.MultiBinary, SIZES | SHAPES)
ACTIONS = st.one_of(
    DISCRETES,
    MULTIS,
    st.builds(spaces.MultiBinary, SIZES),
    st.builds(
        spaces.Box,
        st.just(-0.3),
        st.just(2),
        st.sampled_from([(1,), (2,), (1, 2)]),
        dtype=st.sampled_from([np.float32, np.float64]),
    ),
)


def dicts(members):
    return st.dictionaries(st.sampled_from("abc"), members, min_size=1).map(spaces.Dict)


NARROW = FLOATS.filter(lambda box: not 1e9 < box.high.max() < np.inf)  # VecNormalize overflows on the rest
SETUPS = st.one_of(
    st.tuples(MEMBERS | dicts(MEMBERS), st.just([])),
    st.tuples(BOXES | dicts(BOXES), st.just(["stack"])),
    st.tuples(
        NARROW | dicts(NARROW),
        st.sampled_from([["normalize"], ["normalize", "stack"], ["stack", "normalize"]]),
    ),
)


def rows(batch):
    return (
        [dict(zip(batch, x, strict=True)) for x in zip(*batch.values(), strict=True)]
        if isinstance(batch, dict)
        else batch
    )


@pytest.mark.parametrize("algorithm", ALL)
@settings(max_examples=40)
@given(setup=SETUPS, action_space=ACTIONS, n_envs=st.integers(1, 3), masked=st.booleans())
def test_it_learns_saves_loads_and_acts_validly(algorithm, setup, action_space, n_envs, masked):
    observation_space, wrappers = setup
    env = inner = DummyVecEnv([lambda: Scripted(observation_space, action_space, masked)] * n_envs)
    for wrapper in wrappers:
        env = VecFrameStack(env, 2) if wrapper == "stack" else VecNormalize(env)
    model = any_agent(algorithm, env).learn(48)
    assert model._n_updates
    if normalizer := model.get_vec_normalize_env():
        normalizer.training = False
    model.save(file := io.BytesIO())
    pairs = [(model, algorithm.load(file))]
    if algorithm is HaarSarsa:
        planner = Planner(model, 3, rollout_steps=2, seed=0).fit(env, 102, 5)
        planner.save(file := io.BytesIO())
        pairs.append((planner, Planner.load(file)))

    seen = env.reset()
    for player, loaded in pairs * 2:
        masks = env.env_method("action_masks") if masked else None
        best = player.predict(seen, deterministic=True, action_masks=masks)[0]
        for index, one in enumerate(rows(seen)):
            mask = masks and masks[index]
            np.testing.assert_array_equal(
                loaded.predict(one, deterministic=True, action_masks=mask)[0], best[index]
            )
            if hasattr(player, "plan"):
                plan = loaded.plan(one, mask)
                assert np.isfinite(plan.value)
                assert all(action in action_space for action in plan.actions)
                assert inner.envs[0].allows(plan.actions[0], mask)
                assert wrappers or all(x in observation_space for x in rows(plan.observations))
        model.exploration_rate = 0.5
        seen = env.step(player.predict(seen, action_masks=masks)[0])[0]
    model.learn(8, reset_num_timesteps=True)
