"""Torch's Adam, with a compiled step for float32 parameters on the CPU."""

import numpy as np
import torch as th

from sb3_treegen.compiling import jit


def descend(optimizer: th.optim.Optimizer, learning_rate: float, max_grad_norm: float | None) -> None:
    """Step along the gradient that is set.

    For a small net, ``Adam.step`` spends far longer on dispatch than on arithmetic. So once it has
    made its state, plain Adam over one flat parameter is stepped by a kernel on that same state.
    """
    (group,) = optimizer.param_groups
    flat, *others = group["params"]
    group["lr"] = learning_rate
    if max_grad_norm is not None:
        th.nn.utils.clip_grad_norm_(group["params"], max_grad_norm)
    is_plain = type(optimizer) is th.optim.Adam and not (
        group["weight_decay"] or group["amsgrad"] or group["maximize"]
    )
    if is_plain and not others and flat.is_cpu and (state := optimizer.state.get(flat)):
        tensors = flat.data, flat.grad, state["exp_avg"], state["exp_avg_sq"], state["step"]
        settings = [float(x) for x in (learning_rate, *group["betas"], group["eps"])]
        _adam(*(x.numpy() for x in tensors), *settings)
    else:
        optimizer.step()


@jit(error_model="numpy")
def _adam(
    parameters: np.ndarray,
    gradient: np.ndarray,
    means: np.ndarray,
    squares: np.ndarray,
    steps: np.ndarray,
    learning_rate: float,
    beta1: float,
    beta2: float,
    epsilon: float,
) -> None:
    """Algorithm 1 of Kingma and Ba (2015)."""
    steps[()] += 1
    rate, unbias = (
        np.float32(learning_rate / (1 - beta1 ** steps[()])),
        np.float32(1 / (1 - beta2 ** steps[()])),
    )
    for i in range(len(parameters)):
        means[i] += np.float32(1 - beta1) * (gradient[i] - means[i])
        squares[i] += np.float32(1 - beta2) * (gradient[i] * gradient[i] - squares[i])
        parameters[i] -= rate * means[i] / (np.sqrt(squares[i] * unbias) + np.float32(epsilon))
