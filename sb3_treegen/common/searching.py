"""Picks the form of the search, and where it runs."""

from typing import Protocol

import torch as th

from sb3_treegen.dynamics import Dynamics, LearnedDynamics
from sb3_treegen.nets import Array, Graphs, Layers, Mlp, to_device
from sb3_treegen.search import Roots, Rule, SearchResult, compiled_search, general_search, on_host, tree_size

_WORTH_A_GPU = 2_000_000  # nodes times weights, for each level of a search; the CPU does less sooner


class ActionValues(Protocol):
    """From states ``[K, S]`` to their action values ``[K, A]``, as an :class:`Mlp` offers it."""

    def __call__(self, states: th.Tensor, /) -> th.Tensor: ...

    def infer(self, states: Array, /) -> Array: ...

    def compiled(self) -> Layers | None: ...


class Searcher:
    """Searches compiled where the networks allow it, from copies of them if a GPU would be the slower.

    Otherwise it searches in torch on their device: on a GPU as one graph, unless a user's code takes part.
    """

    def __init__(self) -> None:
        self._graphs = Graphs()

    def search(
        self, learned: LearnedDynamics, model: Dynamics, q_net: ActionValues, rule: Rule, roots: Roots
    ) -> SearchResult:
        """:param model: ``learned``, or what a user knows laid over it."""
        if isinstance(roots.states, th.Tensor):
            return general_search(model.expand, q_net, rule, roots)
        flat = learned.weights
        if flat.is_cuda and model is learned and type(q_net) is Mlp:
            work = len(roots.states) * tree_size(rule, model.n_actions) * len(q_net.flat)
            if work > _WORTH_A_GPU * rule.depth or not q_net.has_kernels:
                return self.as_graph(learned, q_net, rule, roots)
        if (compiled := model.compiled()) and (net := q_net.compiled()):
            return compiled_search(compiled, net, rule, roots)
        return on_host(general_search(model.expand, q_net, rule, to_device(roots, flat.device)))

    def as_graph(self, learned: LearnedDynamics, q_net: Mlp, rule: Rule, roots: Roots) -> SearchResult:
        def search(rule: Rule, roots: Roots) -> SearchResult:
            return general_search(learned.expand, q_net, rule, roots)

        learned.refresh_mirrors()
        key = learned.net.flat.data_ptr(), q_net.flat.data_ptr()
        return on_host(self._graphs.call(key, q_net.flat.device, search, rule, roots))
