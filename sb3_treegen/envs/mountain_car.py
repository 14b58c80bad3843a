"""The dynamics of Gymnasium's MountainCar-v0, after Moore (1990)."""

import numpy as np
import torch as th

_FORCE, _GRAVITY, _TOP_SPEED = 0.001, 0.0025, 0.07
_LEFT_WALL, _GOAL, _RIGHT_WALL = -1.2, 0.5, 0.6


def mountain_car_dynamics(obs: th.Tensor, actions: th.Tensor) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """One step from each of ``obs [N, 2]``, for ``dynamics=``: next observations, rewards, terminations."""
    position, velocity = obs.numpy(force=True).astype(np.float64).T
    push = (actions.numpy(force=True) - 1) * _FORCE - _GRAVITY * np.cos(3 * position)
    velocity = (velocity + push).clip(-_TOP_SPEED, _TOP_SPEED)
    position = (position + velocity).clip(_LEFT_WALL, _RIGHT_WALL)
    velocity[(position == _LEFT_WALL) & (velocity < 0)] = 0
    terminated = (position >= _GOAL) & (velocity >= 0)
    return np.stack([position, velocity], 1), np.full(len(position), -1.0), terminated
