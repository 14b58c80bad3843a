"""Search on top of anybody's trained agent."""

import io
from typing import Any, Self

import gymnasium as gym
import numpy as np
import torch as th
from numpy.typing import ArrayLike
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.save_util import load_from_zip_file, save_to_zip_file
from stable_baselines3.common.type_aliases import GymEnv
from stable_baselines3.common.utils import check_for_correct_spaces
from stable_baselines3.common.vec_env import VecEnv, unwrap_vec_normalize

from sb3_treegen.checks import check_count, check_keys, checks_keywords
from sb3_treegen.common.archive import check_loadable
from sb3_treegen.common.arguments import make_env
from sb3_treegen.common.logged import Log, read_log
from sb3_treegen.common.plans import Plan
from sb3_treegen.common.policies import FUNCTIONS
from sb3_treegen.common.replay import Transitions
from sb3_treegen.common.saving import (
    FORMAT_VERSION,
    Destination,
    check_format,
    check_restored,
    reading,
    replacing,
)
from sb3_treegen.dynamics import Function
from sb3_treegen.planner.critic import AGENTS, Normalizer, normalizer_of
from sb3_treegen.planner.fitting import FEWEST_TRANSITIONS, fit_model, gather
from sb3_treegen.planner.policies import PlannerPolicy
from sb3_treegen.spaces import ActionGrid

_SETTINGS = ("depth", "beam_width", "rollout_steps", "replan_every", *FUNCTIONS)
_GRADIENT_STEPS = 10_000


