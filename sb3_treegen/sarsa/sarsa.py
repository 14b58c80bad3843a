"""Sarsa(λ) on the infinite Haar basis."""

import math
from typing import Any, ClassVar, Self

import numpy as np
import torch as th
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.type_aliases import GymEnv, MaybeCallback, Schedule

from sb3_treegen.checks import check_choice, check_count, check_number, check_real, checks_keywords
from sb3_treegen.common.arguments import policy_and_env
from sb3_treegen.common.stepwise import StepwiseAlgorithm
from sb3_treegen.haar.forest import NodeLimit
from sb3_treegen.haar.learning import TRACES, Rule, Steps, choose
from sb3_treegen.sarsa import defaults
from sb3_treegen.sarsa.backlog import Backlog
from sb3_treegen.sarsa.policies import BASIS_SETTINGS, HaarPolicy
from sb3_treegen.spaces import ActionGrid, only_legal


class HaarSarsa(StepwiseAlgorithm):
    """Sarsa(λ) with action values in a forest of lazy Haar trees, or in a table for Discrete observations.

    :param policy: ``"MlpPolicy"``, which is SB3's name for a policy over vectors, ``"MultiInputPolicy"`` for
        a Dict, or a policy class. It can be left out, with the env in its place.
    :param env: An env, a ``VecEnv`` or a registered name.
    :param learning_rate: The step sizes of all levels together, as a number or an SB3 schedule. None starts
        at a value that suits the basis and the trace, and falls with the steps learned.
    :param gamma: The discount factor. None is 0.995 for a forest, and 0.98 for one tree or a table.
    :param lam: The λ of Sarsa(λ). None suits the basis.
    :param beta: What each level's step size is of the one before. None is 0.37 for each halving of a
        forest's cells, 0.9 for a single tree, and 1, a table, for Discrete observations.
    :param trace: ``"dutch"``, ``"replacing"`` or ``"accumulating"``.
    :param n_trees: 1 is the paper's tree. None is 48, or as many as cover the dimensions.
    :param max_nodes: Beyond this many nodes in all trees, the least influential are forgotten. A node takes
        32 bytes, and 40 for each action. ``"auto"`` is 1,000,000, or as many as fit in 256 MB. None never
        forgets.
    :param dims_per_tree: The dimensions that one tree of a forest resolves together, at most 5. None is
        all of them if there are up to 4, and otherwise 3.
    :param visit_halving: The visits after which a function's step size is halfway to its least. Infinity
        keeps it constant. None suits the basis.
    :param action_sharing: The share of a step that also goes to the actions not taken. None suits the basis.
    :param initial_value: The value of every action before any learning. None is an optimistic one, from the
        rewards seen before ``learning_starts``.
    :param action_grid: For Box actions, how many evenly spaced values each dimension takes; None is 3. Or
        a list of the actions to choose among, for a MultiDiscrete or MultiBinary too.
    :param exploration_rate: The chance of a random action.
    :param learning_starts: Random steps that place the basis and set the initial value, and are then learned.
        With 0 the basis spans the space's bounds, and an ``initial_value`` of None is 0.
    :param n_steps: Each env's steps in a rollout. Several envs learn after each rollout, and a single env
        after each step.
    :param stats_window_size: Episodes in the logged means.
    :param tensorboard_log: Where to write TensorBoard's files, or None not to.
    :param policy_kwargs: For a policy class of your own. The default policy takes none.
    :param verbose: 1 prints the logs.
    :param seed: The same seed gives the same run.
    :param device: Any is accepted. The trees always run on the CPU.
    """

    policy_aliases: ClassVar[dict[str, type[BasePolicy]]] = dict.fromkeys(
        ("MlpPolicy", "MultiInputPolicy", "CnnPolicy", "HaarPolicy"), HaarPolicy
    )
    policy: HaarPolicy
    policy_class: type[HaarPolicy]
    gamma: Any  # like lam, a number once the defaults are filled in
    lam: Any
    _branches: np.ndarray
    _fixed_settings: dict[str, Any] | None = None

    @checks_keywords
    def __init__(
        self,
        policy: str | type[HaarPolicy] | GymEnv | None = None,
        env: GymEnv | str | None = None,
        learning_rate: float | Schedule | None = None,
        *,
        gamma: float | None = None,
        lam: float | None = None,
        beta: float | None = None,
        trace: str = "dutch",
        n_trees: int | None = None,
        max_nodes: NodeLimit = "auto",
        dims_per_tree: int | None = None,
        visit_halving: float | None = None,
        action_sharing: float | None = None,
        initial_value: float | None = None,
        action_grid: ActionGrid = None,
        exploration_rate: float = 0.01,
        learning_starts: int = 200,
        n_steps: int = 32,
        stats_window_size: int = 100,
        tensorboard_log: str | None = None,
        policy_kwargs: dict[str, Any] | None = None,
        verbose: int = 0,
        seed: int | None = None,
        device: th.device | str = "cpu",
        _init_setup_model: bool = True,
    ) -> None:
        super().__init__(
            *policy_and_env(policy, env, action_grid, needs_env=_init_setup_model),
            learning_rate=learning_rate,  # type: ignore[arg-type]
            policy_kwargs=policy_kwargs,
            stats_window_size=stats_window_size,
            tensorboard_log=tensorboard_log,
            verbose=verbose,
            device=device,
            support_multi_env=True,
            seed=seed,
        )
        self.gamma, self.lam, self.trace = gamma, lam, trace
        self.beta, self.n_trees, self.dims_per_tree, self.max_nodes = beta, n_trees, dims_per_tree, max_nodes
        self.visit_halving, self.action_sharing = visit_halving, action_sharing
        self.initial_value, self.exploration_rate = initial_value, exploration_rate
        self.learning_starts, self.n_steps = learning_starts, n_steps
        self._backlog = Backlog()
        if _init_setup_model:
            self.action_grid = action_grid
            self._mark_as_new()
            self._setup_model()

    def _setup_model(self) -> None:
        self._check_origin(HaarPolicy)
        if self.policy_class is HaarPolicy and self.policy_kwargs:
            raise ValueError(f"HaarSarsa has no network, so it takes no policy_kwargs: {self.policy_kwargs}.")
        self._check_fixed_settings()
        self.set_random_seed(self.seed)
        self.policy = self.policy_class(
            self.observation_space,
            self.action_space,
            **{name: getattr(self, name) for name in (*BASIS_SETTINGS, "max_nodes")},
            seed=int(self._rng.integers(2**62)),
            **self._space_settings(),
            **self.policy_kwargs,
        )
        self._forest = self.policy.forest  # a module's submodules are slow to reach
        self._tuning = defaults.tuning(self._forest.encoding)
        for name in ("gamma", "lam", "visit_halving", "action_sharing"):
            if getattr(self, name) is None:
                setattr(self, name, getattr(self._tuning, name))
        if self.initial_value is not None:
            self.policy.initial_value.fill_(check_real("initial_value", self.initial_value))
        self._follow_normalization()
        self._setup_lr_schedule()
        self._rule()

    def _check_fixed_settings(self) -> None:
        settings = {name: getattr(self, name) for name in (*BASIS_SETTINGS, "initial_value")}
        for name, value in (self._fixed_settings or {}).items():
            if settings[name] != value:
                raise ValueError(
                    f"The trees were built with {name}={value}, which cannot become {settings[name]}."
                )
        self._fixed_settings = settings

    def _falling_learning_rate(self, progress_remaining: float) -> float:
        return defaults.learning_rate(self._tuning, self.trace, self.gamma * self.lam, self._n_updates)

    def _rule(self) -> Rule:
        """Check all settings that may change between rollouts, and return those of a step."""
        self.exploration_rate = check_number("exploration_rate", self.exploration_rate, 1)
        self.learning_starts = check_count("learning_starts", self.learning_starts, 0)
        self.n_steps = check_count("n_steps", self.n_steps)
        halving = self.visit_halving
        return Rule(
            check_number("gamma", self.gamma, 1),
            check_number("lam", self.lam, 1),
            check_choice("trace", self.trace, TRACES),
            math.inf if halving == math.inf else check_number("visit_halving", halving, positive=True),
            check_number("action_sharing", self.action_sharing, 1),
            self.policy.initial_value.item(),
        )

    @checks_keywords
    def learn(
        self,
        total_timesteps: int = 100_000,
        callback: MaybeCallback = None,
        log_interval: int | None = 4,
        tb_log_name: str = "HaarSarsa",
        reset_num_timesteps: bool = True,
        progress_bar: bool = False,
    ) -> Self:
        """Take ``total_timesteps`` env steps, learn from them, and return the agent."""
        self._check_fixed_settings()
        return super().learn(
            total_timesteps, callback, log_interval, tb_log_name, reset_num_timesteps, progress_bar
        )

    @property
    def _is_learning(self) -> bool:
        return not self.learning_starts or not self._forest.is_empty

    def _choose(self, points: np.ndarray, legal: np.ndarray | None) -> np.ndarray:
        epsilon = float(self.exploration_rate) if self._is_learning else 1.0
        return choose(only_legal(self._forest.values(points), legal), self._rng.random(len(points)), epsilon)

    def _on_reset(self, points: np.ndarray) -> None:
        self._backlog.end_runs()
        self._forest.clear_traces()
        self._on_rollout_end()  # for the steps that an earlier learn() or a checkpoint left
        self._points, self._legal = points, self._raw_env.legal
        self._branches = self._choose(points, self._legal)

    def _on_rollout_start(self) -> int:
        rule, is_learning = self._rule(), self._is_learning
        self._online_rule = tuple(rule) if is_learning and self.n_envs == 1 else None
        if is_learning:
            return self.n_steps
        return min(self.n_steps, math.ceil((self.learning_starts - self._backlog.n_steps) / self.n_envs))

    def _on_transition(
        self, rewards: np.ndarray, outcomes: np.ndarray, terminations: np.ndarray, dones: np.ndarray
    ) -> None:
        points, branches, legal = self._points, self._branches, self._raw_env.legal
        if self._online_rule and legal is None:
            step = points, branches.item(), rewards.item(), outcomes, terminations.item(), dones.item()
            alpha, epsilon = self.lr_schedule(self._current_progress_remaining), float(self.exploration_rate)
            chosen = np.array(
                [self._forest.learn_one(self._online_rule, step, alpha, self._rng.random(), epsilon)]
            )
            self._n_updates += 1
        else:
            # An env does not show the masks at an episode's end, so those of the step before stand in.
            after = legal if legal is None else np.where(dones[:, None], self._legal, legal)
            chosen, rewards = self._choose(outcomes, after), rewards.astype(np.float64)
            steps = Steps(
                points, branches, rewards, outcomes, chosen, terminations.astype(bool), dones.astype(bool)
            )
            if self._online_rule:
                self._learn(Rule._make(self._online_rule), steps)
            else:
                self._backlog.add(steps)
        self._points, self._branches, self._legal = outcomes, chosen, legal

    def _on_new_episodes(self, envs: list[int], points: np.ndarray) -> None:
        legal = None if self._legal is None else self._legal[envs]
        self._points, self._branches[envs] = points, self._choose(points[envs], legal)

    def _on_rollout_end(self) -> None:
        is_learning = self._is_learning
        if self._backlog.n_steps < (1 if is_learning else self.learning_starts):
            return
        steps = self._backlog.pop()
        if not is_learning:
            self.policy.fit_frame(
                np.concatenate([steps.points, steps.next_points]), defaults.frame_share(steps)
            )
            if self.initial_value is None:
                self.policy.initial_value.fill_(
                    defaults.optimistic_value(steps, self.gamma, self._tuning.margin)
                )
        self._learn(self._rule(), steps)

    def _learn(self, rule: Rule, steps: Steps) -> None:
        self._forest.learn_many(rule, steps, self.lr_schedule(self._current_progress_remaining))
        self._n_updates += len(steps.points)

    def action_values(self, observation: Any) -> np.ndarray:
        """The value of each action: ``[n_actions]`` for one observation, ``[N, n_actions]`` for a batch."""
        return self.policy.action_values(observation)

    def dump_logs(self) -> None:
        forest = self._forest
        steps, error, path_length = forest.totals.item()
        if steps:
            self.logger.record("train/td_error", error / steps)
            self.logger.record("tree/depth", path_length / steps)
            forest.totals[0] = 0, 0, 0
        self.logger.record("train/learning_rate", self.lr_schedule(self._current_progress_remaining))
        self.logger.record("tree/nodes", forest.n_nodes)
        self.logger.record("tree/nodes_forgotten", forest.forgotten.item())
        super().dump_logs()

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), "_forest", "_tuning", "_points", "_legal", "_online_rule"]
