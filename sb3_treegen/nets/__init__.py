"""Small multilayer perceptrons that torch and compiled code both read. Nothing here knows of RL."""

from sb3_treegen.nets.adam import Descent, is_plain_adam
from sb3_treegen.nets.arrays import Array, count_to, library, to_device, to_host, zeros
from sb3_treegen.nets.graphs import Graphs
from sb3_treegen.nets.host import HostArrays
from sb3_treegen.nets.kernels import Layers
from sb3_treegen.nets.mlp import Mlp, Regression, approach
from sb3_treegen.nets.threads import one_thread

__all__ = [
    "Array",
    "Descent",
    "Graphs",
    "HostArrays",
    "Layers",
    "Mlp",
    "Regression",
    "approach",
    "count_to",
    "is_plain_adam",
    "library",
    "one_thread",
    "to_device",
    "to_host",
    "zeros",
]
