"""Small multilayer perceptrons that torch and compiled code both read. Nothing here knows of RL."""

from sb3_treegen.nets.kernels import Layers
from sb3_treegen.nets.mlp import Mlp

__all__ = ["Layers", "Mlp"]
