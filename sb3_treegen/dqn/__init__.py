from sb3_treegen.dqn.dqn import TreeGenDQN
from sb3_treegen.dqn.policies import MlpPolicy, TreeGenDQNPolicy

__all__ = ["MlpPolicy", "TreeGenDQN", "TreeGenDQNPolicy"]
