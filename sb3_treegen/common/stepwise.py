"""A collection loop with no replay buffer, lean enough for an agent whose step takes microseconds."""

import math
from abc import abstractmethod
from typing import Self

import numpy as np
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.type_aliases import MaybeCallback
from stable_baselines3.common.vec_env import VecEnv

from sb3_treegen.common.algorithm import Algorithm
from sb3_treegen.common.board import write_hyperparameters
from sb3_treegen.common.raw_env import RawStep


class StepwiseAlgorithm(Algorithm):
    """Serves SB3's callbacks and logs, and hands each step to a subclass in the env's own units.

    A *point* is an observation as a flat vector of float64.

    :ivar _branches: ``[n_envs]``, the actions to take next, which the subclass sets.
    """

    _branches: np.ndarray | None = None

    @abstractmethod
    def _on_reset(self, points: np.ndarray) -> None:
        """Called when all envs have been reset."""

    @abstractmethod
    def _on_rollout_start(self) -> int:
        """Return how many steps of each env to take."""

    @abstractmethod
    def _on_transition(
        self, rewards: np.ndarray, outcomes: np.ndarray, terminations: np.ndarray, dones: np.ndarray
    ) -> None:
        """Called at each step. Where an episode ended, the outcome is its last point."""

    def _on_new_episodes(self, envs: list[int], points: np.ndarray) -> None:
        """Called after a step that ended the episodes of ``envs``, with every env's point."""

    def _on_rollout_end(self) -> None:
        """Called after a rollout, even one that a callback cut short."""

    def learn(
        self,
        total_timesteps: int,
        callback: MaybeCallback = None,
        log_interval: int | None = 4,
        tb_log_name: str = "run",
        reset_num_timesteps: bool = True,
        progress_bar: bool = False,
    ) -> Self:
        total_timesteps = self._check_learning(total_timesteps)
        if reset_num_timesteps or self._last_obs is None:
            self._branches = None
        total_timesteps, callback = self._setup_learn(
            total_timesteps, callback, reset_num_timesteps, tb_log_name, progress_bar
        )
        write_hyperparameters(self)
        assert self.env is not None
        try:
            self._follow_env()
            if self._branches is None:
                self._on_reset(_as_points(self._raw_env.rows))
            callback.on_training_start(locals(), globals())
            continue_training = True
            while continue_training and self.num_timesteps < total_timesteps:
                continue_training = self.collect_rollouts(self.env, callback, log_interval)
        except BaseException:
            self._last_obs = None  # the env may have moved on, so the next learn() must reset it
            raise
        callback.on_training_end()
        return self

    def collect_rollouts(self, env: VecEnv, callback: BaseCallback, log_interval: int | None = None) -> bool:
        """Take and learn one rollout. Return False if the callback stopped training."""
        callback.on_rollout_start()
        continue_training, steps_left = True, self._total_timesteps - self.num_timesteps
        for _ in range(min(self._on_rollout_start(), math.ceil(steps_left / env.num_envs))):
            assert self._branches is not None
            actions = self.policy.actions.to_actions(self._branches)
            new_obs, rewards, dones, infos = env.step(actions)
            step = self._read_step(new_obs, rewards, dones, infos)
            self.num_timesteps += env.num_envs
            callback.update_locals(locals())
            continue_training = callback.on_step()
            self._update_current_progress_remaining(self.num_timesteps, self._total_timesteps)
            self._hand_over(step, dones, infos, log_interval)
            if not continue_training:
                break
        self._on_rollout_end()
        if continue_training:
            callback.on_rollout_end()
        return continue_training

    def _hand_over(
        self, step: RawStep, dones: np.ndarray, infos: list[dict], log_interval: int | None
    ) -> None:
        self._on_transition(step.rewards, _as_points(step.outcomes), step.terminations, dones)
        if step.ended:
            self._on_new_episodes(step.ended, _as_points(self._raw_env.rows))
            self._update_info_buffer(infos, dones)
            self._count_episodes(len(step.ended), log_interval)

    def dump_logs(self) -> None:
        self.logger.record("train/n_updates", self._n_updates, exclude="tensorboard")
        self.logger.record("rollout/exploration_rate", self.exploration_rate)
        OffPolicyAlgorithm.dump_logs(self)  # type: ignore[arg-type]  # SB3's usual keys, which need no buffer

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), "_branches"]


def _as_points(observations: np.ndarray) -> np.ndarray:
    return observations.astype(np.float64, order="C").reshape(len(observations), -1)
