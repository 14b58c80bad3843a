"""The tree that the search grows from one observation."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from numpy.typing import ArrayLike

from sb3_treegen.common.policies import TreePolicy
from sb3_treegen.plots.parts import CHOSEN, REAL, labels, new_figure, tree_policy
from sb3_treegen.search import Roots
from sb3_treegen.search.beam import beam

Path = tuple[int, ...]

_WIDEST = 48  # nodes drawn at one level


class Tree(NamedTuple):
    """Nodes by their paths of branches, with the root as ``()``.

    :param values: What the best of the deepest paths through each node backs up, in the env's own rewards.
    :param ended: The nodes at which the model expects a termination.
    """

    values: dict[Path, float]
    ended: set[Path]


def grow(policy: TreePolicy, root: Roots) -> Tree:
    """A search returns only its last level, but every level is the last of a shallower search."""
    rule, unit = policy.rule, float(policy.scales.reward_unit)
    ranks: dict[Path, tuple[int, float]] = {}  # how deep a node's best path reaches, and its value
    ended: set[Path] = set()
    for depth in range(rule.depth, min(rule.depth, 2) - 1, -1):
        leaves = policy.search(root, rule._replace(depth=depth, keep_leaves=True), policy.acting_net).leaves
        assert leaves
        scores, paths = leaves.scores() * unit, [tuple(path) for path in leaves.paths.tolist()]
        urgency = np.where([path in ranks for path in paths], np.inf, scores.max(1))
        for row in (
            beam(urgency, leaves.paths.astype(np.int32), _WIDEST)
            if len(paths) > _WIDEST
            else range(len(paths))
        ):
            path = paths[row]
            if rule.trust and not leaves.weights[row]:
                ended.add(path)
            if depth == rule.depth:
                ranks |= {(*path, last): (depth, x) for last, x in enumerate(scores[row]) if x > -np.inf}
            rank = ranks.setdefault(path, (depth, scores[row].max()))
            ranks[path[:-1]] = max(ranks.get(path[:-1], rank), rank)
    drawn = {x: value for x, (_, value) in ranks.items() if not any(x[:n] in ended for n in range(len(x)))}
    return Tree(drawn, ended & drawn.keys())


def _heights(paths: list[Path]) -> dict[Path, float]:
    """Every tip has a row of its own, and a parent stands midway between its children."""
    parents, below = {path[:-1] for path in paths if path}, dict[Path, list[float]]()
    heights = {tip: -float(row) for row, tip in enumerate(sorted(set(paths) - parents))}
    for path in sorted(paths, key=len, reverse=True):
        if path in parents:
            heights[path] = (min(below[path]) + max(below[path])) / 2
        below.setdefault(path[:-1], []).append(heights[path])
    return heights


def _edges(paths: Sequence[Path], heights: dict[Path, float]) -> list[np.ndarray]:
    along = np.linspace(0, 1, 16)
    ease = (1 - np.cos(np.pi * along)) / 2
    return [
        np.column_stack([len(x) - 1 + along, heights[x[:-1]] + ease * (heights[x] - heights[x[:-1]])])
        for x in paths
    ]


def _label(axes: Axes, text: str, place: tuple[float, float], colour: str, side: int) -> None:
    box = {"boxstyle": "round,pad=0.15", "facecolor": "white", "edgecolor": "none", "alpha": 0.85}
    align = "bottom" if side > 0 else "top"
    axes.annotate(
        text, place, (0, 7 * side), textcoords="offset points", ha="center", va=align, color=colour, bbox=box
    )


def search_tree(
    agent: Any,
    observation: Any,
    action_masks: ArrayLike | None = None,
    action_names: Sequence[str] | None = None,
) -> Figure:
    """The nodes that the search reaches, coloured by value, with the chosen path and its actions.

    A branch that stops short was dropped by the beam or, under a cross, ends the episode. Of a level with
    more than 48 nodes, the best are drawn.

    :param agent: A TreeGenDQN, TreeGenA2C or Planner.
    :param observation: One observation, as ``predict`` takes it; so is ``action_masks``.
    :param action_names: One for each action.
    """
    policy = tree_policy(agent)
    plan, actions = policy.plan(observation, action_masks), policy.actions
    if plan.length.ndim:
        raise ValueError("search_tree draws one observation, not a batch.")
    numbers = [" ".join(f"{x:.3g}" for x in action.ravel()) for action in actions.table]
    names = labels(action_names or numbers, actions.n_branches)
    values, ended = grow(policy, policy.roots(policy.codec.pack(plan.observations)[:1], action_masks))
    branches = actions.to_branches(plan.actions[: plan.length]).tolist()
    chosen = [tuple(branches[:length]) for length in range(1, len(branches) + 1)]
    heights, nodes = _heights([*{*values, *chosen}]), sorted(filter(None, values), key=values.__getitem__)

    figure = new_figure(9, 5)
    axes, shades = figure.subplots(), np.array([values[path] for path in nodes])
    # A few hopeless paths would otherwise leave all the others one colour.
    style: dict[str, Any] = {"cmap": "viridis", "norm": Normalize(np.quantile(shades, 0.1), shades.max())}
    axes.add_collection(LineCollection(_edges(nodes, heights), array=shades, linewidths=1.1, **style))
    axes.add_collection(LineCollection(_edges(chosen, heights), colors=CHOSEN, linewidths=3))
    dots = axes.scatter([len(x) for x in nodes], [heights[x] for x in nodes], 16, shades, zorder=3, **style)
    axes.scatter([len(x) for x in ended], [heights[x] for x in ended], 36, "crimson", marker="x", zorder=4)
    axes.scatter(0, heights[()], 60, REAL, zorder=3)
    for path in chosen[1:]:
        _label(axes, names[path[-1]], (len(path) - 0.5, (heights[path[:-1]] + heights[path]) / 2), CHOSEN, 1)
    for path in (x for x in nodes if len(x) == 1):
        _label(axes, f"{names[path[0]]}: {values[path]:.4g}", (1, heights[path]), REAL, -1)

    keys = [Line2D([], [], color=CHOSEN, linewidth=3, label="chosen path")]
    keys += [Line2D([], [], color="crimson", marker="x", linestyle="", label="episode ends")] * bool(ended)
    axes.legend(handles=keys, loc="upper left", frameon=False)
    axes.set(xlabel="actions ahead", xticks=range(policy.rule.depth + 1), yticks=[])
    axes.set_title(f"The search tree, at a trust of {policy.rule.trust:.2f}")
    axes.spines[["left", "top", "right"]].set_visible(False)
    figure.colorbar(dots, label="value of the best path through a node", extend="min")
    return figure
