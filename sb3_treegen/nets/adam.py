"""Torch's Adam, with a compiled step for one flat parameter on the CPU, and a fused one for the rest."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import torch as th

from sb3_treegen.compiling import jit

_VARIANTS = "weight_decay", "amsgrad", "maximize", "foreach", "differentiable"


class Descent(NamedTuple):
    """How to step along a gradient."""

    optimizer: th.optim.Optimizer
    learning_rate: float
    max_grad_norm: float | None = None

    def stepper(self) -> Callable[[], None]:
        """What steps along the gradients that are set, for as long as they are rewritten in place.

        For a small net, ``Adam.step`` spends far longer on dispatch than on arithmetic. So once it has
        made its state, plain Adam over one flat parameter is stepped by a kernel on that same state.
        """
        (group,) = self.optimizer.param_groups
        flat, *others = group["params"]
        state = self.optimizer.state.get(flat, {})
        is_on_cpu = state and flat.is_cpu and state["step"].is_cpu  # loading leaves the count where it was
        if not (is_on_cpu and _is_plain_adam(self.optimizer)) or others or self.max_grad_norm:
            return self.step
        group["lr"] = self.learning_rate
        tensors = flat.data, flat.grad, state["exp_avg"], state["exp_avg_sq"], state["step"]
        settings = [float(x) for x in (self.learning_rate, *group["betas"], group["eps"])]
        return partial(_adam, *(x.numpy() for x in tensors), *settings)

    def step(self) -> None:
        """One step. Plain Adam's is fused, which a saved file does not record."""
        optimizer, (group,) = self.optimizer, self.optimizer.param_groups
        if self.max_grad_norm is not None:
            th.nn.utils.clip_grad_norm_(group["params"], self.max_grad_norm)
        group["lr"], usual = self.learning_rate, group.get("fused")
        if not _is_plain_adam(optimizer):
            optimizer.step()
            return
        for parameter, state in optimizer.state.items():
            state["step"] = state["step"].to(parameter.device)
        group["fused"] = True
        try:
            optimizer.step()
        finally:
            group["fused"] = usual


def _is_plain_adam(optimizer: th.optim.Optimizer) -> bool:
    return type(optimizer) is th.optim.Adam and not any(map(optimizer.param_groups[0].get, _VARIANTS))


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
