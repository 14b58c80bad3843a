"""States that are learned from images."""

import copy

import numpy as np
import torch as th
from gymnasium import spaces
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import nn

from sb3_treegen.nets import to_host
from sb3_treegen.spaces import ObservationCodec, Scales, Summary

_LEAST_VARIANCE = 1e-8
_IMAGES_AT_ONCE = 512


class Encoder(Scales):
    """Stands in for the scales: an extractor and one linear layer make an image a state of ``size`` numbers.

    :param brightest: What divides the pixels.
    :ivar slow: A slow copy of ``net``, for training targets.
    """

    def __init__(self, extractor: BaseFeaturesExtractor, size: int, brightest: float) -> None:
        super().__init__(ObservationCodec(spaces.Box(-np.inf, np.inf, (size,))))
        self.net = nn.Sequential(extractor, nn.Linear(extractor.features_dim, size)).eval()
        self.slow = copy.deepcopy(self.net).requires_grad_(False)
        self._brightest = brightest

    def forward(self, images: th.Tensor, *, slow: bool = False) -> th.Tensor:
        return (self.slow if slow else self.net)(images.float() / self._brightest)

    @th.no_grad()
    def to_vectors(self, rows: np.ndarray) -> np.ndarray:
        if len(rows) > _IMAGES_AT_ONCE:
            return np.concatenate([self.to_vectors(x) for x in np.array_split(rows, 2)])
        device = next(self.net.parameters()).device
        return to_host(self(th.tensor(np.ascontiguousarray(rows), device=device)))

    def to_states(self, rows: np.ndarray) -> np.ndarray:
        return self.to_vectors(rows)

    def to_rows(self, states: np.ndarray) -> np.ndarray:
        raise ValueError("A CnnPolicy imagines learned states, which cannot be turned back into images.")

    def fit(self, vectors: Summary, rewards: Summary) -> None:
        self.fit_reward_unit(rewards)


def collapse_penalty(states: th.Tensor) -> th.Tensor:
    """Least for a batch ``[N, S]`` whose numbers are uncorrelated, with means of 0 and variances of 1.

    Its slope grows without bound as any number nears a constant, so no bounded gradient can make it one.
    """
    variances, means = th.var_mean(states, 0, correction=0)
    variances = variances + _LEAST_VARIANCE
    standard = (states - means) * variances.rsqrt()
    correlations = (standard.T @ standard / len(states)).triu(1)
    return (variances - variances.log() + means.square()).sum() / 2 + correlations.square().sum()
