"""Keeps the scales, the visit counts and the transition model in step with a replay buffer."""

from collections.abc import Iterator
from typing import ClassVar

import numpy as np

from sb3_treegen.common.novelty import Novelty
from sb3_treegen.common.policies import TreePolicy
from sb3_treegen.common.replay import SequenceReplayBuffer
from sb3_treegen.dynamics import Steps, find_fences
from sb3_treegen.nets import Descent
from sb3_treegen.spaces import Statistics

_OUTGROWN = 1.25  # a range that has grown by this factor is rescaled at once
_MERE_COSTS = 30  # times smaller than a typical reward: they must not outweigh the bonus
_REWARD_KINDS = np.array([[True, True, False], [True, False, True]])  # by termination
_JUDGED = 128  # the fewest steps of each env in which a reward is looked for


class ModelTrainer:
    """Turns replay into the networks' units, and trains a policy's model on it.

    :param bonus: What a wholly new state earns at first, in typical rewards.
    """

    saved: ClassVar[tuple[str, ...]] = "optimizer", "statistics", "novelty"

    def __init__(self, policy: TreePolicy, bonus: float) -> None:
        self.policy = policy
        size = policy.scales.codec.size
        # Of observation vectors, their changes, all rewards, those that an episode outlasts, and last ones.
        self.statistics = Statistics(2 * size + 3)
        self.novelty = Novelty(size, bonus)
        self.optimizer = policy.make_optimizer(policy.dynamics.learner)
        self._replay: SequenceReplayBuffer | None = None
        self._rescale_at, self._widest = 0, np.zeros(1)

    @property
    def age(self) -> int:
        """The transitions taken in so far."""
        return int(self.statistics.counts[0])

    def has_absorbed(self, replay: SequenceReplayBuffer) -> bool:
        return replay is self._replay

    def absorb(self, replay: SequenceReplayBuffer) -> np.ndarray:
        """Take in the transitions added since the last call, or all of a new buffer.

        :return: The indices of the transitions added.
        """
        fresh, statistics = replay.take_fresh(), self.statistics
        scales, novelty = self.policy.scales, self.novelty
        is_new, self._replay = not self.has_absorbed(replay), replay
        unseen = replay.latest(replay.size()) if is_new else fresh
        for batch in replay.chunks(unseen):
            after = scales.to_vectors(batch.next_observations).astype(np.float64)
            changes = after - scales.to_vectors(batch.observations)
            rewards = np.where(_REWARD_KINDS[batch.terminations.astype(int)], batch.rewards[:, None], np.nan)
            statistics.update(np.concatenate([after, changes, rewards], 1))
            if novelty.bonus:
                novelty.visit(scales.standardize(after))

        if novelty.bonus and not novelty.is_fading:
            judged = replay.latest(max(len(unseen) // replay.n_envs, _JUDGED)).reshape(-1, replay.n_envs).T
            actions, rewards = replay.actions_and_rewards(judged.ravel())
            novelty.judge(self.policy.actions.to_branches(actions), rewards)
            is_new |= novelty.is_fading

        # Rescaling reads the whole buffer: hence ever longer intervals.
        extents, count = statistics.high - statistics.low, self.age
        if is_new or count >= self._rescale_at or (extents > self._widest).any():
            self._rescale_at, self._widest = count + max(25, count // 20), extents * _OUTGROWN
            self._rescale(replay)
        novelty.fade(len(fresh))
        self.policy.dynamics.set_bonus(novelty.bonus)
        return fresh

    def _rescale(self, replay: SequenceReplayBuffer) -> None:
        """Fit the scales, and make again all that is measured in them."""
        scales, dynamics, size = self.policy.scales, self.policy.dynamics, self.policy.scales.codec.size
        vectors, changes, rewards = map(
            self.statistics.summary, (slice(size), slice(size, -3), slice(-3, -2))
        )
        scales.fit(vectors, rewards)
        if self.novelty.bonus and not self.novelty.is_fading and rewards.low < rewards.high:
            scales.reward_unit *= _MERE_COSTS
        # A kind of step that has not been seen is taken to be like all others.
        kinds = np.where(self.statistics.counts[-2:] > 0, [-2, -1], -3)
        dynamics.fit_limits(scales, vectors, changes, self.statistics.summary(kinds))
        self._raise_fences(replay)
        self.novelty.forget()
        if self.novelty.bonus:
            for states, _ in self._reached(replay):
                self.novelty.visit(states)

    def _raise_fences(self, replay: SequenceReplayBuffer) -> None:
        dynamics = self.policy.dynamics
        dynamics.fences[:] = find_fences(self._reached(replay), dynamics.limits[0, : dynamics.size])

    def _reached(self, replay: SequenceReplayBuffer) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for batch in replay.chunks(replay.latest(replay.size())):
            yield self.policy.scales.to_states(batch.next_observations), batch.terminations

    def steps(
        self,
        replay: SequenceReplayBuffer,
        indices: np.ndarray,
        *,
        with_states: bool = True,
        paid: int | None = None,
    ) -> Steps:
        """The transitions at ``indices [N]``, in the networks' units.

        :param paid: How many of the first need their novelty, if not all.
        """
        scales, (actions, rewards) = self.policy.scales, replay.actions_and_rewards(indices)
        states = scales.to_states(replay.observations_at(indices)) if with_states else None
        novelties = np.zeros(len(indices), np.float32)
        if with_states or self.novelty.bonus:
            next_states = scales.to_states(replay.observations_after(indices))
        if self.novelty.bonus:
            novelties[:paid] = self.novelty.of(next_states[:paid])
        return Steps(
            states,
            self.policy.actions.to_branches(actions),
            rewards / float(scales.reward_unit),
            novelties,
            replay.terminations(indices),
            next_states if with_states else None,
        )

    def _masks_after(self, replay: SequenceReplayBuffer, indices: np.ndarray) -> np.ndarray | None:
        masks = replay.masks_after(indices)
        return None if masks is None else self.policy.actions.legal(masks)

    def legal_after(self, replay: SequenceReplayBuffer, indices: np.ndarray) -> np.ndarray | None:
        """``[N, A]``, or None for all. An env hides those at an episode's end, so the model's stand in."""
        legal = self._masks_after(replay, indices)
        if legal is not None and (unknown := ~legal.any(1)).any():
            steps = self.steps(replay, indices[unknown])
            predicted = self.policy.model.step(steps.states, steps.actions, with_bonus=False).masks
            legal[unknown] = True if predicted is None else predicted
        return legal

    def earned(self, steps: Steps) -> np.ndarray:
        """What the steps pay, with the bonus."""
        return steps.rewards + self.novelty.bonus * steps.novelties

    def fit(self, replay: SequenceReplayBuffer, indices: np.ndarray, steps: int, descent: Descent) -> float:
        """Train the model on those at ``indices``, in so many equal batches, and return its loss."""
        dynamics = self.policy.dynamics
        regression = dynamics.regression(self.steps(replay, indices), self._masks_after(replay, indices))
        return dynamics.learner.fit(regression, steps, descent)

    def errors_by_depth(self, replay: SequenceReplayBuffer, starts: np.ndarray, depth: int) -> list[float]:
        """The error after 1 to ``depth`` steps along real sequences, as a share of the real change.

        It is 0 for a perfect model, and 1 for one that says that nothing moves.
        """
        errors, origins = [], self.steps(replay, starts).states
        states = origins
        for indices, valid in zip(*replay.sequences(starts, depth), strict=True):
            real = self.steps(replay, indices)
            states = self.policy.model.step(
                np.where(valid[:, None], states, real.states), real.actions
            ).children
            missed, moved = (np.linalg.norm((x - real.next_states)[valid]) for x in (states, origins))
            if not moved:
                break
            errors.append(float(missed / moved))
        return errors
