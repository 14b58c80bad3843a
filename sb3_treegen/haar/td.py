"""Prediction by TD(λ) on the infinite Haar basis."""

import numpy as np
from numpy.typing import ArrayLike

from sb3_treegen.checks import check_choice, check_count, check_number
from sb3_treegen.haar.encoding import single_encoding, single_tails
from sb3_treegen.haar.forest import Forest, NodeLimit
from sb3_treegen.haar.learning import TRACES, Rule, Steps

_MOST_STATES = 2**52  # so that a float holds each exactly


class HaarTD:
    """Learns the discounted return of points in the unit cube, exactly as Katayama et al. (2000) define it.

    :param dims: The dimensions of a point, at most 64. Together they keep 64 binary digits.
    :param alpha: The step sizes of all levels together.
    :param beta: What each level's step size is of the one before. Higher resolves finer, and generalizes
        less. None is 0.9, or with ``n_states`` 1, which is a table.
    :param gamma: The discount factor.
    :param lam: The λ of TD(λ).
    :param trace: ``"replacing"``, ``"accumulating"`` or ``"dutch"``.
    :param max_nodes: Beyond this many nodes of 72 bytes, the least influential are forgotten. A distinct
        point takes two. ``"auto"`` is 1,000,000, and None never forgets.
    :param n_states: Makes points whole numbers from 0 to ``n_states - 1``, for tabular TD(λ) in logarithmic
        time. Only the states visited take memory.
    """

    def __init__(
        self,
        dims: int = 1,
        alpha: float = 0.1,
        beta: float | None = None,
        gamma: float = 0.99,
        lam: float = 0.9,
        trace: str = "replacing",
        max_nodes: NodeLimit = "auto",
        *,
        n_states: int | None = None,
    ) -> None:
        self.alpha, self.gamma, self.lam, self.trace = alpha, gamma, lam, trace
        self._dims = check_count("dims", dims)
        self._n_states = None if n_states is None else check_count("n_states", n_states)
        if self._n_states and (self._dims > 1 or self._n_states > _MOST_STATES):
            raise ValueError(
                f"n_states needs dims=1 and can be at most 2**52, unlike {n_states} with {dims=}."
            )
        if beta is None:
            beta = 1.0 if self._n_states else 0.9
        encoding = single_encoding(self._dims, scale=1 / (self._n_states or 1))
        self._forest = Forest(
            encoding, single_tails(check_number("beta", beta, 1, positive=True)), 1, max_nodes
        )
        self._settings()

    @property
    def forest(self) -> Forest:
        return self._forest

    @property
    def n_nodes(self) -> int:
        """The nodes in the tree: ``2 n - 1`` for ``n`` distinct points, until some are forgotten."""
        return self._forest.n_nodes

    @property
    def n_forgotten(self) -> int:
        """The nodes forgotten so far."""
        return self._forest.forgotten.item()

    def value(self, x: ArrayLike) -> float | np.ndarray:
        """The value of a point, or the values of an array of points along its last axis.

        With one dimension, that axis can be left out.
        """
        points, shape = self._points("x", x)
        self._check_range("x", points)
        values = self._forest.values(points).reshape(shape)
        return values if shape else values.item()

    def update(
        self,
        x: ArrayLike,
        reward: ArrayLike,
        x_next: ArrayLike,
        terminated: ArrayLike = False,
        truncated: ArrayLike = False,
    ) -> float | np.ndarray:
        """Learn from one step, or from arrays of steps in their order, and return the TD errors.

        :param terminated: The episode ended, and ``x_next`` is worth 0. It is then not read.
        :param truncated: The episode was cut short, and ``x_next`` keeps its value.
        """
        rule, alpha = self._settings()
        points, shape = self._points("x", x)
        if len(shape) > 1:
            raise ValueError(f"x must be one point or a sequence of points, but has shape {np.shape(x)}.")
        rewards = _per_step("reward", reward, len(points), np.float64)
        terminations = _per_step("terminated", terminated, len(points), np.bool_)
        ends = terminations | _per_step("truncated", truncated, len(points), np.bool_)
        next_points, _ = self._points("x_next", x_next)
        if next_points.shape != points.shape:
            raise ValueError(f"x_next has shape {np.shape(x_next)}, but x has {np.shape(x)}.")
        next_points[terminations] = 0
        self._check_range("x", points)
        self._check_range("x_next", next_points)
        if not _all(np.isfinite(rewards)):
            raise ValueError(f"reward must be finite, not {rewards[~np.isfinite(rewards)][0]}.")
        actions = np.zeros(len(points), np.int64)
        errors = self._forest.learn_many(
            rule, Steps(points, actions, rewards, next_points, actions, terminations, ends), alpha
        )
        return errors if shape else errors.item()

    def _settings(self) -> tuple[Rule, float]:
        """Checked at each update, since ``alpha``, ``gamma``, ``lam`` and ``trace`` may be changed."""
        gamma, lam = check_number("gamma", self.gamma, 1), check_number("lam", self.lam, 1)
        return Rule(gamma, lam, check_choice("trace", self.trace, TRACES)), check_number("alpha", self.alpha)

    def _points(self, name: str, x: ArrayLike) -> tuple[np.ndarray, tuple[int, ...]]:
        """``[N, D]``, and the shape of a result with one number for each point."""
        array = np.array(x, np.float64, order="C")
        has_axis = array.shape[-1:] == (self._dims,) and (self._dims > 1 or array.ndim > 1)
        if not has_axis and self._dims > 1:
            raise ValueError(f"{name} has shape {array.shape}, but a point has {self._dims} dimensions.")
        return array.reshape(-1, self._dims), array.shape[:-1] if has_axis else array.shape

    def _check_range(self, name: str, array: np.ndarray) -> None:
        inside = (array >= 0) & (array < (self._n_states or 1))
        if self._n_states:
            inside &= array == np.floor(array)
        if not _all(inside):
            domain = (
                f"be a whole number from 0 to {self._n_states - 1}" if self._n_states else "lie in [0, 1)"
            )
            raise ValueError(f"{name} must {domain}, unlike {array[~inside].flat[0]}.")


def _all(flags: np.ndarray) -> bool:
    return np.count_nonzero(flags) == flags.size  # a third of the time of flags.all(), for a few


def _per_step(name: str, given: ArrayLike, count: int, dtype: type) -> np.ndarray:
    array: np.ndarray = np.empty(count, dtype)
    try:
        array[:] = given
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"{name} must be one value, or one for each of the {count} steps: {error}"
        ) from error
    return array
