"""Q-learning that acts, and makes its targets, by searching a learned model."""

from typing import Any, ClassVar, Self

import numpy as np
import torch as th
from stable_baselines3.common.noise import ActionNoise
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.type_aliases import GymEnv, MaybeCallback, Schedule

from sb3_treegen.checks import check_count, check_number, checks_keywords
from sb3_treegen.common.arguments import policy_and_env
from sb3_treegen.common.off_policy import SequenceAlgorithm
from sb3_treegen.common.policies import Trust
from sb3_treegen.common.replay import SequenceReplayBuffer
from sb3_treegen.common.tree_algorithm import Critic, TreeAlgorithm
from sb3_treegen.dqn.policies import CnnPolicy, MlpPolicy, TreeGenDQNPolicy
from sb3_treegen.dynamics import Function
from sb3_treegen.spaces import ActionGrid


class TreeGenDQN(TreeAlgorithm, SequenceAlgorithm):
    """DQN with tree generation: learn the transitions, grow a tree of futures, act on the best.

    :param policy: ``"MlpPolicy"``, ``"CnnPolicy"`` for images, ``"MultiInputPolicy"`` for a Dict, or a
        policy class. It can be left out, with the env in its place.
    :param env: An env, a ``VecEnv`` or a registered name.
    :param learning_rate: The Q-network's, as a number or an SB3 schedule; the model's is three times that.
        None falls with the updates done, as ``0.004 / (1 + updates / 1000)``, to a floor of 0.0004.
    :param buffer_size: Transitions kept for replay. None is 1,000,000, or as many as fit in 4 GB.
    :param learning_starts: Transitions in the buffer before training starts. An untrained agent acts at
        random until then.
    :param batch_size: Transitions in one gradient step of Q. The model's and an encoder's have twice as many.
    :param tau: How far the target network moves at each of its updates. None is 15% for each gradient step
        since the last, and falls to 3%.
    :param gamma: The discount factor.
    :param train_freq: Train after this many steps, or after ``(n, "episode")``.
    :param gradient_steps: Updates after each rollout; -1 is one for each transition in it.
    :param replay_buffer_class: A subclass of ``SequenceReplayBuffer``.
    :param replay_buffer_kwargs: Further arguments for it.
    :param optimize_memory_usage: Store each observation once, which loses nothing.
    :param n_steps: Real steps in the target of the action taken. None is 1, or 5 for a ``CnnPolicy``.
    :param target_update_interval: Gradient steps between updates of the target network.
    :param exploration_fraction: The share of a ``learn()`` over which the exploration rate falls from its
        initial value to its final one.
    :param exploration_initial_eps: The initial exploration rate.
    :param exploration_final_eps: The final exploration rate: the chance, at each step, to start holding a
        random action. None falls with the updates done, as ``0.05 / (1 + updates / 12000)``, to 0.01.
    :param max_grad_norm: Clip gradients to this norm, or None not to.
    :param stats_window_size: Episodes in the logged means.
    :param tensorboard_log: Where to write TensorBoard's files, or None not to.
    :param policy_kwargs: ``net_arch``, ``activation_fn``, ``optimizer_class``, ``optimizer_kwargs``,
        ``features_extractor_class`` and ``features_extractor_kwargs``.
    :param verbose: 1 prints the logs.
    :param seed: The same seed gives the same run.
    :param device: The CPU is the faster for small networks. ``"auto"`` is CUDA where there is one.
    :param depth: Actions looked ahead; 1 is model-free.
    :param beam_width: Nodes kept at each level; None is the full tree.
    :param trust: How far the model counts against Q: ``"auto"`` to measure it, or a number in [0, 1].
    :param replan_every: Actions taken from one plan, at most ``depth``.
    :param dynamics: ``f(obs, actions) -> (next_obs, rewards, terminated[, next_masks])``, or its import
        path, in place of the learned model.
    :param outcome: ``g(obs, actions, next_obs) -> (rewards, terminated)``, or its import path, where only
        that is known.
    :param action_grid: For Box actions, how many evenly spaced values each dimension takes; None is 3. Or
        a list of the actions to choose among, for a MultiDiscrete or MultiBinary too.
    :param replay_ratio: Multiplies the updates. More take longer, and need fewer env steps. None is 1, or
        0.25 for a ``CnnPolicy``.
    :param exploration_bonus: What a wholly new state earns at first, in typical rewards. For Discrete
        observations the agent walks to untried actions instead. 0 switches off either.
    :param use_sde: Must be False, since the actions are discrete.
    """

    policy_aliases: ClassVar[dict[str, type[BasePolicy]]] = {
        "MlpPolicy": MlpPolicy,
        "CnnPolicy": CnnPolicy,
        "MultiInputPolicy": MlpPolicy,
    }
    policy: TreeGenDQNPolicy
    replay_buffer: SequenceReplayBuffer
    tau: float | None  # type: ignore[assignment]

    @checks_keywords
    def __init__(
        self,
        policy: str | type[TreeGenDQNPolicy] | GymEnv | None = None,
        env: GymEnv | str | None = None,
        learning_rate: float | Schedule | None = None,
        buffer_size: int | None = None,
        learning_starts: int = 100,
        batch_size: int = 32,
        tau: float | None = None,
        gamma: float = 0.99,
        train_freq: int | tuple[int, str] = 4,
        gradient_steps: int = -1,
        replay_buffer_class: type[SequenceReplayBuffer] | None = None,
        replay_buffer_kwargs: dict[str, Any] | None = None,
        optimize_memory_usage: bool = False,
        n_steps: int | None = None,
        target_update_interval: int = 1,
        exploration_fraction: float = 0.0,
        exploration_initial_eps: float = 1.0,
        exploration_final_eps: float | None = None,
        max_grad_norm: float | None = None,
        stats_window_size: int = 100,
        tensorboard_log: str | None = None,
        policy_kwargs: dict[str, Any] | None = None,
        verbose: int = 0,
        seed: int | None = None,
        device: th.device | str = "cpu",
        *,
        depth: int = 10,
        beam_width: int | None = 8,
        trust: Trust = "auto",
        replan_every: int = 1,
        dynamics: Function | None = None,
        outcome: Function | None = None,
        action_grid: ActionGrid = None,
        replay_ratio: float | None = None,
        exploration_bonus: float = 2.0,
        use_sde: bool = False,
        _init_setup_model: bool = True,
    ) -> None:
        policy_class, made_env = policy_and_env(policy, env, action_grid, needs_env=_init_setup_model)
        super().__init__(
            policy_class,
            made_env,
            learning_rate,  # type: ignore[arg-type]
            buffer_size,  # type: ignore[arg-type]
            learning_starts,
            batch_size,
            gamma=gamma,
            train_freq=train_freq,
            gradient_steps=gradient_steps,
            replay_buffer_class=replay_buffer_class or SequenceReplayBuffer,
            replay_buffer_kwargs=replay_buffer_kwargs,
            optimize_memory_usage=optimize_memory_usage,
            n_steps=n_steps,  # type: ignore[arg-type]
            policy_kwargs=policy_kwargs,
            stats_window_size=stats_window_size,
            tensorboard_log=tensorboard_log,
            verbose=verbose,
            device=device,
            support_multi_env=True,
            seed=seed,
            use_sde=use_sde,
            sde_support=False,
        )
        self.tau, self.target_update_interval, self.max_grad_norm = tau, target_update_interval, max_grad_norm
        self.exploration_fraction, self.exploration_bonus = exploration_fraction, exploration_bonus
        self.exploration_initial_eps, self.exploration_final_eps = (
            exploration_initial_eps,
            exploration_final_eps,
        )
        self.depth, self.beam_width, self.trust = depth, beam_width, trust
        self.replan_every, self.replay_ratio = replan_every, replay_ratio  # type: ignore[assignment]
        if _init_setup_model:
            self.dynamics, self.outcome, self.action_grid = dynamics, outcome, action_grid
            self._mark_as_new()
            self._setup_model()

    def _setup_model(self) -> None:
        for name in ("exploration_fraction", "exploration_initial_eps"):
            check_number(name, getattr(self, name), 1)
        if self.exploration_final_eps is not None:
            check_number("exploration_final_eps", self.exploration_final_eps, 1)
        check_count("target_update_interval", self.target_update_interval)
        if self.tau is not None:
            check_number("tau", self.tau, 1, positive=True)
        if self.n_steps is None:
            self.n_steps = self._updater_class.usual_n_steps
        super()._setup_model()
        self.q_net, self.q_net_target = self.policy.q_net, self.policy.q_net_target
        self._on_step()

    def _on_step(self) -> None:
        progress, fraction = 1 - self._current_progress_remaining, self.exploration_fraction
        left = 1 - progress / fraction if progress < fraction else 0.0
        if (final := self.exploration_final_eps) is None:
            final = max(0.05 / (1 + self._n_updates / 12_000), 0.01)
        self.exploration_rate = left * self.exploration_initial_eps + (1 - left) * final

    @checks_keywords
    def learn(
        self,
        total_timesteps: int = 10_000,
        callback: MaybeCallback = None,
        log_interval: int | None = 4,
        tb_log_name: str = "TreeGenDQN",
        reset_num_timesteps: bool = True,
        progress_bar: bool = False,
    ) -> Self:
        """Take ``total_timesteps`` env steps, learn from them, and return the agent."""
        return super().learn(
            total_timesteps, callback, log_interval, tb_log_name, reset_num_timesteps, progress_bar
        )

    def train(self, gradient_steps: int, batch_size: int = 32) -> None:
        """Measure trust on the new steps, fit the model, and fit Q to targets searched through it."""
        self._learn_from_replay(gradient_steps, batch_size)

    def _critic(self, updates: int) -> Critic:
        interval = self.target_update_interval
        due = (self._n_updates % interval + updates) // interval
        share = 1 - (1 - self.tau) ** due if self.tau else self._slow_share(due * interval)
        return Critic("train/loss", self.n_steps, 1.0, share)

    def _sample_action(
        self, learning_starts: int, action_noise: ActionNoise | None = None, n_envs: int = 1
    ) -> tuple[np.ndarray, np.ndarray]:
        branches = self._branches(self.exploration_rate, self.policy.chooser(deterministic=True))
        actions = self.policy.actions.to_actions(branches)
        return actions, actions

    def dump_logs(self) -> None:
        self.logger.record("rollout/exploration_rate", self.exploration_rate)
        self._record_model()
        super().dump_logs()

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), "q_net", "q_net_target"]
