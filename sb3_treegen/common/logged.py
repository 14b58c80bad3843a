"""Logged transitions, in any of the forms that users keep them, as checked arrays."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from stable_baselines3.common.buffers import ReplayBuffer
from stable_baselines3.common.save_util import load_from_pkl

from sb3_treegen.checks import check_keys
from sb3_treegen.common.raw_policy import RawPolicy
from sb3_treegen.common.replay import SequenceReplayBuffer, Transitions

Log = Transitions | Mapping[str, Any] | ReplayBuffer | str | Path
"""Arrays, by position or by name; a replay buffer; or the path of an ``.npz`` or of a saved replay buffer."""


def read_log(log: Log, policy: RawPolicy) -> Transitions:
    """At least one transition, all of which fit the policy's spaces."""
    if isinstance(log, str | Path):
        if Path(log).suffix == ".npz":
            with np.load(log) as arrays:
                return read_log(dict(arrays), policy)
        log = load_from_pkl(log)
    if isinstance(log, ReplayBuffer):
        check_spaces(log, policy)
        log = _from_buffer(log)
    if isinstance(log, tuple) and len(log) in (5, 6):
        log = dict(zip(Transitions._fields, log, strict=False))
    if not isinstance(log, Mapping):
        raise ValueError(
            f"Logged transitions must be the arrays {', '.join(Transitions._fields[:5])}, "
            f"a replay buffer, or a file of either, not a {type(log).__name__}."
        )
    return _checked({name: np.asarray(x) for name, x in log.items() if x is not None}, policy)


def check_spaces(replay: ReplayBuffer, policy: RawPolicy) -> None:
    for name in ("observation_space", "action_space"):
        if (theirs := getattr(replay, name)) != (ours := getattr(policy, name)):
            raise ValueError(f"The replay buffer's {name} is {theirs}, but the agent's is {ours}.")


def _from_buffer(replay: ReplayBuffer) -> Transitions:
    """One env's transitions after another's, oldest first."""
    rows = np.arange(replay.pos - replay.size(), replay.pos) % replay.buffer_size
    envs, rows = np.arange(replay.n_envs).repeat(len(rows)), np.tile(rows, replay.n_envs)
    if isinstance(replay, SequenceReplayBuffer):
        indices = rows * replay.n_envs + envs
        return replay.transitions(indices)._replace(next_masks=replay.masks_after(indices))
    if replay.optimize_memory_usage:
        raise ValueError(
            "A stock replay buffer with optimize_memory_usage=True has overwritten the last observation of "
            "every episode, and does not tell time limits from terminations. A model cannot learn from it."
        )
    fields = replay.observations, replay.actions, replay.rewards, replay.next_observations
    return Transitions(*(x[rows, envs] for x in (*fields, replay.dones > replay.timeouts)))


def _checked(arrays: dict[str, np.ndarray], policy: RawPolicy) -> Transitions:
    check_keys("A log", arrays, Transitions._fields)
    if missing := [name for name in Transitions._fields[:5] if name not in arrays]:
        raise ValueError(f"The log lacks {missing[0]!r}.")
    if not (count := arrays["rewards"].size):
        raise ValueError("The log holds no transitions.")
    codec, n_actions = policy.codec, policy.actions.n_branches
    shapes = {
        "observations": codec.space.shape,
        "next_observations": codec.space.shape,
        "next_masks": (n_actions,),
    }
    for name, array in arrays.items():
        shape = (count, *(shapes.get(name) or ()))
        if array.shape not in (shape, (*shape, 1)):
            raise ValueError(
                f"The log's {name} have shape {array.shape}, but {count} rewards call for {shape}."
            )
        if array.dtype.kind not in "biuf" or not np.isfinite(array).all():
            raise ValueError(f"The log's {name} must be finite numbers.")
        arrays[name] = array.reshape(shape)
    for name in ("observations", "next_observations"):
        codec.check_members(arrays[name], f"Among the log's {name},")
        arrays[name] = arrays[name].astype(codec.space.dtype, copy=False)
    allowed = {"actions": policy.actions.to_actions(np.arange(n_actions)), "terminations": np.arange(2)}
    for name, values in allowed.items():
        if (strays := ~np.isin(arrays[name], values)).any():
            raise ValueError(f"The log's {name} hold {arrays[name][strays][0]}, which is none of {values}.")
    return Transitions(**arrays)
