"""What every algorithm here adds to SB3's base."""

from abc import abstractmethod
from collections.abc import Iterable
from typing import Any, Self

import numpy as np
import torch as th
from gymnasium import spaces
from numpy.typing import ArrayLike
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.save_util import load_from_zip_file
from stable_baselines3.common.type_aliases import GymEnv

from sb3_treegen.checks import check_count, check_keys, check_number, keywords
from sb3_treegen.common.archive import check_loadable, check_whole
from sb3_treegen.common.exploration import at_random
from sb3_treegen.common.raw_env import RawEnv, RawStep, has_masks
from sb3_treegen.common.raw_policy import RawPolicy
from sb3_treegen.common.saving import FORMAT_VERSION, Destination, check_format, reading, replacing
from sb3_treegen.spaces import ActionCodec, ActionGrid, Normalization


class Algorithm(BaseAlgorithm):
    """Follows ``VecNormalize`` and masks, seeds, predicts ε-greedily, and saves."""

    policy: RawPolicy
    exploration_rate: float
    format_version: int | None = None
    action_grid: ActionGrid = None
    _normalization: Normalization | None = None
    _masked = False
    _action_table: list[Any] | None = None

    def _mark_as_new(self) -> None:
        """What only a constructor sets, and a file must bring with it."""
        self.format_version, self._masked = FORMAT_VERSION, has_masks(self.env)

    def _check_origin(self, policy_base: type[RawPolicy]) -> None:
        """Refuse a foreign or newer file, another algorithm's policy, and other actions than were learned."""
        check_format(self.format_version)
        self.format_version = FORMAT_VERSION
        if not issubclass(self.policy_class, policy_base):
            raise ValueError(f"{type(self).__name__} cannot use a {self.policy_class.__name__}.")
        if not isinstance(self.action_space, spaces.Discrete):
            table = ActionCodec(self.action_space, self.action_grid).table.tolist()
            if self._action_table not in (None, table):
                raise ValueError(
                    f"action_grid cannot change: the agent has learned the actions {self._action_table}."
                )
            self._action_table = table

    def _space_settings(self) -> dict[str, Any]:
        """The policy's arguments that the env decides."""
        return {"action_grid": self.action_grid, "masked": self._masked}

    def _follow_normalization(self) -> None:
        """An attached env says how observations are normalized. Without one, the saved statistics do."""
        wrapper, normalization = self._vec_normalize_env, self._normalization
        if self.env is not None:
            normalization = (wrapper.obs_rms, wrapper.epsilon) if wrapper and wrapper.norm_obs else None
        self.policy.set_normalization(normalization)
        self._normalization = normalization

    def _follow_env(self) -> None:
        """Start to read the env from where it stands."""
        assert self.env is not None
        seen, self._last_obs = self._last_obs, None  # if it is refused, the next learn() must reset the env
        self._raw_env = RawEnv(self.env, self.policy, seen, self._vec_normalize_env, self._last_original_obs)
        self._last_obs = seen

    def _read_step(
        self, new_obs: Any, rewards: np.ndarray, dones: np.ndarray, infos: list[dict[str, Any]]
    ) -> RawStep:
        step = self._raw_env.read(new_obs, rewards, dones, infos, self.num_timesteps)
        self._last_obs = new_obs
        if self._vec_normalize_env:
            self._last_original_obs = self._vec_normalize_env.get_original_obs()
        return step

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
        :param action_masks: The env's ``action_masks()`` for each observation, which an agent that learned
            with them needs.
        """
        best, state = self.policy.predict(observation, state, episode_start, deterministic, action_masks)
        if deterministic:
            return best, state
        codec = self.policy.actions
        chosen = codec.to_branches(best)
        legal = self.policy.legal(action_masks, len(chosen))
        branches = at_random(chosen, self.exploration_rate, codec.n_branches, legal, self._predict_rng)
        state = self.policy.without_plans(state, branches != chosen)
        return codec.to_actions(branches).reshape(best.shape), state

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
        return [*super()._excluded_save_params(), "_rng", "_predict_rng", "lr_schedule", "_raw_env"]

    def save(
        self, path: Destination, exclude: Iterable[str] | None = None, include: Iterable[str] | None = None
    ) -> None:
        """Save all but the env and the replay buffer. If that fails, an earlier file stays whole."""
        with replacing(path, ".zip") as draft:
            super().save(draft, exclude, include)

    @classmethod
    def load(
        cls,
        path: Destination,
        env: GymEnv | None = None,
        device: th.device | str = "cpu",
        custom_objects: dict[str, Any] | None = None,
        *args: Any,
        **kwargs: Any,
    ) -> Self:
        """Load a saved agent. As in SB3, further keywords replace its settings."""
        constructors = (x.__init__ for x in cls.__mro__ if issubclass(x, Algorithm) and "__init__" in vars(x))
        check_keys("load()", kwargs, dict.fromkeys(keywords(BaseAlgorithm.load, *constructors)))
        check_loadable(path, custom_objects)
        with reading(path):
            return super().load(path, env, device, custom_objects, *args, **kwargs)

    def set_parameters(
        self, load_path_or_dict: Any, exact_match: bool = True, device: th.device | str = "auto"
    ) -> None:
        """As in SB3. Those of an earlier format are brought up to date."""
        if not isinstance(load_path_or_dict, dict):
            check_whole(load_path_or_dict)
            _, load_path_or_dict, _ = load_from_zip_file(load_path_or_dict, device=device, load_data=False)
        super().set_parameters(self._migrated(load_path_or_dict), exact_match, device)

    def _migrated(self, parameters: dict[str, Any]) -> dict[str, Any]:
        return parameters
