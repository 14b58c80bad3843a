"""What the Q-network is trained towards."""

import math
from typing import Any, NamedTuple

import numpy as np

from sb3_treegen.common.chance import likely_outcomes
from sb3_treegen.common.model_training import ModelTrainer
from sb3_treegen.common.policies import TreePolicy
from sb3_treegen.common.q_policy import QPolicy
from sb3_treegen.dynamics import Steps
from sb3_treegen.nets import Regression
from sb3_treegen.search import Roots, Rule
from sb3_treegen.spaces import only_legal

WIDENING = 0.7
_NEGLIGIBLE = 0.01  # a path is not followed past the level that counts this little


class Runs(NamedTuple):
    """``N`` real sequences, whose first ``n_steps`` transitions each lead to an *outcome*.

    :param steps: ``L * N``, all first steps and then all second ones. A short sequence repeats its last.
    :param valid: ``[L, N]``, which are no repeats.
    :param outcomes: ``[N, S]``
    :param returns: ``[N]``, what is earned up to the outcome, as ``discounts`` is what the outcome counts.
    :param reach: The largest size that any return can have. A value beyond it has diverged.
    :param legal: ``[N, A]``, the actions at the outcome, or None for all.
    :param quantiles: ``[N, M, S]``, the noise that draws categories at each of ``M`` steps, or None for none.
    """

    steps: Steps
    valid: np.ndarray
    n_steps: int
    outcomes: Any
    returns: np.ndarray
    discounts: np.ndarray
    reach: float
    legal: np.ndarray | None
    quantiles: np.ndarray | None = None


def target_rule(rule: Rule) -> Rule:
    if rule.depth == 1 or rule.trust < _NEGLIGIBLE:
        return rule._replace(depth=1, trust=0.0, caution=None)
    useful = 1 + math.log(_NEGLIGIBLE) / math.log(rule.trust) if rule.trust < 1 else math.inf
    return rule._replace(depth=int(min(rule.depth, useful)), greedy=True)


def q_targets(policy: QPolicy, runs: Runs, rule: Rule) -> Regression:
    """Targets for every action of the first states, by a :func:`target_rule`.

    The action taken leads to its real outcome, and counts in full. The others lead to imagined outcomes, and
    count as far as the model is trusted. From each outcome the search follows Q through the model.

    Every imagined step is moved by the error that the model made on the matching real step. A path that takes
    the real actions therefore retraces the real states, and any other meets the same noise, where the
    model's own mean outcomes would be too tame.

    Where actions are nearly equal, the highest of their values is mostly the largest error, which adds up to
    a reward for doing nothing. So each target is lowered by a share of its action's gap to the best, which
    keeps the best action and its value as they are (advantage learning).
    """
    (real, _, n_steps, outcomes, returns, discounts, reach, legal, _), model = runs, policy.model
    count = len(returns)
    states = real.states[:count]
    taken = real.actions[:count, None] == np.arange(model.n_actions)
    if rule.depth == 1:
        targets = taken * (returns + discounts * _values(policy, rule, Roots(outcomes, legal)))[:, None]
    else:
        noise = _noise(policy, runs, n_steps + rule.depth - 1)
        children, rewards, continues, masks = model.step_all(states, noise[:, 0])
        rewards = np.where(taken, returns[:, None], rewards)
        continues = np.where(taken, discounts[:, None], rule.gamma * continues)
        children = np.where(taken[..., None], outcomes[:, None], children)
        children = np.where(continues[..., None] > 0, children, states[:, None])  # step nothing past its end
        noise = np.where(taken[..., None, None], noise[:, None, n_steps:], noise[:, None, 1 : rule.depth])
        if legal is not None:
            masks = np.where(taken[..., None], legal[:, None], True if masks is None else masks)
        roots = Roots(*(x if x is None else x.reshape(-1, *x.shape[2:]) for x in (children, masks, noise)))
        targets = rewards + continues * _values(policy, rule, roots).reshape(taken.shape)
    targets = targets.clip(-reach, reach)
    if not policy.masked:  # a buffer does not tell which of a first state's actions were legal
        q = policy.q_net_target.infer(states)
        targets = targets - WIDENING * (np.amax(q, 1)[:, None] - q)
    weights = taken + ~taken * rule.trust
    if rule.caution is not None:
        weights = weights / (1 + ~taken * rule.caution * np.exp(model.doubts(states).clip(None, 20)))
    return Regression(states, *(np.asarray(x, dtype=np.float32) for x in (targets, weights)))


def _noise(policy: QPolicy, runs: Runs, length: int) -> np.ndarray:
    """``[N, length, S]``, with no error past the end of a sequence."""
    states, valid = runs.steps.states, runs.valid
    noise = np.zeros((valid.shape[1], length, states.shape[1]), np.float32)
    errors = policy.model.errors(runs.steps).reshape(*valid.shape, -1)
    noise[:, : len(valid)] = (errors * valid[..., None]).swapaxes(0, 1)
    return noise if runs.quantiles is None else noise + runs.quantiles


def corrections(
    policy: TreePolicy, trainer: ModelTrainer, real: Steps, legal_after: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """How much Q would change by looking one step ahead: on the real outcomes, and on the model's."""
    gamma, count, q_net = policy.rule.gamma, len(real.states), policy.q_net
    imagined = likely_outcomes(policy.model, real.states, real.actions)
    values = q_net.infer(np.concatenate([real.states, real.next_states, imagined.children]))
    q = values[np.arange(count), real.actions]
    after_real = only_legal(values[count : 2 * count], legal_after).max(1)
    after_imagined = only_legal(values[2 * count :], imagined.masks).max(1)
    claimed = (imagined.rewards + gamma * imagined.continues * after_imagined).reshape(count, -1).mean(1)
    return trainer.earned(real) + gamma * ~real.terminations * after_real - q, claimed - q


def _values(policy: QPolicy, rule: Rule, roots: Roots) -> np.ndarray:
    return np.amax(policy.search(roots, rule, policy.q_net_target).action_values, 1)
