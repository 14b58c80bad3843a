"""Numba's compiler, with its cache wherever one can be kept."""

from collections.abc import Callable
from functools import partial
from typing import Any

from numba import njit


def jit(function: Callable[..., Any] | None = None, **options: Any) -> Any:
    """``njit``. Where neither the install nor the user's home can be written, each run compiles afresh."""
    if function is None:
        return partial(jit, **options)
    try:
        return njit(function, cache=True, **options)
    except RuntimeError:
        return njit(function, **options)
