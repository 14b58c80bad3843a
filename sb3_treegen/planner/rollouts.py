"""Openings played out in the model, with the agent's own actions after them."""

from typing import NamedTuple

import numpy as np

from sb3_treegen.dynamics import Dynamics
from sb3_treegen.planner.critic import AgentCritic
from sb3_treegen.spaces import only_legal


class Rollouts(NamedTuple):
    """The outcome of ``R`` rollouts.

    :param paths: ``[R, D]``, the first actions taken, and 0 past an episode's end.
    :param earned: ``[R]``, the discounted rewards.
    :param expected: ``[R]``, those and the agent's discounted value of the last state.
    """

    paths: np.ndarray
    earned: np.ndarray
    expected: np.ndarray


def roll_out(
    model: Dynamics,
    critic: AgentCritic,
    gamma: float,
    states: np.ndarray,
    openings: np.ndarray,
    steps: int,
    noise: np.ndarray | None = None,
) -> Rollouts:
    """From ``states [R, S]``, take ``openings [R, D]`` up to their first -1, and then the agent's actions.

    :param noise: ``[steps, P, S]``. After each step, the state of rollout ``r`` is moved by column ``r % P``.
    """
    count, depth = openings.shape
    paths, earned = np.zeros_like(openings), np.zeros(count)
    running, discounts, actions = np.arange(count), np.ones(count), openings[:, 0]
    for step in range(steps):
        if step < depth:
            given = openings[running, step]
            paths[running, step] = actions = np.where(given < 0, actions, given)
        states, rewards, continues, masks = model.step(states, actions)
        earned[running] += discounts * rewards
        discounts = discounts * gamma * continues
        if not (goes_on := discounts > 0).all():
            running, states, discounts = running[goes_on], states[goes_on], discounts[goes_on]
            masks = None if masks is None else masks[goes_on]
            if not len(running):
                return Rollouts(paths, earned, earned)
        if noise is not None:
            states = states + noise[step, running % noise.shape[1]]
        opinions = (critic.preferences if step < steps - 1 else critic.infer)(states)
        opinions = only_legal(opinions, masks)
        actions = opinions.argmax(1)
    expected = earned.copy()
    expected[running] += discounts * opinions.max(1)
    return Rollouts(paths, earned, expected)
