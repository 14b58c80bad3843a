"""Updates of an encoder of images, together with the model and the Q-network over its states."""

from functools import partial
from typing import NamedTuple

import numpy as np
import torch as th
from torch import nn

from sb3_treegen.common.latent_policy import LatentPolicy
from sb3_treegen.common.replay import SequenceReplayBuffer
from sb3_treegen.common.targets import Runs, q_targets
from sb3_treegen.common.updates import MODEL_BATCH, Rates, Sizes, Updater
from sb3_treegen.dynamics import collapse_penalty
from sb3_treegen.nets import Array, Descent, Regression, to_device, to_host
from sb3_treegen.nets.arrays import each
from sb3_treegen.search import Rule

_CONSISTENCY, _SPREAD = 0.3, 1.0  # how hard the model's loss and the penalty pull on the states, against Q's


class ImageLesson(NamedTuple):
    """Sequences with no states yet, their images before, after and at the outcome, and their first masks."""

    runs: Runs
    frames: Array
    next_masks: Array | None


class LatentUpdater(Updater):
    """The model learns the change to the slow encoder's next state, through which no gradient passes."""

    policy: LatentPolicy
    saved = *Updater.saved, "encoder_optimizer"
    usual_ratio, usual_n_steps = 0.25, 5  # an update costs far more, and the model carries a value less far

    def __init__(self, policy: LatentPolicy, bonus: float) -> None:
        super().__init__(policy, bonus)
        self.encoder_optimizer = policy.make_optimizer(policy.scales.net)

    def _raise_fences(self, replay: SequenceReplayBuffer) -> None:
        """A learned number has no threshold to find."""

    def _followers(self) -> list[tuple[nn.Module, nn.Module, str]]:
        return [*super()._followers(), (self.policy.scales.slow, self.policy.scales.net, "target")]

    def _draw(
        self, replay: SequenceReplayBuffer, rng: np.random.Generator, sizes: Sizes, rule: Rule
    ) -> ImageLesson:
        starts = rng.integers(replay.n_transitions, size=sizes.updates * sizes.batch_size * MODEL_BATCH)
        indices, valid = replay.sequences(starts, sizes.n_steps)
        steps = self.steps(replay, indices.ravel(), with_states=False)
        runs = self._runs(replay, steps, indices, valid, sizes.n_steps)
        firsts = each(lambda x: x if x is None else x[: len(starts)], steps)
        later = map(replay.observations_after, indices[[0, -1]] if sizes.n_steps > 1 else indices)
        frames = np.stack([replay.observations_at(starts), *later])
        return ImageLesson(
            runs._replace(steps=firsts, valid=valid[:1]), frames, self._masks_after(replay, starts)
        )

    def _learn(self, sizes: Sizes, lesson: ImageLesson, rule: Rule, rates: Rates) -> tuple[Array, Array]:
        policy, encoder, (runs, frames, next_masks) = self.policy, self.policy.scales, lesson
        images, count = policy.q_net.tensor(frames), len(runs.returns)
        states = to_host(encoder(images.flatten(0, 1), slow=True))
        steps = runs.steps._replace(states=states[:count], next_states=states[count : 2 * count])
        for_model = policy.dynamics.regression(steps, next_masks)
        for_q = q_targets(policy, runs._replace(steps=steps, outcomes=states[-count:]), rule)

        optimizers = self.optimizer, policy.optimizer, self.encoder_optimizer
        rates_of = rates.model, rates.q, rates.q
        descents = [Descent(*x, sizes.max_grad_norm) for x in zip(optimizers, rates_of, strict=True)]
        batches = (to_device(x, images.device).batches(sizes.updates) for x in (for_model, for_q))
        descend = partial(self._descend, descents)
        losses = list(map(descend, images[0].chunk(sizes.updates), *batches))
        self._follow(rates)
        model_loss, q_loss = th.stack(losses).mean(0)
        return model_loss, q_loss

    @th.enable_grad()
    def _descend(
        self, descents: list[Descent], images: th.Tensor, for_model: Regression, for_q: Regression
    ) -> th.Tensor:
        """Each loss pulls on the states with a gradient of fixed length, whatever its own units."""
        encoder, nets = self.policy.scales, (self.policy.dynamics.learner, self.policy.q_net)
        encoder.net.train()
        states = encoder(images)
        encoder.net.eval()
        for descent in descents:
            descent.optimizer.zero_grad()
        losses, pull = [], 0.0
        for net, (_, targets, weights), share in zip(
            nets, (for_model, for_q), (_CONSISTENCY, 1.0), strict=True
        ):
            inputs = states.detach().requires_grad_()
            losses.append(net.loss(inputs, targets, weights))
            losses[-1].backward()
            pull = pull + share * inputs.grad / (inputs.grad.norm() + 1e-12)
        ((states * pull).sum() + _SPREAD * collapse_penalty(states)).backward()
        for descent in descents:
            descent.step()
        return th.stack(losses).detach()
