"""The exact dynamics of the tasks on which Planner is measured."""

import numpy as np
import torch as th
from numba import njit

from sb3_treegen.envs import mountain_car_dynamics

Step = tuple[np.ndarray, np.ndarray, np.ndarray]


def cartpole(obs: th.Tensor, actions: th.Tensor) -> Step:
    """Euler steps of 0.02 s, for a cart of 1 kg and a pole of 0.1 kg and 1 m, pushed with 10 N."""
    state = obs.numpy(force=True).astype(np.float64)
    _, speed, angle, spin = state.T
    sine, cosine = np.sin(angle), np.cos(angle)
    push = (20.0 * actions.numpy(force=True) - 10 + 0.05 * spin**2 * sine) / 1.1
    torque = (9.8 * sine - cosine * push) / (0.5 * (4 / 3 - 0.1 * cosine**2 / 1.1))
    after = state + 0.02 * np.stack([speed, push - 0.05 * torque * cosine / 1.1, spin, torque], 1)
    return after, np.ones(len(after)), (abs(after[:, 0]) > 2.4) | (abs(after[:, 2]) > np.radians(12))


def acrobot(obs: th.Tensor, actions: th.Tensor) -> Step:
    """One Runge-Kutta step of 0.2 s, for two links of 1 kg and 1 m."""
    seen = obs.numpy(force=True).astype(np.float64)
    state = np.column_stack([np.arctan2(seen[:, [1, 3]], seen[:, [0, 2]]), seen[:, 4:]])
    torques = actions.numpy(force=True) - 1.0
    first = _acrobot_slopes(state, torques)
    second = _acrobot_slopes(state + 0.1 * first, torques)
    third = _acrobot_slopes(state + 0.1 * second, torques)
    fourth = _acrobot_slopes(state + 0.2 * third, torques)
    upper, lower, *spins = (state + 0.2 / 6 * (first + 2 * second + 2 * third + fourth)).T
    spins = [spin.clip(-most * np.pi, most * np.pi) for spin, most in zip(spins, (4, 9), strict=True)]
    after = np.stack([np.cos(upper), np.sin(upper), np.cos(lower), np.sin(lower), *spins], 1)
    is_up = -after[:, 0] - np.cos(upper + lower) > 1
    return after, is_up - 1.0, is_up


@njit
def _acrobot_slopes(states: np.ndarray, torques: np.ndarray) -> np.ndarray:
    slopes = np.empty_like(states)
    for row in range(len(states)):
        upper, lower, upper_spin, lower_spin = states[row]
        inertia, coupling, bend = 3.5 + np.cos(lower), 1.25 + 0.5 * np.cos(lower), 0.5 * np.sin(lower)
        lower_pull = 4.9 * np.sin(upper + lower)
        upper_pull = 14.7 * np.sin(upper) + lower_pull - bend * lower_spin * (lower_spin + 2 * upper_spin)
        force = torques[row] + coupling / inertia * upper_pull - bend * upper_spin**2 - lower_pull
        slopes[row, 3] = force / (1.25 - coupling**2 / inertia)
        slopes[row, 2] = -(coupling * slopes[row, 3] + upper_pull) / inertia
        slopes[row, 0], slopes[row, 1] = upper_spin, lower_spin
    return slopes


DYNAMICS = {"cartpole": cartpole, "acrobot": acrobot, "mountaincar": mountain_car_dynamics}
