import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3.common.callbacks import BaseCallback, StopTrainingOnMaxEpisodes
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

from sb3_treegen import TreeGenDQN
from tests.worlds import Clock, quick, stored


class StopAt(BaseCallback):
    def __init__(self, step, error=None):
        super().__init__()
        self.step, self.error = step, error

    def _on_step(self):
        assert {"total_timesteps", "dones", "infos", "new_obs", "rewards", "actions"} <= self.locals.keys()
        if self.n_calls == self.step and self.error:
            raise self.error
        return self.n_calls != self.step


def assert_all_real(model):
    batch = stored(model)
    np.testing.assert_allclose(
        batch.next_observations - batch.observations, [[0, 1]] * len(batch.rewards), atol=1e-4
    )
    assert (batch.rewards == 1).all()


def sequence_lengths(model):
    replay = model.replay_buffer
    return replay.sequences(replay.latest(replay.size()), 20)[1].sum(0).tolist()


@pytest.mark.parametrize("lean", [False, True])
@pytest.mark.parametrize("terminates", [False, True])
def test_an_episodes_end_breaks_a_sequence_and_a_time_limit_is_no_termination(terminates, lean):
    model = quick(Clock(3, terminates), optimize_memory_usage=lean).learn(30).learn(3)
    assert_all_real(model)
    assert sequence_lengths(model) == [3, 2, 1] * 11
    assert stored(model).terminations.tolist() == [False, False, terminates] * 11


@pytest.mark.parametrize("interruption", ["learn", "learn on", "set_env", "load"])
def test_no_sequence_crosses_an_interruption(interruption, tmp_path):
    model = quick(Clock(100)).learn(3)
    if interruption == "set_env":
        model.set_env(Clock(100))
    if interruption == "load":
        model.save(tmp_path / "agent")
        model.save_replay_buffer(tmp_path / "replay")
        model = TreeGenDQN.load(tmp_path / "agent", model.get_env(), force_reset=False)
        model.load_replay_buffer(tmp_path / "replay")
    model.learn(2, reset_num_timesteps=interruption == "learn")
    assert_all_real(model)
    assert sequence_lengths(model) == [3, 2, 1, 2, 1]
    assert not stored(model).terminations.any()


def test_a_callbacks_stop_loses_no_step():
    model = quick(Clock()).learn(100, StopAt(25))
    assert model.num_timesteps == model.replay_buffer.n_transitions == 25
    assert_all_real(model.learn(10, reset_num_timesteps=False))
    assert stored(model).observations[:, 1].tolist() == [time % 7 for time in range(35)]
    assert quick(Clock()).learn(100, StopTrainingOnMaxEpisodes(3)).num_timesteps == 21


def test_an_interrupt_leaves_no_false_transition():
    model = quick(Clock())
    with pytest.raises(KeyboardInterrupt):
        model.learn(100, StopAt(25, KeyboardInterrupt))
    assert_all_real(model.learn(10, reset_num_timesteps=False))


def test_several_envs_keep_their_own_sequences_and_get_an_update_for_each_transition():
    lengths = iter([2, 3, 6])
    model = quick(make_vec_env(lambda: Clock(next(lengths)), 3), learning_starts=12).learn(18)
    assert_all_real(model)
    assert np.reshape(sequence_lengths(model), (6, 3)).T.tolist() == [
        [2, 1] * 3,
        [3, 2, 1] * 2,
        [6, 5, 4, 3, 2, 1],
    ]
    assert model._n_updates == 18


def test_vec_normalize_is_undone_in_learning_in_predicting_and_after_loading(tmp_path):
    assert_all_real(quick(VecNormalize(make_vec_env(Clock, 2), clip_obs=1e6)).learn(60))

    env = VecNormalize(make_vec_env("CartPole-v1", seed=0))
    model = quick(env, trust=1.0).learn(150)
    model.save(tmp_path / "agent")
    raw = stored(model).observations
    expected = TreeGenDQN.load(tmp_path / "agent", gym.make("CartPole-v1")).plan(raw)
    for agent in (model, TreeGenDQN.load(tmp_path / "agent")):
        plan = agent.plan(env.normalize_obs(raw))
        np.testing.assert_allclose(plan.action_values, expected.action_values, atol=1e-2)
        np.testing.assert_allclose(plan.observations[:, 0], raw, atol=1e-5)
        np.testing.assert_array_equal(
            agent.predict(env.normalize_obs(raw), deterministic=True)[0], plan.actions[:, 0]
        )


@pytest.mark.parametrize(
    ("part", "time"), [("reward", 4), ("observation", 0), ("observation", 4), ("observation", 7)]
)
def test_a_nan_from_the_env_is_named_and_not_stored(part, time):
    clock = Clock()

    def spoil(value):
        return value * np.nan if (clock.episode, clock.time) == (5, time) else value

    wrappers = gym.wrappers
    model = quick(
        wrappers.TransformReward(clock, spoil)
        if part == "reward"
        else wrappers.TransformObservation(clock, spoil, None)
    )
    with pytest.raises(ValueError, match=f"NaN or infinite {part}"):
        model.learn(100)
    assert_all_real(model.learn(10, reset_num_timesteps=False))
