"""HaarSarsa's action values."""

import math
from typing import Any

import numpy as np
import torch as th
from gymnasium import spaces
from numpy.typing import ArrayLike
from stable_baselines3.common.preprocessing import is_image_space

from sb3_treegen.checks import check_count, check_number
from sb3_treegen.common.raw_policy import RawPolicy
from sb3_treegen.haar.encoding import Encoding, forest_encoding, forest_tails, single_encoding, single_tails
from sb3_treegen.haar.forest import Forest, NodeLimit
from sb3_treegen.haar.frame import fit_frame
from sb3_treegen.spaces import only_legal

BASIS_SETTINGS = ("n_trees", "dims_per_tree", "beta")
_LEAST_TREES = 48
_MOST_TOGETHER, _SUBSET = 4, 3  # dimensions: up to the first are in every tree, and more come in subsets
_FALL = 0.37  # of a level's weight, in each round


class HaarPolicy(RawPolicy):
    """Acts greedily on a forest of Haar trees. HaarSarsa sets its arguments.

    :ivar initial_value: What is added to the forest's values.
    """

    initial_value: th.Tensor

    def __init__(
        self,
        observation_space: spaces.Space,
        action_space: spaces.Space,
        n_trees: int | None = None,
        dims_per_tree: int | None = None,
        beta: float | None = None,
        max_nodes: NodeLimit = "auto",
        seed: int = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(observation_space, action_space, **kwargs)
        if images := [x.space for x in self.codec.parts.values() if is_image_space(x.space)]:
            raise ValueError(
                f"HaarSarsa cannot learn from images such as {images[0]}. TreeGenDQN can, and "
                "gymnasium.wrappers.FlattenObservation makes a vector of one that is no picture."
            )
        self.n_trees = n_trees if n_trees is None else check_count("n_trees", n_trees)
        self.dims_per_tree = (
            dims_per_tree if dims_per_tree is None else check_count("dims_per_tree", dims_per_tree)
        )
        self.beta = beta if beta is None else check_number("beta", beta, 1, positive=True)
        self.max_nodes = max_nodes
        self.forest = Forest(*self._basis(np.random.default_rng(seed)), self.actions.n_branches, max_nodes)
        self.register_buffer("initial_value", th.zeros((), dtype=th.float64))
        self.fit_frame()

    def _basis(self, rng: np.random.Generator) -> tuple[Encoding, np.ndarray]:
        space, n_dims = self.observation_space, len(self.codec.categorical)
        if isinstance(space, spaces.Discrete):
            if (self.n_trees or 1) > 1 or (self.dims_per_tree or 1) > 1:
                raise ValueError(f"{space} is one table, so n_trees and dims_per_tree must be None or 1.")
            encoding = single_encoding(
                1, scale=1 / int(space.n), offset=(0.5 - int(space.start)) / int(space.n)
            )
            return encoding, single_tails(self.beta or 1.0)
        if self.n_trees == 1:
            if self.dims_per_tree not in (None, n_dims):
                raise ValueError(f"A single tree has all {n_dims} dimensions, so dims_per_tree must be None.")
            return single_encoding(n_dims, scale=0.5, offset=0.5), single_tails(self.beta or 0.9)
        if self.beta == 1:
            raise ValueError("beta must be below 1 in a forest.")
        size = min(self.dims_per_tree or (n_dims if n_dims <= _MOST_TOGETHER else _SUBSET), n_dims)
        n_trees = self.n_trees or max(_LEAST_TREES, math.ceil(n_dims / size))
        encoding = forest_encoding(n_dims, n_trees, size, rng)
        return encoding, forest_tails(self.beta or _FALL ** (1 / size), encoding)

    def fit_frame(self, points: np.ndarray | None = None, share: float = 1.0) -> None:
        """Place the basis over the space's bounds and ``points [N, D]``, which must precede all learning."""
        if not isinstance(self.observation_space, spaces.Discrete):
            seen = None if points is None else np.stack([points.min(0), points.max(0)])
            self.forest.encoding.frame[:] = fit_frame(self.bounds, seen, share)

    @property
    def bounds(self) -> np.ndarray:
        """``[2, D]``, with each category in the middle of a unit of its own."""
        return self.codec.bounds + np.outer([-0.5, 0.5], self.codec.categorical)

    def action_values(self, observation: Any) -> np.ndarray:
        """``[n_actions]`` for one observation, or ``[N, n_actions]`` for a batch."""
        observations, is_batch = self._raw_batch(observation)
        values = self.forest.values(observations) + self.initial_value.item()
        return values if is_batch else values[0]

    def predict(
        self,
        observation: np.ndarray | dict[str, np.ndarray],
        state: tuple[np.ndarray, ...] | None = None,
        episode_start: np.ndarray | None = None,
        deterministic: bool = False,
        action_masks: ArrayLike | None = None,
    ) -> tuple[np.ndarray, tuple[np.ndarray, ...] | None]:
        """The best action. The policy itself never acts at random."""
        observations, is_batch = self._raw_batch(observation)
        values = only_legal(self.forest.values(observations), self.legal(action_masks, len(observations)))
        actions = self.actions.to_actions(values.argmax(1))
        return (actions if is_batch else actions.squeeze(0)), state

    def _get_constructor_parameters(self) -> dict[str, Any]:
        own = {name: getattr(self, name) for name in (*BASIS_SETTINGS, "max_nodes")}
        return {**super()._get_constructor_parameters(), **own}


MlpPolicy = HaarPolicy
