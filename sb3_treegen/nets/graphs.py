"""Replays a function of tensors as one CUDA graph."""

from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
import torch as th

from sb3_treegen.nets.arrays import each, to_device, to_host

_EAGER_CALLS = 2  # they make the optimizers' state and the libraries' plans, and spare a rare shape a capture
_KEPT = 32


class _Graph:
    """Holds the copies from and to the host too, so a call is one launch and one wait."""

    def __init__(self, function: Callable[..., Any], inputs: Any, outputs: Any, device: th.device) -> None:
        pinned_inputs, pinned_outputs = each(_pinned, inputs), each(_pinned, outputs)
        self._graph, self._device = th.cuda.CUDAGraph(), device
        with (
            th.cuda.device(device),
            th.cuda.graph(self._graph, stream=th.cuda.Stream(), capture_error_mode="thread_local"),
        ):
            on_device = each(
                lambda x: x.to(device, non_blocking=True) if isinstance(x, th.Tensor) else x, pinned_inputs
            )
            for pinned, result in zip(_data(pinned_outputs), _data(function(*on_device)), strict=True):
                pinned.copy_(result, non_blocking=True)
        self._inputs, self._outputs = _data(to_host(pinned_inputs)), to_host(pinned_outputs)

    def __call__(self, inputs: Any) -> Any:
        for pinned, given in zip(self._inputs, _data(inputs), strict=True):
            pinned[...] = given
        self._graph.replay()
        th.cuda.current_stream(self._device).synchronize()
        return each(lambda x: x.copy() if isinstance(x, np.ndarray) else x, self._outputs)


class Graphs:
    """The graphs of the calls that were made most lately."""

    def __init__(self) -> None:
        self._calls: OrderedDict[Hashable, _Graph | list[Any]] = OrderedDict()

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Graphs, ()

    def call(self, key: Hashable, device: th.device, function: Callable[..., Any], *inputs: Any) -> Any:
        """``function(*inputs)`` on a CUDA ``device``, from arrays and to arrays.

        The function must not wait for the device or copy to it. Arrays and floats, within any tuples, reach
        it as tensors and may change from call to call.

        :param key: Stands for the function and for all else that it reads, such as its tensors' addresses.
        """
        key = key, each(_signature, inputs)
        known = self._calls.setdefault(key, [])
        self._calls.move_to_end(key)
        if len(self._calls) > _KEPT:
            self._calls.popitem(last=False)
        if isinstance(known, list):
            if len(known) < _EAGER_CALLS:
                arrays = each(lambda x: np.array(x) if isinstance(x, float) else x, inputs)
                known.append(to_host(function(*to_device(arrays, device))))
                return known[-1]
            known = self._calls[key] = _Graph(function, inputs, known[-1], device)
        return known(inputs)


def _signature(x: Any) -> Hashable:
    return (x.shape, x.dtype) if isinstance(x, np.ndarray) else float if isinstance(x, float) else x


def _pinned(x: Any) -> Any:
    return th.from_numpy(np.array(x, order="C")).pin_memory() if isinstance(x, np.ndarray | float) else x


def _data(nest: Any) -> list[Any]:
    if isinstance(nest, tuple):
        return [x for part in nest for x in _data(part)]
    return [nest] if isinstance(nest, np.ndarray | th.Tensor | float) else []
