"""Gymnasium's spaces to and from scaled vectors and branch numbers."""

from sb3_treegen.spaces.actions import ActionCodec
from sb3_treegen.spaces.observations import ObservationCodec
from sb3_treegen.spaces.scales import REWARD_SIZE, STATE_RADIUS, Scales
from sb3_treegen.spaces.statistics import Statistics, Summary

__all__ = [
    "REWARD_SIZE",
    "STATE_RADIUS",
    "ActionCodec",
    "ObservationCodec",
    "Scales",
    "Statistics",
    "Summary",
]
