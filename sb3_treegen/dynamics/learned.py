"""A learned residual model that predicts all children of a state in one pass."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch as th
from torch import nn

from sb3_treegen.nets import HostArrays, Mlp
from sb3_treegen.search import Expansion, ResidualModel, compiled_step, decode_all
from sb3_treegen.spaces import REWARD_SIZE, ObservationCodec, Scales, Summary

_UNBOUNDED = 1e9  # finite, so that a diverging path stays finite
_TINY = np.float32(1e-30)  # divides the changes of a number that has never changed
_FIRST_TERMINATION_LOGIT = -4.0  # terminations are rare until the data says otherwise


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
    """What the model expects of some steps: the next states, the rewards and the chances to go on."""

    children: np.ndarray
    rewards: np.ndarray
    continues: np.ndarray


class LearnedDynamics(HostArrays):
    """For each action: the change of state, the reward, the child's novelty and a termination logit.

    The search is paid the reward plus ``bonus`` times the novelty, so it explores without knowing of it.
    """

    saved = ("limits", "fences")

    def __init__(
        self, codec: ObservationCodec, n_actions: int, net_arch: Sequence[int], activation_fn: type[nn.Module]
    ) -> None:
        super().__init__()
        self.n_actions, self._one_hots = n_actions, codec.one_hots
        head = codec.size + 3
        logits = range(head - 1, n_actions * head, head)
        self.net = Mlp([codec.size, *net_arch, n_actions * head], activation_fn, logistic=logits)
        with th.no_grad():
            *_, (_, biases) = self.net.layers()
            biases[head - 1 :: head] = _FIRST_TERMINATION_LOGIT
        self.limits = np.array([[1], [-_UNBOUNDED], [_UNBOUNDED]], np.float32).repeat(codec.size + 2, 1)
        self.limits[:, -2:] = 0
        self.fences = np.array([[-np.inf], [np.inf]], np.float32).repeat(codec.size, 1)

    def fit_limits(self, scales: Scales, changes: Summary, rewards: Summary) -> None:
        """Size the outputs by the changes seen. Keep children in the space, rewards in the range seen."""
        codec, unit = scales.codec, float(scales.reward_unit)
        size = np.where(codec.continuous, changes.rms / scales.spread, 1)
        with np.errstate(over="ignore"):
            bounds = scales.standardize(np.stack([codec.low, codec.high])).clip(-_UNBOUNDED, _UNBOUNDED)
        reward_limits = [[REWARD_SIZE], rewards.low / unit, rewards.high / unit]
        self.limits[:, :-1] = np.hstack([np.vstack([size, bounds]), reward_limits])

    def set_bonus(self, bonus: float) -> None:
        """Pay this much for a wholly new state."""
        self.limits[::2, -1] = bonus

    def compiled(self, *, with_bonus: bool = True) -> ResidualModel | None:
        net = self.net.compiled()
        return ResidualModel(net, self._limits(with_bonus), self.fences, self._one_hots) if net else None

    def _limits(self, with_bonus: bool) -> np.ndarray:
        if with_bonus:
            return self.limits
        limits = self.limits.copy()
        limits[:, -1] = 0
        return limits

    @th.no_grad()
    def expand(self, states: th.Tensor, *, with_bonus: bool = True) -> Expansion:
        """All children of ``states [N, S]``, for the general search."""
        heads = self.net(states).view(len(states), self.n_actions, -1)
        limits, fences = self.net.tensor(self._limits(with_bonus)), self.net.tensor(self.fences)
        return decode_all(states, heads, limits, fences, self._one_hots)

    def step(self, states: np.ndarray, actions: np.ndarray, *, with_bonus: bool = True) -> Outcomes:
        """One child of each of ``states [N, S]``."""
        if model := self.compiled(with_bonus=with_bonus):
            return Outcomes(*compiled_step(model, states, np.ascontiguousarray(actions), self.n_actions))
        expansion = self.expand(self.net.tensor(states), with_bonus=with_bonus)
        return Outcomes(*(x.numpy(force=True)[np.arange(len(states)), actions] for x in expansion[:3]))

    def step_all(self, states: np.ndarray) -> Outcomes:
        """All children of ``states [N, S]``, with an axis of actions after the first."""
        actions = np.arange(len(states) * self.n_actions) % self.n_actions
        outcomes = self.step(states.repeat(self.n_actions, 0), actions)
        return Outcomes(*(x.reshape(len(states), self.n_actions, *x.shape[1:]) for x in outcomes))

    def errors(self, steps: Steps) -> np.ndarray:
        """``[N, S]``, the real next states less the predicted ones, but 0 in a run that must stay one-hot."""
        errors = steps.next_states - self.step(steps.states, steps.actions).children
        for start, end in self._one_hots:
            errors[:, start:end] = 0
        return errors

    def regress(self, steps: Steps) -> float:
        """Set the gradient of the error in predicting real steps, and return that error."""
        count, size = steps.states.shape
        changes = (steps.next_states - steps.states) / np.maximum(self.limits[0, :size], _TINY)
        targets, weights = np.zeros((2, count, self.n_actions, size + 3), np.float32)
        taken = np.arange(count), steps.actions
        targets[taken] = np.column_stack(
            [changes, steps.rewards / REWARD_SIZE, steps.novelties, steps.terminations]
        )
        weights[taken] = 1
        return self.net.regress(steps.states, targets.reshape(count, -1), weights.reshape(count, -1))
