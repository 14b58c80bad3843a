"""An env's observations to and from flat vectors in its own units."""

from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.preprocessing import is_image_space


class ObservationCodec:
    """Flattens a Box, and makes a Discrete one-hot.

    :ivar low: ``[S]``, the least that each number of a vector can be; ``high`` is the most.
    :ivar one_hots: ``[G, 2]``, the start and end of every one-hot run.
    :ivar continuous: ``[S]``, which numbers lie outside those runs.
    """

    def __init__(self, space: spaces.Space) -> None:
        if not isinstance(space, spaces.Box | spaces.Discrete):
            raise ValueError(
                f"The observation space must be Box or Discrete, not {space}. "
                "gymnasium.wrappers.FlattenObservation turns it into a Box."
            )
        if is_image_space(space):
            raise ValueError(
                f"Images such as {space} are not supported. For a small one, "
                "gymnasium.wrappers.FlattenObservation makes a vector."
            )
        self.space = space
        self.size, is_discrete = spaces.flatdim(space), isinstance(space, spaces.Discrete)
        bounds = (space.low.ravel(), space.high.ravel()) if isinstance(space, spaces.Box) else (0, 1)
        # Broadcast, so that a Discrete space of any size takes no memory here.
        self.low, self.high = (np.broadcast_to(np.asarray(x, np.float64), self.size) for x in bounds)
        self.one_hots = np.array([[0, self.size]] * is_discrete, dtype=np.int64).reshape(-1, 2)
        self.continuous = np.broadcast_to(not is_discrete, self.size)

    def batch(self, observation: Any) -> tuple[np.ndarray, bool]:
        """One observation or many as a checked batch, and whether it came as a batch."""
        if isinstance(observation, tuple) and len(observation) == 2 and isinstance(observation[1], dict):
            raise ValueError("Got the (observation, info) pair of env.reset(). Pass the observation alone.")
        array, shape = np.asarray(observation), self.space.shape
        is_batch = array.shape != shape
        if is_batch and (array.shape[1:] != shape or array.size == 0):
            raise ValueError(f"The observation has shape {array.shape}, but the space's is {shape}.")
        if array.dtype.kind not in "biuf" or not np.isfinite(array).all():
            raise ValueError(f"The observation must hold finite numbers, but is {array}.")
        self.check_members(array, "The observation")
        return (array if is_batch else array[None]), is_batch

    def check_members(self, observations: np.ndarray, name: str) -> None:
        """Refuse a Discrete observation that the space lacks. A Box's bounds are not held to."""
        if isinstance(self.space, spaces.Discrete):
            index = observations - self.space.start
            if (outside := (index < 0) | (index >= self.size) | (index % 1 != 0)).any():
                raise ValueError(f"{name} {observations[outside][0]} is outside {self.space}.")

    def to_vectors(self, observations: np.ndarray) -> np.ndarray:
        """``[N, S]`` for ``N`` observations."""
        flat = observations.reshape(len(observations), -1)
        if isinstance(self.space, spaces.Discrete):
            return (flat - self.space.start == np.arange(self.size)).astype(np.float32)
        return flat

    def to_observations(self, vectors: np.ndarray) -> np.ndarray:
        """The nearest members of the space to vectors ``[..., S]``."""
        if isinstance(self.space, spaces.Discrete):
            return vectors.argmax(-1) + self.space.start
        vectors = vectors.clip(self.low, self.high)
        if not np.issubdtype(self.space.dtype, np.floating):
            vectors = vectors.round()
        return vectors.astype(self.space.dtype).reshape(vectors.shape[:-1] + self.space.shape)
