"""The search in torch, for any model, evaluator and device.

Every root has the same number of nodes, so that shapes never depend on the data. A node that does not
exist has a total of minus infinity.
"""

from collections.abc import Iterator
from math import inf
from typing import NamedTuple

import torch as th

from sb3_treegen.search.types import (
    Evaluate,
    Expand,
    Leaves,
    Roots,
    Rule,
    SearchResult,
    check_tree_size,
    join_leaves,
)

TILE = 8192  # nodes of a full tree that are expanded at once


class _Nodes(NamedTuple):
    states: th.Tensor  # [N, K, S]
    values: th.Tensor  # [N, K, A], minus infinity where illegal
    paths: th.Tensor  # [N, K, level], the actions from the root
    totals: th.Tensor  # [N, K], what the path has backed up so far
    weights: th.Tensor  # [N, K], how much the node's own value counts

    def scores(self) -> th.Tensor:
        return self.totals + self.weights * self.values.amax(-1)

    def as_leaves(self) -> Leaves:
        states, values, paths, totals, weights = (x.numpy(force=True) for x in self)
        exist = (totals != -inf).nonzero()
        return Leaves(exist[0], *(x[exist] for x in (paths, states, values, totals, weights)))


@th.no_grad()
def general_search(
    expand: Expand, evaluate: Evaluate, rule: Rule, roots: Roots, device: th.device | str = "cpu"
) -> SearchResult:
    """Search with ``expand`` and ``evaluate``, which take and give tensors on ``device``."""
    states, masks, noise = (None if x is None else th.as_tensor(x, device=device) for x in roots)
    assert states is not None
    values = evaluate(states).double()
    check_tree_size(rule, values.shape[1])
    if masks is not None:
        values = values.masked_fill(~masks, -inf)
    zeros = th.zeros_like(values[:, :1])
    nodes = _Nodes(states[:, None], values[:, None], zeros.long()[..., None][..., :0], zeros, zeros + 1)
    if rule.depth == 1:
        best = values.argmax(1, keepdim=True)
        only = nodes.as_leaves() if rule.keep_leaves else None
        return SearchResult(values.numpy(force=True), best.numpy(force=True), only)

    action_values, actions, tiles = th.full_like(values, -inf), zeros.long().expand(-1, rule.depth), []
    for leaves in _leaves(expand, evaluate, rule, nodes, noise):
        scores = leaves.scores()
        score, best = scores.max(1, keepdim=True)
        paths = th.cat([leaves.paths, leaves.values.argmax(-1, keepdim=True)], -1)
        improved = score > action_values.amax(1, keepdim=True)
        actions = th.where(improved, paths.take_along_dim(best[..., None], 1)[:, 0], actions)
        action_values = action_values.scatter_reduce(1, leaves.paths[..., 0], scores, "amax")
        if rule.keep_leaves:
            tiles.append(leaves.as_leaves())
    kept = join_leaves(tiles) if tiles else None
    return SearchResult(action_values.numpy(force=True), actions.numpy(force=True), kept)


def _leaves(
    expand: Expand, evaluate: Evaluate, rule: Rule, roots: _Nodes, noise: th.Tensor | None
) -> Iterator[_Nodes]:
    """The last level, in tiles and in the order of its paths."""
    stack, tile = [roots], max(TILE // len(roots.states), 1)
    while stack:
        nodes = _children(expand, evaluate, rule, stack.pop(), noise)
        if nodes.paths.shape[-1] == rule.depth - 1:
            yield nodes
        elif rule.beam_width is not None:
            stack.append(_beam(nodes, rule.beam_width))
        else:
            starts = reversed(range(0, nodes.totals.shape[1], tile))
            stack.extend(_Nodes(*(x[:, start : start + tile] for x in nodes)) for start in starts)


def _children(
    expand: Expand, evaluate: Evaluate, rule: Rule, nodes: _Nodes, noise: th.Tensor | None
) -> _Nodes:
    n_roots, n_nodes, n_actions = nodes.values.shape
    greedy = nodes.values.argmax(-1, keepdim=True)
    actions = greedy if rule.greedy else th.arange(n_actions, device=greedy.device).expand_as(nodes.values)
    parents = th.arange(n_roots * n_nodes, device=greedy.device).view(n_roots, n_nodes, 1)
    step = expand(nodes.states.flatten(0, 1))
    states, rewards, continues = (x[parents, actions] for x in step[:3])
    if noise is not None:
        states = states + noise[:, None, None, nodes.paths.shape[-1]]
    values = evaluate(states.flatten(0, 2)).double().unflatten(0, actions.shape)
    if step.masks is not None:
        masks = step.masks[parents, actions]
        dead_ends = ~masks.any(-1)
        continues = continues.masked_fill(dead_ends, 0)
        values = values.masked_fill(~(masks | dead_ends[..., None]), -inf)

    q, weights = nodes.values.gather(-1, actions), nodes.weights[..., None]
    exists = (q > -inf) & ((weights > 0) | (actions == greedy))
    gains = (1 - rule.trust) * q + rule.trust * rewards.double()
    totals = th.where(exists, nodes.totals[..., None] + weights * gains, -inf)
    paths = th.cat([nodes.paths[:, :, None].expand(*actions.shape, -1), actions[..., None]], -1)
    weights = weights * (rule.trust * rule.gamma) * continues
    return _Nodes(*(x.flatten(1, 2) for x in (states, values, paths, totals, weights)))


def _beam(nodes: _Nodes, beam_width: int) -> _Nodes:
    _, n_nodes, n_actions = nodes.values.shape
    if n_nodes <= beam_width:
        return nodes
    scores, first = nodes.scores(), nodes.paths[..., 0]
    order = th.arange(n_nodes, device=scores.device).expand_as(first)
    best = th.full_like(nodes.values[:, 0], -inf).scatter_reduce(1, first, scores, "amax")
    contenders = order.masked_fill((scores < best.gather(1, first)) | (scores == -inf), n_nodes)
    winners = th.full_like(best, n_nodes, dtype=th.long).scatter_reduce(1, first, contenders, "amin")
    champions = order == winners.gather(1, first)

    ranking = scores.masked_fill(champions, inf).argsort(dim=1, descending=True, stable=True)
    kept, ranks = ranking[:, : max(beam_width, n_actions)].sort(1)
    nodes = _Nodes(*(x[th.arange(len(x), device=x.device)[:, None], kept] for x in nodes))
    surplus = (ranks >= beam_width) & ~champions.gather(1, kept)
    return nodes._replace(totals=nodes.totals.masked_fill(surplus, -inf))
