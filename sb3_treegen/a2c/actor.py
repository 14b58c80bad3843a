"""The parameters that turn a searched tree into a distribution over its first actions."""

import math

import torch as th
from torch import nn

from sb3_treegen.a2c.trees import Trees
from sb3_treegen.nets import Mlp

_FIRST_SHARPNESS = 100.0  # a path that is better by one typical reward starts with a logit higher by 10


class Actor(nn.Module):
    """A network's logits at the root and the leaves, and a learned multiple of each path's value."""

    def __init__(self, net: Mlp) -> None:
        super().__init__()
        self.net = net
        self.log_sharpness = nn.Parameter(th.tensor(math.log(_FIRST_SHARPNESS)))

    def path_logits(self, trees: Trees) -> th.Tensor:
        """``[K, A]``, with the log of each path's share, so that a sum over paths is a mean at each node."""
        root_states, root_weights, leaf_states, leaf_weights, roots, firsts, scores, log_shares = map(
            self.net.tensor, trees
        )
        logits = self.net(th.cat([root_states, leaf_states]))
        weighted = th.cat([root_weights, leaf_weights])[:, None] * logits
        at_roots, at_leaves = weighted.split([len(root_states), len(leaf_states)])
        return at_roots[roots[:, None], firsts] + at_leaves + self.log_sharpness.exp() * scores + log_shares

    def log_probs(self, trees: Trees, path_logits: th.Tensor) -> th.Tensor:
        """``[N, A]``: a first action's logit is the log of the summed exponentials of its paths' logits."""
        n_roots, n_actions = len(trees.root_states), path_logits.shape[1]
        groups = self.net.tensor((trees.roots[:, None] * n_actions + trees.firsts).ravel())
        paths, zeros = path_logits.flatten(), path_logits.new_zeros(n_roots * n_actions)
        peaks = (zeros - math.inf).scatter_reduce(0, groups, paths.detach(), "amax")
        sums = zeros.index_add(0, groups, (paths - peaks.nan_to_num(neginf=0)[groups]).exp())
        # A sum is at least 1, or it is the 0 of a forbidden action, whose log would have no gradient.
        return (peaks + (sums + (sums == 0)).log()).view(n_roots, n_actions).log_softmax(1)

    def forward(self, trees: Trees) -> th.Tensor:
        return self.log_probs(trees, self.path_logits(trees))


def entropies(log_probs: th.Tensor) -> th.Tensor:
    """``[N]``, where a forbidden action adds nothing."""
    return -(log_probs.exp() * log_probs.masked_fill(log_probs == -math.inf, 0)).sum(1)
