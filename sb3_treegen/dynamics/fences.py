"""The thresholds past which every episode seen has ended."""

from collections.abc import Iterable

import numpy as np


def find_fences(batches: Iterable[tuple[np.ndarray, np.ndarray]], size: int) -> np.ndarray:
    """``[2, S]``, a lower and an upper threshold for each number of a state, or infinity for none.

    Many envs end when one number crosses a threshold. A network sees few such endings and blurs the line,
    which a search then finds ways through. So where states were seen beyond all that went on, a fence
    stands halfway to the nearest of them. One state that goes on beyond it moves it or takes it down.

    :param batches: Pairs of states reached ``[N, S]`` and whether each was a termination ``[N]``.
    """
    signs = np.array([-1, 1], np.float32)[:, None, None]  # a lower fence is an upper one of the negatives
    edges, endings = np.full((2, 1, size), -np.inf, np.float32), np.empty((2, 0, size), np.float32)
    for states, terminations in batches:
        outwards = signs * states
        edges = np.maximum(edges, outwards[:, ~terminations].max(1, keepdims=True, initial=-np.inf))
        endings = np.concatenate([endings, outwards[:, terminations]], 1)
        endings = endings[:, (endings > edges).any((0, 2))]
    if np.isinf(edges).any():  # nothing has gone on, so nothing marks a line
        return (signs * np.full_like(edges, np.inf))[:, 0]
    nearest = endings.min(1, keepdims=True, initial=np.inf, where=endings > edges)
    return (signs * (edges + nearest) / 2)[:, 0]
