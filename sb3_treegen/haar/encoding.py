"""From a point to one key for each tree, and the weight of each level.

``D`` is the number of dimensions, ``T`` of trees, and ``K`` of dimensions in a tree. A *round* is one digit
of each of those.
"""

import math
from typing import NamedTuple

import numpy as np

from sb3_treegen.compiling import kernel
from sb3_treegen.haar.tree import DIGITS, ENDLESS

# In a forest the frame takes up one cell after SPARE_ROUNDS + 1, so that there is room far outside it.
SPARE_ROUNDS, ROUNDS = 4, 11
MOST_DIMS = DIGITS // ROUNDS
_STRETCH = 0.7  # octaves over which the trees' cells differ in size
_PEAK_ROUND, _RISE = SPARE_ROUNDS + 4.87, 1.5
GOLDEN = (math.sqrt(5) - 1) / 2


class Encoding(NamedTuple):
    """Tree ``t`` sees the coordinates ``position[dims[t]] * scales[t] + offsets[t]``, in [0, 1).

    :param frame: ``[3, D]``, from ``fit_frame``, which gives a point's position.
    :param dims: ``[T, K]``, as are ``scales`` and ``offsets``.
    :param digits: How many digits of the interleaved coordinates a key keeps.
    :param squashed: Whether open dimensions are squeezed between -1 and 1, for want of room outside.
    """

    frame: np.ndarray
    dims: np.ndarray
    scales: np.ndarray
    offsets: np.ndarray
    digits: int
    squashed: bool


def unit_frame(n_dims: int) -> np.ndarray:
    """The frame that leaves a point as it is."""
    return np.repeat([[0.0], [1.0], [0.0]], n_dims, axis=1)


def single_encoding(n_dims: int, scale: float = 1.0, offset: float = 0.0) -> Encoding:
    """The paper's: one tree over all dimensions, in their order."""
    if n_dims > DIGITS:
        raise ValueError(
            f"A single tree has {DIGITS} digits, so it would ignore some of these {n_dims} dimensions."
        )
    shape = 1, n_dims
    dims = np.arange(n_dims).reshape(shape)
    return Encoding(unit_frame(n_dims), dims, np.full(shape, scale), np.full(shape, offset), DIGITS, True)


def forest_encoding(n_dims: int, n_trees: int, dims_per_tree: int, rng: np.random.Generator) -> Encoding:
    """Trees over shifted and stretched copies of subsets of the dimensions, which cover them evenly."""
    if dims_per_tree > MOST_DIMS:
        raise ValueError(f"dims_per_tree can be at most {MOST_DIMS}, not {dims_per_tree}.")
    if n_trees * dims_per_tree < n_dims:
        raise ValueError(
            f"n_trees={n_trees} with dims_per_tree={dims_per_tree} would ignore some of {n_dims} dimensions."
        )
    dims = _subsets(n_dims, n_trees, dims_per_tree, rng)
    shifts = np.empty(dims.shape)
    for dim in range(n_dims):  # multiples of the golden ratio are spread evenly at every resolution
        uses = dims == dim
        shifts[uses] = rng.permutation((rng.random() + GOLDEN * np.arange(uses.sum())) % 1)
    cell = 0.5**SPARE_ROUNDS
    scales = cell / 4 * 0.5 ** (_STRETCH * rng.random(dims.shape))
    offsets = 1 / 3 + cell * shifts  # a third is far from the edges of all coarse cells
    return Encoding(unit_frame(n_dims), dims, scales, offsets, ROUNDS * dims_per_tree, False)


def _subsets(n_dims: int, n_trees: int, size: int, rng: np.random.Generator) -> np.ndarray:
    """Each pick is the dimension that has been used least, alone and beside the tree's other picks."""
    dims, members = np.empty((n_trees, size), np.int64), np.zeros((n_trees, n_dims))
    for tree, picks in enumerate(dims):
        for place in range(size):
            uses = (1 + members[:tree, picks[:place]].sum(1)) @ members[:tree] + rng.random(n_dims)
            picks[place] = np.where(members[tree], np.inf, uses).argmin()
            members[tree, picks[place]] = 1
    return rng.permuted(dims, axis=1)


def single_tails(beta: float) -> np.ndarray:
    """Level ``l`` weighs ``(1 - beta) * beta ** l`` (the paper's equation 5). A beta of 1 is a table."""
    return np.append(beta ** np.arange(ENDLESS + 1.0), 0.0)


def forest_tails(beta: float, encoding: Encoding) -> np.ndarray:
    """Weights that rise up to a middling resolution and then fall by ``beta``. All trees' add up to 1."""
    n_trees, size = encoding.dims.shape
    # Cells of more dimensions are visited less, and a tree that misses dimensions has more to average over.
    peak = _PEAK_ROUND - 0.3 * size - 0.2 * math.log2(encoding.frame.shape[1] / size)
    past_peak = np.arange(ENDLESS + 1) - peak * size
    weights = np.where(past_peak < 0, _RISE, beta) ** past_peak
    weights[-1] /= 1 - beta
    tails = np.append(weights[::-1].cumsum()[::-1], 0.0)
    return tails / (tails[0] * n_trees)


@kernel
def encode(encoding: Encoding, point: np.ndarray, position: np.ndarray, keys: np.ndarray) -> None:
    """Write the ``position [D]`` and the ``keys [T]`` of a ``point [D]``."""
    frame, dims, scales, offsets, digits, squashed = encoding
    for dim in range(len(point)):
        position[dim] = (point[dim] - frame[0, dim]) / frame[1, dim]
        if frame[2, dim]:
            position[dim] = math.asinh(position[dim])
            position[dim] /= 1 + abs(position[dim]) if squashed else 1
    for tree in range(len(keys)):
        key = np.int64(0)
        for place in range(dims.shape[1]):
            coordinate = position[dims[tree, place]] * scales[tree, place] + offsets[tree, place]
            bits = np.int64(np.uint64(min(max(coordinate, 0.0), 1 - 2.0**-53) * 2.0**DIGITS))
            for digit in range(place, digits, dims.shape[1]):
                key |= (bits < 0) << (DIGITS - 1 - digit)
                bits <<= 1
        keys[tree] = key
