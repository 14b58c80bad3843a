"""An advantage actor-critic whose policy is a searched tree."""

from typing import Any, ClassVar, Self

import numpy as np
import torch as th
from stable_baselines3.common.buffers import RolloutBuffer
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.type_aliases import GymEnv, MaybeCallback, Schedule
from stable_baselines3.common.utils import explained_variance
from stable_baselines3.common.vec_env import VecEnv

from sb3_treegen.a2c.gradient import Draws, set_policy_gradient
from sb3_treegen.a2c.policies import CnnPolicy, MlpPolicy, TreeGenA2CPolicy
from sb3_treegen.checks import check_count, check_number, checks_keywords
from sb3_treegen.common.arguments import policy_and_env
from sb3_treegen.common.policies import Trust
from sb3_treegen.common.tree_algorithm import Critic, TreeAlgorithm
from sb3_treegen.dynamics import Function
from sb3_treegen.nets import Descent, one_thread
from sb3_treegen.search import Roots, Rule, SearchResult
from sb3_treegen.spaces import ActionGrid, only_legal

_ACTOR_RATE = 0.25  # against the critic's
_USUAL_VF_COEF = 0.5


class TreeGenA2C(TreeAlgorithm, OnPolicyAlgorithm):  # type: ignore[misc]
    """A2C with tree generation: a first action's logit is a soft maximum over the futures that it leads to.

    :param policy: ``"MlpPolicy"``, ``"CnnPolicy"`` for images, ``"MultiInputPolicy"`` for a Dict, or a
        policy class. It can be left out, with the env in its place.
    :param env: An env, a ``VecEnv`` or a registered name.
    :param learning_rate: The critic's, as a number or an SB3 schedule. The actor's is a quarter of that, and
        the model's three times. None falls as in :class:`TreeGenDQN`.
    :param n_steps: Steps of each env in a rollout, which makes one gradient step of the actor.
    :param gamma: The discount factor.
    :param gae_lambda: The λ of the advantages.
    :param ent_coef: The weight of the entropy in the actor's loss.
    :param vf_coef: The critic has an optimizer of its own, so this scales its learning rate, by
        ``vf_coef / 0.5``.
    :param max_grad_norm: Clip each network's gradient to this norm, or None not to.
    :param rms_prop_eps: RMSProp's epsilon.
    :param use_rms_prop: Train the actor with RMSProp, unless ``policy_kwargs`` names an optimizer.
    :param use_sde: Must be False, since the actions are discrete.
    :param sde_sample_freq: Must be -1, for the same reason.
    :param rollout_buffer_class: A subclass of ``RolloutBuffer``.
    :param rollout_buffer_kwargs: Further arguments for it.
    :param normalize_advantage: Standardize the advantages of each rollout.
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
    :param replan_every: Actions taken from one plan, at most ``depth``. Only the first is drawn.
    :param dynamics: ``f(obs, actions) -> (next_obs, rewards, terminated[, next_masks])``, or its import
        path, in place of the learned model.
    :param outcome: ``g(obs, actions, next_obs) -> (rewards, terminated)``, or its import path, where only
        that is known.
    :param action_grid: For Box actions, how many evenly spaced values each dimension takes; None is 3. Or
        a list of the actions to choose among, for a MultiDiscrete or MultiBinary too.
    :param replay_ratio: Updates of the model and the critic for each transition. More take longer, and need
        fewer env steps. None is 1, or 0.25 for a ``CnnPolicy``.
    :param exploration_bonus: What a wholly new state earns at first, in typical rewards. For Discrete
        observations the agent walks to untried actions instead. 0 switches off either.
    :param buffer_size: Transitions kept to train the model and the critic. None is 1,000,000, or as many as
        fit in 4 GB.
    :param learning_starts: Transitions in that buffer before they train. An untrained agent acts at random
        until then.
    :param batch_size: Transitions in one gradient step of the critic. The model's have twice as many.
    """

    policy_aliases: ClassVar[dict[str, type[BasePolicy]]] = {
        "MlpPolicy": MlpPolicy,
        "CnnPolicy": CnnPolicy,
        "MultiInputPolicy": MlpPolicy,
    }
    policy: TreeGenA2CPolicy  # type: ignore[assignment]
    exploration_rate = 0.0  # the policy draws its own actions

    @checks_keywords
    def __init__(
        self,
        policy: str | type[TreeGenA2CPolicy] | GymEnv | None = None,
        env: GymEnv | str | None = None,
        learning_rate: float | Schedule | None = None,
        n_steps: int = 8,
        gamma: float = 0.99,
        gae_lambda: float = 0.8,
        ent_coef: float = 0.0,
        vf_coef: float = _USUAL_VF_COEF,
        max_grad_norm: float | None = None,
        rms_prop_eps: float = 1e-5,
        use_rms_prop: bool = False,
        use_sde: bool = False,
        sde_sample_freq: int = -1,
        rollout_buffer_class: type[RolloutBuffer] | None = None,
        rollout_buffer_kwargs: dict[str, Any] | None = None,
        normalize_advantage: bool = False,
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
        buffer_size: int | None = None,
        learning_starts: int = 100,
        batch_size: int = 32,
        _init_setup_model: bool = True,
    ) -> None:
        if use_sde or sde_sample_freq != -1:
            raise ValueError(
                "use_sde and sde_sample_freq are for continuous actions, and these are discrete."
            )
        policy_class, made_env = policy_and_env(policy, env, action_grid, needs_env=_init_setup_model)
        super().__init__(
            policy_class,
            made_env,
            learning_rate,  # type: ignore[arg-type]
            n_steps,
            gamma,
            gae_lambda,
            ent_coef,
            vf_coef,
            max_grad_norm,  # type: ignore[arg-type]
            use_sde,
            sde_sample_freq,
            rollout_buffer_class=rollout_buffer_class,
            rollout_buffer_kwargs=rollout_buffer_kwargs,
            stats_window_size=stats_window_size,
            tensorboard_log=tensorboard_log,
            policy_kwargs=policy_kwargs,
            verbose=verbose,
            seed=seed,
            device=device,
            _init_setup_model=False,
        )
        self.use_rms_prop, self.rms_prop_eps = use_rms_prop, rms_prop_eps
        self.normalize_advantage, self.exploration_bonus = normalize_advantage, exploration_bonus
        self.depth, self.beam_width, self.trust, self.replan_every = depth, beam_width, trust, replan_every
        self.buffer_size, self.learning_starts = buffer_size, learning_starts  # type: ignore[assignment]
        self.batch_size, self.replay_ratio = batch_size, replay_ratio  # type: ignore[assignment]
        if _init_setup_model:
            self.dynamics, self.outcome, self.action_grid = dynamics, outcome, action_grid
            self._mark_as_new()
            self._setup_model()

    def _setup_model(self) -> None:
        self._check_replay_settings()
        self.n_steps = check_count("n_steps", self.n_steps)
        check_number("gae_lambda", self.gae_lambda, 1)
        for name in ("ent_coef", "vf_coef", "rms_prop_eps"):
            check_number(name, getattr(self, name))
        super()._setup_model()
        policy = self.policy
        if self.use_rms_prop and "optimizer_class" not in self.policy_kwargs:
            policy.actor_optimizer = th.optim.RMSprop(policy.actor.parameters(), 0.0, eps=self.rms_prop_eps)
        self.replay_buffer = self._make_replay(self.buffer_size)
        self._draws: list[Draws] = []

    @checks_keywords
    def learn(
        self,
        total_timesteps: int = 10_000,
        callback: MaybeCallback = None,
        log_interval: int | None = 25,
        tb_log_name: str = "TreeGenA2C",
        reset_num_timesteps: bool = True,
        progress_bar: bool = False,
    ) -> Self:
        """Take whole rollouts up to ``total_timesteps`` env steps, learn from them, and return the agent."""
        return super().learn(
            total_timesteps,
            callback,
            log_interval,  # type: ignore[arg-type]
            tb_log_name,
            reset_num_timesteps,
            progress_bar,
        )

    def collect_rollouts(
        self, env: VecEnv, callback: BaseCallback, rollout_buffer: RolloutBuffer, n_rollout_steps: int
    ) -> bool:
        """As in SB3, with rewards and values in the networks' units. Steps go to the replay buffer too."""
        if (
            self._n_updates
            and self._has_enough_data
            and not self.model_trainer.has_absorbed(self.replay_buffer)
        ):
            self._take_in_fresh_transitions()  # the advantages need a loaded buffer's visit counts
        rollout_buffer.reset()
        self._draws = []
        callback.on_rollout_start()
        for n_steps in range(n_rollout_steps):
            observations: Any = self._last_obs
            episode_starts, legal = self._last_episode_starts, self._raw_env.legal
            branches, log_probs = self._draw(n_steps)
            actions = clipped_actions = self.policy.actions.to_actions(branches)
            callback.update_locals(locals())
            dones, continue_training = self._take_step(env, clipped_actions, callback)
            self._last_episode_starts = dones
            self._count_episodes(int(np.count_nonzero(dones)), None)
            if not continue_training:
                return False
            rewards, values, next_values = self._appraise(legal, dones)
            assert episode_starts is not None
            rollout_buffer.add(observations, actions, rewards, episode_starts, values, log_probs)
        rollout_buffer.compute_returns_and_advantage(next_values, dones)
        callback.update_locals(locals())
        callback.on_rollout_end()
        return True

    def _draw(self, step: int) -> tuple[np.ndarray, th.Tensor]:
        """Each env's branch, and its log-probability, which is 0 where the actor did not draw it."""
        log_probs = np.zeros(self.n_envs)

        def choose(roots: Roots, rule: Rule, envs: np.ndarray) -> SearchResult:
            result, trees, log_probs[envs] = self.policy.decide(roots, rule, self._rng)
            self._draws.append(Draws(trees, result.actions[:, 0], step * self.n_envs + envs))
            return result

        return self._branches(self.exploration_rate, choose), th.from_numpy(log_probs)

    def _appraise(
        self, legal: np.ndarray | None, dones: np.ndarray
    ) -> tuple[np.ndarray, th.Tensor, th.Tensor]:
        """The last step's rewards, and the values before and after it. A time limit pays the value after."""
        trainer, replay, latest = self.model_trainer, self.replay_buffer, self.replay_buffer.latest(1)
        real, legal_after = trainer.steps(replay, latest), trainer.legal_after(replay, latest)
        values = self.policy.q_net.infer(np.concatenate([real.states, real.next_states]))
        before = only_legal(values[: len(dones)], legal).max(1)
        after = only_legal(values[len(dones) :], legal_after).max(1)
        rewards = trainer.earned(real) + self.gamma * after * (dones & ~real.terminations)
        return rewards, th.from_numpy(before), th.from_numpy(after)

    def train(self) -> None:
        """One step of the actor on the rollout, then updates of the model and the critic from replay."""
        if self._draws and self._n_updates:
            with one_thread():
                self._update_actor()
        self._draws = []
        if self._has_enough_data and (due := self._updates_due(self.n_steps * self.n_envs)):
            self._learn_from_replay(due, self.batch_size)

    def _update_actor(self) -> None:
        rollout, policy = self.rollout_buffer, self.policy
        advantages = rollout.advantages.ravel()
        if self.normalize_advantage:
            advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-8)
        policy_loss, entropy_loss = set_policy_gradient(policy.actor, self._draws, advantages, self.ent_coef)
        learning_rate = _ACTOR_RATE * self.lr_schedule(self._current_progress_remaining)
        Descent(policy.actor_optimizer, learning_rate, self.max_grad_norm).step()

        self.logger.record_mean("train/policy_loss", policy_loss)
        self.logger.record_mean("train/entropy_loss", entropy_loss)
        self.logger.record("train/sharpness", policy.actor.log_sharpness.exp().item())
        self.logger.record(
            "train/explained_variance", explained_variance(rollout.values.ravel(), rollout.returns.ravel())
        )

    def _critic(self, updates: int) -> Critic:
        n_steps = self.model_trainer.usual_n_steps
        return Critic("train/value_loss", n_steps, self.vf_coef / _USUAL_VF_COEF, self._slow_share(updates))

    def dump_logs(self, iteration: int = 0) -> None:
        self._record_model()
        super().dump_logs(iteration)

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), "_draws"]

    def _get_torch_save_params(self) -> tuple[list[str], list[str]]:
        state_dicts, variables = super()._get_torch_save_params()
        return [*state_dicts, "policy.actor_optimizer"], variables
