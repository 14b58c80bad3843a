"""A tree policy over images."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor

from sb3_treegen.checks import check_count
from sb3_treegen.common.q_policy import QPolicy
from sb3_treegen.dynamics import Encoder, Function
from sb3_treegen.nets import Mlp
from sb3_treegen.search import Rule
from sb3_treegen.spaces import ImageExtractor, Normalization

LATENT_SETTINGS = "latent_dim", "normalize_images"


class LatentPolicy(QPolicy):
    """Grows its tree over states that it learns from images.

    :param latent_dim: The numbers in a state.
    """

    scales: Encoder

    def __init__(
        self,
        observation_space: spaces.Space,
        *args: Any,
        latent_dim: int = 32,
        features_extractor_class: type[BaseFeaturesExtractor] = ImageExtractor,
        **kwargs: Any,
    ) -> None:
        if not isinstance(observation_space, spaces.Box):
            raise ValueError(f"A CnnPolicy takes images, and the observation space is {observation_space}.")
        self.latent_dim = check_count("latent_dim", latent_dim)
        super().__init__(
            observation_space, *args, features_extractor_class=features_extractor_class, **kwargs
        )

    def _make_scales(self) -> Encoder:
        is_bytes = self.normalize_images and is_image_space(self.observation_space)
        return Encoder(self.make_features_extractor(), self.latent_dim, 255.0 if is_bytes else 1.0)

    def _make_net(self, net_arch: Sequence[int]) -> Mlp:
        return Mlp([self.latent_dim, *net_arch, self.actions.n_branches], self.activation_fn)

    def _make_acting_net(self) -> None:
        """A mean of past networks would lag behind the encoder."""

    @property
    def exploring_rule(self) -> Rule:
        return self.rule

    @property
    def learning_rule(self) -> Rule:
        """Unless a trust is set, Q learns from real steps alone, which has proved the faster."""
        return self.rule._replace(trust=0.0) if self.search_settings["trust"] == "auto" else self.rule

    def _known_model(self, dynamics: Function | None, outcome: Function | None) -> None:
        if dynamics is not None or outcome is not None:
            raise ValueError("dynamics and outcome take observations, and a CnnPolicy imagines none.")

    def set_normalization(self, normalization: Normalization | None) -> None:
        if normalization:
            raise ValueError("A CnnPolicy scales images itself. Give VecNormalize norm_obs=False.")
        super().set_normalization(None)

    def _imagined(self, rows: np.ndarray, states: np.ndarray, is_batch: bool) -> None:
        return None

    def _get_constructor_parameters(self) -> dict[str, Any]:
        return super()._get_constructor_parameters() | {name: getattr(self, name) for name in LATENT_SETTINGS}
