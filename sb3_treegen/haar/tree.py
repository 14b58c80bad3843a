"""The lazy, path-compressed tree of Katayama et al. (2000, section 3), over flat arrays.

A point is a key of 64 binary digits. Level 0 is the constant function, and level ``l`` is the Haar function
of the key's first ``l - 1`` digits, signed by digit ``l``. A node stands for the points that share its key's
first ``depth`` digits. It holds one pair of a trace and a sum for its *run*, the levels from below its parent
down to ``depth``, which all its visits passed the same way, and another for the level where it *splits*.

``T`` is the number of trees and ``A`` the number of actions.
"""

from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import leading_zeros

from sb3_treegen.compiling import kernel

DIGITS = 64
ENDLESS = DIGITS + 1  # the depth of a point's leaf, whose run includes all levels past the last digit
EMPTY = -1  # the depth of a node that no point has reached

# The two children are neighbours, from `child` on; it is 0 in a leaf. `decay` and `debt` are what the node
# and all below it are still owed: sum += trace * debt, and then trace *= decay.
NODE = np.dtype([("key", "i8"), ("decay", "f8"), ("debt", "f8"), ("child", "i4"), ("depth", "i4")])
PAIRS = np.dtype([(name, "f8") for name in ("run_trace", "run_sum", "split_trace", "split_sum", "visits")])
STOP = np.dtype([("node", "i4"), ("sign", "i4")])


class Trees(NamedTuple):
    """Trees that share their arrays. Node ``t`` is the root of tree ``t``.

    :param nodes: ``[capacity]`` of ``NODE``
    :param pairs: ``[capacity, A]`` of ``PAIRS``
    :param size: ``[1]``, the nodes in use, which come first.
    :param tails: ``[ENDLESS + 2]``, the weight of each level together with all that follow it.
    """

    nodes: np.ndarray
    pairs: np.ndarray
    size: np.ndarray
    tails: np.ndarray


@kernel
def shared_digits(key: int, other: int) -> int:
    return ENDLESS if key == other else leading_zeros(key ^ other)  # type: ignore[call-arg]


@kernel
def digit_of(key: int, index: int) -> int:
    return (key >> (DIGITS - 1 - index)) & 1


@kernel
def weight(tails: np.ndarray, first: int, last: int) -> float:
    """The weight of the levels from ``first`` to ``last``."""
    return tails[first] - tails[last + 1]


@kernel
def read(trees: Trees, root: int, key: int, values: np.ndarray) -> None:
    """Add one tree's value at ``key`` to ``values [A]``. Debts are composed on the way down, not settled."""
    nodes, pairs, _, tails = trees
    index, first, debt = root, 0, 0.0
    while True:
        node = nodes[index]
        debt = node.debt + debt * node.decay
        shared = shared_digits(key, node.key)
        if shared < node.depth or not node.child:
            run = weight(tails, first, min(shared, node.depth))
            if shared < node.depth:  # the function at which the key leaves the run has the other sign there
                run -= weight(tails, shared + 1, shared + 1)
            for action in range(len(values)):
                values[action] += run * (pairs[index, action].run_sum + pairs[index, action].run_trace * debt)
            return
        digit, run = digit_of(key, node.depth), weight(tails, first, node.depth)
        split = (1 - 2 * digit) * weight(tails, node.depth + 1, node.depth + 1)
        for action in range(len(values)):
            pair = pairs[index, action]
            values[action] += run * (pair.run_sum + pair.run_trace * debt) + split * (
                pair.split_sum + pair.split_trace * debt
            )
        index, first = node.child + digit, node.depth + 2


@kernel
def owe(nodes: np.ndarray, index: int, decay: float, debt: float) -> None:
    """Move every sum in a subtree by ``debt`` times its trace, then decay the traces, in constant time."""
    node = nodes[index]
    node.debt += debt * node.decay
    node.decay *= decay


@kernel
def settle(trees: Trees, index: int) -> None:
    """Pay a node what it is owed, and hand the debt on to its children."""
    node = trees.nodes[index]
    decay, debt = node.decay, node.debt
    for action in range(trees.pairs.shape[1]):
        pair = trees.pairs[index, action]
        pair.run_sum += pair.run_trace * debt
        pair.run_trace *= decay
        pair.split_sum += pair.split_trace * debt
        pair.split_trace *= decay
    if node.child:
        owe(trees.nodes, node.child, decay, debt)
        owe(trees.nodes, node.child + 1, decay, debt)
    node.decay, node.debt = 1.0, 0.0


@kernel
def _new_children(trees: Trees) -> int:
    child = trees.size[0]
    trees.size[0] += 2
    for index in (child, child + 1):
        node = trees.nodes[index]
        node.key, node.decay, node.debt, node.child, node.depth = 0, 1.0, 0.0, 0, EMPTY
        for action in range(trees.pairs.shape[1]):
            pair = trees.pairs[index, action]
            pair.run_trace = pair.run_sum = pair.split_trace = pair.split_sum = pair.visits = 0.0
    return child


@kernel
def _split(trees: Trees, index: int, depth: int) -> None:
    """Cut a settled node's run at ``depth``. What lay below becomes one child, and the other is empty."""
    node, child = trees.nodes[index], _new_children(trees)
    digit = digit_of(node.key, depth)
    trees.nodes[child + digit] = node
    for action in range(trees.pairs.shape[1]):
        pair = trees.pairs[index, action]
        trees.pairs[child + digit, action] = pair
        pair.split_trace, pair.split_sum = (1 - 2 * digit) * pair.run_trace, (1 - 2 * digit) * pair.run_sum
    node.child, node.depth = child, depth


@kernel
def visit(trees: Trees, root: int, key: int, action: int, path: np.ndarray) -> tuple[int, float, float]:
    """Settle the path to ``key``, which gains at most two nodes, and write it to ``path`` of ``STOP``.

    :return: The path's length, the action's value at the key, and how far a debt of 1 would move that.
    """
    nodes, pairs, _, tails = trees
    index, first, length, value, overlap = root, 0, 0, 0.0, 0.0
    while True:
        node, pair, stop = nodes[index], pairs[index, action], path[length]
        settle(trees, index)
        shared = shared_digits(key, node.key)
        if node.depth == EMPTY:
            node.key, node.depth = key, ENDLESS
        elif shared < node.depth:
            _split(trees, index, shared)
        elif not node.child and node.depth != ENDLESS:  # a cell that was forgotten starts afresh
            node.child = _new_children(trees)
        run = weight(tails, first, node.depth)
        value, overlap, length = value + run * pair.run_sum, overlap + run * pair.run_trace, length + 1
        stop.node, stop.sign = index, 0
        if not node.child:
            return length, value, overlap
        digit = digit_of(key, node.depth)
        stop.sign = 1 - 2 * digit
        split = stop.sign * weight(tails, node.depth + 1, node.depth + 1)
        value, overlap = value + split * pair.split_sum, overlap + split * pair.split_trace
        index, first = node.child + digit, node.depth + 2
