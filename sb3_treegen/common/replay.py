"""A replay buffer that knows which transitions follow one another, and which are new."""

from collections import deque
from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch as th
from gymnasium import spaces
from stable_baselines3.common.buffers import ReplayBuffer
from stable_baselines3.common.type_aliases import DictReplayBufferSamples, ReplayBufferSamples
from stable_baselines3.common.vec_env import VecNormalize

from sb3_treegen.common.saving import FORMAT_VERSION, check_format
from sb3_treegen.spaces import ObservationCodec

_CHUNK = 4096
_ROWS = (
    "observations",
    "next_observations",
    "actions",
    "rewards",
    "dones",
    "timeouts",
    "followed",
    "next_masks",
)


class Transitions(NamedTuple):
    """``N`` transitions in the env's own units and actions, in the order in which they happened."""

    observations: Any
    """``[N, ...]``, or a dict of such arrays."""
    actions: np.ndarray
    """``[N, ...]``"""
    rewards: np.ndarray
    """``[N]``"""
    next_observations: Any
    """``[N, ...]``. At an episode's end this is its last observation, not the first of the next."""
    terminations: np.ndarray
    """``[N]`` booleans. A time limit is not a termination."""
    next_masks: np.ndarray | None = None
    """The env's ``action_masks()`` after each transition, and all False where they are not known."""


