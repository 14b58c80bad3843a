"""NumPy arrays on the host to and from tensors on a device."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch as th

Array = Any
"""An ``np.ndarray`` or a ``th.Tensor``. What a function is given, it gives back."""


def each(change: Callable[[Any], Any], nest: Any) -> Any:
    """The same tuples within tuples, with ``change`` made to all else that they hold."""
    if not isinstance(nest, tuple):
        return change(nest)
    return getattr(nest, "_make", tuple)(each(change, x) for x in nest)


def to_device(nest: Any, device: th.device | str) -> Any:
    return each(lambda x: th.as_tensor(x, device=device) if isinstance(x, np.ndarray) else x, nest)


def to_host(nest: Any) -> Any:
    return each(lambda x: x.numpy(force=True) if isinstance(x, th.Tensor) else x, nest)
