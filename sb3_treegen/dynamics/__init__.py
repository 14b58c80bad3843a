"""Transition models, which give the search all children of a state."""

from sb3_treegen.dynamics.base import Dynamics, Outcomes, Steps
from sb3_treegen.dynamics.fences import find_fences
from sb3_treegen.dynamics.functions import Function
from sb3_treegen.dynamics.known import KnownDynamics, KnownOutcome
from sb3_treegen.dynamics.latent import Encoder, collapse_penalty
from sb3_treegen.dynamics.learned import LearnedDynamics

__all__ = [
    "Dynamics",
    "Encoder",
    "Function",
    "KnownDynamics",
    "KnownOutcome",
    "LearnedDynamics",
    "Outcomes",
    "Steps",
    "collapse_penalty",
    "find_fences",
]
