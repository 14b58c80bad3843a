"""A path through the tree as the future that it leads to."""

from typing import Any, NamedTuple

import numpy as np

from sb3_treegen.dynamics import Dynamics


class Plan(NamedTuple):
    """The best future found, in the env's own units and actions.

    For a batch of observations every field has a leading batch axis. Past ``length``, the actions and
    observations repeat their last value and the rewards are 0.
    """

    actions: np.ndarray
    """``[depth, ...]``"""
    observations: Any
    """``[depth + 1, ...]``, from the root on, or a dict of such arrays. A ``CnnPolicy`` gives None."""
    rewards: np.ndarray
    """``[depth]``"""
    length: np.ndarray
    """The steps in the plan: ``depth``, or fewer after a predicted termination."""
    value: np.ndarray
    """The discounted return expected, with the exploration bonus while that lasts."""
    action_values: np.ndarray
    """``[n_actions]``, that value for each first action in ``policy.actions.table``, and minus infinity
    for a forbidden one."""


class Future(NamedTuple):
    """The first four fields of a batch of plans, in the networks' units."""

    branches: np.ndarray
    states: np.ndarray
    rewards: np.ndarray
    length: np.ndarray


def imagine(model: Dynamics, roots: np.ndarray, paths: np.ndarray) -> Future:
    """Follow ``paths [N, D]`` from ``roots [N, S]``, each until the model says that it ends."""
    count, depth = paths.shape
    future = Future(
        paths.copy(), roots[:, None].repeat(depth + 1, 1), np.zeros(paths.shape), np.full(count, depth)
    )
    running = np.arange(count)
    for level in range(depth):
        step = model.step(future.states[running, level], paths[running, level], with_bonus=False)
        future.states[running, level + 1 :], future.rewards[running, level] = (
            step.children[:, None],
            step.rewards,
        )
        if not step.continues.all():
            ended, running = running[step.continues == 0], running[step.continues > 0]
            future.branches[ended, level:], future.length[ended] = paths[ended, level, None], level + 1
        if not len(running):
            break
    return future
