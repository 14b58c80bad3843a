"""What the algorithms with a tree policy share: acting on plans, and learning a model and Q from replay."""

from abc import abstractmethod
from typing import Any, NamedTuple, Self

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.utils import configure_logger

from sb3_treegen.checks import check_count, check_keys, check_number
from sb3_treegen.common.explorer import Explorer
from sb3_treegen.common.latent_policy import LATENT_SETTINGS, LatentPolicy
from sb3_treegen.common.latent_updates import LatentUpdater
from sb3_treegen.common.logged import Log, read_log
from sb3_treegen.common.migration import migrated_training
from sb3_treegen.common.policies import Choose
from sb3_treegen.common.q_policy import NETWORK_SETTINGS, QPolicy
from sb3_treegen.common.replay_algorithm import ReplayAlgorithm
from sb3_treegen.common.search_algorithm import SearchAlgorithm
from sb3_treegen.common.targets import corrections
from sb3_treegen.common.updates import Rates, Sizes, Updater
from sb3_treegen.nets import one_thread
from sb3_treegen.search import Roots, Rule, SearchResult
from sb3_treegen.spaces import REWARD_SIZE, only_legal

_FIRST_SHARE, _LAST_SHARE = 0.15, 0.03
_MODEL_RATE = 3  # times the Q-network's
_AT_ONCE = 8  # updates that share one search for their targets
_RECENT = 256  # transitions on which trust and the model's errors are measured at once
_OFFLINE_UPDATES = 2_000, 20_000  # the fewest and the most that a log gets by default
_OFFLINE_LOG_INTERVAL = 500
_OVERRULE_INTERVAL = 5  # steps between the searches that are compared with Q alone


class Critic(NamedTuple):
    """How Q learns in some updates.

    :param pace: Multiplies the learning rate.
    :param target_share: How far Q's slow copy moves after them all.
    """

    loss_key: str
    n_steps: int
    pace: float
    target_share: float


