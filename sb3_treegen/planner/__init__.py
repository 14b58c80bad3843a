from sb3_treegen.planner.planner import Planner

__all__ = ["Planner"]
