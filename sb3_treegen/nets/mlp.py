"""A multilayer perceptron whose parameters are one flat tensor."""

from collections.abc import Collection, Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import torch as th
from torch import nn
from torch.nn import functional as F

from sb3_treegen.nets import kernels
from sb3_treegen.nets.adam import Descent
from sb3_treegen.nets.arrays import Array, to_device


class Regression(NamedTuple):
    """``inputs [N, I]``, ``targets [N, O]`` and ``weights [N, O]``, in float32."""

    inputs: Array
    targets: Array
    weights: Array

    def batches(self, count: int) -> Iterator[Regression]:
        size = len(self.inputs) // count
        for start in range(0, count * size, size):
            rows = slice(start, start + size)
            yield Regression(self.inputs[rows], self.targets[rows], self.weights[rows])


class Mlp(nn.Module):
    """Dense layers over one flat parameter, which compiled code reads without a copy.

    :param sizes: The width of the input and of every layer.
    :param activation_fn: Applied between layers. Only ReLU has a compiled form.
    :param logistic: The outputs that are logits, and so regress by cross-entropy.
    """

    def __init__(
        self, sizes: Sequence[int], activation_fn: type[nn.Module] = nn.ReLU, logistic: Collection[int] = ()
    ) -> None:
        super().__init__()
        self.sizes = np.array(sizes, dtype=np.int64)
        self.activation = activation_fn()
        self.has_kernels = activation_fn is nn.ReLU
        self._shapes = [(int(inputs) + 1, int(outputs)) for inputs, outputs in pairwise(sizes)]
        layers = [(2 * th.rand(rows * width) - 1) / (rows - 1) ** 0.5 for rows, width in self._shapes]
        layers[-1] *= 0.1  # so that the first predictions are near zero
        self.flat = nn.Parameter(th.cat(layers))
        self._logistic = np.isin(np.arange(sizes[-1]), list(logistic))
        self._shared: list[Any] = [None, None]  # an address, and the view of it

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_shared": [None, None]}

    def blocks(self, flat: th.Tensor) -> list[th.Tensor]:
        """Views ``[inputs + 1, outputs]`` of each layer's part of a tensor that is laid out as ``flat``."""
        chunks = flat.split([rows * width for rows, width in self._shapes])
        return [chunk.view(shape) for chunk, shape in zip(chunks, self._shapes, strict=True)]

    def layers(self) -> Iterator[tuple[th.Tensor, th.Tensor]]:
        """Views of each layer's weights ``[inputs, outputs]`` and biases."""
        for block in self.blocks(self.flat):
            weights, biases = block.split([len(block) - 1, 1])
            yield weights, biases.squeeze(0)

    def compiled(self) -> kernels.Layers | None:
        """The net as compiled code takes it, if that can run it: the same memory, or a copy from a GPU."""
        flat: Any = self._parameters["flat"]
        if self._shared[0] == flat.data_ptr():
            return self._shared[1]
        if not self.has_kernels:
            return None
        layers = kernels.Layers(flat.numpy(force=True), self.sizes)
        if flat.is_cpu:
            self._shared[:] = flat.data_ptr(), layers
        return layers

    def tensor(self, array: Array) -> th.Tensor:
        return th.as_tensor(array, device=self.flat.device)

    def forward(self, inputs: th.Tensor) -> th.Tensor:
        """The outputs ``[N, O]`` for inputs ``[N, I]``."""
        for index, (weights, biases) in enumerate(self.layers()):
            inputs = th.addmm(biases, self.activation(inputs) if index else inputs, weights)
        return inputs

    def infer(self, inputs: Array) -> Array:
        """The same with no gradient, and compiled where it can be."""
        if isinstance(inputs, np.ndarray) and (net := self.compiled()):
            return kernels.forward(net, inputs)
        with th.no_grad():
            outputs = self(self.tensor(inputs))
        return outputs.numpy(force=True) if isinstance(inputs, np.ndarray) else outputs

    def loss(self, inputs: th.Tensor, targets: th.Tensor, weights: th.Tensor) -> th.Tensor:
        """Half the squared error, or the cross-entropy for logits: a sum over outputs, a mean over rows."""
        outputs = self(inputs)
        losses = (outputs - targets).square() / 2
        if self._logistic.any():
            cross_entropy = F.binary_cross_entropy_with_logits(outputs, targets, reduction="none")
            losses = th.where(self.tensor(self._logistic), cross_entropy, losses)
        return (weights * losses).sum() / len(inputs)

    def fit(self, regression: Regression, steps: int, descent: Descent) -> float:
        """Descend the :meth:`loss` once on each of ``steps`` equal batches, and return its mean."""
        if not (isinstance(regression.inputs, np.ndarray) and self.flat.is_cpu and (net := self.compiled())):
            batches = to_device(regression, self.flat.device).batches(steps)
            return th.stack([self._descend(batch, descent) for batch in batches]).mean().item()
        gradient, loss = np.empty_like(net.parameters), 0.0
        self.flat.grad = th.from_numpy(gradient)
        step = descent.stepper()
        for batch in regression.batches(steps):
            loss += kernels.regress(*net, *batch, self._logistic, gradient)
            step()
        return loss / steps

    @th.enable_grad()
    def _descend(self, batch: Regression, descent: Descent) -> th.Tensor:
        loss = self.loss(*batch)
        self.zero_grad()
        loss.backward()
        descent.step()
        return loss.detach()


@th.no_grad()
def approach(follower: nn.Module, leader: Any, share: float) -> None:
    """Move a slow copy of a module ``share`` of the way to it."""
    if type(follower) is Mlp:  # walking a module costs more than this does
        follower.flat.lerp_(leader.flat, share)
        return
    for slow, fast in zip(follower.parameters(), leader.parameters(), strict=True):
        slow.lerp_(fast, share)
    for buffer, source in zip(follower.buffers(), leader.buffers(), strict=True):
        buffer.copy_(source)
