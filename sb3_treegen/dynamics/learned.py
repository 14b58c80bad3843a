"""A learned residual model that predicts all children of a state in one pass."""

import copy
from collections.abc import Sequence
from typing import Any, cast

import numpy as np
import torch as th
from torch import nn

from sb3_treegen.dynamics.base import Dynamics, Outcomes, Steps
from sb3_treegen.nets import HostArrays, Mlp, Regression, to_device, to_host
from sb3_treegen.nets.arrays import each
from sb3_treegen.search import Expansion, ResidualModel, compiled_step, decode_all
from sb3_treegen.search.residual import BONUS, DOUBT, ENDING, LAST_REWARD, MASKS, REWARD
from sb3_treegen.spaces import ObservationCodec, Scales, Summary

_UNBOUNDED = 1e9  # finite, so that a diverging path stays finite
_TINY = 1e-30  # divides the changes of a number that has never changed
_FIRST_LOGIT = 4.0  # episodes go on, and actions are legal, until the data says otherwise
_CLOSE = 0.1  # of a typical change; a larger error counts by its size, and not by its square
_EVEN_ODDS = 0.1  # the mean squared error at a doubt of 0
_DOUBT_WEIGHT = 0.1
_AFTER_THE_END = 0.1  # the weight of a last state's categories, which a child that goes on should not draw


