"""Searched trees in the form in which the actor scores them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sb3_treegen.compiling import jit
from sb3_treegen.search import Leaves, Rule


class Trees(NamedTuple):
    """All that the root logits of ``N`` trees depend on, besides the actor's parameters.

    A *path* is one of the ``K`` leaves with one of the ``A`` last actions.

    :param root_states: ``[N, S]``, as ``leaf_states`` is ``[K, S]``.
    :param root_weights: ``[N]``, how much the actor's logits count there; ``leaf_weights`` is ``[K]``.
    :param roots: ``[K]``, whose tree each leaf is in.
    :param firsts: ``[K, A]``, each path's first action.
    :param scores: ``[K, A]``, what each path backs up, less the best of its tree.
    :param log_shares: ``[K, A]``, the log of a path's share of its first action, when every node splits its
        own evenly among its children. It is minus infinity for an illegal last action.
    """

    root_states: np.ndarray
    root_weights: np.ndarray
    leaf_states: np.ndarray
    leaf_weights: np.ndarray
    roots: np.ndarray
    firsts: np.ndarray
    scores: np.ndarray
    log_shares: np.ndarray


def make_trees(states: np.ndarray, rule: Rule, leaves: Leaves, best: np.ndarray) -> Trees:
    """From the roots' ``states``, the search's leaves, and each tree's ``best [N]`` value."""
    legal, scores = leaves.values > -np.inf, leaves.scores() - best[leaves.roots, None]
    n_leaves, n_actions = legal.shape
    if rule.depth == 1:
        firsts, log_shares = np.tile(np.arange(n_actions), (n_leaves, 1)), np.zeros((n_leaves, 1))
    else:
        firsts = leaves.paths[:, :1].astype(np.int64).repeat(n_actions, 1)
        log_shares = (_log_shares(leaves.roots, leaves.paths.astype(np.int64)) - np.log(legal.sum(1)))[
            :, None
        ]
    return Trees(
        states,
        np.full(len(states), (1 - rule.trust) * (rule.depth > 1)),
        leaves.states,
        leaves.weights,
        leaves.roots,
        firsts,
        np.where(legal, scores, 0),
        np.where(legal, log_shares, -np.inf),
    )


def join_trees(batches: Sequence[Trees]) -> Trees:
    """Several batches of trees as one."""
    starts = np.cumsum([0, *(len(trees.root_states) for trees in batches[:-1])])
    shifted = [
        trees._replace(roots=trees.roots + start) for trees, start in zip(batches, starts, strict=True)
    ]
    return Trees(*map(np.concatenate, zip(*shifted, strict=True)))


@jit
def _log_shares(roots: np.ndarray, paths: np.ndarray) -> np.ndarray:
    """``[K]``, for leaves in the order of their paths. A child counts if the beam left a leaf under it."""
    count, depth = paths.shape
    forks = np.full(count + 1, -1)  # the level at which a path leaves the one before it
    for leaf in range(1, count):
        if roots[leaf] == roots[leaf - 1]:
            forks[leaf] = 0
            while forks[leaf] < depth and paths[leaf, forks[leaf]] == paths[leaf - 1, forks[leaf]]:
                forks[leaf] += 1
    log_shares = np.zeros(count)
    for level in range(1, depth):
        start, children = 0, 1
        for leaf in range(1, count + 1):
            children += forks[leaf] == level
            if forks[leaf] < level:
                for below in range(start, leaf):
                    log_shares[below] -= np.log(children)
                start, children = leaf, 1
    return log_shares