class SequenceReplayBuffer(ReplayBuffer):
    """SB3's replay buffer, with sequences that never cross a break in the data.

    A transition's index is ``row * n_envs + env``. With ``optimize_memory_usage``, a next observation
    is stored only where no transition follows, so none is lost at an episode's end.

    It holds a Dict's observations as rows, with all of their numbers side by side.

    :ivar next_masks: Made once a transition has them.
    """

    next_masks: np.ndarray | None = None

    def __init__(
        self,
        buffer_size: int,
        observation_space: spaces.Space,
        action_space: spaces.Space,
        device: th.device | str = "auto",
        n_envs: int = 1,
        optimize_memory_usage: bool = False,
        handle_timeout_termination: bool = True,
    ) -> None:
        codec = ObservationCodec(observation_space)
        held = (
            spaces.Box(-np.inf, np.inf, codec.shape, codec.dtype.type) if codec.is_dict else observation_space
        )
        super().__init__(buffer_size, held, action_space, device, n_envs, optimize_memory_usage, False)
        self.observation_space = observation_space
        self.actions = self.actions.astype(action_space.dtype, copy=False)  # SB3 would round a float64 grid
        self.handle_timeout_termination = handle_timeout_termination
        self.format_version = FORMAT_VERSION
        self.followed = np.zeros((self.buffer_size, n_envs), dtype=bool)
        self._loose_ends: dict[int, np.ndarray] = {}
        self._open = np.zeros(n_envs, dtype=bool)
        self._fresh_rows = 0

    @cached_property
    def codec(self) -> ObservationCodec:
        return ObservationCodec(self.observation_space)

    def __getstate__(self) -> dict[str, Any]:
        """Only the rows in use."""
        arrays = {name: x for name in _ROWS if (x := getattr(self, name, None)) is not None}
        rest = {name: x for name, x in self.__dict__.items() if name != "codec"}
        return rest | {name: x[: self.size()] for name, x in arrays.items()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        check_format(state["format_version"])
        self.__dict__.update(state, format_version=FORMAT_VERSION)
        for name in _ROWS:
            if (rows := state.get(name)) is not None and len(rows) < self.buffer_size:
                setattr(self, name, array := np.zeros((self.buffer_size, *rows.shape[1:]), rows.dtype))
                array[: len(rows)] = rows
        self.end_sequences()

    @property
    def n_transitions(self) -> int:
        return self.size() * self.n_envs

    def end_sequences(self) -> None:
        """Say that the next transitions do not follow the last ones."""
        self._open[:] = False

    def reset(self) -> None:
        super().reset()
        self.end_sequences()
        self._fresh_rows = 0

    def add(
        self,
        obs: Any,
        next_obs: Any,
        action: np.ndarray,
        reward: np.ndarray,
        done: np.ndarray,
        infos: list[dict[str, Any]],
    ) -> None:
        if isinstance(obs, dict):
            obs, next_obs = self.codec.pack(obs), self.codec.pack(next_obs)
        row, previous, shape = self.pos, (self.pos - 1) % self.buffer_size, self.observations.shape[1:]
        self.observations[row] = obs.reshape(shape)
        self.actions[row] = action.reshape(self.n_envs, self.action_dim)
        self.rewards[row], self.dones[row] = reward, done
        if self.handle_timeout_termination:
            self.timeouts[row] = np.array([info.get("TimeLimit.truncated", False) for info in infos])

        if self._open.any():  # transitions added by hand need not follow one another
            expected = self.observations_after(previous * self.n_envs + np.arange(self.n_envs))
            self._open &= (expected == self.observations[row]).reshape(self.n_envs, -1).all(1)
        self.followed[previous], self.followed[row] = self._open, False
        if self.optimize_memory_usage:
            for env in np.flatnonzero(self._open).tolist():
                del self._loose_ends[previous * self.n_envs + env]
            self._loose_ends.update(
                enumerate(next_obs.astype(self.observations.dtype).reshape(shape), row * self.n_envs)
            )
        else:
            self.next_observations[row] = next_obs.reshape(shape)

        if self.next_masks is not None:
            self.next_masks[row] = False
        self._open = self.dones[row] == 0
        self._fresh_rows = min(self._fresh_rows + 1, self.buffer_size)
        self.pos = (row + 1) % self.buffer_size
        self.full |= self.pos == 0

    def add_masks(self, next_masks: np.ndarray) -> None:
        """Give the last row its masks."""
        if self.next_masks is None:
            self.next_masks = np.zeros((*self.followed.shape, next_masks.shape[1]), bool)
        self.next_masks[self.pos - 1] = next_masks

    def feed(self, log: Transitions) -> Iterator[int]:
        """Add logged transitions a row at a time, and yield how many are in.

        Each env's column gets one unbroken part of the log. The log's start fills up the last column.
        """
        count = len(log.rewards)
        rows = np.arange(count + -count % self.n_envs).reshape(self.n_envs, -1).T % count
        for number, row in enumerate(rows, 1):
            before, actions, rewards, after, terminations = (
                field[row] for field in log[:5] if field is not None
            )
            self.add(before, after, actions, rewards, terminations, [{}] * self.n_envs)
            if log.next_masks is not None:
                self.add_masks(log.next_masks[row])
            yield number * self.n_envs

    def add_log(self, log: Transitions) -> None:
        """Add all of a log."""
        deque(self.feed(log), maxlen=0)

    def latest(self, rows: int) -> np.ndarray:
        """The indices of the newest transitions, oldest first."""
        first = self.pos - min(rows, self.size())
        return np.arange(first * self.n_envs, self.pos * self.n_envs) % self.followed.size

    def take_fresh(self) -> np.ndarray:
        """The indices added since the last call."""
        rows, self._fresh_rows = self._fresh_rows, 0
        return self.latest(rows)

    def sequences(self, starts: np.ndarray, length: int) -> tuple[np.ndarray, np.ndarray]:
        """Indices ``[length, N]`` from each start on, and which are valid. A short one repeats its last."""
        indices, valid = np.empty((length, len(starts)), np.int64), np.ones((length, len(starts)), bool)
        indices[0] = starts
        for step in range(1, length):
            valid[step] = self.followed.ravel()[indices[step - 1]]
            indices[step] = (indices[step - 1] + self.n_envs * valid[step]) % self.followed.size
        return indices, valid

    def transitions(self, indices: np.ndarray) -> Transitions:
        return Transitions(
            self.observations_at(indices),
            *self.actions_and_rewards(indices),
            self.observations_after(indices),
            self.terminations(indices),
        )

    def actions_and_rewards(self, indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        actions = _take(self.actions, indices).reshape(-1, *self.action_space.shape or ())
        return actions, self.rewards.take(indices)

    def terminations(self, indices: np.ndarray) -> np.ndarray:
        return self.dones.take(indices) > self.timeouts.take(indices)

    def masks_after(self, indices: np.ndarray) -> np.ndarray | None:
        return None if self.next_masks is None else _take(self.next_masks, indices)

    def chunks(self, indices: np.ndarray) -> Iterator[Transitions]:
        """The transitions a few thousand at a time, since as one-hot vectors all of them may not fit."""
        for start in range(0, len(indices), _CHUNK):
            yield self.transitions(indices[start : start + _CHUNK])

    def observations_at(self, indices: np.ndarray) -> np.ndarray:
        return _take(self.observations, indices)

    def observations_after(self, indices: np.ndarray) -> np.ndarray:
        if not self.optimize_memory_usage:
            return _take(self.next_observations, indices)
        observations = _take(self.observations, (indices + self.n_envs) % self.followed.size)
        for position in np.flatnonzero(~self.followed.take(indices)):
            observations[position] = self._loose_ends[indices[position]]
        return observations

    def _get_samples(self, batch_inds: np.ndarray, env: VecNormalize | None = None) -> Any:
        envs = th.randint(self.n_envs, (len(batch_inds),)).numpy()
        batch = self.transitions(batch_inds * self.n_envs + envs)
        fields: tuple[Any, ...] = (
            self._normalize_obs(self.codec.unpack(batch.observations), env),
            batch.actions.reshape(len(envs), -1),
            self._normalize_obs(self.codec.unpack(batch.next_observations), env),
            batch.terminations[:, None].astype(np.float32),
            self._normalize_reward(batch.rewards[:, None], env),
        )
        tensors: list[Any] = [
            {key: self.to_torch(x) for key, x in field.items()}
            if isinstance(field, dict)
            else self.to_torch(field)
            for field in fields
        ]
        return (DictReplayBufferSamples if self.codec.is_dict else ReplayBufferSamples)(*tensors)


def _take(observations: np.ndarray, indices: np.ndarray) -> np.ndarray:
    return observations.reshape(-1, *observations.shape[2:]).take(indices, axis=0)
