import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3 import DQN
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.plugins.hparams.metadata import SESSION_START_INFO_TAG, parse_session_start_info_plugin_data

from sb3_treegen import HaarSarsa, HaarTD, Planner, TreeGenA2C, TreeGenDQN, plots
from sb3_treegen.envs import mountain_car_dynamics
from sb3_treegen.plots.haar import walls
from sb3_treegen.plots.tree import grow
from tests.worlds import ALL, RandomMdp, Scripted, any_agent, assert_same_parameters, quick, stored

CAR = "MountainCar-v0"


def events(folder):
    (run,) = folder.iterdir()
    return EventAccumulator(str(run), {"images": 0}).Reload()


@pytest.mark.parametrize(("depth", "beam_width"), [(1, 4), (2, 4), (8, 4), (6, None)])
def test_the_tree_drawn_is_the_one_searched(depth, beam_width):
    env = RandomMdp(2, masked=True) if beam_width else RandomMdp(2)
    model = quick(env, depth=depth, beam_width=beam_width, dynamics=env.dynamics, exploration_bonus=0)
    for state in range(9):
        plan = model.plan(state + 3, env.legal[state])
        values, ended = grow(model.policy, model.policy.roots(np.array([state + 3]), env.legal[state]))
        np.testing.assert_allclose([values.get((x,), -np.inf) for x in range(3)], plan.action_values, 1e-5)
        assert values[tuple(plan.actions[: plan.length] + 1)] == pytest.approx(plan.value, 1e-5)
        for path in filter(None, values):
            at = state
            for action in path[:-1]:
                at = env.after[at, action]
            assert path[:-1] in values.keys() - ended
            assert env.legal[at, path[-1]]
            assert len(path) == depth or (path in ended) == env.ends[at, path[-1]]
    labels = [text.get_text() for text in plots.search_tree(model, 11, env.legal[8], "abc").axes[0].texts]
    first, *rest = ("abc"[action + 1] for action in plan.actions[: plan.length])
    assert labels[: len(rest)] == rest
    assert f"{first}: {plan.value:.4g}" in labels


def test_exact_dynamics_retrace_the_real_steps_of_one_episode_with_no_error():
    env = VecNormalize(make_vec_env(lambda: gym.make(CAR, max_episode_steps=30), 2))
    model = quick(env, dynamics=mountain_car_dynamics).learn(100)
    real, *imagined = plots.imagined_trajectory(model, dims=[1]).axes[0].lines
    np.testing.assert_allclose(real.get_ydata()[1:], stored(model).next_observations[1:60:2, 1], atol=1e-7)
    assert [line.get_xdata()[0] for line in imagined] == list(range(0, 30, 4))
    for line in imagined:
        np.testing.assert_allclose(line.get_ydata(), real.get_ydata()[line.get_xdata()], atol=1e-6)
    np.testing.assert_allclose(plots.model_error(model).axes[0].lines[0].get_ydata(), [0] * 8, atol=1e-4)


def test_a_model_that_predicts_no_change_scores_one_on_a_log():
    planner = Planner(DQN("MlpPolicy", CAR, buffer_size=9), dynamics=lambda obs, a: (obs, 0 * a, a < 0))
    log = stored(quick(CAR).learn(19))
    np.testing.assert_allclose(plots.model_error(planner, log, 5).axes[0].lines[0].get_ydata(), [1] * 5)
    assert plots.search_tree(planner, log.observations[0]).axes[0].get_xticks()[-1] == 8
    with pytest.raises(ValueError, match="no real steps"):
        plots.model_error(planner)


def test_haar_values_are_the_agents_own_over_any_two_dimensions():
    model, point = HaarSarsa("CartPole-v1", n_trees=4, seed=0).learn(1_000), [0.1, 0.2, 0, 0]
    image = plots.haar_values(model, (3, 2), point, [(0, 1.92), (-0.096, 0.096)]).axes[0].images[0]
    assert image.get_array()[150, 20] == pytest.approx(model.action_values([0.1, 0.2, 0.0545, 0.205]).max())


