"""Any trained agent's opinion of states, as action values whose best is the action that it would take."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch as th
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.policies import BaseModel
from stable_baselines3.common.running_mean_std import RunningMeanStd

from sb3_treegen.common.algorithm import normalizing_wrapper
from sb3_treegen.common.raw_policy import RawPolicy
from sb3_treegen.spaces import Scales

Reader = Callable[[np.ndarray], np.ndarray]
"""From observations in the env's own units to a number for each action."""

AGENTS = "a trained DQN, QRDQN, A2C, PPO, MaskablePPO or HaarSarsa"
_LOGIT_WORTH = 1e-3  # of a state's value; enough to rank an actor's actions, too little to pass for a return


class Normalizer(NamedTuple):
    """What a ``VecNormalize`` does, with None for the statistics that it does not apply."""

    observations: RunningMeanStd | None = None
    returns: RunningMeanStd | None = None
    epsilon: float = 0.0
    clip: float = np.inf


def normalizer_of(agent: BaseAlgorithm) -> Normalizer:
    """The agent's own statistics, not copies, so that they follow any further training."""
    wrapper = normalizing_wrapper(agent)
    if wrapper is None:
        if isinstance(agent.policy, RawPolicy) and agent.policy.normalization:
            return Normalizer(agent.policy.normalization[0], None, agent.policy.normalization[1])
        # Only a VecNormalize makes an on-policy agent keep this.
        if agent.env is None and hasattr(agent, "rollout_buffer") and agent._last_original_obs is not None:
            raise ValueError(
                "The agent was trained under VecNormalize. Load it with that env, for its statistics."
            )
        return Normalizer()
    observations = wrapper.obs_rms if wrapper.norm_obs else None
    assert not isinstance(observations, dict)
    return Normalizer(
        observations, wrapper.ret_rms if wrapper.norm_reward else None, wrapper.epsilon, wrapper.clip_obs
    )


class AgentCritic:
    """Takes the search's states, and gives values in its units."""

    def __init__(self, agent: BaseAlgorithm, normalizer: Normalizer, scales: Scales) -> None:
        self._policy: Any = agent.policy
        self._normalizer, self._scales, self._device = normalizer, scales, agent.device
        self._values = self._reader(type(agent).__name__)
        self._preferences = self._of_network(self._logits) if self._is_actor_critic else self._values

    @property
    def _is_actor_critic(self) -> bool:
        return hasattr(self._policy, "value_net") and not hasattr(self._policy, "lstm_actor")

    def _reader(self, name: str) -> Reader:
        # Parts are asked for by name, so that sb3-contrib need not be installed.
        policy = self._policy
        if hasattr(policy, "forest"):
            return lambda observations: policy.forest.values(observations) + policy.initial_value.item()
        if hasattr(policy, "quantile_net"):
            return self._of_network(lambda seen: policy.quantile_net(seen).mean(1))
        if hasattr(policy, "q_net") and not isinstance(policy, RawPolicy):
            return self._of_network(policy.q_net)
        if self._is_actor_critic:
            return self._of_network(self._actor_critic_values)
        raise ValueError(f"Planner takes {AGENTS}, not a {name}.")

    def _of_network(self, network: Callable[[th.Tensor], th.Tensor]) -> Reader:
        """A stock network sees what ``VecNormalize`` made of observations, and has learned its rewards."""
        statistics, returns, epsilon, clip = self._normalizer

        @th.no_grad()
        def read(seen: np.ndarray) -> np.ndarray:
            if self._policy.training:
                self._policy.set_training_mode(False)
            if statistics:
                seen = ((seen - statistics.mean) / np.sqrt(statistics.var + epsilon)).clip(-clip, clip)
            learned = network(th.as_tensor(seen, device=self._device)).numpy(force=True)
            return learned.astype(np.float64) * (np.sqrt(returns.var + epsilon) if returns else 1.0)

        return read

    def _logits(self, seen: th.Tensor) -> th.Tensor:
        policy = self._policy
        features = BaseModel.extract_features(policy, seen, policy.pi_features_extractor)
        return policy.action_net(policy.mlp_extractor.forward_actor(features))

    def _actor_critic_values(self, seen: th.Tensor) -> th.Tensor:
        """The state's value for the likeliest action, and a little less for the others."""
        value, logits = self._policy.predict_values(seen).double(), self._logits(seen).double()
        return value + _LOGIT_WORTH * (1 + value.abs()) * (logits - logits.amax(1, keepdim=True))

    def preferences(self, states: np.ndarray) -> np.ndarray:
        """``[N, A]``, in the order of the action values but in no unit, which spares an actor its critic."""
        return self._preferences(self._scales.to_observations(states))

    def infer(self, states: np.ndarray) -> np.ndarray:
        return self._values(self._scales.to_observations(states)) / float(self._scales.reward_unit)

    def __call__(self, states: th.Tensor) -> th.Tensor:
        return th.from_numpy(self.infer(states.numpy()))

    def compiled(self) -> None:
        return None
