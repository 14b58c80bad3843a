"""What every transition model offers, in the networks' units."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np
import torch as th

from sb3_treegen.search import Expansion, ResidualModel


class Steps(NamedTuple):
    """``N`` transitions in the networks' units.

    :param states: ``[N, S]``, as is ``next_states``; the rest are ``[N]``.
    :param novelties: How new the next state is, from 0 to 1.
    """

    states: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray
    novelties: np.ndarray
    terminations: np.ndarray
    next_states: np.ndarray


class Outcomes(NamedTuple):
    """What a model expects of some steps.

    :param continues: The chances that the episodes go on.
    :param masks: The legal actions of each child, of which there is at least one, or None for all.
    """

    children: np.ndarray
    rewards: np.ndarray
    continues: np.ndarray
    masks: np.ndarray | None = None

    def ending_at_dead_ends(self) -> "Outcomes":
        """A child with no legal action becomes a termination."""
        if self.masks is None:
            return self
        has_way_on = np.any(self.masks, -1, keepdims=True)
        return self._replace(continues=self.continues * has_way_on[..., 0], masks=self.masks | ~has_way_on)


class Dynamics(ABC):
    """A transition model.

    :ivar one_hots: ``[G, 2]``, the start and end of every one-hot run within a state.
    """

    n_actions: int
    one_hots: np.ndarray

    @abstractmethod
    def step(self, states: np.ndarray, actions: np.ndarray, *, with_bonus: bool = True) -> Outcomes:
        """One child of each of ``states [N, S]``."""

    @abstractmethod
    def expand(self, states: th.Tensor) -> Expansion:
        """All children of ``states [N, S]``, for the general search."""

    @abstractmethod
    def compiled(self) -> ResidualModel | None:
        """The model as the compiled search takes it, or None where that cannot run it."""

    def step_all(self, states: np.ndarray) -> Outcomes:
        """All children of ``states [N, S]``, with an axis of actions after the first."""
        actions = np.arange(len(states) * self.n_actions) % self.n_actions
        outcomes = self.step(states.repeat(self.n_actions, 0), actions)
        return Outcomes(*(x.reshape(-1, self.n_actions, *x.shape[1:]) for x in outcomes if x is not None))

    def errors(self, steps: Steps) -> np.ndarray:
        """``[N, S]``, the real next states less the predicted ones, but 0 in a run that must stay one-hot."""
        errors = steps.next_states - self.step(steps.states, steps.actions, with_bonus=False).children
        for start, end in self.one_hots:
            errors[:, start:end] = 0
        return errors
