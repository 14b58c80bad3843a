"""The forward pass and the regression gradient of a ReLU network, in Numba over BLAS."""

from typing import NamedTuple

import numpy as np

from sb3_treegen.compiling import jit


class Layers(NamedTuple):
    """A ReLU network.

    :param parameters: Layer after layer, the ``[inputs, outputs]`` weights and then the biases.
    :param sizes: The width of the input and of every layer.
    """

    parameters: np.ndarray
    sizes: np.ndarray


@jit
def _layer(net: Layers, index: int) -> tuple[np.ndarray, np.ndarray]:
    start = 0
    for earlier in range(index):
        start += (net.sizes[earlier] + 1) * net.sizes[earlier + 1]
    inputs, outputs = net.sizes[index], net.sizes[index + 1]
    end = start + inputs * outputs
    return net.parameters[start:end].reshape(inputs, outputs), net.parameters[end : end + outputs]


@jit
def _activate(net: Layers, index: int, inputs: np.ndarray) -> np.ndarray:
    weights, biases = _layer(net, index)
    outputs = np.dot(inputs, weights)
    floor = np.float32(0.0 if index < len(net.sizes) - 2 else -np.inf)
    for row in range(len(outputs)):
        for unit in range(len(biases)):
            value = outputs[row, unit] + biases[unit]
            outputs[row, unit] = floor if value < floor else value
    return outputs


@jit
def forward(net: Layers, inputs: np.ndarray) -> np.ndarray:
    """The outputs ``[N, O]`` for inputs ``[N, I]``."""
    for index in range(len(net.sizes) - 1):
        inputs = _activate(net, index, inputs)
    return inputs


@jit
def _loss_and_slopes(
    outputs: np.ndarray, targets: np.ndarray, weights: np.ndarray, logistic: np.ndarray
) -> tuple[float, np.ndarray]:
    loss, slopes = 0.0, np.zeros_like(outputs)
    for row in range(len(outputs)):
        for unit in range(len(logistic)):
            weight = weights[row, unit] / len(outputs)
            if weight == 0:
                continue
            output, target = outputs[row, unit], targets[row, unit]
            if logistic[unit]:
                loss += weight * (max(output, 0.0) - output * target + np.log1p(np.exp(-abs(output))))
                slopes[row, unit] = weight * (1 / (1 + np.exp(-output)) - target)
            else:
                loss += weight * (output - target) ** 2 / 2
                slopes[row, unit] = weight * (output - target)
    return loss, slopes


@jit
def _store_gradient(gradient: Layers, index: int, inputs: np.ndarray, slopes: np.ndarray) -> None:
    weights, biases = _layer(gradient, index)
    np.dot(inputs.T, slopes, weights)
    biases[:] = 0
    for row in range(len(slopes)):
        for unit in range(len(biases)):
            biases[unit] += slopes[row, unit]


@jit
def _slopes_below(net: Layers, index: int, inputs: np.ndarray, slopes: np.ndarray) -> np.ndarray:
    below = np.dot(slopes, _layer(net, index)[0].T)
    for row in range(len(below)):
        for unit in range(below.shape[1]):
            below[row, unit] = below[row, unit] if inputs[row, unit] > 0 else np.float32(0)
    return below


@jit
def regress(
    net: Layers,
    inputs: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    logistic: np.ndarray,
    gradient: np.ndarray,
) -> float:
    """The loss of :meth:`Mlp.regress`. Its gradient is written to ``gradient``."""
    activations = [inputs]
    for index in range(len(net.sizes) - 1):
        activations.append(_activate(net, index, activations[index]))
    loss, slopes = _loss_and_slopes(activations[-1], targets, weights, logistic)
    for index in range(len(net.sizes) - 2, -1, -1):
        _store_gradient(Layers(gradient, net.sizes), index, activations[index], slopes)
        if index:
            slopes = _slopes_below(net, index, activations[index], slopes)
    return loss
