"""Random actions."""

import numpy as np

_LONGEST_HOLD = 30


def at_random(
    branches: np.ndarray, rate: float, n_branches: int, legal: np.ndarray | None, rng: np.random.Generator
) -> np.ndarray:
    """Replace each of ``branches [N]``, at ``rate``, by any that is ``legal [N, A]``."""
    draws = rng.random((len(branches), n_branches)) + (0 if legal is None else legal)
    return np.where(rng.random(len(branches)) < rate, draws.argmax(1), branches)


class HeldActions:
    """Random actions, each held for a Zipf-distributed number of steps, so that their effects add up."""

    def __init__(self, n_envs: int, n_actions: int) -> None:
        self._n_actions = n_actions
        self._actions, self._steps_left = [0] * n_envs, [0] * n_envs

    def draw(self, rate: float, rng: np.random.Generator, legal: np.ndarray | None = None) -> np.ndarray:
        """Each env's action, or -1 where it holds none. A free env starts to hold one at ``rate``.

        :param legal: ``[n_envs, A]``. An action is let go once it is forbidden.
        """
        for env, steps_left in enumerate(self._steps_left):
            if steps_left and (legal is None or legal[env, self._actions[env]]):
                self._steps_left[env] -= 1
            elif rng.random() < rate:
                choices = range(self._n_actions) if legal is None else legal[env].nonzero()[0].tolist()
                self._actions[env] = choices[rng.integers(len(choices))]
                self._steps_left[env] = min(rng.zipf(2), _LONGEST_HOLD) - 1
            else:
                self._actions[env], self._steps_left[env] = -1, 0
        return np.array(self._actions)

    def release(self, env: int) -> None:
        self._steps_left[env] = 0
