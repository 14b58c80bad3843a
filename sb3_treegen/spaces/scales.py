"""An env's own units to and from those that the networks work in."""

import numpy as np

from sb3_treegen.compiling import jit
from sb3_treegen.nets import HostArrays
from sb3_treegen.spaces.observations import ObservationCodec
from sb3_treegen.spaces.statistics import Summary

# A typical reward in the networks' units. Values are sums of many rewards, and come out near 1.
REWARD_SIZE = 0.1
# The range seen of each number in an observation is mapped to twice this width, about its mean.
STATE_RADIUS = 3.0
_ZOOM = 3.0  # and to as many times more, where a few wild values would squeeze all the others
_ROUNDING = 1e-6  # of a state in float32


class Scales(HostArrays):
    """Turns observations into states, which are centred on 0, and gives rewards a unit.

    The scales come from the data and not from the space's bounds, which are often infinite or far too wide.
    """

    saved = ("centre", "spread", "reward_unit")

    def __init__(self, codec: ObservationCodec) -> None:
        super().__init__()
        self.codec = codec
        self.centre, self.spread, self.reward_unit = np.zeros(codec.size), np.ones(codec.size), np.ones(())

    def fit(self, vectors: Summary, rewards: Summary) -> None:
        """Take new scales from the statistics of observation vectors and of rewards."""
        whole = (vectors.high - vectors.low) / (2 * STATE_RADIUS)
        self.centre = np.where(self.codec.continuous, vectors.mean, 0.0)
        self.spread = np.where(
            self.codec.continuous & (whole > 0), vectors.deviation.clip(whole / _ZOOM, whole), 1.0
        )
        self.fit_reward_unit(rewards)

    def fit_reward_unit(self, rewards: Summary) -> None:
        largest = max(-rewards.low.item(), rewards.high.item())  # sets the unit where rewards are sparse
        self.reward_unit.fill(max(rewards.rms.item() / REWARD_SIZE, largest) or 1.0)

    def to_vectors(self, rows: np.ndarray) -> np.ndarray:
        return self.codec.to_vectors(rows)

    def standardize(self, vectors: np.ndarray) -> np.ndarray:
        """``[N, S]`` in float32."""
        return _standardized(np.array(vectors, np.float64, order="C"), self.centre, self.spread)

    def to_states(self, rows: np.ndarray) -> np.ndarray:
        """``[N, S]`` in float32, for ``N`` rows of observations."""
        return self.standardize(self.codec.to_vectors(rows))

    def to_rows(self, states: np.ndarray) -> np.ndarray:
        """The rows of ``states [..., S]``."""
        flat = np.array(states, np.float32, order="C").reshape(-1, len(self.centre))
        vectors = _restored(flat, self.centre, self.spread, self.codec.vector_bounds)
        return self.codec.to_rows(vectors.reshape(states.shape))


@jit(error_model="numpy")
def _standardized(vectors: np.ndarray, centre: np.ndarray, spread: np.ndarray) -> np.ndarray:
    states = np.empty(vectors.shape, np.float32)
    for row in range(len(vectors)):
        for i in range(len(centre)):
            states[row, i] = (vectors[row, i] - centre[i]) / spread[i]
    return states


@jit(error_model="numpy")
def _restored(states: np.ndarray, centre: np.ndarray, spread: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """Rounding moves no number off zero, which fills a stack of frames, or out of its bounds."""
    vectors = np.empty(states.shape)
    for row in range(len(states)):
        for i in range(len(centre)):
            number = states[row, i] * spread[i] + centre[i]
            rounding = _ROUNDING * spread[i] * (1 + abs(states[row, i]))
            meant = 0.0 if abs(number) <= rounding else min(max(number, bounds[0, i]), bounds[1, i])
            vectors[row, i] = meant if abs(number - meant) <= rounding else number
    return vectors
