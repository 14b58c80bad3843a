"""What every transition model offers, in the networks' units."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np

from sb3_treegen.search import ResidualModel


class Steps(NamedTuple):
    """``N`` transitions in the networks' units.

    :param states: ``[N, S]``, as is ``next_states``; the rest are ``[N]``.
    :param novelties: How new the next state is, from 0 to 1.
    """

    states: Any
    actions: np.ndarray
    rewards: np.ndarray
    novelties: np.ndarray
    terminations: np.ndarray
    next_states: Any


class Outcomes(NamedTuple):
    """What a model expects of some steps.

    :param continues: The chances that the episodes go on.
    :param masks: The legal actions of each child, of which there is at least one, or None for all.
    """

    children: np.ndarray
    rewards: np.ndarray
    continues: np.ndarray
    masks: np.ndarray | None = None

    def ending_at_dead_ends(self) -> Outcomes:
        """A child with no legal action becomes a termination."""
        if self.masks is None:
            return self
        has_way_on: Any = self.masks.any(-1)
        return self._replace(continues=self.continues * has_way_on, masks=self.masks | ~has_way_on[..., None])


class Dynamics(ABC):
    """A transition model.

    Its *noise* ``[N, S]`` is added to the children of ``N`` states. In a one-hot run it is instead a
    quantile, at the run's start, by which the category is drawn; 0 takes the likeliest.

    :ivar one_hots: ``[G, 2]``, the start and end of every one-hot run within a state.
    """

    n_actions: int
    one_hots: np.ndarray

    @abstractmethod
    def step(self, states: np.ndarray, actions: np.ndarray, *, with_bonus: bool = True) -> Outcomes:
        """One child of each of ``states [N, S]``."""

    @abstractmethod
    def step_all(self, states: np.ndarray, noise: np.ndarray | None = None) -> Outcomes:
        """All children of ``states [N, S]``, with an axis of actions after the first."""

    @abstractmethod
    def compiled(self) -> ResidualModel | None:
        """The model as the compiled search takes it, or None where that cannot run it."""

    def doubts(self, states: np.ndarray) -> np.ndarray:
        """``[N, A]``, as in an :class:`Expansion`. What a user knows is not doubted."""
        return np.full((len(states), self.n_actions), -np.inf)

    def errors(self, steps: Steps) -> np.ndarray:
        """``[N, S]``, the real next states less the predicted ones, but 0 in a run that must stay one-hot."""
        return self.outside_runs(steps.next_states - self.step(steps.states, steps.actions).children)

    def outside_runs(self, noise: np.ndarray) -> np.ndarray:
        for start, end in self.one_hots.tolist():
            noise[..., start:end] = 0
        return noise
