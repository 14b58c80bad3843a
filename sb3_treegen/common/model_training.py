"""Keeps the scales, the visit counts and the transition model in step with a replay buffer."""

from collections.abc import Iterator

import numpy as np

from sb3_treegen.common.novelty import Novelty
from sb3_treegen.common.policies import TreePolicy
from sb3_treegen.common.replay import SequenceReplayBuffer
from sb3_treegen.dynamics import Steps, find_fences
from sb3_treegen.nets import descend
from sb3_treegen.spaces import Statistics

_OUTGROWN = 1.25  # a range that has grown by this factor is rescaled at once


class ModelTrainer:
    """Turns replay into the networks' units, and trains a policy's model on it.

    :param bonus: What a wholly new state earns at first, in typical rewards.
    """

    def __init__(self, policy: TreePolicy, bonus: float) -> None:
        self.policy = policy
        size = policy.scales.codec.size
        self.statistics = Statistics(2 * size + 1)  # of observation vectors, their changes and rewards
        self.novelty = Novelty(size, bonus)
        self.optimizer = policy.make_optimizer(policy.dynamics)
        self._replay: SequenceReplayBuffer | None = None
        self._rescale_at, self._widest = 0, np.zeros(1)

    def has_absorbed(self, replay: SequenceReplayBuffer) -> bool:
        return replay is self._replay

    def absorb(self, replay: SequenceReplayBuffer) -> np.ndarray:
        """Take in the transitions added since the last call, or all of a new buffer.

        :return: The indices of the transitions added.
        """
        fresh, statistics, scales = replay.take_fresh(), self.statistics, self.policy.scales
        is_new, self._replay = not self.has_absorbed(replay), replay
        for batch in replay.chunks(replay.latest(replay.size()) if is_new else fresh):
            after = scales.codec.to_vectors(batch.next_observations).astype(np.float64)
            changes = after - scales.codec.to_vectors(batch.observations)
            statistics.update(np.column_stack([after, changes, batch.rewards]))
            if self.novelty.bonus:
                self.novelty.visit(scales.to_states(batch.next_observations))

        # Rescaling reads the whole buffer: hence ever longer intervals.
        extents, count = statistics.high - statistics.low, int(statistics.count)
        if is_new or count >= self._rescale_at or (extents > self._widest).any():
            self._rescale_at, self._widest = count + max(25, count // 20), extents * _OUTGROWN
            self._rescale(replay)
        self.novelty.fade(len(fresh))
        self.policy.dynamics.set_bonus(self.novelty.bonus)
        return fresh

    def _rescale(self, replay: SequenceReplayBuffer) -> None:
        """Fit the scales, and make again all that is measured in them."""
        scales, dynamics, size = self.policy.scales, self.policy.dynamics, self.policy.scales.codec.size
        vectors, changes, rewards = map(
            self.statistics.summary, (slice(size), slice(size, -1), slice(-1, None))
        )
        scales.fit(vectors, rewards)
        dynamics.fit_limits(scales, vectors, changes, rewards)

        def reached() -> Iterator[tuple[np.ndarray, np.ndarray]]:
            for batch in replay.chunks(replay.latest(replay.size())):
                yield scales.to_states(batch.next_observations), batch.terminations

        dynamics.fences[:] = find_fences(reached(), dynamics.limits[0, :size])
        self.novelty.forget()
        if self.novelty.bonus:
            for states, _ in reached():
                self.novelty.visit(states)

    def steps(self, replay: SequenceReplayBuffer, indices: np.ndarray) -> Steps:
        """The transitions at ``indices [N]``, in the networks' units."""
        scales, batch = self.policy.scales, replay.transitions(indices)
        next_states = scales.to_states(batch.next_observations)
        return Steps(
            scales.to_states(batch.observations),
            self.policy.actions.to_branches(batch.actions),
            batch.rewards / float(scales.reward_unit),
            self.novelty.of(next_states) if self.novelty.bonus else np.zeros(len(indices), np.float32),
            batch.terminations,
            next_states,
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

    def train(
        self,
        replay: SequenceReplayBuffer,
        indices: np.ndarray,
        learning_rate: float,
        max_grad_norm: float | None,
    ) -> float:
        """One gradient step on the transitions at ``indices``. Returns the loss."""
        loss = self.policy.dynamics.regress(self.steps(replay, indices), self._masks_after(replay, indices))
        descend(self.optimizer, learning_rate, max_grad_norm)
        return loss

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
