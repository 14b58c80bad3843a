"""Backs up the expectation over the categories that a first action can lead to."""

from collections.abc import Callable

import numpy as np

from sb3_treegen.dynamics import Dynamics, LearnedDynamics, Outcomes
from sb3_treegen.haar.encoding import GOLDEN
from sb3_treegen.search import Roots, Rule, SearchResult

SCENARIOS = 12


def has_chances(model: Dynamics) -> bool:
    return isinstance(model, LearnedDynamics) and len(model.one_hots) > 0


def likely_outcomes(model: Dynamics, states: np.ndarray, actions: np.ndarray) -> Outcomes:
    """Equally many equally likely outcomes of each of ``N`` steps, one step's after another's."""
    if not has_chances(model):
        return model.step(states, actions)
    outcomes = model.step_all(states.repeat(SCENARIOS, 0), _quantiles(model.one_hots, *states.shape))
    taken = np.arange(len(states) * SCENARIOS), actions.repeat(SCENARIOS)
    return Outcomes(*(x[taken] for x in outcomes if x is not None))


def expected_search(
    model: Dynamics, search: Callable[[Roots, Rule], SearchResult], roots: Roots, rule: Rule
) -> SearchResult:
    """Where a root's children are left to chance, its values are means over evenly spread draws of them.

    The draws are fixed, so this takes no random numbers. They are made at the first level alone, since a
    search that knew the later ones would pick its actions with hindsight. The path is the likeliest one.
    """
    count, size = roots.states.shape
    quantiles = _quantiles(model.one_hots, count, size)
    each = roots.take(np.arange(count).repeat(SCENARIOS))
    children = model.step_all(each.states, quantiles).children.reshape(count, SCENARIOS, -1)
    is_open = (children != children[:, :1]).any((1, 2))
    if not is_open.any():
        return search(roots, rule)
    rows, noise = is_open.repeat(SCENARIOS), np.zeros((is_open.sum() * SCENARIOS, rule.depth - 1, size), "f4")
    noise[:, 0] = quantiles[rows]
    values = search(each.take(rows)._replace(noise=noise), rule).action_values
    values = values.reshape(-1, SCENARIOS, model.n_actions).mean(1)
    masks = np.ones((count, model.n_actions), bool) if roots.masks is None else roots.masks.copy()
    masks[is_open] = values.argmax(1)[:, None] == np.arange(model.n_actions)
    result = search(roots._replace(masks=masks), rule)
    result.action_values[is_open] = values
    return result


def _quantiles(one_hots: np.ndarray, count: int, size: int) -> np.ndarray:
    """``[count * SCENARIOS, size]``. Each run has the same quantiles, in an order of its own."""
    quantiles, runs = np.zeros((SCENARIOS, size), np.float32), np.arange(len(one_hots))
    order = (np.outer(np.arange(SCENARIOS), runs + 1) * GOLDEN + runs * GOLDEN) % 1
    quantiles[:, one_hots[:, 0]] = (order.argsort(0).argsort(0) + 0.5) / SCENARIOS
    return np.tile(quantiles, (count, 1))
