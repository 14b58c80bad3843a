"""The search in Numba over BLAS, on the CPU.

Over two ReLU networks it is one compiled call. Where either is a Python function instead, the same walk
runs in Python, over the same kernels and for all roots at once.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch as th
from numba.extending import overload, register_jitable

from sb3_treegen.compiling import jit
from sb3_treegen.nets.kernels import Layers, forward
from sb3_treegen.nets.threads import in_threads
from sb3_treegen.search.levels import Nodes, back_up, branch, plant, prune, sliced, valued
from sb3_treegen.search.residual import ResidualModel
from sb3_treegen.search.types import Leaves, Roots, Rule, SearchResult, join_leaves, tree_size

Network = Layers | Callable[[np.ndarray], np.ndarray]
"""From states ``[K, S]`` to a new array of their action values ``[K, A]``."""

TILE = 64  # nodes expanded at once: enough to fill BLAS, few enough to stay in the cache
PYTHON_TILE = 1024  # and enough to share out the cost of a Python function's call
SPREAD_FROM = 10_000  # nodes in a search


class _Job(NamedTuple):
    """What a walk is given, with one type for each field so that it compiles once."""

    states: np.ndarray
    masks: np.ndarray  # empty for none
    depth: int
    beam_width: int  # 0 for the full tree
    greedy: bool
    keep_leaves: bool
    pool: int  # roots that are grown side by side
    tile: int
    part: int  # of a full tree's first level that is too wide for a tile, this alone is grown on
    n_parts: int


_NO_MASKS, _NO_NOISE = np.empty((0, 0), bool), np.empty((1, 1, 0), np.float32)


def compiled_search(
    model: ResidualModel, q_net: Network, rule: Rule, roots: Roots, n_actions: int
) -> SearchResult:
    """Each root has matrix products of its own, so no digit of its result depends on the rest of the batch.

    The exceptions are a greedy rule and Python functions, which are only fast side by side. A large search of
    networks is spread over torch's threads: by subtrees if its trees are large and full, and else by roots.
    """
    size, count = tree_size(rule, n_actions), len(roots.states)
    search = partial(_search_part, model, q_net, rule, n_actions)
    if (
        size * count < SPREAD_FROM
        or (threads := th.get_num_threads()) == 1
        or callable(q_net)
        or callable(model.net)
    ):
        return search(roots)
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
    model: ResidualModel,
    q_net: Network,
    rule: Rule,
    n_actions: int,
    roots: Roots,
    part: int = 0,
    n_parts: int = 1,
) -> SearchResult:
    (states, masks, noise), (depth, beam_width, gamma, _, greedy, keep_leaves, caution, _) = roots, rule
    results = np.empty((len(states), n_actions)), np.zeros((len(states), depth), np.int64)
    # Numba takes a plain tuple in a fraction of the time of a named one.
    job = (
        states,
        _NO_MASKS if masks is None else masks,
        depth,
        0 if greedy else beam_width or 0,
        greedy,
        keep_leaves,
    )
    noise, (net, *decoding) = _NO_NOISE if noise is None else noise, model
    growth = *decoding, not callable(net), noise, float(gamma), rule.trusts(), greedy, caution or 0.0
    if callable(net) or callable(q_net):
        kept = _walk(net, q_net, growth, _Job(*job, PYTHON_TILE, PYTHON_TILE, 0, 1), results)
    else:
        kept = _compiled_walk(
            *net, *q_net, growth, (*job, TILE if greedy else 1, TILE, part, n_parts), results
        )
    tiles = [Leaves(x.roots, x.paths[:, :-1], x.states, x.values, x.totals, x.weights) for x in kept]
    return SearchResult(*results, join_leaves(tiles) if tiles else None)


@jit(nogil=True)
def _compiled_walk(
    parameters: np.ndarray,
    sizes: np.ndarray,
    q_parameters: np.ndarray,
    q_sizes: np.ndarray,
    growth: tuple,
    job: tuple,
    results: tuple,
) -> list[Nodes]:
    return _walk(Layers(parameters, sizes), Layers(q_parameters, q_sizes), growth, _Job(*job), results)


@register_jitable
def _walk(model: Any, q_net: Network, growth: tuple, job: _Job, results: tuple) -> list[Nodes]:
    """Grow the trees depth first, write the ``results``, and return any leaves to be kept."""
    (action_values, actions), leaves = results, []
    action_values[:] = -np.inf
    for first in range(0, len(actions), job.pool):
        states = job.states[first : first + job.pool]
        stack, n_parts = [plant(states, _run(q_net, states), job.masks, first, job.depth)], job.n_parts
        while stack:
            nodes = stack.pop()
            if nodes.level < job.depth - 1:
                children = branch(growth, nodes, _expand(model, nodes, job.greedy))
                nodes = valued(children, _run(q_net, children.states))
            count = len(nodes.roots)
            if nodes.level == job.depth - 1:
                if n_parts == 1 or job.part == 0:  # a tree that was too narrow to part is the first part's
                    back_up(nodes, action_values, actions)
                    if job.keep_leaves:
                        leaves.append(nodes)
            elif count <= (job.beam_width or job.tile):
                stack.append(nodes)
            elif job.beam_width:
                stack.append(prune(nodes, job.beam_width))
            else:
                part = job.part % n_parts
                start, end, n_parts = count * part // n_parts, count * (part + 1) // n_parts, 1
                for tile in range(start + (end - start - 1) // job.tile * job.tile, start - 1, -job.tile):
                    stack.append(sliced(nodes, tile, min(tile + job.tile, end)))
    return leaves


def _run(q_net: Network, states: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(q_net(states)) if callable(q_net) else forward(q_net, states)


def _expand(model: Any, nodes: Nodes, greedy: bool) -> np.ndarray:
    if not callable(model):
        return forward(model, nodes.states)
    if greedy:
        return model(nodes.states, nodes.values.argmax(1)[:, None])
    return model(nodes.states, np.tile(np.arange(nodes.values.shape[1]), (len(nodes.states), 1)))


# Compiled code has networks alone.
overload(_run)(lambda q_net, states: lambda q_net, states: forward(q_net, states))
overload(_expand)(lambda model, nodes, greedy: lambda model, nodes, greedy: forward(model, nodes.states))
