"""The agent of Prakash (2022), as the thesis defines it."""

from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np
import torch as th
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.type_aliases import GymEnv, MaybeCallback, Schedule

from sb3_treegen.checks import check_count, check_keys, check_number, check_real, checks_keywords
from sb3_treegen.common.arguments import policy_and_env
from sb3_treegen.common.exploration import at_random
from sb3_treegen.common.search_algorithm import SearchAlgorithm
from sb3_treegen.common.stepwise import StepwiseAlgorithm
from sb3_treegen.dynamics import Function
from sb3_treegen.mc.memory import Memory, Sequences, normalized_returns
from sb3_treegen.mc.policies import Head, TreeGenMCPolicy
from sb3_treegen.nets import Descent, one_thread
from sb3_treegen.spaces import ActionGrid

_ROLLOUT = 100  # steps between a callback's on_rollout_end


class TreeGenMC(SearchAlgorithm, StepwiseAlgorithm):
    """Tree generation as in its thesis: the full tree, Monte Carlo returns, training after each episode.

    :param policy: ``"MlpPolicy"``, ``"MultiInputPolicy"`` for a Dict, or a policy class. It can be left out,
        with the env in its place.
    :param env: An env, a ``VecEnv`` or a registered name.
    :param learning_rate: A number or an SB3 schedule. None is ``0.01 * 10 ** (-episodes / 25)``.
    :param head: What evaluates the leaves: ``"q"`` or ``"actor_critic"``.
    :param depth: Actions looked ahead; 1 is model-free.
    :param replan_every: Actions taken from one plan. None is all ``depth`` of them.
    :param dynamics: ``f(obs, actions) -> (next_obs, rewards, terminated)``, or its import path, in place of
        the transition network.
    :param gamma: The discount factor, below 1.
    :param exploration_rate: The chance of a random action, which ends the plan.
    :param buffer_size: Sequences kept for replay. Each step starts one.
    :param batch_size: Sequences in one gradient step.
    :param observation_scale: What divides each number of an observation, or None for nothing.
    :param reward_range: The least and the most that a step pays, to map to 0 and 1, or None not to.
    :param action_grid: For Box actions, how many evenly spaced values each dimension takes; None is 3. Or
        a list of the actions to choose among, for a MultiDiscrete or MultiBinary too.
    :param stats_window_size: Episodes in the logged means.
    :param tensorboard_log: Where to write TensorBoard's files, or None not to.
    :param policy_kwargs: ``net_arch``, ``optimizer_class`` and ``optimizer_kwargs``.
    :param verbose: 1 prints the logs.
    :param seed: The same seed gives the same run.
    :param device: The CPU is the faster for small networks. ``"auto"`` is CUDA where there is one.
    """

    policy_aliases: ClassVar[dict[str, type[BasePolicy]]] = dict.fromkeys(
        ("MlpPolicy", "MultiInputPolicy", "CnnPolicy"), TreeGenMCPolicy
    )
    policy: TreeGenMCPolicy
    policy_class: type[TreeGenMCPolicy]
    _branches: np.ndarray

    @checks_keywords
    def __init__(
        self,
        policy: str | type[TreeGenMCPolicy] | GymEnv | None = None,
        env: GymEnv | str | None = None,
        learning_rate: float | Schedule | None = None,
        *,
        head: Head = "q",
        depth: int = 5,
        replan_every: int | None = None,
        dynamics: Function | None = None,
        gamma: float = 0.99,
        exploration_rate: float = 0.0,
        buffer_size: int = 1_000,
        batch_size: int = 32,
        observation_scale: Sequence[float] | None = None,
        reward_range: Sequence[float] | None = None,
        action_grid: ActionGrid = None,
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
        self.head, self.depth, self.replan_every, self.gamma = head, depth, replan_every, gamma
        self.exploration_rate, self.buffer_size, self.batch_size = exploration_rate, buffer_size, batch_size
        self.observation_scale, self.reward_range = observation_scale, reward_range
        self.memory, self._episodes_learned = Memory(), 0
        self._episodes: list[list[np.ndarray]] = []  # each env's states, branches and rewards so far
        if _init_setup_model:
            self.dynamics, self.action_grid = dynamics, action_grid
            self._mark_as_new()
            self._setup_model()

    def _setup_model(self) -> None:
        self._check_origin(TreeGenMCPolicy)
        if self._masked:
            raise ValueError("TreeGenMC knows no action masks, which this env has. TreeGenDQN does.")
        if self.policy_class is TreeGenMCPolicy:
            check_keys(
                "policy_kwargs", self.policy_kwargs, ("net_arch", "optimizer_class", "optimizer_kwargs")
            )
        self._check_settings()
        self._setup_lr_schedule()
        self.set_random_seed(self.seed)
        space, settings = self.observation_space, self.policy_kwargs | self._space_settings()
        policy = self.policy_class(space, self.action_space, self.lr_schedule, self.head, **settings)
        if (scale := self.observation_scale) is not None:
            if np.shape(scale) != (policy.codec.size,) or not policy.codec.continuous.all():
                raise ValueError(
                    f"observation_scale must have one number for each of a Box's. The space is {space}."
                )
            policy.scales.spread[:] = [check_number("observation_scale", x, positive=True) for x in scale]
        self.policy = policy.to(self.device)
        self._configure_policy()

    def _check_settings(self) -> None:
        if check_number("gamma", self.gamma, 1) == 1:
            raise ValueError("gamma must be below 1, since returns are multiplied by 1 - gamma.")
        check_number("exploration_rate", self.exploration_rate, 1)
        self.buffer_size = check_count("buffer_size", self.buffer_size)
        self.batch_size = check_count("batch_size", self.batch_size)
        if (ends := self.reward_range) is not None and not (
            np.shape(ends) == (2,)
            and check_real("reward_range", ends[0]) < check_real("reward_range", ends[1])
        ):
            raise ValueError(f"reward_range must be a least reward and a higher most, not {ends!r}.")

    def _falling_learning_rate(self, progress_remaining: float) -> float:
        return 0.01 * 10 ** (-self._episodes_learned / 25)

    @checks_keywords
    def learn(
        self,
        total_timesteps: int = 10_000,
        callback: MaybeCallback = None,
        log_interval: int | None = 4,
        tb_log_name: str = "TreeGenMC",
        reset_num_timesteps: bool = True,
        progress_bar: bool = False,
    ) -> Self:
        """Take ``total_timesteps`` env steps, learn from each episode as it ends, and return the agent."""
        self._check_settings()
        return super().learn(
            total_timesteps, callback, log_interval, tb_log_name, reset_num_timesteps, progress_bar
        )

    def train(self) -> None:
        """One pass over the shuffled buffer."""
        policy, learning_rate = self.policy, self.lr_schedule(self._current_progress_remaining)
        with one_thread(), th.enable_grad():
            for batch in self.memory.batches(self.depth, self.batch_size, self._rng):
                real = Sequences(*(x.to(self.device) for x in batch))
                last_nodes, state_loss = policy.follow(real)
                value_loss = policy.value_loss(last_nodes, real)
                policy.zero_grad()
                (state_loss + value_loss).backward()
                Descent(policy.optimizer, learning_rate).step()
                self._n_updates += 1
                self.logger.record_mean("train/model_loss", state_loss.item())
                self.logger.record_mean("train/loss", value_loss.item())
        policy.publish()
        self.logger.record("train/learning_rate", learning_rate)

    def _learn_episode(self, env: int, *, terminated: bool) -> None:
        steps, self._episodes[env] = np.array(self._episodes[env]), []
        low, high = (0, 1) if self.reward_range is None else self.reward_range
        steps[:, -1] = normalized_returns(
            (steps[:, -1] - low) / (high - low), self.gamma, terminated=terminated
        )
        self.policy.seeks_endings.fill_(bool(steps[0, -1] <= 0))
        self.memory.add(steps.astype(np.float32), self.depth, self.buffer_size, self._rng)
        self.train()
        self._episodes_learned += 1

    def _choose(self, envs: np.ndarray) -> None:
        """Go on with each env's plan or make a new one, and end it by any random action."""
        policy = self.policy
        roots, choose = policy.roots(self._raw_env.rows[envs]), policy.chooser(False, self._rng)
        planned, left = policy.act(roots, policy.rule, envs, self._plans[envs], choose)
        branches = at_random(planned, self.exploration_rate, policy.actions.n_branches, None, self._rng)
        self._states[envs], self._branches[envs] = roots.states, branches
        self._plans[envs] = np.where((branches == planned)[:, None], left, -1)

    def _on_reset(self, points: np.ndarray) -> None:
        self._try_functions()
        for env in (env for env, steps in enumerate(self._episodes) if steps):
            self._learn_episode(env, terminated=False)  # the reset is its time limit
        self._episodes, self._plans = [[] for _ in points], np.full((len(points), 0), -1)
        self._states, self._branches = (
            np.empty((len(points), self.policy.codec.size)),
            np.zeros(len(points), int),
        )
        self._on_rollout_start()
        self._choose(np.arange(len(points)))

    def _on_rollout_start(self) -> int:
        if self._plans.shape[1] != self.policy.replan_every:
            self._plans = np.full((self.n_envs, self.policy.replan_every), -1)
        return _ROLLOUT

    def _on_transition(
        self, rewards: np.ndarray, outcomes: np.ndarray, terminations: np.ndarray, dones: np.ndarray
    ) -> None:
        for env, step in enumerate(np.column_stack([self._states, self._branches, rewards])):
            self._episodes[env].append(step)
            if dones[env]:
                self._plans[env] = -1
                self._learn_episode(env, terminated=terminations[env])
        self._choose(np.arange(self.n_envs))

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), "_states", "_plans"]

    def _get_torch_save_params(self) -> tuple[list[str], list[str]]:
        return ["policy", "policy.optimizer"], []