class LearnedDynamics(HostArrays, Dynamics):
    """For each action: the change of state, the rewards, the child's novelty, an ending, and its own error.

    The search is paid the reward plus ``bonus`` times the novelty, so it explores without knowing of it.

    :param masked: Also predict which actions are legal in each child.
    :ivar learner: The network that is trained. ``net``, which predicts, is its running mean.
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
        self.n_actions, self.one_hots, self.masked, self.size = n_actions, codec.one_hots, masked, codec.size
        stop, head = codec.size + ENDING, codec.size + MASKS + masked * n_actions
        logits = [output for output in range(n_actions * head) if output % head >= stop]
        self.net = Mlp([codec.size, *net_arch, n_actions * head], activation_fn, logistic=logits)
        with th.no_grad():
            *_, (_, biases) = self.net.layers()
            biases[logits] = _FIRST_LOGIT
            biases[stop::head] = -_FIRST_LOGIT
            biases[codec.size + DOUBT :: head] = 0
        self.learner = copy.deepcopy(self.net)
        self.net.requires_grad_(False)
        self.limits = np.array([[1], [-_UNBOUNDED], [_UNBOUNDED]], np.float32).repeat(stop, 1)
        self.limits[:, codec.size :] = 0
        self.fences = np.array([[-np.inf], [np.inf]], np.float32).repeat(codec.size, 1)

    def fit_limits(self, scales: Scales, vectors: Summary, changes: Summary, rewards: Summary) -> None:
        """Size the outputs by the changes seen. Keep rewards in the range seen, and children in the space.

        An env can break its own bounds, as the zeros that fill a stack of frames do, and then those widen.

        :param rewards: Of the steps after which an episode went on, and of those that ended one.
        """
        codec = scales.codec
        size = np.where(codec.continuous, changes.rms / scales.spread, 1)
        low, high = codec.vector_bounds
        widened = np.stack([np.minimum(low, vectors.low), np.maximum(high, vectors.high)])
        bounds = scales.standardize(widened).clip(-_UNBOUNDED, _UNBOUNDED)
        reward_limits = np.array([rewards.rms, rewards.low, rewards.high]) / scales.reward_unit
        self.limits[:, : self.size + BONUS] = np.hstack([np.vstack([size, bounds]), reward_limits])

    @property
    def bonus(self) -> float:
        """What a wholly new state is paid."""
        return float(self.limits[0, -1])

    def set_bonus(self, bonus: float) -> None:
        self.limits[:, -1] = bonus, 0, bonus

    def compiled(self) -> ResidualModel | None:
        net = cast(Any, self._modules["net"]).compiled()
        return net and ResidualModel(net, self.limits, self.fences, self.one_hots)

    def expand(self, states: th.Tensor, noise: th.Tensor | None = None) -> Expansion:
        """All children, for the general search."""
        return self._expand(states, noise, self.net.tensor(self.limits))

    def _expand(self, states: th.Tensor, noise: th.Tensor | None, limits: th.Tensor) -> Expansion:
        fences = self.net.tensor(self.fences)
        return decode_all(states, self._heads(states), limits, fences, self.one_hots, noise)

    def _heads(self, states: Any) -> Any:
        return self.net.infer(states).reshape(len(states), self.n_actions, -1)

    def doubts(self, states: np.ndarray) -> np.ndarray:
        return self._heads(states)[..., self.size + DOUBT]

    def step(
        self, states: np.ndarray, actions: np.ndarray, *, with_bonus: bool = True, with_reward: bool = True
    ) -> Outcomes:
        limits = self.limits
        if not (with_bonus and with_reward):
            limits = limits.copy()
            limits[:, self.size : -1] *= with_reward
            limits[:, -1] *= with_bonus
        return each(
            lambda x: x if x is None else x[:, 0], self._children(states, actions[:, None], None, limits)
        )

    def step_all(self, states: np.ndarray, noise: np.ndarray | None = None) -> Outcomes:
        actions = np.broadcast_to(np.arange(self.n_actions), (len(states), self.n_actions))
        return self._children(states, actions, noise, self.limits)

    def _children(
        self, states: np.ndarray, actions: np.ndarray, noise: np.ndarray | None, limits: np.ndarray
    ) -> Outcomes:
        """Those of ``actions [N, B]``."""
        taken = np.arange(len(states))[:, None], actions
        if model := self.compiled():
            noise = np.empty((len(states), 0), np.float32) if noise is None else np.ascontiguousarray(noise)
            *fields, heads = compiled_step(
                model._replace(limits=limits), states, actions.copy(), noise, self.n_actions
            )
            fields += [heads[taken][..., self.size + MASKS :] > 0] if self.masked else []
        else:
            expansion = self._expand(*to_device((states, noise, limits), self.net.flat.device))
            fields = [x[taken] for x in to_host(expansion)[:4] if x is not None]
        return Outcomes(*fields).ending_at_dead_ends()

    def regression(self, steps: Steps, next_masks: np.ndarray | None = None) -> Regression:
        """What the network should give for real steps.

        A few steps with contact would take up all of a squared loss, so the changes have a robust one, as
        weights. Rewards and categories keep the square, since a backup needs their means.

        :param next_masks: ``[N, A]``, the legal actions of the next states, and none where they are unknown.
        """
        states, actions, rewards, novelties, ended, next_states = steps
        size, taken = self.size, (np.arange(len(states)), actions)
        heads, scales = self._heads(states), self.limits[0].clip(_TINY, None)
        wanted, counts = np.zeros_like(heads[:, 0]), np.ones_like(heads[:, 0])
        wanted[:, :size] = (next_states - states) / scales[:size]
        for part, is_paid in ((REWARD, ~ended), (LAST_REWARD, ended)):
            wanted[:, size + part], counts[:, size + part] = rewards * is_paid / scales[size + part], is_paid
        wanted[:, size + BONUS], wanted[:, size + ENDING] = novelties, ended
        if self.masked:
            known = np.zeros_like(ended)[:, None] if next_masks is None else next_masks
            wanted[:, size + MASKS :], counts[:, size + MASKS :] = known, known.any(1, keepdims=True)

        squares = (heads[taken][:, : size + 1] - wanted[:, : size + 1]) ** 2 * counts[:, : size + 1]
        counts[:, :size] = 2 / np.sqrt(1 + squares[:, :size] / _CLOSE**2)
        for start, end in self.one_hots.tolist():
            counts[:, start:end], squares[:, start:end] = (1 - (1 - _AFTER_THE_END) * ended)[:, None], 0
        error = squares.mean(1)
        wanted[:, size + DOUBT], counts[:, size + DOUBT] = error / (error + _EVEN_ODDS), _DOUBT_WEIGHT

        targets, weights = np.zeros_like(heads), np.zeros_like(heads)
        targets[taken], weights[taken] = wanted, counts
        return Regression(states, targets.reshape(len(states), -1), weights.reshape(len(states), -1))
