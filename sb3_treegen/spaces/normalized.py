"""What a ``VecNormalize`` does to observations, under a ``VecFrameStack`` too."""

from typing import Any

import numpy as np
from stable_baselines3.common.running_mean_std import RunningMeanStd

from sb3_treegen.spaces.observations import ObservationCodec

Moments = RunningMeanStd | dict[str, RunningMeanStd]
Normalization = tuple[Moments, float]
"""The statistics and the epsilon of a ``VecNormalize``."""


class Normalized:
    """Does and undoes it on rows, by the statistics as they are at each call.

    Statistics smaller than what they describe are those of one frame of a stack. A stack fills with zeros
    where an episode has no frame yet, and those stay zeros in either direction.

    :ivar ages: ``[D]``, how many steps old each number's frame is, or -1 where it is not normalized.
    """

    def __init__(self, codec: ObservationCodec, moments: Moments, epsilon: float) -> None:
        self._moments: dict[Any, RunningMeanStd] = moments if isinstance(moments, dict) else {None: moments}
        self._codec, self._epsilon = codec, epsilon
        self.ages, self._sources = np.full(codec.bounds.shape[1], -1), {}
        for key, statistics in self._moments.items():
            frame = statistics.mean.shape or (1,)
            shape = codec.parts[key].space.shape or (1,) if key in codec.parts else ()
            if len(shape) != len(frame) or np.mod(shape, frame).any():
                raise ValueError(
                    "VecNormalize must wrap any wrapper that reshapes observations but VecFrameStack."
                )
            repeats = np.floor_divide(shape, frame)
            self._sources[key] = np.tile(np.arange(statistics.mean.size).reshape(frame), repeats).ravel()
            ages = np.arange(repeats.prod())[::-1].reshape(repeats)
            self.ages[codec.parts[key].columns] = np.kron(ages, np.ones(frame, int)).ravel()
        if (codec.whole & (self.ages > 0)).any():
            raise ValueError(
                "VecFrameStack cuts normalized integers back to integers. Put it inside VecNormalize."
            )
        self._older = [
            (self.ages == age) & np.isin(np.arange(len(self.ages)), np.r_[codec.parts[key].columns])
            for key in self._moments
            for age in range(1, self.ages[codec.parts[key].columns].max() + 1)
        ]

    @property
    def is_stacked(self) -> bool:
        return bool(self._older)

    def undo(self, rows: np.ndarray) -> np.ndarray:
        mean, spread = self._mean_and_spread()
        flat = rows.reshape(len(rows), -1) * spread + mean
        return self._padded_like(rows, np.where(self._codec.whole, flat.round(), flat))

    def apply(self, rows: np.ndarray, clip: float) -> np.ndarray:
        (mean, spread), limit = self._mean_and_spread(), np.where(self.ages < 0, np.inf, clip)
        return self._padded_like(rows, ((rows.reshape(len(rows), -1) - mean) / spread).clip(-limit, limit))

    def newest(self, originals: Any) -> np.ndarray:
        """The numbers of age 0, from what ``VecNormalize.get_original_obs`` returns."""
        keys = [key for key in self._codec.parts if key in self._moments]
        frames = [originals if key is None else originals[key] for key in keys]
        return np.hstack([x.reshape(len(x), -1) for x in frames])

    def _mean_and_spread(self) -> tuple[np.ndarray, np.ndarray]:
        mean, spread = np.zeros(len(self.ages)), np.ones(len(self.ages))
        for key, statistics in self._moments.items():
            columns, sources = self._codec.parts[key].columns, self._sources[key]
            mean[columns] = statistics.mean.take(sources)
            spread[columns] = np.sqrt(statistics.var.take(sources) + self._epsilon)
        return mean, spread

    def _padded_like(self, rows: np.ndarray, flat: np.ndarray) -> np.ndarray:
        for frame in self._older:
            flat[np.ix_(~rows.reshape(flat.shape)[:, frame].any(1), frame)] = 0
        return flat.reshape(rows.shape)
