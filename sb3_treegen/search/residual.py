"""How a network's outputs become children, for the general search and for the compiled one.

For each action in turn the network gives ``S`` changes of the state, ``R`` parts of the reward, a
termination logit and, optionally, one logit for the legality of each of the child's actions.
"""

from typing import NamedTuple

import numpy as np
import torch as th

from sb3_treegen.compiling import jit
from sb3_treegen.nets.kernels import Layers, forward
from sb3_treegen.search.types import Expansion


class ResidualModel(NamedTuple):
    """A transition model as the compiled search takes it.

    :param limits: ``[3, S + R]`` in float32: what multiplies each change and each part of the reward,
        then the lowest and the highest that the result may be.
    :param fences: ``[2, S]`` in float32. A child with any number below the first row or above the second
        is a termination, whatever the logit says.
    :param one_hots: ``[G, 2]``, the start and end of every one-hot run within a state.
    """

    net: Layers
    limits: np.ndarray
    fences: np.ndarray
    one_hots: np.ndarray


def decode_all(
    states: th.Tensor, heads: th.Tensor, limits: th.Tensor, fences: th.Tensor, one_hots: np.ndarray
) -> Expansion:
    """The children of ``states [K, S]``, from the network's ``heads [K, A, H]``."""
    size, stop = states.shape[1], limits.shape[1]
    scale, low, high = limits
    outcomes = heads[..., :stop] * scale
    outcomes[..., :size] += states[:, None]
    children, rewards = outcomes.clamp_(low, high)[..., :size], outcomes[..., size:].sum(-1)
    for start, end in one_hots:
        run = children[..., start:end]
        likeliest = run.argmax(-1, keepdim=True)
        run.zero_().scatter_(-1, likeliest, 1.0)
    logits = heads[..., stop]
    fenced_out = ((children < fences[0]) | (children > fences[1])).any(-1)
    continues = th.sigmoid(-logits).masked_fill((logits > 0) | fenced_out, 0)
    return Expansion(
        children, rewards, continues, heads[..., stop + 1 :] > 0 if heads.shape[2] > stop + 1 else None
    )


@jit(inline="always")
def decode_one(
    model: ResidualModel, state: np.ndarray, head: np.ndarray, child: np.ndarray
) -> tuple[float, float]:
    """Write one child of :func:`decode_all`, and return its reward and its chance to continue."""
    limits, size, stop = model.limits, len(state), model.limits.shape[1]
    for i in range(size):
        child[i] = min(max(state[i] + head[i] * limits[0, i], limits[1, i]), limits[2, i])
    for run in range(len(model.one_hots)):
        start, end = model.one_hots[run, 0], model.one_hots[run, 1]
        likeliest = start
        for i in range(start, end):
            likeliest = i if child[i] > child[likeliest] else likeliest
        for i in range(start, end):
            child[i] = i == likeliest
    reward = 0.0
    for i in range(size, stop):
        reward += min(max(head[i] * limits[0, i], limits[1, i]), limits[2, i])
    ends = head[stop] > 0
    for i in range(size):
        ends |= (child[i] < model.fences[0, i]) | (child[i] > model.fences[1, i])
    return reward, 0.0 if ends else 1 / (1 + np.exp(head[stop]))


@jit
def compiled_step(
    model: ResidualModel, states: np.ndarray, actions: np.ndarray, n_actions: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The children, rewards, chances to continue and mask logits, for ``states [K, S]`` and actions."""
    heads = forward(model.net, states).reshape(len(states), n_actions, -1)
    children = np.empty_like(states)
    rewards, continues = np.empty(len(states), np.float32), np.empty(len(states), np.float32)
    logits = np.empty((len(states), heads.shape[2] - model.limits.shape[1] - 1), np.float32)
    for row, action in enumerate(actions):
        rewards[row], continues[row] = decode_one(model, states[row], heads[row, action], children[row])
        for i in range(logits.shape[1]):
            logits[row, i] = heads[row, action, model.limits.shape[1] + 1 + i]
    return children, rewards, continues, logits
