"""Transition models, which give the search all children of a state."""

from sb3_treegen.dynamics.fences import find_fences
from sb3_treegen.dynamics.learned import LearnedDynamics, Steps

__all__ = ["LearnedDynamics", "Steps", "find_fences"]
