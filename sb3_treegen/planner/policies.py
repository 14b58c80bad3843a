"""Planner's policy: the search proposes, and rollouts of the agent's own policy judge."""

from typing import Any

import numpy as np
from stable_baselines3.common.base_class import BaseAlgorithm

from sb3_treegen.checks import check_count
from sb3_treegen.common.policies import TreePolicy
from sb3_treegen.planner.critic import AgentCritic, Normalizer
from sb3_treegen.planner.rollouts import Rollouts, roll_out
from sb3_treegen.search import Roots, Rule, SearchResult
from sb3_treegen.search.beam import beam
from sb3_treegen.spaces import ActionGrid

_PROPOSALS = 16  # of the search's paths, for each root
_LEAST_GAIN = 2e-4  # as a share of the largest return among a root's rollouts
_RETRIALS, _STANDARD_ERRORS = 32, 2.0


class PlannerPolicy(TreePolicy):
    """Takes the agent's action, unless another opening proves better with the agent playing on from it.

    A search that maximizes a critic finds the critic's errors. So an opening must gain twice over: in the
    rewards of its rollout, which owe nothing to the critic, and in those with the critic's value of the last
    state, so that it does not buy them with what comes after.

    :ivar errors: ``[N, S]``, those of a fitted model on runs of transitions that it was not trained on.
    :ivar misses: ``[N]``, on which of them it named the wrong Discrete observation.
    """

    keeps_leaves = True
    q_net: AgentCritic

    def __init__(
        self, agent: BaseAlgorithm, normalizer: Normalizer, action_grid: ActionGrid, **settings: Any
    ) -> None:
        if action_grid is not None and hasattr(agent, "action_grid"):
            raise ValueError(f"A {type(agent).__name__} has its own action_grid, which a Planner keeps.")
        statistics, needs_masks = normalizer.observations, getattr(agent.policy, "needs_masks", False)
        super().__init__(
            agent.observation_space,
            agent.action_space,
            normalization=(statistics, normalizer.epsilon) if statistics else None,
            action_grid=getattr(agent, "action_grid", action_grid),
            masked=needs_masks or "Maskable" in type(agent.policy.__dict__.get("action_dist")).__name__,
        )
        self.needs_masks = needs_masks  # a MaskablePPO acts without them too
        self.q_net = AgentCritic(agent, normalizer, self.scales, self.actions)
        self.errors, self.misses = np.zeros((0, self.codec.size), np.float32), np.zeros(0, bool)
        self.configure(gamma=agent.gamma, **settings)  # type: ignore[attr-defined]

    def configure(self, rollout_steps: int, **search_settings: Any) -> None:
        rollout_steps = check_count("rollout_steps", rollout_steps, 0)
        self.set_search(**{**self.search_settings, **search_settings, "trust": 1.0})
        self.rollout_steps = rollout_steps

    def best(self, roots: Roots, rule: Rule) -> SearchResult:
        if not self.knows_dynamics and not len(self.errors):
            raise ValueError("Planner has no model yet. Give it dynamics=, or call fit() or fit_offline().")
        if rule.depth == 1 or not self.rollout_steps:
            return super().best(roots, rule)
        agent = super().best(roots, rule._replace(depth=1))
        openings, own = self._openings(roots, rule, agent), agent.actions[:, 0]
        rollouts = self._play(roots.states, openings, rule, rule.depth + self.rollout_steps)

        rows = np.arange(len(own))
        gains = np.minimum(*(x - x[rows, own, None] for x in (rollouts.earned, rollouts.expected)))
        least = _LEAST_GAIN * np.abs(rollouts.earned).max(1)
        chosen = np.where(gains.max(1) > least, gains.argmax(1), own)
        if not self.knows_dynamics and len(doubted := (chosen != own).nonzero()[0]):
            pairs = openings[doubted[:, None], np.column_stack([chosen, own])[doubted]]
            refuted = doubted[self._sure_gains(roots.states[doubted], pairs, rule) <= least[doubted]]
            chosen[refuted] = own[refuted]

        values = np.where(
            agent.action_values > -np.inf, rollouts.expected[:, : self.actions.n_branches], -np.inf
        )
        paths = rollouts.paths[rows, chosen]
        values[rows, paths[:, 0]] = rollouts.expected[rows, chosen]
        return SearchResult(values, paths)

    def _openings(self, roots: Roots, rule: Rule, agent: SearchResult) -> np.ndarray:
        """``[N, A + _PROPOSALS, D]``: each single action, then the search's best paths, padded with -1.

        The agent's own action stands in for a forbidden action and for a missing path.
        """
        leaves = self.search(roots, rule._replace(keep_leaves=True), self.q_net).leaves
        assert leaves
        count, n_actions = agent.action_values.shape
        openings = np.full((count, n_actions + _PROPOSALS, rule.depth), -1)
        openings[:, :, 0] = agent.actions
        openings[:, :n_actions, 0] = np.where(agent.action_values > -np.inf, range(n_actions), agent.actions)
        scores, paths = leaves.scores().max(1), leaves.paths.astype(np.int32)
        for root, own in enumerate(
            np.split(np.arange(len(scores)), leaves.roots.searchsorted(range(1, count)))
        ):
            kept = (
                own[beam(scores[own], paths[own], _PROPOSALS)[:_PROPOSALS]] if len(own) > _PROPOSALS else own
            )
            openings[root, n_actions : n_actions + len(kept), :-1] = paths[kept]
        return openings

    def _play(
        self,
        states: np.ndarray,
        openings: np.ndarray,
        rule: Rule,
        steps: int,
        noise: np.ndarray | None = None,
    ) -> Rollouts:
        """The rollouts of ``openings [N, C, D]`` from ``states [N, S]``, with ``[N, C]`` for their axis."""
        starts, flat = states.repeat(openings.shape[1], 0), openings.reshape(-1, rule.depth)
        rollouts = roll_out(self.model, self.q_net, rule.gamma, starts, flat, steps, noise)
        return Rollouts(*(x.reshape(openings.shape[:2] + x.shape[1:]) for x in rollouts))

    def _sure_gains(self, states: np.ndarray, pairs: np.ndarray, rule: Rule) -> np.ndarray:
        """``[N]``, how much the first of ``pairs [N, 2, D]`` gains at least, under the model's own errors.

        No noise stands for a wrong Discrete observation, so the rollouts stop where one is as likely as not.
        """
        steps = rule.depth + self.rollout_steps
        if self.misses.any():
            steps = int(((1 - self.misses.mean()) ** np.arange(1, steps + 1) > 0.5).sum())
        if not steps:
            return np.zeros(len(states))
        # Each retrial suffers one stretch of the errors, in their order.
        starts = np.arange(_RETRIALS) * len(self.errors) // _RETRIALS
        noise = self.errors[(np.arange(steps)[:, None] + starts) % len(self.errors)]
        _, *returns = self._play(states, pairs.repeat(_RETRIALS, 1), rule, steps, noise)
        gains = np.subtract(*np.split(np.array(returns), 2, axis=2))
        return (gains.mean(2) - _STANDARD_ERRORS * gains.std(2, ddof=1) / np.sqrt(_RETRIALS)).min(0)
