"""What every algorithm with a tree policy offers its user."""

from collections.abc import Iterable
from typing import Any, TypeVar

import numpy as np
import torch as th
from numpy.typing import ArrayLike
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.type_aliases import GymEnv

from sb3_treegen.common.policies import SEARCH_SETTINGS, Normalization, Plan, TreePolicy
from sb3_treegen.common.saving import Destination, check_format, replacing

Self = TypeVar("Self", bound="TreeAlgorithm")


class TreeAlgorithm(BaseAlgorithm):
    """Keeps the policy's search settings and ``VecNormalize`` statistics current, plans, seeds and saves."""

    policy: TreePolicy
    format_version: int | None = None
    _normalization: Normalization | None = None

    def __setattr__(self, name: str, value: Any) -> None:
        if name in SEARCH_SETTINGS and "policy" in self.__dict__:
            self.policy.set_search(**{**self.policy.search_settings, name: value})
        super().__setattr__(name, value)

    def _setup_model(self) -> None:
        check_format(self.format_version)
        super()._setup_model()  # type: ignore[safe-super]
        self.policy.set_search(**{name: getattr(self, name) for name in SEARCH_SETTINGS})
        self._follow_normalization()
        if self.verbose:
            print(f"Using the {self.policy.search_form} search")

    def _follow_normalization(self) -> None:
        """An attached env says how observations are normalized. Without one, the saved statistics do."""
        if self.env is not None:
            wrapper = self._vec_normalize_env
            if wrapper and wrapper.observation_space != self.observation_space:
                raise ValueError("VecNormalize must wrap, not be wrapped by, VecFrameStack and the like.")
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

    def plan(self, observation: ArrayLike, action_masks: ArrayLike | None = None) -> Plan:
        """The best future that the search finds from one observation, or from each of a batch.

        :param action_masks: The first actions allowed, as ``[n_actions]`` booleans for each observation.
        """
        return self.policy.plan(observation, action_masks)

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), "_rng", "_predict_rng"]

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
