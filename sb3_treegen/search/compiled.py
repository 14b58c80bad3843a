"""The search in Numba over BLAS, for ReLU networks over vectors on the CPU."""

from typing import NamedTuple

import numpy as np
import torch as th
from numba import njit

from sb3_treegen.nets.kernels import Layers, forward
from sb3_treegen.search.residual import ResidualModel, decode_one
from sb3_treegen.search.types import Rule, SearchResult, check_tree_size

TILE = 64  # nodes expanded at once: enough to fill BLAS, few enough to stay in the cache


class _Nodes(NamedTuple):
    """Some nodes of one level, in the order of their roots and then of their paths."""

    level: int
    states: np.ndarray  # [K, S]
    values: np.ndarray  # [K, A], minus infinity where illegal
    roots: np.ndarray  # [K], whose tree the node is in
    paths: np.ndarray  # [K, D], the actions from the root, filled up to the level
    totals: np.ndarray  # [K], what the path has backed up so far
    weights: np.ndarray  # [K], how much the node's own value counts


def compiled_search(
    model: ResidualModel,
    q_net: Layers,
    rule: Rule,
    roots: th.Tensor,
    masks: th.Tensor | None = None,
    *,
    pooled: bool = False,
) -> SearchResult:
    """Search from ``roots [N, S]``, each of which has a legal action in ``masks [N, A]``.

    :param pooled: Let several roots share each matrix product. That is faster for small trees, but
        the last digits of a root's values may then depend on the rest of the batch.
    """
    n_actions = int(q_net.sizes[-1])
    check_tree_size(rule, n_actions)
    legal = np.ones((len(roots), n_actions), dtype=bool) if masks is None else masks.contiguous().numpy()
    beam_width = rule.beam_width or 0
    pool = max(TILE // max(beam_width, 1), 1) if pooled else 1
    action_values, actions = _search(
        model, q_net, roots.contiguous().numpy(), legal, rule.depth, beam_width, float(rule.gamma), float(rule.trust), pool
    )
    return SearchResult(th.from_numpy(action_values), th.from_numpy(actions))


@njit(cache=True)
def _search(
    model: ResidualModel,
    q_net: Layers,
    roots: np.ndarray,
    masks: np.ndarray,
    depth: int,
    beam_width: int,
    gamma: float,
    trust: float,
    pool: int,
) -> tuple[np.ndarray, np.ndarray]:
    action_values, actions = np.full(masks.shape, -np.inf), np.zeros((len(roots), depth), np.int64)
    for first in range(0, len(roots), pool):
        stack = [_plant(q_net, roots[first : first + pool], masks, first, depth)]
        while stack:
            nodes = stack.pop()
            if nodes.level < depth - 1:
                nodes = _children(model, q_net, nodes, gamma, trust)
            if nodes.level == depth - 1:
                _back_up(nodes, action_values, actions)
            elif beam_width:
                stack.append(_beam(nodes, beam_width))
            else:
                for start in range((len(nodes.roots) - 1) // TILE * TILE, -1, -TILE):
                    stack.append(_take(nodes, np.arange(start, min(start + TILE, len(nodes.roots)))))
    return action_values, actions


@njit(cache=True)
def _plant(q_net: Layers, states: np.ndarray, masks: np.ndarray, first: int, depth: int) -> _Nodes:
    values, count = forward(q_net, states), len(states)
    for root in range(count):
        for action in range(values.shape[1]):
            if not masks[first + root, action]:
                values[root, action] = -np.inf
    paths = np.zeros((count, depth), np.int32)
    return _Nodes(0, states, values, np.arange(first, first + count), paths, np.zeros(count), np.ones(count))


@njit(cache=True, inline="always")
def _greedy(values: np.ndarray, row: int) -> int:
    best = 0
    for action in range(1, values.shape[1]):
        best = action if values[row, action] > values[row, best] else best
    return best


@njit(cache=True)
def _scores(nodes: _Nodes) -> np.ndarray:
    scores = np.empty(len(nodes.roots))
    for node in range(len(scores)):
        scores[node] = nodes.totals[node] + nodes.weights[node] * nodes.values[node, _greedy(nodes.values, node)]
    return scores


@njit(cache=True)
def _branches(nodes: _Nodes) -> tuple[np.ndarray, np.ndarray]:
    """The parent and the action of every child that exists."""
    parents, actions = np.empty(nodes.values.size, np.int64), np.empty(nodes.values.size, np.int64)
    count = 0
    for node in range(len(nodes.roots)):
        stopped = nodes.weights[node] == 0
        for action in range(nodes.values.shape[1]):
            if action == _greedy(nodes.values, node) if stopped else nodes.values[node, action] != -np.inf:
                parents[count], actions[count] = node, action
                count += 1
    return parents[:count], actions[:count]


@njit(cache=True)
def _children(model: ResidualModel, q_net: Layers, nodes: _Nodes, gamma: float, trust: float) -> _Nodes:
    heads = forward(model.net, nodes.states).reshape(len(nodes.roots), nodes.values.shape[1], -1)
    parents, actions = _branches(nodes)
    states, paths = _rows(nodes.states, parents), _rows(nodes.paths, parents)
    roots, totals, weights = np.empty(len(parents), np.int64), np.empty(len(parents)), np.empty(len(parents))
    for child in range(len(parents)):
        parent, action = parents[child], actions[child]
        reward, continues = decode_one(model, nodes.states[parent], heads[parent, action], states[child])
        gain = (1 - trust) * nodes.values[parent, action] + trust * reward
        roots[child], paths[child, nodes.level] = nodes.roots[parent], action
        totals[child] = nodes.totals[parent] + nodes.weights[parent] * gain
        weights[child] = nodes.weights[parent] * (trust * gamma) * continues
    children = _Nodes(nodes.level + 1, states, forward(q_net, states), roots, paths, totals, weights)
    first_mask = model.limits.shape[1] + 1
    if heads.shape[2] > first_mask:
        for child in range(len(parents)):
            _mask(children, child, heads[parents[child], actions[child], first_mask:])
    return children


@njit(cache=True)
def _mask(nodes: _Nodes, node: int, logits: np.ndarray) -> None:
    dead_end = True
    for logit in logits:
        dead_end &= logit <= 0
    if dead_end:
        nodes.weights[node] = 0
        return
    for action in range(len(logits)):
        if logits[action] <= 0:
            nodes.values[node, action] = -np.inf


@njit(cache=True)
def _beam(nodes: _Nodes, beam_width: int) -> _Nodes:
    if len(nodes.roots) <= beam_width:
        return nodes
    scores, kept = _scores(nodes), np.empty(len(nodes.roots), np.int64)
    start = count = 0
    for end in range(1, len(scores) + 1):
        if end == len(scores) or nodes.roots[end] != nodes.roots[start]:
            champions = _crown(scores[start:end], nodes.paths[start:end])
            count += _keep_best(scores[start:end], max(beam_width, champions), start, kept[count:])
            start = end
    return _take(nodes, kept[:count])


@njit(cache=True)
def _crown(scores: np.ndarray, paths: np.ndarray) -> int:
    """Raise the best score under each root action to infinity, and count them."""
    best = champions = 0
    for node in range(1, len(scores) + 1):
        if node == len(scores) or paths[node, 0] != paths[best, 0]:
            scores[best], best = np.inf, node
            champions += 1
        elif scores[node] > scores[best]:
            best = node
    return champions


@njit(cache=True)
def _keep_best(scores: np.ndarray, width: int, offset: int, kept: np.ndarray) -> int:
    """List the ``width`` best nodes in ``kept``, in their own order, and count them."""
    cutoff = _nth_highest(scores.copy(), min(width, len(scores)) - 1)
    ties, count = width, 0
    for score in scores:
        ties -= score > cutoff
    for node, score in enumerate(scores):
        ties -= score == cutoff
        if not score < cutoff and (score != cutoff or ties >= 0):
            kept[count] = offset + node
            count += 1
    return count


@njit(cache=True)
def _nth_highest(scores: np.ndarray, rank: int) -> float:
    """Hoare's selection, which reorders ``scores``. ``np.partition`` takes seconds to compile."""
    low, high = 0, len(scores) - 1
    while low < high:
        pivot, left, right = scores[rank], low, high
        while left <= right:
            while scores[left] > pivot:
                left += 1
            while scores[right] < pivot:
                right -= 1
            if left <= right:
                scores[left], scores[right] = scores[right], scores[left]
                left, right = left + 1, right - 1
        low, high = left if right < rank else low, right if rank < left else high
    return scores[rank]


@njit(cache=True)
def _back_up(leaves: _Nodes, action_values: np.ndarray, actions: np.ndarray) -> None:
    scores = _scores(leaves)
    for leaf in range(len(scores)):
        root = leaves.roots[leaf]
        if scores[leaf] > action_values[root, actions[root, 0]]:
            for level in range(leaves.level):
                actions[root, level] = leaves.paths[leaf, level]
            actions[root, leaves.level] = _greedy(leaves.values, leaf)
        if leaves.level:
            first = leaves.paths[leaf, 0]
            action_values[root, first] = max(action_values[root, first], scores[leaf])
        else:
            for action in range(action_values.shape[1]):
                action_values[root, action] = leaves.values[leaf, action]


@njit(cache=True)
def _rows(matrix: np.ndarray, rows: np.ndarray) -> np.ndarray:
    taken = np.empty((len(rows), matrix.shape[1]), matrix.dtype)
    for row in range(len(rows)):
        for column in range(matrix.shape[1]):
            taken[row, column] = matrix[rows[row], column]
    return taken


@njit(cache=True)
def _take(nodes: _Nodes, kept: np.ndarray) -> _Nodes:
    states, values, paths = _rows(nodes.states, kept), _rows(nodes.values, kept), _rows(nodes.paths, kept)
    return _Nodes(nodes.level, states, values, nodes.roots[kept], paths, nodes.totals[kept], nodes.weights[kept])
