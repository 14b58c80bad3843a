"""What the Q-network is trained towards."""

import math
from typing import NamedTuple

import numpy as np

from sb3_treegen.common.model_training import ModelTrainer
from sb3_treegen.common.policies import TreePolicy
from sb3_treegen.common.q_policy import QPolicy
from sb3_treegen.common.replay import SequenceReplayBuffer
from sb3_treegen.dynamics import Steps
from sb3_treegen.search import Roots, Rule
from sb3_treegen.spaces import only_legal

_NEGLIGIBLE = 0.01  # a path is not followed past the level that counts this little


class Regression(NamedTuple):
    states: np.ndarray  # [N, S]
    targets: np.ndarray  # [N, A]
    weights: np.ndarray  # [N, A]


def q_targets(
    policy: QPolicy,
    trainer: ModelTrainer,
    replay: SequenceReplayBuffer,
    starts: np.ndarray,
    n_steps: int,
) -> Regression:
    """Targets for every action of the states at ``starts [N]``.

    The action taken leads to its real outcome, and counts in full. The others lead to imagined outcomes, and
    count as far as the model is trusted. From each outcome the search follows Q through the model.

    Every imagined step is moved by the error that the model made on the matching real step. A path that takes
    the real actions therefore retraces the real states, and any other meets the same noise, where the
    model's own mean outcomes would be too tame.
    """
    rule = _target_rule(policy.rule)
    indices, valid = replay.sequences(starts, n_steps + rule.depth - 1)
    flat, n_actions = trainer.steps(replay, indices.ravel()), policy.actions.n_branches
    real = Steps(*(x.reshape(indices.shape + x.shape[1:]) for x in flat))
    states, taken = real.states[0], (np.arange(len(starts)), real.actions[0])

    # Past its end a sequence repeats its last step, which is then paid no more.
    reward = rule.gamma ** np.arange(n_steps) @ (trainer.earned(real) * valid)[:n_steps]
    discount = rule.gamma ** valid[:n_steps].sum(0) * ~real.terminations[n_steps - 1]
    outcome, legal = real.next_states[n_steps - 1], trainer.legal_after(replay, indices[n_steps - 1])
    targets, weights = np.full((2, len(starts), n_actions), rule.trust, np.float32)
    weights[taken] = 1
    if not rule.trust:
        targets[taken] = reward + discount * _values(policy, rule, Roots(outcome, legal))
        return Regression(states, targets, weights)

    errors = (policy.model.errors(flat).reshape(real.states.shape) * valid[..., None]).swapaxes(0, 1)
    children, rewards, continues, masks = policy.model.step_all(states)
    children += errors[:, :1]
    noise = np.repeat(errors[:, None, 1 : rule.depth], n_actions, axis=1)
    children[taken], noise[taken] = outcome, errors[:, n_steps:]
    continues[taken] = discount
    if legal is not None:
        masks = np.ones((*targets.shape, n_actions), bool) if masks is None else masks
        masks[taken] = legal
    children = np.where(continues[..., None] > 0, children, states[:, None])  # step nothing past its end
    roots = Roots(
        children.reshape(targets.size, -1),
        None if masks is None else masks.reshape(targets.size, -1),
        noise.reshape(targets.size, *noise.shape[2:]),
    )
    values = _values(policy, rule, roots).reshape(targets.shape)
    targets[:] = rewards + rule.gamma * continues * values
    targets[taken] = reward + discount * values[taken]
    return Regression(states, targets, weights)


def corrections(
    policy: TreePolicy, trainer: ModelTrainer, real: Steps, legal_after: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """How much Q would change by looking one step ahead: on the real outcomes, and on the model's."""
    imagined, gamma = policy.model.step(real.states, real.actions), policy.rule.gamma
    states = np.concatenate([real.states, real.next_states, imagined.children])
    values = policy.q_net.infer(states).reshape(3, len(real.states), -1)
    q = values[0, np.arange(len(real.states)), real.actions]
    after_real = only_legal(values[1], legal_after).max(1)
    after_imagined = only_legal(values[2], imagined.masks).max(1)
    return (
        trainer.earned(real) + gamma * ~real.terminations * after_real - q,
        imagined.rewards + gamma * imagined.continues * after_imagined - q,
    )


def _target_rule(acting: Rule) -> Rule:
    if acting.depth == 1 or acting.trust < _NEGLIGIBLE:
        return acting._replace(depth=1, trust=0.0)
    useful = 1 + math.log(_NEGLIGIBLE) / math.log(acting.trust) if acting.trust < 1 else math.inf
    return acting._replace(depth=int(min(acting.depth, useful)), greedy=True)


def _values(policy: QPolicy, rule: Rule, roots: Roots) -> np.ndarray:
    return policy.search(roots, rule, policy.q_net_target).action_values.max(1)
