"""Stable-Baselines3 agents that learn a model of their env and act on a tree of futures."""

from sb3_treegen.common.policies import Plan
from sb3_treegen.dqn import TreeGenDQN

__version__ = "0.1.0"
__all__ = ["Plan", "TreeGenDQN"]