class TreeAlgorithm(SearchAlgorithm, ReplayAlgorithm):
    """Explores by the policy's search, and trains what that needs."""

    policy: QPolicy
    exploration_bonus: float
    max_grad_norm: float | None

    @property
    def _updater_class(self) -> type[Updater]:
        return LatentUpdater if issubclass(self.policy_class, LatentPolicy) else Updater

    def _check_replay_settings(self) -> None:
        if self.replay_ratio is None:
            self.replay_ratio = self._updater_class.usual_ratio
        super()._check_replay_settings()

    def _setup_model(self) -> None:
        default_policy = self.policy_aliases["MlpPolicy"]
        assert issubclass(default_policy, QPolicy)
        self._check_origin(default_policy)
        if self.max_grad_norm is not None:
            check_number("max_grad_norm", self.max_grad_norm, positive=True)
        is_latent = issubclass(self.policy_class, LatentPolicy)
        if self.policy_class in self.policy_aliases.values():
            check_keys("policy_kwargs", self.policy_kwargs, NETWORK_SETTINGS + LATENT_SETTINGS * is_latent)
        given, self.policy_kwargs = self.policy_kwargs, self.policy_kwargs | self._space_settings()
        super()._setup_model()  # type: ignore[safe-super]
        self.policy_kwargs = given
        self._configure_policy()
        bonus = check_number("exploration_bonus", self.exploration_bonus)
        is_table = isinstance(self.observation_space, spaces.Discrete)
        self.model_trainer = self._updater_class(self.policy, 0.0 if is_table else bonus)
        self._explorer = Explorer(
            self.policy, self.model_trainer.novelty, self.n_envs, walks=is_table and bonus > 0
        )
        if self.verbose:
            print(f"Using the {self.policy.search_form} search")

    def learn_offline(self, log: Log, gradient_steps: int | None = None) -> Self:
        """Add logged transitions to the replay buffer and train on it, with no env step. Return the agent.

        :param log: :class:`Transitions`, a dict or an ``.npz`` file with its names, or a replay buffer or its
            file. It is in the env's own units, under ``VecNormalize`` too.
        :param gradient_steps: None is one for each transition, but from 2,000 to 20,000, times
            ``replay_ratio``.
        """
        transitions, replay = read_log(log, self.policy), self.replay_buffer
        if (count := len(transitions.rewards)) > replay.buffer_size * replay.n_envs:
            raise ValueError(f"The log has {count:,} transitions, and buffer_size is too small to hold them.")
        if gradient_steps is None:
            gradient_steps = max(self._updates_due(int(np.clip(count, *_OFFLINE_UPDATES))), 1)
        gradient_steps = check_count("gradient_steps", gradient_steps)
        if not self._custom_logger:
            self._logger = configure_logger(
                self.verbose, self.tensorboard_log, f"{type(self).__name__}_offline"
            )
        if transitions.terminations.any():  # a log tells no lengths, so they are taken to differ
            self.model_trainer.novelty.length_range[:] = 0, np.inf

        # The log arrives over the first half, since trust is measured on transitions not yet trained on.
        rows, added = replay.feed(transitions), 0
        for update in range(1, gradient_steps + 1):
            while added < count and (
                added * gradient_steps < 2 * update * count or not self._has_enough_data
            ):
                added = next(rows)
            self._update_current_progress_remaining(update - 1, gradient_steps)
            self._learn_from_replay(1, self.batch_size)
            if update % _OFFLINE_LOG_INTERVAL == 0 or update == gradient_steps:
                self._record_model()
                self.logger.dump(self._n_updates)
        replay.end_sequences()
        self._current_progress_remaining = 1.0
        return self

    def _falling_learning_rate(self, progress_remaining: float) -> float:
        return max(4e-3 / (1 + self._n_updates / 1000), 4e-4)

    def _slow_share(self, updates: int) -> float:
        """How far a slow copy of Q moves in so many updates: fast while all is new, and later steadily."""
        return 1 - (1 - max(_FIRST_SHARE / (1 + self._n_updates / 1500), _LAST_SHARE)) ** updates

    def _learn_from_replay(self, gradient_steps: int, batch_size: int) -> None:
        """Measure scales, novelty and trust on the new transitions, and then make each ``Updater.update``."""
        if not self.replay_buffer.size():
            raise ValueError("There is nothing to train on: the replay buffer is empty.")
        with one_thread(torch_too=not isinstance(self.policy, LatentPolicy)):
            self._take_in_fresh_transitions()
            for done in range(0, gradient_steps, _AT_ONCE):
                self._update(min(_AT_ONCE, gradient_steps - done), batch_size)
        self.logger.record("train/n_updates", self._n_updates, exclude="tensorboard")

    def _take_in_fresh_transitions(self) -> None:
        """They measure trust now, while the model has yet to be trained on them."""
        policy, trainer, replay = self.policy, self.model_trainer, self.replay_buffer
        fresh = trainer.absorb(replay)[-_RECENT:]
        if self._n_updates and len(fresh):
            real, legal_after = trainer.steps(replay, fresh), trainer.legal_after(replay, fresh)
            policy.trust_meter.update(*corrections(policy, trainer, real, legal_after), trainer.age)

    def _update(self, updates: int, batch_size: int) -> None:
        learning_rate, critic = self.lr_schedule(self._current_progress_remaining), self._critic(updates)
        sizes = Sizes(updates, batch_size, critic.n_steps, self.max_grad_norm)
        rate, shares = float(learning_rate), (float(critic.target_share), self._slow_share(updates))
        rates = Rates(_MODEL_RATE * rate, float(critic.pace) * rate, *shares)
        model_loss, q_loss = self.model_trainer.update(self.replay_buffer, self._rng, sizes, rates)
        self._n_updates += updates
        self.logger.record_mean("train/model_loss", model_loss)
        self.logger.record_mean(critic.loss_key, q_loss)
        self.logger.record("train/learning_rate", learning_rate)

    @abstractmethod
    def _critic(self, updates: int) -> Critic:
        """How Q learns in the next ``updates``."""

    def _branches(self, exploration_rate: float, choose: Choose) -> np.ndarray:
        """``[n_envs]``, all at random until there is something to learn from."""

        def compared(roots: Roots, rule: Rule, envs: np.ndarray) -> SearchResult:
            result = choose(roots, rule, envs)
            own = only_legal(self.policy.acting_net.infer(roots.states), roots.masks).argmax(1)
            self.logger.record_mean(
                "search/overrule_rate", np.count_nonzero(result.actions[:, 0] != own) / len(own)
            )
            return result

        rate = exploration_rate if self._n_updates or self._has_enough_data else 1.0
        is_compared = self.num_timesteps // self.n_envs % _OVERRULE_INTERVAL == 0
        return self._explorer.branches(self._raw_env, rate, compared if is_compared else choose, self._rng)

    def _setup_learn(self, *args: Any, **kwargs: Any) -> tuple[int, BaseCallback]:
        self._explorer.recall(self.replay_buffer, self.replay_buffer.size())  # a log, or a loaded buffer
        return super()._setup_learn(*args, **kwargs)

    def _on_reset(self) -> None:
        for env in range(self.n_envs):
            self._explorer.start_episode(env)
        self._try_functions()

    def _on_transition(self, dones: np.ndarray) -> None:
        self._explorer.step(self.replay_buffer, dones)

    def _record_model(self) -> None:
        trainer, replay = self.model_trainer, self.replay_buffer
        self.logger.record("rollout/exploration_bonus", trainer.novelty.bonus / REWARD_SIZE)
        self.logger.record("search/form", self.policy.search_form, exclude="tensorboard")
        self.logger.record("model/trust", self.policy.rule.trust)
        if self._n_updates and replay.size():
            errors = trainer.errors_by_depth(
                replay, replay.latest(_RECENT)[-_RECENT:], self.policy.rule.depth
            )
            for depth, error in enumerate(errors, 1):
                self.logger.record(f"model/error_depth_{depth:02}", error)

    def _migrated(self, parameters: dict[str, Any]) -> dict[str, Any]:
        return migrated_training(parameters, self.policy.dynamics)

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), "_explorer"]

    def _get_torch_save_params(self) -> tuple[list[str], list[str]]:
        parts = [f"model_trainer.{name}" for name in self.model_trainer.saved]
        return ["policy", "policy.optimizer", *parts], []
