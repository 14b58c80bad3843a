"""Calling a user's batched function, and checking what it returns."""

import pkgutil
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch as th

Function = Callable[..., Sequence[Any]] | str
"""A function, or its import path."""


class CheckedFunction:
    """Gives a function tensors, and takes back tensors or arrays of the right shapes with no NaN.

    :param name: The argument that the function came as.
    :param shapes: The name of each result, and its shape after the batch axis.
    :param n_required: How many of the results must be there.
    """

    def __init__(
        self, name: str, function: Function, shapes: dict[str, tuple[int, ...]], n_required: int
    ) -> None:
        try:
            resolved = pkgutil.resolve_name(function) if isinstance(function, str) else function
        except (ImportError, AttributeError, ValueError) as error:
            raise ValueError(f"{name}={function!r} cannot be imported: {error}") from error
        if not callable(resolved):
            raise ValueError(f"{name} must be a function or the import path of one, not {function!r}.")
        self.name, self._function, self._shapes, self._n_required = name, resolved, shapes, n_required

    def __call__(self, device: th.device, *inputs: np.ndarray) -> list[np.ndarray]:
        """The results for observations, actions and any further ``inputs``."""
        with th.no_grad():
            results = self._function(*(th.tensor(x, device=device) for x in inputs))
        is_sequence = isinstance(results, tuple | list)
        if not is_sequence or not self._n_required <= len(results) <= len(self._shapes):
            wanted = ", ".join(list(self._shapes)[: self._n_required])
            got = f"{len(results)} values" if is_sequence else f"a {type(results).__name__}"
            raise ValueError(f"{self.name} must return ({wanted}), but returned {got}.")
        return [self._checked(*pair, inputs) for pair in zip(self._shapes, results, strict=False)]

    def _checked(self, part: str, result: Any, inputs: Sequence[np.ndarray]) -> np.ndarray:
        array = result.numpy(force=True) if isinstance(result, th.Tensor) else np.asarray(result)
        observations, actions, *_ = inputs
        if array.shape != (shape := (len(actions), *self._shapes[part])):
            raise ValueError(
                f"{self.name} returned {part} of shape {array.shape}, "
                f"but for {len(actions)} observations its shape must be {shape}."
            )
        if not np.isfinite(array).all():
            row = np.argwhere(~np.isfinite(array))[0, 0]
            raise ValueError(
                f"{self.name} returned NaN or infinite {part}, {array[row]}, "
                f"for the observation {observations[row]} and the action {actions[row]}."
            )
        return array
