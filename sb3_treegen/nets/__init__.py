"""Small multilayer perceptrons that torch and compiled code both read. Nothing here knows of RL."""

from sb3_treegen.nets.adam import descend
from sb3_treegen.nets.host import HostArrays
from sb3_treegen.nets.kernels import Layers
from sb3_treegen.nets.mlp import Mlp
from sb3_treegen.nets.threads import one_thread

__all__ = ["HostArrays", "Layers", "Mlp", "descend", "one_thread"]
