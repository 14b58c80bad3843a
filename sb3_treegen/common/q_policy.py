"""A tree policy that learns its own action values."""

import copy
from collections.abc import Sequence
from typing import Any

from gymnasium import spaces
from stable_baselines3.common.torch_layers import CombinedExtractor, FlattenExtractor
from stable_baselines3.common.type_aliases import Schedule

from sb3_treegen.common.extracted import ExtractedMlp
from sb3_treegen.common.policies import TreePolicy
from sb3_treegen.nets import Mlp

NETWORK_SETTINGS = (
    "net_arch",
    "activation_fn",
    "optimizer_class",
    "optimizer_kwargs",
    "features_extractor_class",
    "features_extractor_kwargs",
)


class QPolicy(TreePolicy):
    """Adds a Q-network, and a slow copy of it for training targets."""

    q_net: Mlp

    def __init__(
        self,
        observation_space: spaces.Space,
        action_space: spaces.Space,
        lr_schedule: Schedule,
        **kwargs: Any,
    ) -> None:
        super().__init__(observation_space, action_space, **kwargs)
        if self.codec.is_dict and self.features_extractor_kwargs and "features_extractor_class" not in kwargs:
            self.features_extractor_class = CombinedExtractor  # SB3's for a Dict, which they are meant for
        self.q_net = self._make_net(self.net_arch)
        self.q_net_target, self.q_net_mean = self._slow_copy(), self._make_acting_net()
        self.optimizer = self.make_optimizer(self.q_net)

    def _slow_copy(self) -> Mlp:
        return copy.deepcopy(self.q_net, {id(self.scales): self.scales}).requires_grad_(False)

    def _make_acting_net(self) -> Mlp | None:
        return None

    def _make_net(self, net_arch: Sequence[int]) -> Mlp:
        """A network from states to one number for each action."""
        sizes = [*net_arch, self.actions.n_branches]
        if self.features_extractor_class is FlattenExtractor and not self.features_extractor_kwargs:
            return Mlp([self.codec.size, *sizes], self.activation_fn)
        return ExtractedMlp(self.make_features_extractor(), self.scales, sizes, self.activation_fn)

    def _get_constructor_parameters(self) -> dict[str, Any]:
        own = {name: getattr(self, name) for name in (*NETWORK_SETTINGS, "search_settings")}
        return {**super()._get_constructor_parameters(), **own, "lr_schedule": self._dummy_schedule}
