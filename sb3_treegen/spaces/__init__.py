"""Gymnasium's spaces to and from scaled vectors and branch numbers."""

from sb3_treegen.spaces.actions import ActionCodec, ActionGrid, only_legal
from sb3_treegen.spaces.images import ImageExtractor, is_picture
from sb3_treegen.spaces.normalized import Moments, Normalization, Normalized
from sb3_treegen.spaces.observations import ObservationCodec, Observations
from sb3_treegen.spaces.scales import REWARD_SIZE, STATE_RADIUS, Scales
from sb3_treegen.spaces.statistics import Statistics, Summary

__all__ = [
    "REWARD_SIZE",
    "STATE_RADIUS",
    "ActionCodec",
    "ActionGrid",
    "ImageExtractor",
    "Moments",
    "Normalization",
    "Normalized",
    "ObservationCodec",
    "Observations",
    "Scales",
    "Statistics",
    "Summary",
    "is_picture",
    "only_legal",
]
