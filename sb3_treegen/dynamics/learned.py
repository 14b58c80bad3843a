"""A learned residual model that predicts all children of a state in one pass."""

from collections.abc import Sequence

import numpy as np
import torch as th
from torch import nn

from sb3_treegen.dynamics.base import Dynamics, Outcomes, Steps
from sb3_treegen.nets import HostArrays, Mlp
from sb3_treegen.search import Expansion, ResidualModel, compiled_step, decode_all
from sb3_treegen.spaces import REWARD_SIZE, ObservationCodec, Scales, Summary

_UNBOUNDED = 1e9  # finite, so that a diverging path stays finite
_TINY = np.float32(1e-30)  # divides the changes of a number that has never changed
_FIRST_LOGIT = 4.0  # episodes go on, and actions are legal, until the data says otherwise


class LearnedDynamics(HostArrays, Dynamics):
    """For each action: the change of state, the reward, the child's novelty and a termination logit.

    The search is paid the reward plus ``bonus`` times the novelty, so it explores without knowing of it.

    :param masked: Also predict which actions are legal in each child.
    """

    saved = ("limits", "fences")

    def __init__(
        self,
        codec: ObservationCodec,
        n_actions: int,
        net_arch: Sequence[int],
        activation_fn: type[nn.Module],
        masked: bool = False,
    ) -> None:
        super().__init__()
        self.n_actions, self.one_hots, self.masked = n_actions, codec.one_hots, masked
        stop, head = codec.size + 2, codec.size + 3 + masked * n_actions
        logits = [output for output in range(n_actions * head) if output % head >= stop]
        self.net = Mlp([codec.size, *net_arch, n_actions * head], activation_fn, logistic=logits)
        with th.no_grad():
            *_, (_, biases) = self.net.layers()
            biases[logits] = _FIRST_LOGIT
            biases[stop::head] = -_FIRST_LOGIT
        self.limits = np.array([[1], [-_UNBOUNDED], [_UNBOUNDED]], np.float32).repeat(codec.size + 2, 1)
        self.limits[:, -2:] = 0
        self.fences = np.array([[-np.inf], [np.inf]], np.float32).repeat(codec.size, 1)

    def fit_limits(self, scales: Scales, vectors: Summary, changes: Summary, rewards: Summary) -> None:
        """Size the outputs by the changes seen. Keep rewards in the range seen, and children in the space.

        An env can break its own bounds, as the zeros that fill a stack of frames do, and then those widen.
        """
        codec, unit = scales.codec, float(scales.reward_unit)
        size = np.where(codec.continuous, changes.rms / scales.spread, 1)
        with np.errstate(over="ignore"):
            low, high = codec.vector_bounds
            widened = np.stack([np.minimum(low, vectors.low), np.maximum(high, vectors.high)])
            bounds = scales.standardize(widened).clip(-_UNBOUNDED, _UNBOUNDED)
        reward_limits = [[REWARD_SIZE], rewards.low / unit, rewards.high / unit]
        self.limits[:, :-1] = np.hstack([np.vstack([size, bounds]), reward_limits])

    @property
    def bonus(self) -> float:
        """What a wholly new state is paid."""
        return float(self.limits[0, -1])

    def set_bonus(self, bonus: float) -> None:
        self.limits[::2, -1] = bonus

    def compiled(self) -> ResidualModel | None:
        return self._compiled(self.limits)

    def _compiled(self, limits: np.ndarray) -> ResidualModel | None:
        net = self.net.compiled()
        return ResidualModel(net, limits, self.fences, self.one_hots) if net else None

    def expand(self, states: th.Tensor) -> Expansion:
        return self._expand(states, self.limits)

    @th.no_grad()
    def _expand(self, states: th.Tensor, limits: np.ndarray) -> Expansion:
        heads = self.net(states).view(len(states), self.n_actions, -1)
        return decode_all(states, heads, self.net.tensor(limits), self.net.tensor(self.fences), self.one_hots)

    def step(
        self, states: np.ndarray, actions: np.ndarray, *, with_bonus: bool = True, with_reward: bool = True
    ) -> Outcomes:
        limits = self.limits
        if not (with_bonus and with_reward):
            limits = limits.copy()
            limits[:, -2:] *= (with_reward, with_bonus)
        if model := self._compiled(limits):
            children, rewards, continues, logits = compiled_step(
                model, states, np.ascontiguousarray(actions), self.n_actions
            )
            return Outcomes(
                children, rewards, continues, logits > 0 if self.masked else None
            ).ending_at_dead_ends()
        expansion, taken = self._expand(self.net.tensor(states), limits), (np.arange(len(states)), actions)
        outcomes = Outcomes(*(x.numpy(force=True)[taken] for x in expansion if x is not None))
        return outcomes.ending_at_dead_ends()

    def regress(self, steps: Steps, next_masks: np.ndarray | None = None) -> float:
        """Set the gradient of the error in predicting real steps, and return that error.

        :param next_masks: ``[N, A]``, the legal actions of the next states, and none where they are unknown.
        """
        count, size = steps.states.shape
        changes = (steps.next_states - steps.states) / np.maximum(self.limits[0, :size], _TINY)
        columns = [changes, steps.rewards / REWARD_SIZE, steps.novelties, steps.terminations]
        known = np.column_stack([*columns, next_masks] if self.masked and next_masks is not None else columns)
        targets, weights = np.zeros(
            (2, count, self.n_actions, self.net.sizes[-1] // self.n_actions), np.float32
        )
        taken = np.arange(count), steps.actions, slice(known.shape[1])
        targets[taken], weights[taken] = known, 1
        if self.masked and next_masks is not None:
            weights[~next_masks.any(1), :, -self.n_actions :] = 0
        return self.net.regress(steps.states, targets.reshape(count, -1), weights.reshape(count, -1))
