"""A policy that works in the env's own units, on the host."""

from abc import abstractmethod
from typing import Any

import numpy as np
import torch as th
from gymnasium import spaces
from numpy.typing import ArrayLike
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.running_mean_std import RunningMeanStd
from stable_baselines3.common.type_aliases import PyTorchObs

from sb3_treegen.spaces import ActionCodec, ObservationCodec

Normalization = tuple[RunningMeanStd, float]
"""The statistics and the epsilon of a ``VecNormalize``."""


class RawPolicy(BasePolicy):
    """Checks observations and undoes ``VecNormalize``, for a subclass that picks among numbered branches.

    :param normalization: What to undo in the observations that users pass.
    """

    def __init__(
        self,
        observation_space: spaces.Space,
        action_space: spaces.Space,
        normalization: Normalization | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(observation_space, action_space, **kwargs)
        self.actions, self.codec = ActionCodec(action_space), ObservationCodec(observation_space)
        self.normalization = normalization

    @abstractmethod
    def predict(
        self,
        observation: np.ndarray | dict[str, np.ndarray],
        state: tuple[np.ndarray, ...] | None = None,
        episode_start: np.ndarray | None = None,
        deterministic: bool = False,
        action_masks: ArrayLike | None = None,
    ) -> tuple[np.ndarray, tuple[np.ndarray, ...] | None]:
        """SB3's ``predict``, with sb3-contrib's masks."""

    def without_plans(
        self, state: tuple[np.ndarray, ...] | None, void: np.ndarray
    ) -> tuple[np.ndarray, ...] | None:
        """A state from :meth:`predict`, less the plans of the envs where ``void [N]`` is set."""
        return state

    def _raw_batch(self, observation: Any) -> tuple[np.ndarray, bool]:
        observations, is_batch = self.codec.batch(observation)
        if self.normalization:
            statistics, epsilon = self.normalization
            observations = observations * np.sqrt(statistics.var + epsilon) + statistics.mean
        return observations, is_batch

    def _predict(self, observation: PyTorchObs, deterministic: bool = False) -> th.Tensor:
        assert isinstance(observation, th.Tensor)
        actions, _ = self.predict(observation.numpy(force=True), deterministic=deterministic)
        return th.as_tensor(actions, device=observation.device)

    def forward(self, obs: PyTorchObs, deterministic: bool = True) -> th.Tensor:
        return self._predict(obs, deterministic)