class Planner:
    """Improves a trained agent's actions by searching a model of the env. The agent is never changed.

    :param agent: A DQN, QRDQN, A2C, PPO, MaskablePPO or HaarSarsa. One that was trained under
        ``VecNormalize`` must have that env attached.
    :param depth: Actions that the search looks ahead; 1 is the agent alone.
    :param beam_width: Nodes kept at each level; None is the full tree.
    :param rollout_steps: Steps of the agent's own policy that test each of the search's best paths. With 0
        the search is believed as it is, which is much faster and can be much worse than the agent alone.
    :param replan_every: Actions taken from one plan, at most ``depth``.
    :param dynamics: ``f(obs, actions) -> (next_obs, rewards, terminated[, next_masks])``, or its import
        path. Without it, call :meth:`fit` or :meth:`fit_offline`.
    :param outcome: ``g(obs, actions, next_obs) -> (rewards, terminated)``, or its import path, under fitted
        transitions.
    :param action_grid: For Box actions, how many evenly spaced values each dimension takes; None is 3. Or
        a list of the actions to choose among, for a MultiDiscrete or MultiBinary too.
    :param seed: The same seed gives the same fit. It seeds the env given to :meth:`fit` too.
    :ivar transitions: What the last :meth:`fit` gathered, for :meth:`fit_offline` to use again. It is not
        saved.
    """

    policy: PlannerPolicy
    transitions: Transitions | None = None
    _normalizer: Normalizer | None = None

    @checks_keywords
    def __init__(
        self,
        agent: BaseAlgorithm,
        depth: int = 8,
        beam_width: int | None = 8,
        *,
        rollout_steps: int = 50,
        replan_every: int = 1,
        dynamics: Function | None = None,
        outcome: Function | None = None,
        action_grid: ActionGrid = None,
        seed: int | None = None,
    ) -> None:
        if not isinstance(agent, BaseAlgorithm):
            raise ValueError(f"Planner takes {AGENTS}, not {agent!r}.")
        self.agent, self.seed = agent, seed if seed is None else check_count("seed", seed, 0)
        self.depth, self.beam_width, self.rollout_steps = depth, beam_width, rollout_steps
        self.replan_every, self.dynamics, self.outcome = replan_every, dynamics, outcome
        self.action_grid, self._normalizer = action_grid, self._normalizer or normalizer_of(agent)
        self.policy = self._make_policy(np.random.default_rng(seed))

    def __setattr__(self, name: str, value: Any) -> None:
        if name in _SETTINGS and "policy" in self.__dict__:
            self.policy.configure(**{**self._settings(), name: value})
        super().__setattr__(name, value)

    def _settings(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _SETTINGS}

    def _make_policy(self, rng: np.random.Generator) -> PlannerPolicy:
        assert self._normalizer
        with th.random.fork_rng(devices=[]):  # the agent's own random numbers stay as they are
            th.default_generator.manual_seed(int(rng.integers(2**62)))
            return PlannerPolicy(self.agent, self._normalizer, self.action_grid, **self._settings())

    def fit(
        self, env: GymEnv | str, total_timesteps: int = 5_000, gradient_steps: int = _GRADIENT_STEPS
    ) -> Self:
        """Let the agent act in ``env``, fit a new model to those steps, and return the planner.

        :param env: An env, a ``VecEnv`` or a registered name. A ``VecNormalize`` keeps its statistics.
        :param total_timesteps: The env steps to take.
        :param gradient_steps: The model's, on 128 transitions each.
        """
        steps = check_count("total_timesteps", total_timesteps, FEWEST_TRANSITIONS)
        self._check_fitting(gradient_steps)
        envs = self._vec_env(make_env(env))
        if self.seed is not None:
            envs.seed(self.seed)
        self.transitions = gather(self.policy, envs, steps, np.random.default_rng(self.seed))
        return self.fit_offline(self.transitions, gradient_steps)

    def fit_offline(self, log: Log, gradient_steps: int = _GRADIENT_STEPS) -> Self:
        """Fit a new model to logged transitions, and return the planner.

        :param log: :class:`Transitions`, a dict or an ``.npz`` file with its names, or a replay buffer or its
            file. It is in the env's own units, under ``VecNormalize`` too.
        :param gradient_steps: The model's, on 128 transitions each.
        """
        gradient_steps, rng = self._check_fitting(gradient_steps), np.random.default_rng(self.seed)
        policy = self._make_policy(rng)
        fit_model(policy, read_log(log, policy), gradient_steps, rng)
        self.policy = policy
        return self

    def _check_fitting(self, gradient_steps: int) -> int:
        if self.dynamics is not None:
            raise ValueError(
                "The dynamics are known, so there is nothing to fit. Set dynamics to None first."
            )
        return check_count("gradient_steps", gradient_steps)

    def _vec_env(self, env: Any) -> VecEnv:
        if not isinstance(env, gym.Env | VecEnv):
            raise ValueError(f"fit() takes an env, not a {type(env).__name__}. fit_offline() takes a log.")
        envs = self.agent._wrap_env(env, monitor_wrapper=False)
        check_for_correct_spaces(envs, self.agent.observation_space, self.agent.action_space)
        if (wrapper := unwrap_vec_normalize(envs)) and wrapper.norm_obs and not self.policy.normalization:
            raise ValueError("The env is under VecNormalize, but the agent is not. Load the agent with it.")
        return envs

    def predict(
        self,
        observation: np.ndarray | dict[str, np.ndarray],
        state: tuple[np.ndarray, ...] | None = None,
        episode_start: np.ndarray | None = None,
        deterministic: bool = False,
        action_masks: ArrayLike | None = None,
    ) -> tuple[np.ndarray, tuple[np.ndarray, ...] | None]:
        """The action to take, for one observation or for each of a batch, as the agent would be given them.

        :param state: With ``replan_every`` above 1, what the last call returned: the rest of each plan.
        :param episode_start: Which observations begin an episode, so that their plans are void.
        :param deterministic: Changes nothing, since a planner never acts at random.
        :param action_masks: The env's ``action_masks()`` for each observation, which an agent that learned
            with them needs.
        """
        return self.policy.predict(observation, state, episode_start, deterministic, action_masks)

    def plan(self, observation: Any, action_masks: ArrayLike | None = None) -> Plan:
        """The future that :meth:`predict` begins, from one observation or from each of a batch.

        :param action_masks: As for :meth:`predict`.
        """
        return self.policy.plan(observation, action_masks)

    def save(self, path: Destination) -> None:
        """Save the agent, its statistics and the model. If that fails, an earlier file stays whole."""
        assert self._normalizer
        self.agent.save(agent_file := io.BytesIO())
        data = {
            **self._settings(),
            "seed": self.seed,
            "action_grid": self.action_grid,
            "format_version": FORMAT_VERSION,
            "functions": [name for name in FUNCTIONS if getattr(self, name) is not None],
            "agent_class": type(self.agent),
            "agent_file": agent_file.getvalue(),
            "normalizer": tuple(self._normalizer),
            "errors": self.policy.errors,
            "misses": self.policy.misses,
        }
        with replacing(path, ".zip") as draft:
            save_to_zip_file(draft, data, {"policy": self.policy.state_dict()})

    @classmethod
    def load(
        cls,
        path: Destination,
        device: th.device | str = "cpu",
        custom_objects: dict[str, Any] | None = None,
        **settings: Any,
    ) -> Self:
        """Load a saved planner, with its agent on ``device``. Further keywords replace its settings.

        :param custom_objects: As in SB3, for the planner's file and the agent's within it.
        """
        check_keys("Planner.load()", settings, names := (*_SETTINGS, "seed"))
        check_loadable(path, settings := (custom_objects or {}) | settings)
        with reading(path):
            data, parameters, _ = load_from_zip_file(path, custom_objects=settings, device="cpu")
        if not data or "agent_file" not in data:
            raise ValueError(f"{path} was not saved by a Planner. Load an agent with its own class.")
        check_format(data["format_version"])
        check_restored(data["functions"], data)
        planner = cls.__new__(cls)
        planner._normalizer = Normalizer(*data["normalizer"])
        check_loadable(agent_file := io.BytesIO(data["agent_file"]), custom_objects)
        agent = data["agent_class"].load(agent_file, device=device, custom_objects=custom_objects)
        cls.__init__(planner, agent, action_grid=data["action_grid"], **{name: data[name] for name in names})
        planner.policy.load_state_dict(parameters["policy"])  # type: ignore[arg-type]
        planner.policy.errors, planner.policy.misses = data["errors"], data["misses"]
        return planner
