"""The search in Numba over BLAS, for ReLU networks over vectors on the CPU."""

from typing import NamedTuple

import numpy as np

from sb3_treegen.compiling import jit
from sb3_treegen.nets.kernels import Layers, forward
from sb3_treegen.search.beam import beam
from sb3_treegen.search.residual import ResidualModel, decode_one
from sb3_treegen.search.types import Leaves, Roots, Rule, SearchResult, check_tree_size, join_leaves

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


class _Job(NamedTuple):
    """All that a search is given, with one type for each field so that it compiles once."""

    model: ResidualModel
    q_net: Layers
    states: np.ndarray
    masks: np.ndarray  # empty for none
    noise: np.ndarray  # empty for none
    depth: int
    beam_width: int  # 0 for the full tree
    gamma: float
    trust: float
    greedy: bool
    keep_leaves: bool


_NO_MASKS, _NO_NOISE = np.empty((0, 0), bool), np.empty((0, 0, 0), np.float32)


def compiled_search(model: ResidualModel, q_net: Layers, rule: Rule, roots: Roots) -> SearchResult:
    """Each root has matrix products of its own, so no digit of its result depends on the rest of the batch.

    The exception is a greedy rule, whose single paths are only fast side by side.
    """
    check_tree_size(rule, int(q_net.sizes[-1]))
    masks = _NO_MASKS if roots.masks is None else roots.masks
    noise = _NO_NOISE if roots.noise is None else roots.noise
    settings = rule.depth, rule.beam_width or 0, float(rule.gamma), float(rule.trust), rule.greedy
    action_values, actions, kept = _search(
        _Job(model, q_net, roots.states, masks, noise, *settings, rule.keep_leaves)
    )
    tiles = [Leaves(x.roots, x.paths[:, :-1], x.states, x.values, x.totals, x.weights) for x in kept]
    return SearchResult(action_values, actions, join_leaves(tiles) if tiles else None)


@jit
def _search(job: _Job) -> tuple[np.ndarray, np.ndarray, list[_Nodes]]:
    n_roots, pool = len(job.states), TILE if job.greedy else 1
    action_values = np.full((n_roots, job.q_net.sizes[-1]), -np.inf)
    actions = np.zeros((n_roots, job.depth), np.int64)
    leaves = []
    for first in range(0, n_roots, pool):
        stack = [_plant(job, first, min(first + pool, n_roots))]
        while stack:
            nodes = stack.pop()
            if nodes.level < job.depth - 1:
                nodes = _children(job, nodes)
            if nodes.level == job.depth - 1:
                _back_up(nodes, action_values, actions)
                if job.keep_leaves:
                    leaves.append(nodes)
            elif job.greedy or len(nodes.roots) <= (job.beam_width or TILE):
                stack.append(nodes)
            elif job.beam_width:
                stack.append(_take(nodes, beam(_scores(nodes), nodes.paths, job.beam_width)))
            else:
                for start in range((len(nodes.roots) - 1) // TILE * TILE, -1, -TILE):
                    stack.append(_take(nodes, np.arange(start, min(start + TILE, len(nodes.roots)))))
    return action_values, actions, leaves


@jit
def _plant(job: _Job, first: int, end: int) -> _Nodes:
    states, count = job.states[first:end], end - first
    values = forward(job.q_net, states)
    for root in range(count):
        for action in range(job.masks.shape[1]):
            if not job.masks[first + root, action]:
                values[root, action] = -np.inf
    paths = np.zeros((count, job.depth), np.int32)
    return _Nodes(0, states, values, np.arange(first, end), paths, np.zeros(count), np.ones(count))


@jit(inline="always")
def _greedy(values: np.ndarray, row: int) -> int:
    best = 0
    for action in range(1, values.shape[1]):
        best = action if values[row, action] > values[row, best] else best
    return best


@jit
def _scores(nodes: _Nodes) -> np.ndarray:
    scores = np.empty(len(nodes.roots))
    for node in range(len(scores)):
        scores[node] = (
            nodes.totals[node] + nodes.weights[node] * nodes.values[node, _greedy(nodes.values, node)]
        )
    return scores


@jit
def _branches(nodes: _Nodes, greedy: bool) -> tuple[np.ndarray, np.ndarray]:
    """The parent and the action of every child that exists."""
    parents, actions = np.empty(nodes.values.size, np.int64), np.empty(nodes.values.size, np.int64)
    count = 0
    for node in range(len(nodes.roots)):
        only = _greedy(nodes.values, node) if greedy or nodes.weights[node] == 0 else -1
        for action in range(nodes.values.shape[1]):
            if action == only or (only < 0 and nodes.values[node, action] != -np.inf):
                parents[count], actions[count] = node, action
                count += 1
    return parents[:count], actions[:count]


@jit
def _children(job: _Job, nodes: _Nodes) -> _Nodes:
    model, trust = job.model, job.trust
    heads = forward(model.net, nodes.states).reshape(len(nodes.roots), nodes.values.shape[1], -1)
    parents, actions = _branches(nodes, job.greedy)
    states, paths = _rows(nodes.states, parents), _rows(nodes.paths, parents)
    roots, totals, weights = np.empty(len(parents), np.int64), np.empty(len(parents)), np.empty(len(parents))
    for child in range(len(parents)):
        parent, action = parents[child], actions[child]
        reward, continues = decode_one(model, nodes.states[parent], heads[parent, action], states[child])
        gain = (1 - trust) * nodes.values[parent, action] + trust * reward
        roots[child], paths[child, nodes.level] = nodes.roots[parent], action
        totals[child] = nodes.totals[parent] + nodes.weights[parent] * gain
        weights[child] = nodes.weights[parent] * (trust * job.gamma) * continues
        for i in range(job.noise.shape[2]):
            states[child, i] += job.noise[roots[child], nodes.level, i]
    children = _Nodes(nodes.level + 1, states, forward(job.q_net, states), roots, paths, totals, weights)
    first_mask = model.limits.shape[1] + 1
    if heads.shape[2] > first_mask:
        for child in range(len(parents)):
            _mask(children, child, heads[parents[child], actions[child], first_mask:])
    return children


@jit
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


@jit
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


@jit
def _rows(matrix: np.ndarray, rows: np.ndarray) -> np.ndarray:
    taken = np.empty((len(rows), matrix.shape[1]), matrix.dtype)
    for row in range(len(rows)):
        for column in range(matrix.shape[1]):
            taken[row, column] = matrix[rows[row], column]
    return taken


@jit
def _take(nodes: _Nodes, kept: np.ndarray) -> _Nodes:
    states, values, paths = _rows(nodes.states, kept), _rows(nodes.values, kept), _rows(nodes.paths, kept)
    return _Nodes(
        nodes.level, states, values, nodes.roots[kept], paths, nodes.totals[kept], nodes.weights[kept]
    )
