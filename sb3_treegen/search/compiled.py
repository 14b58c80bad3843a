"""The search in Numba over BLAS, for ReLU networks over vectors on the CPU."""

from functools import partial
from typing import NamedTuple

import numpy as np
import torch as th

from sb3_treegen.compiling import jit, kernel
from sb3_treegen.nets.kernels import Layers, forward
from sb3_treegen.nets.threads import in_threads
from sb3_treegen.search.beam import beam
from sb3_treegen.search.residual import DOUBT, MASKS, ResidualModel, decode_one
from sb3_treegen.search.types import Leaves, Roots, Rule, SearchResult, join_leaves, tree_size

TILE = 64  # nodes expanded at once: enough to fill BLAS, few enough to stay in the cache
SPREAD_FROM = 10_000  # nodes in a search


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
    caution: float
    part: int  # of a full tree's first level that is too wide for a tile, this alone is grown on
    n_parts: int


_NO_MASKS, _NO_NOISE = np.empty((0, 0), bool), np.empty((1, 1, 0), np.float32)


def compiled_search(model: ResidualModel, q_net: Layers, rule: Rule, roots: Roots) -> SearchResult:
    """Each root has matrix products of its own, so no digit of its result depends on the rest of the batch.

    The exception is a greedy rule, whose single paths are only fast side by side. A large search is spread
    over the threads that torch is allowed: by subtrees if its trees are large and full, and else by roots.
    """
    size, count = tree_size(rule, int(q_net.sizes[-1])), len(roots.states)
    if size * count < SPREAD_FROM or (threads := th.get_num_threads()) == 1:
        return _search_part(model, q_net, rule, roots)
    search = partial(_search_part, model, q_net, rule)
    if size >= SPREAD_FROM and rule.beam_width is None and not rule.greedy:
        parts = in_threads([partial(search, roots, part, threads) for part in range(threads)])
        values = np.array([x.action_values for x in parts])
        paths = np.array([x.actions for x in parts])[values.max(2).argmax(0), np.arange(count)]
        action_values, tiles = values.max(0), [x.leaves for x in parts if x.leaves]
    else:
        step = -(-count // threads)
        parts = in_threads([partial(search, roots.take(slice(i, i + step))) for i in range(0, count, step)])
        action_values, paths = (np.concatenate([x[field] for x in parts]) for field in (0, 1))
        tiles = [x.leaves._replace(roots=x.leaves.roots + i * step) for i, x in enumerate(parts) if x.leaves]
    return SearchResult(action_values, paths, join_leaves(tiles) if tiles else None)


def _search_part(
    model: ResidualModel, q_net: Layers, rule: Rule, roots: Roots, part: int = 0, n_parts: int = 1
) -> SearchResult:
    (states, masks, noise), (depth, beam_width, gamma, trust, greedy, keep_leaves, caution) = roots, rule
    action_values, actions = (
        np.empty((len(states), q_net.sizes[-1])),
        np.zeros((len(states), depth), np.int64),
    )
    # Numba takes a plain tuple in a fraction of the time of a named one.
    given = states, _NO_MASKS if masks is None else masks, _NO_NOISE if noise is None else noise
    settings = (
        depth,
        beam_width or 0,
        float(gamma),
        float(trust),
        greedy,
        keep_leaves,
        caution or 0.0,
        part,
        n_parts,
    )
    kept = _search(*model.net, model[1:], *q_net, given + settings, action_values, actions)
    if not kept:
        return SearchResult(action_values, actions)
    tiles = [Leaves(x.roots, x.paths[:, :-1], x.states, x.values, x.totals, x.weights) for x in kept]
    return SearchResult(action_values, actions, join_leaves(tiles))


@jit(nogil=True)
def _search(
    model_parameters: np.ndarray,
    model_sizes: np.ndarray,
    decoding: tuple,
    q_parameters: np.ndarray,
    q_sizes: np.ndarray,
    rest: tuple,
    action_values: np.ndarray,
    actions: np.ndarray,
) -> list[_Nodes]:
    model = ResidualModel(Layers(model_parameters, model_sizes), *decoding)
    job, leaves = _Job(model, Layers(q_parameters, q_sizes), *rest), []
    action_values[:], pool = -np.inf, TILE if job.greedy else 1
    for first in range(0, len(actions), pool):
        stack, n_parts = [_plant(job, first, min(first + pool, len(actions)))], job.n_parts
        while stack:
            nodes = stack.pop()
            if nodes.level < job.depth - 1:
                nodes = _children(job, nodes)
            count = len(nodes.roots)
            if nodes.level == job.depth - 1:
                if n_parts == 1 or job.part == 0:  # a tree that was too narrow to part is the first part's
                    _back_up(nodes, action_values, actions)
                    if job.keep_leaves:
                        leaves.append(nodes)
            elif job.greedy or count <= (job.beam_width or TILE):
                stack.append(nodes)
            elif job.beam_width:
                stack.append(_take(nodes, beam(_scores(nodes), nodes.paths, job.beam_width)))
            else:
                part = job.part % n_parts
                start, end, n_parts = count * part // n_parts, count * (part + 1) // n_parts, 1
                for tile in range(start + (end - start - 1) // TILE * TILE, start - 1, -TILE):
                    stack.append(_slice(nodes, tile, min(tile + TILE, end)))
    return leaves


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


@kernel
def _greedy(values: np.ndarray, row: int) -> int:
    best, top = 0, values[row, 0]
    for action in range(1, values.shape[1]):
        is_better = values[row, action] > top
        best, top = action if is_better else best, values[row, action] if is_better else top
    return best


@kernel
def _score(nodes: _Nodes, node: int) -> float:
    top = nodes.values[node, 0]
    for action in range(1, nodes.values.shape[1]):
        top = max(top, nodes.values[node, action])
    return nodes.totals[node] + nodes.weights[node] * top


@jit
def _scores(nodes: _Nodes) -> np.ndarray:
    scores = np.empty(len(nodes.roots))
    for node in range(len(scores)):
        scores[node] = _score(nodes, node)
    return scores


@jit
def _children(job: _Job, nodes: _Nodes) -> _Nodes:
    heads = forward(job.model.net, nodes.states).reshape(len(nodes.roots), nodes.values.shape[1], -1)
    most = len(nodes.roots) if job.greedy else nodes.values.size
    room = _Nodes(
        nodes.level + 1,
        np.empty((most, nodes.states.shape[1]), np.float32),
        np.zeros((most if heads.shape[2] > nodes.states.shape[1] + MASKS else 0, heads.shape[1]), np.float32),
        np.empty(most, np.int64),
        np.empty((most, job.depth), np.int32),
        np.empty(most),
        np.empty(most),
    )
    level, states, bars, roots, paths, totals, weights = _slice(room, 0, _branch(job, nodes, heads, room))
    values = forward(job.q_net, states)
    for child in range(len(bars)):
        for action in range(bars.shape[1]):
            values[child, action] += bars[child, action]
    return _Nodes(level, states, values, roots, paths, totals, weights)


@jit(error_model="numpy", _nrt=False)
def _branch(job: _Job, nodes: _Nodes, heads: np.ndarray, children: _Nodes) -> int:
    """Write every child that exists, with what its mask adds to its values in their place, and count them."""
    child, level = 0, nodes.level
    for node in range(len(nodes.roots)):
        root, weight = nodes.roots[node], nodes.weights[node]
        noise = job.noise[root, level] if job.noise.size else job.noise[0, 0]
        first, end = 0, heads.shape[1]
        if job.greedy or weight == 0:
            first = _greedy(nodes.values, node)
            end = first + 1
        for action in range(first, end):
            q, head = nodes.values[node, action], heads[node, action]
            if q == -np.inf and end - first > 1:
                continue
            reward, continues, sureness = decode_one(
                job.model, nodes.states[node], head, noise, children.states[child]
            )
            if len(children.values):
                continues *= _bar(head[nodes.states.shape[1] + MASKS :], children.values[child])
            trusted = weight * job.trust * sureness
            if job.caution:
                trusted /= 1 + job.caution * np.exp(head[nodes.states.shape[1] + DOUBT])
            children.totals[child] = nodes.totals[node] + (weight - trusted) * q + trusted * reward
            children.roots[child], children.weights[child] = root, trusted * job.gamma * continues
            for earlier in range(level):
                children.paths[child, earlier] = nodes.paths[node, earlier]
            children.paths[child, level] = action
            child += 1
    return child


@kernel
def _bar(logits: np.ndarray, bars: np.ndarray) -> bool:
    """Set the illegal actions to minus infinity, unless all are, and say whether any is legal."""
    has_way_on = False
    for action in range(len(logits)):
        has_way_on |= logits[action] > 0
    for action in range(len(logits)):
        bars[action] = -np.inf if has_way_on and logits[action] <= 0 else 0
    return has_way_on


@jit(error_model="numpy", _nrt=False)
def _back_up(leaves: _Nodes, action_values: np.ndarray, actions: np.ndarray) -> None:
    for leaf in range(len(leaves.roots)):
        root, first, score = leaves.roots[leaf], leaves.paths[leaf, 0], _score(leaves, leaf)
        if not score > action_values[root, first]:
            continue
        if score > action_values[root, actions[root, 0]]:
            for level in range(leaves.level):
                actions[root, level] = leaves.paths[leaf, level]
            actions[root, leaves.level] = _greedy(leaves.values, leaf)
        action_values[root, first] = score
        for action in range(0 if leaves.level else action_values.shape[1]):
            action_values[root, action] = leaves.values[leaf, action]


@jit
def _slice(nodes: _Nodes, start: int, end: int) -> _Nodes:
    level, states, values, roots, paths, totals, weights = nodes
    return _Nodes(
        level,
        states[start:end],
        values[start:end],
        roots[start:end],
        paths[start:end],
        totals[start:end],
        weights[start:end],
    )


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
