"""An env's actions to and from the tree's branch numbers, which count from 0."""

from collections.abc import Sequence
from itertools import product
from math import prod
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike

from sb3_treegen.checks import check_count

ActionGrid = int | Sequence[Any] | np.ndarray | None
"""How many values to take in each dimension of a Box, or the actions themselves."""

MOST_BRANCHES = 256  # for any space but a Discrete
_USUAL_VALUES = 3


class ActionCodec:
    """Numbers the actions of a Discrete, MultiDiscrete or MultiBinary space, or a grid of those of a Box.

    The env's *masks* are sb3-contrib's: for a MultiDiscrete or MultiBinary, those of each dimension's values
    side by side, and otherwise one for each branch.

    :ivar table: ``[A, *shape]``, each branch's action.
    :ivar mask_size: How many booleans a mask has.
    :ivar mask_places: ``[A, K]``, which of those a branch needs.
    """

    def __init__(self, space: spaces.Space, grid: ActionGrid = None) -> None:
        self.space, values = space, _values(space, grid if np.ndim(grid) == 0 else None)  # type: ignore[arg-type]
        self._start = np.array(space.start, np.int64) if isinstance(space, spaces.Discrete) else None
        self.shape: tuple[int, ...] = space.shape or ()
        if np.ndim(grid):  # type: ignore[arg-type]
            self.table = _listed(space, grid)
        elif self._start is not None:
            self.table = values[0]
        else:
            _check_size(prod(map(len, values)), space)
            self.table = np.array(list(product(*values)), space.dtype).reshape(-1, *self.shape)
        self.n_branches, self._flat = len(self.table), self.table.reshape(len(self.table), -1)
        self.mask_size, self.mask_places = self.n_branches, np.arange(self.n_branches)[:, None]
        if isinstance(space, spaces.MultiDiscrete | spaces.MultiBinary):
            ends = np.cumsum([len(x) for x in values])
            self.mask_size, self.mask_places = int(ends[-1]), self._flat + ends - 1 - [x[-1] for x in values]

    def to_actions(self, branches: np.ndarray) -> np.ndarray:
        return self.table[branches] if self._start is None else branches + self._start

    def to_branches(self, actions: np.ndarray) -> np.ndarray:
        """``[N]``, the nearest to each of ``N`` actions."""
        if self._start is not None:
            return actions.astype(np.int64).ravel() - self._start
        return np.abs(self.offsets(actions)).sum(2).argmin(1)

    def offsets(self, actions: np.ndarray) -> np.ndarray:
        """``[N, A, K]``, from each branch's action to each of ``N`` actions."""
        return actions.reshape(-1, 1, self._flat.shape[1]).astype(np.float64) - self._flat

    def legal(self, masks: np.ndarray) -> np.ndarray:
        """``[N, A]``, the branches that ``masks [N, mask_size]`` allow, which may be none."""
        return masks if self._start is not None else np.ascontiguousarray(masks[:, self.mask_places].all(2))

    def masks(self, action_masks: ArrayLike, count: int, name: str = "action_masks") -> np.ndarray:
        """A user's masks as ``[count, mask_size]`` booleans, with a legal branch in every row."""
        masks = np.atleast_2d(np.array(action_masks, dtype=bool))
        if masks.shape != (count, self.mask_size):
            raise ValueError(
                f"{name} has shape {np.shape(action_masks)}, but there are {count} observations, and a mask "
                f"for {self.space} has {self.mask_size} booleans."
            )
        if not self.legal(masks).any(1).all():
            raise ValueError(f"{name} forbids every action.")
        return masks


def only_legal(values: np.ndarray, legal: np.ndarray | None) -> np.ndarray:
    """Values ``[N, A]``, with minus infinity for the branches that are not legal. None allows all."""
    return values if legal is None else np.where(legal, values, -np.inf)


def _values(space: spaces.Space, count: Any) -> list[np.ndarray]:
    """What each dimension can be."""
    if isinstance(space, spaces.Box):
        if not space.is_bounded():
            raise ValueError(f"The action space must have finite bounds, unlike {space}.")
        count = check_count("action_grid", _USUAL_VALUES if count is None else count, 2)
        _check_size(count, space)
        lines = np.linspace(space.low.ravel().astype(np.float64), space.high.ravel(), count, axis=1)
        return [np.unique(x if space.dtype and space.dtype.kind == "f" else x.round()) for x in lines]
    if count is not None:
        raise ValueError(f"action_grid={count!r} is for a Box, and the action space is {space}.")
    if isinstance(space, spaces.Discrete):
        return [int(space.start) + np.arange(space.n)]
    if isinstance(space, spaces.MultiDiscrete) and len(space.shape) == 1:
        return [int(start) + np.arange(n) for start, n in zip(space.start, space.nvec, strict=True)]
    if isinstance(space, spaces.MultiBinary) and isinstance(space.n, int):
        return [np.arange(2)] * space.n
    raise ValueError(
        f"The action space must be a Box, a Discrete, or a flat MultiDiscrete or MultiBinary, not {space}. "
        "gymnasium.wrappers.TransformAction can map one of those onto it."
    )


def _listed(space: spaces.Space, grid: Any) -> np.ndarray:
    if isinstance(space, spaces.Discrete):
        raise ValueError(
            f"action_grid is not for {space}, whose actions are all searched. Masks forbid some."
        )
    given, shape = np.asarray(grid), space.shape or ()
    if given.dtype.kind not in "biuf" or not given.size or given.size != len(given) * prod(shape):
        raise ValueError(
            f"action_grid must be a number, or a list of actions of shape {shape}, not {grid!r}."
        )
    _check_size(len(given), space)
    given = given.reshape(-1, *shape)
    table = given.astype(space.dtype)
    for typed, action in zip(given, table, strict=True):
        if not space.contains(np.asarray(action)) or not np.allclose(typed, action, rtol=1e-3):
            raise ValueError(f"action_grid has {typed}, which is not in {space}.")
    if len(np.unique(table.reshape(len(table), -1), axis=0)) < len(table):
        raise ValueError("action_grid has the same action twice.")
    return table


def _check_size(n_branches: int, space: spaces.Space) -> None:
    if n_branches > MOST_BRANCHES:
        fewer = "fewer values a dimension, or " * isinstance(space, spaces.Box)
        raise ValueError(
            f"{space} would have {n_branches:,} actions, and the most is {MOST_BRANCHES}. "
            f"Give action_grid {fewer}a list of the actions worth trying."
        )
