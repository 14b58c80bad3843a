"""An algorithm that keeps its transitions, and never loses or invents one."""

from abc import abstractmethod
from math import prod

import numpy as np
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.buffers import ReplayBuffer
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.save_util import save_to_pkl
from stable_baselines3.common.type_aliases import GymEnv, MaybeCallback
from stable_baselines3.common.vec_env import VecEnv

from sb3_treegen.checks import check_count, check_number
from sb3_treegen.common.algorithm import Algorithm
from sb3_treegen.common.board import write_hyperparameters
from sb3_treegen.common.logged import check_spaces, read_log
from sb3_treegen.common.replay import SequenceReplayBuffer
from sb3_treegen.common.saving import Destination, load_pickle, replacing
from sb3_treegen.spaces import ObservationCodec

_USUAL_TRANSITIONS, _USUAL_BYTES = 1_000_000, 4_000_000_000


class ReplayAlgorithm(Algorithm):
    """Collects raw transitions into a :class:`SequenceReplayBuffer`, with every break in them marked.

    A value function shrugs off a few false transitions, but a transition model learns them as jumps.
    """

    replay_buffer: SequenceReplayBuffer
    buffer_size: int
    batch_size: int
    learning_starts: int
    replay_ratio: float
    _updates_owed = 0.0

    def _check_replay_settings(self) -> None:
        if self.buffer_size is None:
            codec = ObservationCodec(self.observation_space)
            self.buffer_size = min(
                _USUAL_TRANSITIONS, _USUAL_BYTES // (2 * prod(codec.shape) * codec.dtype.itemsize)
            )
        for name, least in {"buffer_size": 1, "batch_size": 1, "learning_starts": 0}.items():
            setattr(self, name, check_count(name, getattr(self, name), least))
        check_number("replay_ratio", self.replay_ratio, positive=True)

    def _make_replay(self, size: int) -> SequenceReplayBuffer:
        return SequenceReplayBuffer(size, self.observation_space, self.action_space, self.device, self.n_envs)

    @abstractmethod
    def _on_reset(self) -> None:
        """Called when all envs have been reset."""

    @abstractmethod
    def _on_transition(self, dones: np.ndarray) -> None:
        """Called with the episodes that a step ended, once it is stored."""

    @property
    def _has_enough_data(self) -> bool:
        replay = self.replay_buffer
        return replay.full or replay.n_transitions >= max(self.learning_starts, 1)

    def _updates_due(self, updates: int) -> int:
        """``replay_ratio`` times as many, with the fraction carried over."""
        due, self._updates_owed = divmod(self._updates_owed + self.replay_ratio * updates, 1)
        return int(due)

    def _setup_learn(
        self,
        total_timesteps: int,
        callback: MaybeCallback = None,
        reset_num_timesteps: bool = True,
        tb_log_name: str = "run",
        progress_bar: bool = False,
    ) -> tuple[int, BaseCallback]:
        total_timesteps = self._check_learning(total_timesteps)
        resets = reset_num_timesteps or self._last_obs is None
        self.replay_buffer.end_sequences()
        # The off-policy base would mark the last transition as a termination, to the same end.
        total_timesteps, callback = BaseAlgorithm._setup_learn(
            self, total_timesteps, callback, reset_num_timesteps, tb_log_name, progress_bar
        )
        write_hyperparameters(self)
        self._follow_env()
        if resets:
            self._on_reset()
        return total_timesteps, callback

    def _take_step(self, env: VecEnv, actions: np.ndarray, callback: BaseCallback) -> tuple[np.ndarray, bool]:
        """Step, call back, and store the step even if the callback stops training.

        :return: Which episodes ended, and whether to go on.
        """
        before = self._raw_env.rows
        try:
            new_obs, rewards, dones, infos = env.step(actions)
            step = self._read_step(new_obs, rewards, dones, infos)
            self.num_timesteps += env.num_envs
            callback.update_locals(locals())
            try:
                continue_training = callback.on_step()
            finally:
                self.replay_buffer.add(before, step.outcomes, actions, step.rewards, dones, infos)
                if (masks := self._raw_env.masks_after(dones)) is not None:
                    self.replay_buffer.add_masks(masks)
        except BaseException:
            self._last_obs = None  # the env may have moved on, so the next learn() must reset it
            raise
        self._update_info_buffer(infos, dones)
        self._update_current_progress_remaining(self.num_timesteps, self._total_timesteps)
        self._on_transition(dones)
        return dones, continue_training

    def set_env(self, env: GymEnv, force_reset: bool = True) -> None:
        super().set_env(env, force_reset)
        self.replay_buffer.end_sequences()

    def save_replay_buffer(self, path: Destination) -> None:
        """Save the replay buffer. If that fails, an earlier file stays whole."""
        with replacing(path, ".pkl") as draft:
            save_to_pkl(draft, self.replay_buffer, self.verbose)

    def load_replay_buffer(self, path: Destination, truncate_last_traj: bool = True) -> None:
        """Replace the replay buffer by a saved one, ours or stock DQN's. No sequence runs on from it."""
        replay = load_pickle(path)
        if not isinstance(replay, ReplayBuffer):
            raise ValueError(f"{path} holds a {type(replay).__name__}, not a replay buffer.")
        check_spaces(replay, self.policy)
        if not isinstance(replay, SequenceReplayBuffer):
            log = read_log(replay, self.policy)
            replay = self._make_replay(max(self.buffer_size, len(log.rewards) + self.n_envs))
            replay.add_log(log)
            replay.end_sequences()
        if replay.n_envs != self.n_envs:
            raise ValueError(
                f"The replay buffer's n_envs is {replay.n_envs}, but the agent's is {self.n_envs}. "
                "learn_offline() takes a buffer of any number of envs."
            )
        replay.device = self.device
        self.replay_buffer = replay
