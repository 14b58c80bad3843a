"""What the search is given and what it returns."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import torch as th

from sb3_treegen.nets import Array

NODE_LIMIT = 10_000_000  # in one root's tree


class Expansion(NamedTuple):
    """All children of ``K`` states.

    :param children: ``[K, A, S]``
    :param rewards: ``[K, A]``
    :param continues: ``[K, A]``, the chance that the episode goes on. A path stops at 0.
    :param masks: ``[K, A, A]``, the legal actions of each child, or None for all. A path stops at a
        child that has none.
    :param sureness: ``[K, A]``, False where a child's categories are a guess, or None for no guesses.
    :param doubts: ``[K, A]``, the log of the error that the model expects of each child, or None.
    """

    children: th.Tensor
    rewards: th.Tensor
    continues: th.Tensor
    masks: th.Tensor | None = None
    sureness: th.Tensor | None = None
    doubts: th.Tensor | None = None


Expand = Callable[[th.Tensor, th.Tensor | None], Expansion]
"""From states ``[K, S]``, and the noise ``[K, S]`` of their children or None."""
Evaluate = Callable[[th.Tensor], th.Tensor]
"""From states ``[K, S]`` to their action values ``[K, A]``."""


class Rule(NamedTuple):
    """How a tree is grown and backed up.

    With ``c`` for the chance to continue, ``Q_1 = Q`` and
    ``Q_d(s, a) = (1 - w) Q(s, a) + w (r + γ c max Q_{d-1}(s', .))``,
    where ``w = trust * sureness / (1 + caution * exp(doubt))`` for that child.

    :param depth: The actions looked ahead: ``depth - 1`` model steps and one evaluation.
    :param beam_width: The nodes kept at a level, or None for all. The best node under each legal root
        action is always kept, and the best of the rest fill the beam. A node ranks by the value that
        its path would back up if it were a leaf, and the lowest index wins a tie. A node that no longer
        counts, after a termination or at no trust, has one child alone, that of Q's best action.
    :param greedy: Treat every node so, the root too. The tree is then one path that follows Q, whose
        value gains nothing from picking the luckiest of many errors.
    :param keep_leaves: Return the last level too, for a caller that scores it again.
    :param later_trust: Takes the place of ``trust`` after a path's first step.
    """

    depth: int
    beam_width: int | None
    gamma: float
    trust: float
    greedy: bool = False
    keep_leaves: bool = False
    caution: float | None = None
    later_trust: float | None = None

    def trusts(self) -> tuple[float, float]:
        """That of a root's children, and that of all later ones."""
        return float(self.trust), float(self.trust if self.later_trust is None else self.later_trust)


class Roots(NamedTuple):
    """Where ``N`` searches start.

    :param states: ``[N, S]`` in float32, as is the noise.
    :param masks: ``[N, A]`` with a legal action in every row, or None for all.
    :param noise: ``[N, D - 1, S]``, which the model gives to all of a root's nodes at each level below it,
        or None. The caller draws it, so the search itself uses no random numbers.
    """

    states: Array
    masks: Array | None = None
    noise: Array | None = None

    def take(self, rows: np.ndarray | slice) -> Roots:
        states, masks, noise = (None if x is None else x[rows] for x in self)
        assert states is not None
        return Roots(states, masks, noise)


class Leaves(NamedTuple):
    """The ``K`` nodes of the last level of all trees, in the order of their roots and then of their paths.

    :param roots: ``[K]``, whose tree each is in.
    :param paths: ``[K, D - 1]``, the actions from the root.
    :param states: ``[K, S]``
    :param values: ``[K, A]``, and minus infinity for an illegal action.
    :param totals: ``[K]``, what the path has backed up so far.
    :param weights: ``[K]``, how much the node's own values count.
    """

    roots: np.ndarray
    paths: np.ndarray
    states: np.ndarray
    values: np.ndarray
    totals: np.ndarray
    weights: np.ndarray

    def scores(self) -> np.ndarray:
        """``[K, A]``, what each path backs up with each last action, or minus infinity if illegal."""
        legal = self.values > -np.inf
        scores = self.totals[:, None] + self.weights[:, None] * np.where(legal, self.values, 0)
        return np.where(legal, scores, -np.inf)


def join_leaves(tiles: Sequence[Leaves]) -> Leaves:
    """Tiles in the order of their paths, as one."""
    if len(tiles) == 1:
        return tiles[0]
    fields = [np.concatenate(parts) for parts in zip(*tiles, strict=True)]
    order = fields[0].argsort(kind="stable")
    return Leaves(*(field[order] for field in fields))


class SearchResult(NamedTuple):
    """The outcome of a search from ``N`` roots.

    :param action_values: ``[N, A]`` in float64, and minus infinity for an action not tried.
    :param actions: ``[N, D]``, the best path, and of equally good paths the first.
    :param leaves: The :class:`Leaves`, if the rule keeps them.
    """

    action_values: Array
    actions: Array
    leaves: Any = None


def tree_size(rule: Rule, n_actions: int) -> int:
    """The nodes of one tree. It refuses more than ``NODE_LIMIT``, or a tenth of that if leaves are kept."""
    limit = NODE_LIMIT // 10 if rule.keep_leaves else NODE_LIMIT
    return _count_nodes(rule.depth, rule.beam_width, 1 if rule.greedy else n_actions, limit)


@cache
def _count_nodes(depth: int, beam_width: int | None, n_actions: int, limit: int) -> int:
    kept = nodes = 1
    for _ in range(depth - 1):
        kept *= n_actions
        nodes += kept
        if nodes > limit:
            raise ValueError(
                f"depth={depth} with {n_actions} actions and beam_width={beam_width} makes a tree "
                f"of more than {limit:,} nodes. Set a beam_width such as 16, or lower the depth."
            )
        if beam_width is not None:
            kept = min(kept, max(beam_width, n_actions))
    return nodes
