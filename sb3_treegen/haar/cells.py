"""The cells into which a tree has split its points."""

import numpy as np

from sb3_treegen.compiling import jit
from sb3_treegen.haar.encoding import Encoding, encode
from sb3_treegen.haar.tree import Trees, digit_of, shared_digits


@jit
def find_cells(
    trees: Trees, encoding: Encoding, tree: int, points: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The keys ``[N]`` of ``points [N, D]`` in one tree, and how many of their digits name their cells.

    A cell is a leaf's part of the space, or a part that no point has reached.
    """
    keys, digits = np.empty(len(points), np.int64), np.zeros(len(points), np.int64)
    position, all_keys = np.empty(points.shape[1]), np.empty(len(encoding.dims), np.int64)
    for row, point in enumerate(points):
        encode(encoding, point, position, all_keys)
        key, node = all_keys[tree], trees.nodes[tree]
        keys[row] = key
        while node.child:
            shared = shared_digits(key, node.key)
            digits[row] = min(shared, node.depth) + 1
            if shared < node.depth:
                break
            node = trees.nodes[node.child + digit_of(key, node.depth)]
    return keys, digits
