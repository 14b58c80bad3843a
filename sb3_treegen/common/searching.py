"""Picks the form of the search."""

from typing import Protocol

import torch as th

from sb3_treegen.dynamics import Dynamics
from sb3_treegen.nets import Array, Layers, to_device
from sb3_treegen.search import Roots, Rule, SearchResult, compiled_search, general_search, on_host


class ActionValues(Protocol):
    """From states ``[K, S]`` to their action values ``[K, A]``, as an :class:`Mlp` offers it."""

    def __call__(self, states: th.Tensor, /) -> th.Tensor: ...

    def infer(self, states: Array, /) -> Array: ...

    def compiled(self) -> Layers | None: ...


def search(
    model: Dynamics, q_net: ActionValues, rule: Rule, roots: Roots, home: th.nn.Module
) -> SearchResult:
    """Compiled where the networks allow it, and otherwise in torch on the device of ``home``."""
    if (compiled := model.compiled()) and (net := q_net.compiled()):
        return compiled_search(compiled, net, rule, roots)
    return on_host(
        general_search(model.expand, q_net, rule, to_device(roots, next(home.parameters()).device))
    )