def test_a_tables_values_are_drawn_at_its_states():
    model = HaarSarsa(RandomMdp(), seed=0).learn(500)
    states, values = plots.haar_values(model).axes[0].lines[0].get_data()
    np.testing.assert_allclose(values, model.action_values(states.round().astype(int)).max(1))


def test_cells_part_the_points_that_were_seen():
    td = HaarTD()
    td.update([0.1, 0.6, 0.7], 1, [0.1, 0.6, 0.7], terminated=True)
    (between,) = walls(td.forest, 0, (np.arange(64)[:, None] + 0.5) / 64)
    assert ((between.nonzero()[0] + 1) / 64).tolist() == [0.5, 0.625, 0.75]
    states, values = plots.haar_values(td).axes[0].lines[0].get_data()
    np.testing.assert_allclose(values, td.value(states))


@pytest.mark.parametrize(
    ("make", "pictures"),
    [
        (quick, {"search_tree", "imagined_trajectory", "model_error"}),
        (
            lambda **x: quick("FrozenLake-v1", TreeGenA2C, **x),
            {"search_tree", "imagined_trajectory", "model_error"},
        ),
        (lambda **x: HaarSarsa(CAR, n_trees=2, learning_starts=50, seed=0, **x), {"haar_values"}),
    ],
)
def test_the_callback_sends_pictures_at_its_interval_and_changes_no_training(make, pictures, tmp_path):
    watched = make(tensorboard_log=str(tmp_path)).learn(88, plots.PlotCallback(40))
    assert_same_parameters(watched, make().learn(88))
    logged = events(tmp_path)
    assert set(logged.Tags()["images"]) == {f"plots/{name}" for name in pictures}
    assert {tuple(x.step for x in logged.Images(tag)) for tag in logged.Tags()["images"]} == {(40, 80)}


@pytest.mark.parametrize("algorithm", [TreeGenDQN, TreeGenA2C, HaarSarsa])
def test_hyperparameters_reach_the_hparams_tab_with_no_callback(algorithm, tmp_path):
    algorithm(CAR, gamma=0.75, tensorboard_log=str(tmp_path)).learn(8)
    content = events(tmp_path).PluginTagToContent("hparams")[SESSION_START_INFO_TAG]
    hparams = parse_session_start_info_plugin_data(content).hparams
    assert (hparams["algorithm"].string_value, hparams["gamma"].number_value) == (algorithm.__name__, 0.75)


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda: plots.search_tree(HaarSarsa(CAR), [0, 0]), "not a HaarSarsa"),
        (lambda: plots.search_tree(quick(CAR), [[0, 0]] * 2), "not a batch"),
        (lambda: plots.search_tree(quick(CAR), [0, 0], action_names=["left"]), "3 names"),
        (lambda: plots.haar_values(quick()), "not a TreeGenDQN"),
        (lambda: plots.haar_values(HaarSarsa(CAR), (0, 2)), "below 2"),
        (lambda: plots.haar_values(HaarSarsa(CAR), point=[0]), "a point of 2"),
        (lambda: DQN("MlpPolicy", CAR, buffer_size=9).learn(9, plots.PlotCallback()), "not a DQN"),
    ],
)
def test_misuse_is_named(misuse, message):
    with pytest.raises(ValueError, match=message):
        misuse()


def test_the_callback_says_when_it_has_nowhere_to_draw():
    with pytest.warns(UserWarning, match="no tensorboard_log"):
        quick().learn(1, plots.PlotCallback())


@pytest.mark.parametrize("algorithm", ALL)
def test_dicts_masks_and_grids_are_drawn(algorithm, tmp_path):
    space = gym.spaces.Dict(x=gym.spaces.Box(-1, 1, (2,)), y=gym.spaces.Discrete(3))
    env = Scripted(space, gym.spaces.Box(-1, 1, (2,)), masked=True)
    any_agent(algorithm, env, tensorboard_log=str(tmp_path)).learn(32, plots.PlotCallback(32))
    assert len(EventAccumulator(str(next(tmp_path.iterdir()))).Reload().Tags()["images"]) in (1, 3)
