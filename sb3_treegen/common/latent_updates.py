"""Updates of an encoder of images, together with the model and the Q-network over its states."""

from functools import partial

import numpy as np
import torch as th
from torch import nn

from sb3_treegen.common.latent_policy import LatentPolicy
from sb3_treegen.common.replay import SequenceReplayBuffer
from sb3_treegen.common.targets import Runs, q_targets, target_rule
from sb3_treegen.common.updates import MODEL_BATCH, Rates, Sizes, Updater
from sb3_treegen.dynamics import collapse_penalty
from sb3_treegen.nets import Descent, Regression, to_device, to_host
from sb3_treegen.nets.arrays import each

_CONSISTENCY, _SPREAD = 0.3, 1.0  # how hard the model's loss and the penalty pull on the states, against Q's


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

    def update(
        self, replay: SequenceReplayBuffer, rng: np.random.Generator, sizes: Sizes, rates: Rates
    ) -> tuple[float, float]:
        policy = self.policy
        optimizers = (
            (self.optimizer, rates.model),
            (policy.optimizer, rates.q),
            (self.encoder_optimizer, rates.q),
        )
        descend = partial(self._descend, [Descent(*x, sizes.max_grad_norm) for x in optimizers])

        starts = rng.integers(replay.n_transitions, size=sizes.updates * sizes.batch_size * MODEL_BATCH)
        images, runs = self._encoded_runs(replay, starts, sizes.n_steps)
        for_model = policy.dynamics.regression(runs.steps, self._masks_after(replay, starts))
        for_q = q_targets(policy, runs, target_rule(policy.learning_rule))
        batches = (to_device(x, images.device).batches(sizes.updates) for x in (for_model, for_q))
        losses = th.stack(list(map(descend, images.chunk(sizes.updates), *batches, strict=True)))
        self._follow(rates)
        model_loss, q_loss = losses.mean(0).tolist()
        return model_loss, q_loss

    def _encoded_runs(
        self, replay: SequenceReplayBuffer, starts: np.ndarray, n_steps: int
    ) -> tuple[th.Tensor, Runs]:
        """The first images, and runs that keep their first steps alone, in the slow encoder's states."""
        count, (indices, valid) = len(starts), replay.sequences(starts, n_steps)
        runs = self._runs(
            replay, self.steps(replay, indices.ravel(), with_states=False), indices, valid, n_steps
        )
        later = map(replay.observations_after, indices[[0, -1]] if n_steps > 1 else indices)
        images = self.policy.q_net.tensor(np.concatenate([replay.observations_at(starts), *later]))
        states = to_host(self.policy.scales(images, slow=True))
        firsts = each(lambda x: x if x is None else x[:count], runs.steps)
        firsts = firsts._replace(states=states[:count], next_states=states[count : 2 * count])
        return images[:count], runs._replace(steps=firsts, valid=valid[:1], outcomes=states[-count:])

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
