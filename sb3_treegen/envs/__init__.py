"""The tasks of Katayama et al. (2000), registered with Gymnasium, and MountainCar's known dynamics."""

import gymnasium as gym

from sb3_treegen.envs.mountain_car import mountain_car_dynamics

__all__ = ["PUDDLE_WORLD", "SUTTON_ACROBOT", "mountain_car_dynamics"]

PUDDLE_WORLD, SUTTON_ACROBOT = "sb3_treegen/PuddleWorld-v0", "sb3_treegen/SuttonAcrobot-v0"

gym.register(PUDDLE_WORLD, "sb3_treegen.envs.puddle_world:PuddleWorld", max_episode_steps=1_000)
gym.register(SUTTON_ACROBOT, "sb3_treegen.envs.acrobot:SuttonAcrobot")
