from sb3_treegen.dqn.dqn import TreeGenDQN
from sb3_treegen.dqn.policies import CnnPolicy, MlpPolicy, TreeGenDQNPolicy

__all__ = ["CnnPolicy", "MlpPolicy", "TreeGenDQN", "TreeGenDQNPolicy"]
