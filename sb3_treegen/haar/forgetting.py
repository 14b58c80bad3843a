"""Making room by dropping what matters least (Katayama et al. 2000, section 4.1.3)."""

import heapq

import numpy as np

from sb3_treegen.compiling import jit, kernel
from sb3_treegen.haar.tree import DIGITS, ENDLESS, Trees, settle, weight

_NO_PARENT, _DROPPED = -1, -2


def masses(tails: np.ndarray) -> np.ndarray:
    """Like ``tails``, with each level's weight multiplied by the width of its functions' support."""
    widths = 0.5 ** np.clip(np.arange(ENDLESS + 1) - 1, 0, DIGITS)
    return np.append(np.cumsum((-np.diff(tails) * widths)[::-1])[::-1], 0.0)


@jit
def forget(trees: Trees, n_trees: int, level_masses: np.ndarray, keep: int) -> None:
    """Turn a branch with two leaves into one leaf, least influence first, until ``keep`` nodes are left.

    The new leaf keeps the branch's key and run, and so stands for its whole cell, where the value is flat.
    This takes a pass over all nodes. A caller that frees a fixed share of them pays ``O(log n)`` for each.
    """
    nodes, size = trees.nodes, trees.size[0]
    parents = _settle_all(trees, n_trees)
    twigs = [
        (_influence(trees, level_masses, index), index) for index in range(size) if _is_twig(nodes, index)
    ]
    heapq.heapify(twigs)
    while size > keep and twigs:
        _, index = heapq.heappop(twigs)
        parents[nodes[index].child] = parents[nodes[index].child + 1] = _DROPPED
        _flatten(trees, index)
        size, parent = size - 2, parents[index]
        if parent != _NO_PARENT and _is_twig(nodes, parent):
            heapq.heappush(twigs, (_influence(trees, level_masses, parent), parent))
    _close_gaps(trees, parents)


@jit
def _settle_all(trees: Trees, n_trees: int) -> np.ndarray:
    """Bring every sum up to date, and return each node's parent."""
    parents, waiting = np.empty(trees.size[0], np.int64), list(range(n_trees))
    parents[:n_trees] = _NO_PARENT
    while waiting:
        index = waiting.pop()
        settle(trees, index)
        child = trees.nodes[index].child
        if child:
            for side in range(2):
                parents[child + side] = index
                waiting.append(child + side)
    return parents


@kernel
def _is_twig(nodes: np.ndarray, index: int) -> bool:
    child = nodes[index].child
    return child != 0 and nodes[child].child == 0 and nodes[child + 1].child == 0


@kernel
def _influence(trees: Trees, level_masses: np.ndarray, index: int) -> float:
    """The L1 norms of all the functions that forgetting a branch drops: its own, and its leaves'."""
    node, influence = trees.nodes[index], 0.0
    level = node.depth + 1
    for action in range(trees.pairs.shape[1]):
        influence += abs(trees.pairs[index, action].split_sum) * weight(level_masses, level, level)
        for leaf in range(node.child, node.child + 2):
            run = weight(level_masses, level + 1, trees.nodes[leaf].depth)
            influence += abs(trees.pairs[leaf, action].run_sum) * run
    return influence


@kernel
def _flatten(trees: Trees, index: int) -> None:
    trees.nodes[index].child = 0
    for action in range(trees.pairs.shape[1]):
        pair = trees.pairs[index, action]
        pair.split_trace = pair.split_sum = 0.0


@jit
def _close_gaps(trees: Trees, parents: np.ndarray) -> None:
    places, size = np.empty_like(parents), 0
    for index in range(len(parents)):
        places[index] = size
        size += parents[index] != _DROPPED
    for index, place in enumerate(places):
        if parents[index] != _DROPPED:
            trees.nodes[place] = trees.nodes[index]
            trees.nodes[place].child = places[trees.nodes[place].child]  # the first root stays at 0
            for action in range(trees.pairs.shape[1]):
                trees.pairs[place, action] = trees.pairs[index, action]
    trees.size[0] = size
