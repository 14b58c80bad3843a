import numpy as np
import pytest
from stable_baselines3 import DQN
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy

from sb3_treegen import Transitions
from tests.worlds import ALGORITHMS, Clock, Corridor, assert_same_parameters, quick, stored


def logger(env, steps, **settings):
    """A stock DQN that has acted at random."""
    return DQN("MlpPolicy", env, learning_starts=steps, seed=0, **{"buffer_size": steps, **settings}).learn(
        steps
    )


@pytest.fixture(scope="module")
def log():
    replay = logger(Clock(), 40).replay_buffer
    fields = replay.observations, replay.actions, replay.rewards, replay.next_observations
    return Transitions(*(x[:, 0] for x in fields), np.zeros(40, bool))._asdict()


def test_every_form_of_a_log_trains_the_same_agent(log, tmp_path):
    stock = logger(Clock(), 40)
    stock.save_replay_buffer(tmp_path / "replay")
    arrays = {name: x for name, x in log.items() if x is not None}
    np.savez(tmp_path / "log.npz", **arrays)
    reference = quick(Clock()).learn_offline(Transitions(**log), 10)
    forms = [stock.replay_buffer, tmp_path / "replay", str(tmp_path / "log.npz"), reference.replay_buffer]
    for form in [*forms, log, tuple(x.tolist() for x in arrays.values())]:
        assert_same_parameters(quick(Clock()).learn_offline(form, 10), reference)


@pytest.mark.parametrize("way", ["learn_offline", "load_replay_buffer"])
@pytest.mark.parametrize("n_envs", [1, 2, 7])
@pytest.mark.parametrize("terminates", [False, True])
def test_a_stock_buffer_that_has_wrapped_round_comes_in_whole(terminates, n_envs, way, tmp_path):
    stock = logger(make_vec_env(lambda: Clock(5, terminates), 2), 88, buffer_size=60)
    stock.save_replay_buffer(tmp_path / "replay")
    model = quick(make_vec_env(Clock, n_envs))
    getattr(model, way)(tmp_path / "replay", *[1] * (way == "learn_offline"))
    batch, replay = stored(model), model.replay_buffer
    times = batch.observations @ [5, 1] - 5
    assert (np.bincount(times.astype(int))[14:] >= 2).all()
    assert (times.min(), times.max(), len(times)) == (14, 43, 60 + -60 % n_envs)
    np.testing.assert_array_equal(batch.next_observations - batch.observations, [[0, 1]] * len(times))
    np.testing.assert_array_equal(batch.terminations, terminates & (times % 5 == 4))
    lengths = replay.sequences(np.arange(len(times)), 9)[1].sum(0)
    assert (lengths <= 5 - times % 5).all()
    assert lengths.max() == 5


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_an_agent_learns_from_a_log_with_no_env_step_and_then_goes_on(algorithm):
    env = Corridor(6, first_cell=2)
    steps = [
        (cell + 2, move, -1, max(cell + 2 * move - 1, 0) + 2, cell + move == 5)
        for cell in range(5)
        for move in (0, 1)
    ]
    model = quick(env, algorithm).learn_offline(tuple(zip(*steps * 100, strict=True)), 300)
    assert not hasattr(env, "cell")
    assert model.policy.rule.trust > 0.5
    assert evaluate_policy(model, make_vec_env(lambda: Corridor(6, 2)), 1)[0] == -5
    assert model.learn(8).replay_buffer.n_transitions == 1_008
    assert model._n_updates == 308


@pytest.mark.parametrize(
    ("rewards", "ends", "fades"),
    [(-1, False, False), (0, True, False), (-1, True, True), (np.arange(40), False, True)],
)
def test_the_bonus_fades_if_the_logged_rewards_teach_something(log, rewards, ends, fades):
    changed = {**log, "rewards": rewards * np.ones(40), "terminations": (np.arange(40) == 6) & ends}
    assert (quick(Clock()).learn_offline(changed, 2).model_trainer.novelty.share < 1) == fades


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"rewards": np.full(40, np.nan)}, "rewards must be finite"),
        ({"actions": np.full(40, 2)}, "actions hold 2"),
        ({"terminations": np.full(40, 0.5)}, "terminations hold 0.5"),
        ({"actions": np.zeros(39)}, r"actions have shape \(39,\)"),
        ({"next_observations": np.zeros((40, 3))}, "next_observations have shape"),
        ({"terminations": None}, "lacks 'terminations'"),
        ({"dones": np.zeros(40)}, "no 'dones'"),
        ({"rewards": []}, "no transitions"),
    ],
)
def test_a_bad_log_is_named_and_nothing_of_it_is_taken(log, change, cause):
    model = quick(Clock())
    with pytest.raises(ValueError, match=cause):
        model.learn_offline({**log, **change})
    assert model.replay_buffer.n_transitions == 0


def test_a_log_that_cannot_be_taken_whole_is_refused(log):
    lean = {"optimize_memory_usage": True, "replay_buffer_kwargs": {"handle_timeout_termination": False}}
    for model, source, cause in (
        (quick(Clock(), buffer_size=39), log, "buffer_size is too small"),
        (quick(), logger(Clock(), 8).replay_buffer, "observation_space"),
        (quick(Clock()), logger(Clock(), 8, **lean).replay_buffer, "optimize_memory_usage"),
        (quick(Clock()), Clock(), "not a Clock"),
    ):
        with pytest.raises(ValueError, match=cause):
            model.learn_offline(source)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize(("ratio", "updates"), [(0.25, 4), (3, 48)])
def test_the_replay_ratio_is_the_updates_for_each_transition(algorithm, ratio, updates):
    assert quick(algorithm=algorithm, replay_ratio=ratio, learning_starts=0).learn(16)._n_updates == updates
