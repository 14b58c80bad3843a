"""SB3's off-policy base, changed so that it never loses or invents a transition."""

from typing import Self

import numpy as np
from stable_baselines3.common.buffers import ReplayBuffer
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.noise import ActionNoise
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.type_aliases import (
    MaybeCallback,
    RolloutReturn,
    TrainFreq,
    TrainFrequencyUnit,
)
from stable_baselines3.common.utils import should_collect_more_steps
from stable_baselines3.common.vec_env import VecEnv

from sb3_treegen.checks import check_count
from sb3_treegen.common.replay import SequenceReplayBuffer
from sb3_treegen.common.replay_algorithm import ReplayAlgorithm


class SequenceAlgorithm(ReplayAlgorithm, OffPolicyAlgorithm):
    """Takes turns to collect and to train, as SB3's does, on a buffer of sequences."""

    replay_buffer: SequenceReplayBuffer
    n_steps: int

    def _setup_model(self) -> None:
        self._check_replay_settings()
        self.n_steps = check_count("n_steps", self.n_steps)
        self.gradient_steps = check_count("gradient_steps", self.gradient_steps, -1)
        if not issubclass(self.replay_buffer_class or object, SequenceReplayBuffer):
            raise ValueError(
                f"replay_buffer_class must subclass SequenceReplayBuffer, unlike {self.replay_buffer_class}."
            )
        # The base class warns that it leaves n-step returns to a buffer of ours, which does serve them.
        n_steps, self.n_steps = self.n_steps, 1
        super()._setup_model()
        self.n_steps = n_steps
        assert isinstance(self.train_freq, TrainFreq)
        check_count("train_freq", self.train_freq.frequency)
        if self.n_envs > 1 and self.train_freq.unit == TrainFrequencyUnit.EPISODE:
            raise ValueError("train_freq can count episodes only with one env.")

    def _make_replay(self, size: int) -> SequenceReplayBuffer:
        spaces, lean = (self.observation_space, self.action_space), self.optimize_memory_usage
        return type(self.replay_buffer)(
            size,
            *spaces,
            device=self.device,
            n_envs=self.n_envs,
            optimize_memory_usage=lean,
            **self.replay_buffer_kwargs,
        )

    def learn(
        self,
        total_timesteps: int,
        callback: MaybeCallback = None,
        log_interval: int | None = 4,
        tb_log_name: str = "run",
        reset_num_timesteps: bool = True,
        progress_bar: bool = False,
    ) -> Self:
        total_timesteps, callback = self._setup_learn(
            total_timesteps, callback, reset_num_timesteps, tb_log_name, progress_bar
        )
        callback.on_training_start(locals(), globals())
        assert self.env is not None
        assert isinstance(self.train_freq, TrainFreq)
        while self.num_timesteps < total_timesteps:
            length, left = self.train_freq, -((self.num_timesteps - total_timesteps) // self.n_envs)
            if length.unit == TrainFrequencyUnit.STEP and left < length.frequency:
                length = length._replace(frequency=left)  # unlike SB3, spend no step past the budget
            rollout = self.collect_rollouts(
                self.env, callback, length, self.replay_buffer, log_interval=log_interval
            )
            if not rollout.continue_training:
                break
            gradient_steps = self.gradient_steps if self.gradient_steps >= 0 else rollout.episode_timesteps
            if self._has_enough_data and (due := self._updates_due(gradient_steps)):
                self.train(due, self.batch_size)
        callback.on_training_end()
        return self

    def collect_rollouts(
        self,
        env: VecEnv,
        callback: BaseCallback,
        train_freq: TrainFreq,
        replay_buffer: ReplayBuffer,
        action_noise: ActionNoise | None = None,
        learning_starts: int = 0,
        log_interval: int | None = None,
    ) -> RolloutReturn:
        """As in SB3, but the step at which a callback stops training is stored too."""
        num_collected_steps, num_collected_episodes, continue_training = 0, 0, True
        callback.on_rollout_start()
        while continue_training and should_collect_more_steps(
            train_freq, num_collected_steps, num_collected_episodes
        ):
            actions, buffer_actions = self._sample_action(self.learning_starts, n_envs=env.num_envs)
            callback.update_locals(locals())
            dones, continue_training = self._take_step(env, actions, callback)
            num_collected_steps += 1
            self._on_step()
            ended = int(np.count_nonzero(dones))
            num_collected_episodes += ended
            self._count_episodes(ended, log_interval)
        if continue_training:
            callback.on_rollout_end()
        return RolloutReturn(num_collected_steps * env.num_envs, num_collected_episodes, continue_training)
