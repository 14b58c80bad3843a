from sb3_treegen.a2c.a2c import TreeGenA2C
from sb3_treegen.a2c.policies import CnnPolicy, MlpPolicy, TreeGenA2CPolicy

__all__ = ["CnnPolicy", "MlpPolicy", "TreeGenA2C", "TreeGenA2CPolicy"]
