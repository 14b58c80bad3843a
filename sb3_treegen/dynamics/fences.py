"""The thresholds past which every episode seen has ended."""

from collections.abc import Iterable

import numpy as np

_CLEARLY = 0.1  # of a typical step


def find_fences(batches: Iterable[tuple[np.ndarray, np.ndarray]], step_sizes: np.ndarray) -> np.ndarray:
    """``[2, S]``, a lower and an upper threshold for each number of a state, or infinity for none.

    Many envs end when one number crosses a threshold. A network sees few such endings and blurs the line,
    which a search then finds ways through. So where an ending lies clearly beyond all states that went
    on, a fence stands halfway to the nearest ending. One state that goes on beyond it moves it or takes it
    down. A hair's breadth is no evidence: at the end of a number's range, such as a sine of 1, an ending can
    hold the record by chance, and no later state could prove that fence wrong.

    :param batches: Pairs of states reached ``[N, S]`` and whether each was a termination ``[N]``.
    :param step_sizes: ``[S]``, how much each number typically changes in a step.
    """
    size = len(step_sizes)
    signs = np.array([-1, 1], np.float32)[:, None, None]  # a lower fence is an upper one of the negatives
    edges, endings = np.full((2, 1, size), -np.inf, np.float32), np.empty((2, 0, size), np.float32)
    for states, terminations in batches:
        outwards = signs * states
        edges = np.maximum(edges, outwards[:, ~terminations].max(1, keepdims=True, initial=-np.inf))
        endings = np.concatenate([endings, outwards[:, terminations]], 1)
        endings = endings[:, (endings > edges).any((0, 2))]
    edges[np.isinf(edges)] = np.inf  # nothing has gone on, so nothing marks a line
    nearest = endings.min(1, keepdims=True, initial=np.inf, where=endings > edges)
    is_clear = (endings > edges + _CLEARLY * step_sizes).any(1, keepdims=True)
    return (signs * np.where(is_clear, (edges + nearest) / 2, np.inf))[:, 0]
