"""What every algorithm here adds to SB3's base."""

from abc import abstractmethod
from collections.abc import Iterable
from typing import Any, TypeVar

import numpy as np
import torch as th
from numpy.typing import ArrayLike
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.type_aliases import GymEnv
from stable_baselines3.common.vec_env import VecNormalize

from sb3_treegen.checks import check_count, check_number
from sb3_treegen.common.exploration import at_random
from sb3_treegen.common.raw_policy import Normalization, RawPolicy
from sb3_treegen.common.saving import FORMAT_VERSION, Destination, check_format, replacing

Self = TypeVar("Self", bound="Algorithm")


def normalizing_wrapper(agent: BaseAlgorithm) -> VecNormalize | None:
    """The agent's ``VecNormalize``, whose statistics must be those of the observations that it sees."""
    wrapper = agent.get_vec_normalize_env()
    if wrapper and wrapper.observation_space != agent.observation_space:
        raise ValueError("VecNormalize must wrap, not be wrapped by, VecFrameStack and the like.")
    return wrapper


def check_step(
    steps_done: int, observations: np.ndarray, rewards: np.ndarray, infos: list[dict[str, Any]]
) -> None:
    """Refuse a NaN or an infinity from an env."""
    last = [info["terminal_observation"] for info in infos if "terminal_observation" in info]
    for values in (rewards, observations, *last):
        if not np.isfinite(values).all():
            name = "reward" if values is rewards else "observation"
            raise ValueError(f"The env returned a NaN or infinite {name} after {steps_done} steps: {values}.")


class Algorithm(BaseAlgorithm):
    """Follows ``VecNormalize``, seeds, predicts ε-greedily, and saves."""

    policy: RawPolicy
    exploration_rate: float
    format_version: int | None = None
    _normalization: Normalization | None = None

    def _check_origin(self, policy_base: type[RawPolicy]) -> None:
        """Refuse a foreign or newer file, and another algorithm's policy."""
        check_format(self.format_version)
        self.format_version = FORMAT_VERSION
        if not issubclass(self.policy_class, policy_base):
            raise ValueError(f"{type(self).__name__} cannot use a {self.policy_class.__name__}.")

    def _follow_normalization(self) -> None:
        """An attached env says how observations are normalized. Without one, the saved statistics do."""
        if self.env is not None:
            wrapper = normalizing_wrapper(self)
            statistics = wrapper.obs_rms if wrapper and wrapper.norm_obs else None
            assert not isinstance(statistics, dict)
            self._normalization = (statistics, wrapper.epsilon) if wrapper and statistics else None
        self.policy.normalization = self._normalization

    def set_env(self, env: GymEnv, force_reset: bool = True) -> None:
        super().set_env(env, force_reset)
        self._follow_normalization()

    def set_random_seed(self, seed: int | None = None) -> None:
        """Training has random numbers of its own, so that evaluating an agent never changes its run."""
        super().set_random_seed(seed)
        entropy = int(th.randint(2**62, ())) if seed is None else seed
        self._rng, self._predict_rng = (np.random.default_rng([entropy, stream]) for stream in (1, 2))

    def _setup_lr_schedule(self) -> None:
        if self.learning_rate is None:
            self.lr_schedule = self._falling_learning_rate
            return
        if not callable(self.learning_rate):
            check_number("learning_rate", self.learning_rate)
        super()._setup_lr_schedule()

    @abstractmethod
    def _falling_learning_rate(self, progress_remaining: float) -> float:
        """The schedule for a ``learning_rate`` of None, which runs on the updates done."""

    def predict(
        self,
        observation: np.ndarray | dict[str, np.ndarray],
        state: tuple[np.ndarray, ...] | None = None,
        episode_start: np.ndarray | None = None,
        deterministic: bool = False,
        action_masks: ArrayLike | None = None,
    ) -> tuple[np.ndarray, tuple[np.ndarray, ...] | None]:
        """The best action, for one observation or for each of a batch.

        :param state: With ``replan_every`` above 1, what the last call returned: the rest of each plan.
        :param episode_start: Which observations begin an episode, so that their plans are void.
        :param deterministic: If False, each action is random at the exploration rate.
        :param action_masks: Which actions are allowed, as ``[n_actions]`` booleans for each observation.
        """
        best, state = self.policy.predict(observation, state, episode_start, deterministic, action_masks)
        if deterministic:
            return best, state
        actions = at_random(best, self.exploration_rate, self.policy.actions, action_masks, self._predict_rng)
        return actions, self.policy.without_plans(state, np.ravel(actions != best))

    def _check_learning(self, total_timesteps: int) -> int:
        if self.env is None:
            raise ValueError("There is no env to learn from. Pass one to load(), or call set_env().")
        return check_count("total_timesteps", total_timesteps, 0)

    def _count_episodes(self, count: int, log_interval: int | None) -> None:
        for _ in range(count):
            self._episode_num += 1
            if log_interval is not None and self._episode_num % log_interval == 0:
                self.dump_logs()

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), "_rng", "_predict_rng", "lr_schedule"]

    def save(
        self, path: Destination, exclude: Iterable[str] | None = None, include: Iterable[str] | None = None
    ) -> None:
        """Save all but the env and the replay buffer. If that fails, an earlier file stays whole."""
        with replacing(path, ".zip") as draft:
            super().save(draft, exclude, include)

    @classmethod
    def load(
        cls: type[Self],
        path: Destination,
        env: GymEnv | None = None,
        device: th.device | str = "cpu",
        *args: Any,
        **kwargs: Any,
    ) -> Self:
        """Load a saved agent. As in SB3, further keywords replace its settings."""
        return super().load(path, env, device, *args, **kwargs)
