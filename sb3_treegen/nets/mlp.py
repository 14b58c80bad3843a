"""A multilayer perceptron whose parameters are one flat tensor."""

from collections.abc import Collection, Iterator, Sequence
from itertools import pairwise

import numpy as np
import torch as th
from torch import nn
from torch.nn import functional as F

from sb3_treegen.nets import kernels


class Mlp(nn.Module):
    """Dense layers over one flat parameter, which compiled code reads without a copy.

    :param sizes: The width of the input and of every layer.
    :param activation_fn: Applied between layers. Only ReLU has a compiled form.
    :param logistic: The outputs that are logits, and so regress by cross-entropy.
    """

    logistic: th.Tensor

    def __init__(
        self, sizes: Sequence[int], activation_fn: type[nn.Module] = nn.ReLU, logistic: Collection[int] = ()
    ) -> None:
        super().__init__()
        self.sizes = np.array(sizes, dtype=np.int64)
        self.activation = activation_fn()
        self._is_relu = activation_fn is nn.ReLU
        self._shapes = [(int(inputs) + 1, int(outputs)) for inputs, outputs in pairwise(sizes)]
        layers = [(2 * th.rand(rows * width) - 1) / (rows - 1) ** 0.5 for rows, width in self._shapes]
        layers[-1] *= 0.1  # so that the first predictions are near zero
        self.flat = nn.Parameter(th.cat(layers))
        is_logit = th.from_numpy(np.isin(np.arange(sizes[-1]), list(logistic)))
        self.register_buffer("logistic", is_logit, persistent=False)

    def layers(self) -> Iterator[tuple[th.Tensor, th.Tensor]]:
        """Views of each layer's weights ``[inputs, outputs]`` and biases."""
        chunks = self.flat.split([rows * width for rows, width in self._shapes])
        for chunk, shape in zip(chunks, self._shapes, strict=True):
            yield chunk.view(shape)[:-1], chunk.view(shape)[-1]

    def compiled(self) -> kernels.Layers | None:
        """The same memory as compiled code takes it, or None where that cannot run this net."""
        flat = self.flat
        return kernels.Layers(flat.detach().numpy(), self.sizes) if self._is_relu and flat.is_cpu else None

    def forward(self, inputs: th.Tensor) -> th.Tensor:
        """The outputs ``[N, O]`` for inputs ``[N, I]``."""
        if not th.is_grad_enabled() and (net := self.compiled()):
            return th.from_numpy(kernels.forward(net, inputs.contiguous().numpy()))
        for index, (weights, biases) in enumerate(self.layers()):
            inputs = th.addmm(biases, self.activation(inputs) if index else inputs, weights)
        return inputs

    def regress(self, inputs: th.Tensor, targets: th.Tensor, weights: th.Tensor) -> float:
        """Set the gradient to that of a weighted regression, and return the loss.

        The loss is Huber's, or cross-entropy for logits, summed over outputs and averaged over rows.

        :param inputs: ``[N, I]``
        :param targets: ``[N, O]``
        :param weights: ``[N, O]``
        """
        if net := self.compiled():
            self.flat.grad = gradient = th.empty_like(self.flat)
            arrays = (x.contiguous().numpy() for x in (inputs, targets, weights, self.logistic, gradient))
            return kernels.regress(net, *arrays)
        with th.enable_grad():
            outputs = self(inputs)
            cross_entropy = F.binary_cross_entropy_with_logits(outputs, targets, reduction="none")
            losses = th.where(self.logistic, cross_entropy, F.huber_loss(outputs, targets, reduction="none"))
            loss = (weights * losses).sum() / len(inputs)
            self.zero_grad()
            loss.backward()
        return loss.item()
