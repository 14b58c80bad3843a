"""Exploring a Discrete observation space, by walking to the actions not yet tried."""

import numpy as np

from sb3_treegen.common.raw_policy import RawPolicy
from sb3_treegen.common.replay import Transitions
from sb3_treegen.compiling import jit

_UNTRIED, _ENDS = -1, -2
_PATIENCE = 100  # steps of walking without a find, beyond one for each cell known


class Frontier:
    """Where each action last led from each cell.

    One cell tells nothing of another, so there is no way round trying every action once. A bonus would lead
    there too, but would stay in the values long after. Chance or a time limit can keep a frontier out of
    reach, so a walk that finds nothing is given up until the next find.
    """

    def __init__(self, policy: RawPolicy) -> None:
        self._actions, self._first_cell = policy.actions, int(policy.codec.bounds[0, 0])
        self._successors = np.full((policy.codec.size, policy.actions.n_branches), _UNTRIED)
        self._legal, self._known = np.ones(self._successors.shape, bool), np.zeros(policy.codec.size, bool)
        self._walked = 0

    def note(self, steps: Transitions) -> None:
        cells, after = self._cells(steps.observations), self._cells(steps.next_observations)
        self._successors[cells, self._actions.to_branches(steps.actions)] = np.where(
            steps.terminations, _ENDS, after
        )
        self._known[cells] = True

    def branches(self, rows: np.ndarray, legal: np.ndarray | None, rng: np.random.Generator) -> np.ndarray:
        """``[N]``: an untried branch, the first on a shortest way to one, or -1."""
        branches = np.full(len(rows), -1)
        for env, cell in enumerate(self._cells(rows).tolist()):
            self._legal[cell] = True if legal is None else legal[env]
            if len(untried := np.flatnonzero((self._successors[cell] == _UNTRIED) & self._legal[cell])):
                branches[env], self._walked = rng.choice(untried), 0
            elif self._walked < len(rows) * (_PATIENCE + np.count_nonzero(self._known)):
                branches[env] = _way_to_untried(self._successors, self._legal, cell)
                self._walked += branches[env] >= 0
        return branches

    def _cells(self, rows: np.ndarray) -> np.ndarray:
        return rows.ravel().astype(np.int64) - self._first_cell


@jit
def _way_to_untried(successors: np.ndarray, legal: np.ndarray, start: int) -> int:
    """A breadth-first search."""
    firsts, queue = np.full(len(successors), -1), [start]
    for cell in queue:
        for branch in range(successors.shape[1]):
            after = successors[cell, branch]
            if not legal[cell, branch] or after in (_ENDS, start):
                continue
            if after == _UNTRIED:
                return firsts[cell]
            if firsts[after] < 0:
                firsts[after] = branch if cell == start else firsts[cell]
                queue.append(after)
    return -1
