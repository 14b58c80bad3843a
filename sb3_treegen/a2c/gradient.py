"""The policy gradient, through the very trees that acted."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch as th

from sb3_treegen.a2c.actor import Actor, entropies
from sb3_treegen.a2c.trees import Trees, join_trees

LEAVES_AT_ONCE = 65_536  # in one backward pass, whose activations are all held


class Draws(NamedTuple):
    """The first actions ``[N]`` drawn in some trees, and their places ``[N]`` in the flattened rollout."""

    trees: Trees
    branches: np.ndarray
    places: np.ndarray


def set_policy_gradient(
    actor: Actor, draws: Sequence[Draws], advantages: np.ndarray, ent_coef: float
) -> tuple[float, float]:
    """Set the gradient of A2C's policy and entropy losses, as means over the draws, and return the two.

    The trees are not searched again, so the beam and every log-probability are those that acted.
    """
    actor.zero_grad()
    count, losses = sum(len(x.places) for x in draws), np.zeros(2)
    at_once = max(LEAVES_AT_ONCE // max(len(x.trees.roots) for x in draws), 1)
    for start in range(0, len(draws), at_once):
        trees, branches, places = zip(*draws[start : start + at_once], strict=True)
        with th.enable_grad():
            log_probs = actor(join_trees(trees))
            drawn = log_probs.gather(1, actor.net.tensor(np.concatenate(branches)[:, None]))[:, 0]
            policy_loss = -(actor.net.tensor(advantages[np.concatenate(places)]) * drawn).sum() / count
            entropy_loss = -entropies(log_probs).sum() / count
            (policy_loss + ent_coef * entropy_loss).backward()
        losses += policy_loss.item(), entropy_loss.item()
    return losses[0], losses[1]
