"""Observations that are images, and the default network over them."""

from math import prod

import torch as th
from gymnasium import spaces
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor, NatureCNN
from torch import nn

SMALLEST_PICTURE = 36  # pixels a side; NatureCNN's strides leave nothing of less


def is_picture(space: spaces.Space) -> bool:
    """Whether it is an image in SB3's sense, and too large to be a grid of cells."""
    return is_image_space(space) and sorted(space.shape or ())[1] >= SMALLEST_PICTURE


class ImageExtractor(BaseFeaturesExtractor):
    """SB3's ``NatureCNN`` or, under 36 pixels a side, one convolution and one dense layer.

    It takes any Box of three axes. The channels are the first or the last, whichever is shorter.

    :param features_dim: None is 512 for the first network and 128 for the second.
    """

    def __init__(self, observation_space: spaces.Space, features_dim: int | None = None) -> None:
        if not isinstance(observation_space, spaces.Box) or len(observation_space.shape) != 3:
            raise ValueError(f"An image is a Box of three axes, unlike {observation_space}.")
        shape = observation_space.shape
        channels_last = shape[2] < shape[0]
        channels, *sides = (shape[2], *shape[:2]) if channels_last else shape
        is_large = min(sides) >= SMALLEST_PICTURE
        super().__init__(observation_space, features_dim or (512 if is_large else 128))
        self._axes = (0, 3, 1, 2) if channels_last else (0, 1, 2, 3)
        self.net: nn.Module
        if is_large:
            self.net = NatureCNN(
                spaces.Box(0, 1, (channels, *sides)), self.features_dim, normalized_image=True
            )
        else:
            kernel = min(3, *sides)
            self.net = nn.Sequential(
                nn.Conv2d(channels, 16, kernel),
                nn.ReLU(inplace=True),
                nn.Flatten(),
                nn.Linear(16 * prod(side - kernel + 1 for side in sides), self.features_dim),
                nn.ReLU(),
            )

    def forward(self, observations: th.Tensor) -> th.Tensor:
        return self.net(observations.permute(self._axes))
