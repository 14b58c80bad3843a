import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st
from stable_baselines3.common.buffers import ReplayBuffer

from sb3_treegen.common.replay import SequenceReplayBuffer

SPACES = spaces.Box(0, np.inf, (1,)), spaces.Discrete(2)


@given(
    rows=st.integers(1, 9),
    n_envs=st.integers(1, 3),
    lean=st.booleans(),
    events=st.lists(
        st.sampled_from(["step", "step", "step", "termination", "limit", "break", "jump"]),
        min_size=1,
        max_size=30,
    ),
)
def test_transitions_match_a_stock_buffer_and_sequences_stop_at_every_break(rows, n_envs, lean, events):
    ours = SequenceReplayBuffer(rows * n_envs, *SPACES, "cpu", n_envs, optimize_memory_usage=lean)
    stock = ReplayBuffer(rows * n_envs, *SPACES, "cpu", n_envs)
    run_of, runs = {}, np.zeros(n_envs, int)
    observations = 1000.0 * np.arange(n_envs)[:, None]
    for time, event in enumerate(events):
        env = time % n_envs
        if event == "break":
            ours.end_sequences()
            runs += 1
        if event == "jump":
            observations[env] += 5
            runs[env] += 1
        dones = (np.arange(n_envs) == env) & (event in ("termination", "limit"))
        infos = [{"TimeLimit.truncated": done and event == "limit"} for done in dones]
        for buffer in (ours, stock):
            buffer.add(observations, observations + 1, dones.astype(int), np.full(n_envs, time), dones, infos)
        run_of.update({(time, i): run for i, run in enumerate(runs)})
        observations, runs = observations + 1, runs + dones

    indices = np.arange(ours.n_transitions)
    expected = (
        stock.observations,
        stock.actions,
        stock.rewards,
        stock.next_observations,
        stock.dones - stock.timeouts,
    )
    for got, wanted in zip(ours.transitions(indices)[:5], expected, strict=True):
        np.testing.assert_array_equal(got.ravel(), wanted.ravel()[indices])
    sequences, valid = ours.sequences(indices, 4)
    for start, time in zip(indices, ours.transitions(indices).rewards, strict=True):
        env = start % n_envs
        assert valid[:, start].tolist() == [
            run_of.get((time + k, env)) == run_of[time, env] for k in range(4)
        ]
        times = ours.transitions(sequences[:, start]).rewards
        assert times.tolist() == (time + valid[:, start].cumsum() - 1).tolist()
        assert (sequences[:, start] % n_envs == env).all()


@pytest.mark.parametrize("lean", [False, True])
def test_stock_sampling_and_fresh_transitions(lean):
    replay = SequenceReplayBuffer(8, *SPACES, "cpu", 2, optimize_memory_usage=lean)

    def add(times):
        for time in times:
            now = np.array([[time], [time + 100.0]])
            replay.add(now, now + 1, np.zeros(2), now[:, 0], np.zeros(2), [{}, {}])

    add(range(3))
    assert len(replay.take_fresh()) == 6
    add(range(3, 5))
    assert replay.transitions(replay.take_fresh()).rewards.tolist() == [3, 103, 4, 104]
    assert len(replay.take_fresh()) == 0
    batch = replay.sample(200)
    assert (batch.next_observations == batch.observations + 1).all()
    assert (batch.rewards == batch.observations).all()
    assert (batch.rewards > 100).any()
