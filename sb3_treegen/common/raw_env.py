"""A ``VecEnv``'s steps as checked rows in the env's own units, with its masks."""

import math
from typing import Any, NamedTuple

import numpy as np
from stable_baselines3.common.vec_env import VecEnv, VecNormalize

from sb3_treegen.common.raw_policy import RawPolicy


def has_masks(env: VecEnv | None) -> bool:
    return env is not None and env.has_attr("action_masks")


class RawStep(NamedTuple):
    """One step of each env.

    :param outcomes: Where each led. At an episode's end that is its last observation.
    :param ended: The envs whose episodes ended, by termination or by a time limit.
    """

    rewards: np.ndarray
    outcomes: np.ndarray
    terminations: np.ndarray
    ended: list[int]


class RawEnv:
    """Follows an env from the observations that it last returned, ``seen``.

    :param wrapper: Its ``VecNormalize``, which is undone.
    :param originals: What that was given for ``seen``.
    :ivar rows: Each env's observation now.
    :ivar masks: Each env's masks now, or None if it has none; ``legal`` is the same for branches.
    """

    def __init__(
        self,
        env: VecEnv,
        policy: RawPolicy,
        seen: Any,
        wrapper: VecNormalize | None = None,
        originals: Any = None,
    ) -> None:
        self._env, self._wrapper, self._has_masks = env, wrapper, has_masks(env)
        self._codec, self._actions = policy.codec, policy.actions
        self._normalized = policy.normalized if wrapper else None
        self.masks: Any = None
        self.legal: Any = None
        self.rows = self._codec.pack(seen)
        if normalized := self._normalized:
            self.rows = normalized.undo(self.rows)
            self.rows.reshape(env.num_envs, -1)[:, normalized.ages == 0] = normalized.newest(originals)
            self.rows = self.rows.astype(self._codec.dtype if self._codec.dtype.kind == "f" else np.float64)
        self._check("at its reset", self.rows)
        if self._has_masks:
            self._read_masks()

    def read(
        self, seen: Any, rewards: np.ndarray, dones: np.ndarray, infos: list[dict[str, Any]], steps_done: int
    ) -> RawStep:
        """Move on by what ``env.step`` returned."""
        codec, normalized, ended = self._codec, self._normalized, dones.nonzero()[0].tolist()
        rows = outcomes = codec.pack(seen)
        terminations = dones
        if ended:
            outcomes, terminations = rows.copy(), dones.copy()
            for env in ended:
                outcomes[env] = self._last_row(infos[env]["terminal_observation"], steps_done)
                terminations[env] = not infos[env].get("TimeLimit.truncated", False)
        if self._wrapper:
            rewards = self._wrapper.get_original_reward()
        if normalized:
            rows, outcomes = self._unnormalized(rows, outcomes, ended)
        is_finite = math.isfinite(sum(rewards.tolist(), np.vdot(rows, rows).item()))  # a quick first look
        if not is_finite or len(codec.one_hots):
            if not np.isfinite(rewards).all():
                raise ValueError(
                    f"The env returned a NaN or infinite reward after {steps_done} steps: {rewards}."
                )
            self._check(f"after {steps_done} steps", rows)
        if self._has_masks:
            self._read_masks()
        self.rows = rows
        return RawStep(rewards, outcomes, terminations, ended)

    def masks_after(self, dones: np.ndarray) -> np.ndarray | None:
        """Those of the last outcomes. Where an episode ended they are not known, and all False."""
        return None if self.masks is None else self.masks & ~dones[:, None]

    def _last_row(self, observation: Any, steps_done: int) -> np.ndarray:
        if self._codec.is_dict:
            row = self._codec.pack({key: np.asarray(observation[key])[None] for key in self._codec.parts})
        else:
            row = np.reshape(observation, (1, *self._codec.shape))
        self._check(f"after {steps_done} steps", row)
        return row[0]

    def _unnormalized(
        self, seen: np.ndarray, outcomes: np.ndarray, ended: list[int]
    ) -> tuple[np.ndarray, np.ndarray]:
        """The statistics move, so a new frame comes from the originals, and older ones from ``rows``."""
        assert self._normalized
        assert self._wrapper
        ages, count = self._normalized.ages, len(seen)
        rows = seen.astype(self.rows.dtype).reshape(count, -1)
        rows[:, ages == 0] = self._normalized.newest(self._wrapper.get_original_obs())
        if self._normalized.is_stacked:
            rows[:, ages > 0] = self.rows.reshape(count, -1)[:, (ages >= 0) & (ages < ages.max())]
        after = rows.copy()
        if ended:
            last = self._normalized.undo(outcomes[ended]).reshape(len(ended), -1)
            after[ended] = np.where(ages > 0, rows[ended], last)
            rows[ended] = np.where(ages > 0, 0, rows[ended])
        return rows.reshape(seen.shape), after.reshape(seen.shape)

    def _check(self, when: str, rows: np.ndarray) -> None:
        if not np.isfinite(rows).all():
            raise ValueError(
                f"The env returned a NaN or infinite observation {when}: {self._codec.unpack(rows)}."
            )
        self._codec.check_members(rows, f"The env's observation {when},")

    def _read_masks(self) -> None:
        given = self._env.env_method("action_masks")
        self.masks = self._actions.masks(given, self._env.num_envs, "The env's action_masks()")
        self.legal = self._actions.legal(self.masks)
