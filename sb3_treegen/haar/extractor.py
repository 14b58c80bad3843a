"""Haar features for the networks of any SB3 algorithm."""

import math

import numpy as np
import torch as th
from gymnasium import spaces
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import nn

from sb3_treegen.checks import check_count, check_number
from sb3_treegen.haar.encoding import SPARE_ROUNDS, forest_encoding
from sb3_treegen.haar.frame import fit_frame, seen_frame
from sb3_treegen.spaces import ObservationCodec

_SETTLING_BATCHES, _OPENING_BATCHES = 300, 6_000
_FIRST_ROUND, _LAST_ROUND = SPARE_ROUNDS + 2, SPARE_ROUNDS + 6  # from 2 cells across the frame to 32
_LEAST_TREES = 8
_FAR = 10.0  # radii of the range seen, past which a scaled number grows only as its logarithm
_FALL = 0.7  # of a level's weight, in each round


class HaarFeaturesExtractor(BaseFeaturesExtractor):
    """The scaled observation, and beside it a learned vector that is a sum of Haar functions.

    Each function of a few shifted trees owns a vector, which starts at 0 and lives in a hashed table of fixed
    size. The scales follow the first 300 training batches and then stay. Only then do the vectors learn,
    and they reach their full gain over 6,000 more.

    :param observation_space: A Box of any shape but an image's.
    :param n_features: The length of the learned vector. 0 leaves the scaled observation alone.
    :param gain: How fast the vectors learn, against the rest of the network.
    :param n_trees: None is 8, or as many as cover the dimensions.
    :param dims_per_tree: The dimensions that one tree resolves together.
    :param n_slots: The rows of the table. Functions that share one share a vector.
    """

    # SB3 copies buffers to target networks only if their names have "running_" in them.
    running_batches: th.Tensor
    running_seen: th.Tensor
    running_scales: th.Tensor
    running_frame: th.Tensor
    dims: th.Tensor
    placement: th.Tensor
    hashes: th.Tensor
    shifts: th.Tensor
    weights: th.Tensor

    def __init__(
        self,
        observation_space: spaces.Space,
        n_features: int = 8,
        gain: float = 3.0,
        n_trees: int | None = None,
        dims_per_tree: int = 2,
        n_slots: int = 16_384,
    ) -> None:
        codec = ObservationCodec(observation_space)
        if not isinstance(observation_space, spaces.Box) or is_image_space(observation_space):
            raise ValueError(f"HaarFeaturesExtractor needs a Box that is no image, not {observation_space}.")
        super().__init__(observation_space, codec.size + check_count("n_features", n_features, 0))
        self._bounds = codec.bounds
        size = min(check_count("dims_per_tree", dims_per_tree), codec.size)
        if n_trees is None:
            n_trees = max(_LEAST_TREES, math.ceil(codec.size / size))
        rng = np.random.default_rng(0)  # the same for a network and its target, which SB3 builds apart
        encoding = forest_encoding(codec.size, check_count("n_trees", n_trees), size, rng)
        weights = _FALL ** (np.arange((_LAST_ROUND - _FIRST_ROUND) * size) / size)
        # Adam moves every vector alike, so a level's step size is its weight here.
        weights *= check_number("gain", gain, positive=True) / math.sqrt(n_trees * np.square(weights).sum())
        frame = fit_frame(self._bounds)
        buffers = {
            "running_batches": np.zeros(1),
            "running_seen": np.zeros((2, codec.size)),
            "running_scales": frame[:2],
            "running_frame": frame,
            "dims": encoding.dims,
            "placement": np.stack([encoding.scales, encoding.offsets]),
            "hashes": rng.integers(1, 2**31, (2, *encoding.dims.shape[:1], _LAST_ROUND * size)),
            "shifts": np.arange(_LAST_ROUND)[::-1, None],
            "weights": weights,
        }
        for name, array in buffers.items():
            self.register_buffer(
                name, th.tensor(array.copy(), dtype=th.float32 if array.dtype == float else None)
            )
        self.table = nn.Parameter(th.zeros(check_count("n_slots", n_slots), int(n_features)))

    def forward(self, observations: th.Tensor) -> th.Tensor:
        points = observations.flatten(1) if observations.ndim > 1 else observations[:, None]
        if self.training and th.is_grad_enabled():
            self._count(points.detach())
        scaled = (points - self.running_scales[0]) / self.running_scales[1]
        near = scaled.clamp(-_FAR, _FAR)
        scaled = near + (scaled - near).asinh()
        if not self.table.shape[1]:
            return scaled
        digits, levels = self.digits(points.detach()), len(self.weights)
        # A function is named by the digits before its own, which gives its sign.
        terms = digits * self.hashes[0]
        slots = (terms.cumsum(-1) - terms + self.hashes[1])[..., -levels:] % len(self.table)
        opening = ((self.running_batches - _SETTLING_BATCHES) / _OPENING_BATCHES).clamp(0, 1)
        signed = (1 - 2 * digits[..., -levels:]) * (self.weights * opening)
        vectors = self.table.index_select(0, slots.flatten()).unflatten(0, slots.flatten(1).shape)
        # A layer's first weights shrink with the root of its inputs, of which the new ones are 0 at first.
        scaled = scaled * math.sqrt(self.features_dim / points.shape[1])
        return th.cat([scaled, th.bmm(signed.flatten(1)[:, None], vectors)[:, 0]], 1)

    def digits(self, points: th.Tensor) -> th.Tensor:
        """``[N, T, L]``, the first digits of each tree's key, as ``encode`` gives them on the host."""
        centre, radius, is_open = self.running_frame
        positions = (points - centre) / radius
        positions = th.where(is_open > 0, positions.asinh(), positions)
        coordinates = positions[:, self.dims] * self.placement[0] + self.placement[1]
        cells = (coordinates * 2**_LAST_ROUND).clamp(0, 2**_LAST_ROUND - 1).long()
        return ((cells[:, :, None] >> self.shifts) & 1).flatten(2)

    def _count(self, points: th.Tensor) -> None:
        batches = self.running_batches.add_(1).item()
        if batches <= _SETTLING_BATCHES:
            rows = th.cat([points, self.running_seen]) if batches > 1 else points
            seen = self.running_seen.copy_(th.stack(rows.aminmax(dim=0))).numpy(force=True).astype(np.float64)
            self.running_scales.copy_(th.from_numpy(seen_frame(seen)))
            self.running_frame.copy_(th.from_numpy(fit_frame(self._bounds, seen)))
