"""The forward pass and the regression gradient of a ReLU network, in Numba over BLAS."""

from typing import NamedTuple

import numpy as np

from sb3_treegen.compiling import jit, kernel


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


@kernel
def _to_slopes(outputs: np.ndarray, targets: np.ndarray, weights: np.ndarray, logistic: np.ndarray) -> float:
    """Overwrite the outputs with the loss's slopes in them, and return the loss."""
    loss, share = 0.0, np.float32(1 / len(outputs))
    for row in range(len(outputs)):
        for unit in range(len(logistic)):
            weight, output, target = share * weights[row, unit], outputs[row, unit], targets[row, unit]
            slope = output - target
            if logistic[unit] and weight:
                odds = np.exp(-abs(output))
                loss += weight * (max(output, 0.0) - output * target + np.log1p(odds))
                slope = (odds if output < 0 else np.float32(1)) / (np.float32(1) + odds) - target
            elif weight:
                loss += weight * slope * slope / 2
            outputs[row, unit] = weight * slope
    return loss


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
    parameters: np.ndarray,
    sizes: np.ndarray,
    inputs: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    logistic: np.ndarray,
    gradient: np.ndarray,
) -> float:
    """:meth:`Mlp.loss`, whose gradient is written to ``gradient``."""
    net, activations = Layers(parameters, sizes), [inputs]
    for index in range(len(sizes) - 1):
        activations.append(_activate(net, index, activations[index]))
    slopes = activations[-1]
    loss = _to_slopes(slopes, targets, weights, logistic)
    for index in range(len(sizes) - 2, -1, -1):
        _store_gradient(Layers(gradient, sizes), index, activations[index], slopes)
        if index:
            slopes = _slopes_below(net, index, activations[index], slopes)
    return loss
