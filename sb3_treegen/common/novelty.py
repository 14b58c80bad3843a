"""How new a state is, and the bonus that this earns."""

import numpy as np

from sb3_treegen.compiling import jit
from sb3_treegen.haar.encoding import Encoding, encode, unit_frame
from sb3_treegen.haar.tree import DIGITS
from sb3_treegen.nets import HostArrays
from sb3_treegen.spaces import REWARD_SIZE, STATE_RADIUS

# The range seen fills half of a key's interval, so these rounds of digits name 4 to 32 cells across it.
_FIRST_ROUND, _LAST_ROUND = 3, 6
_SLOT_DIGITS, _MIXER = 18, 0x9E3779B97F4A7C15  # of Fibonacci hashing
_FADE = 0.996  # what remains of the bonus after a step
_FADED = 2e-3
_CLEARLY = 10  # times the jitter of the costs


class Novelty(HostArrays):
    """Visit counts of the Haar basis's cells, and the bonus that a wholly new state earns.

    The bonus lasts while the rewards teach nothing of where to go. Then it is halved, and fades.
    The counts are not saved: they are made again from the replay buffer.
    """

    saved = ("remaining", "length_range")

    def __init__(self, state_size: int, bonus: float) -> None:
        super().__init__()
        self.full_bonus = bonus * REWARD_SIZE
        self._counts, self._encoding = np.zeros(2**_SLOT_DIGITS, np.float32), _encoding(state_size)
        self.remaining, self.length_range = np.ones(()), np.array([np.inf, -np.inf])

    @property
    def share(self) -> float:
        """How much of the bonus is left."""
        share = float(self.remaining)
        return share if share > _FADED else 0.0

    @property
    def bonus(self) -> float:
        """What a wholly new state earns, in the networks' units."""
        return self.full_bonus * self.share

    @property
    def is_fading(self) -> bool:
        return bool(self.remaining < 1)

    def end_episode(self, length: float) -> None:
        """Note an episode's length. NaN stands for one that is not known."""
        shortest, longest = self.length_range
        self.length_range[:] = np.fmin(shortest, length), np.fmax(longest, length)

    def judge(self, branches: np.ndarray, rewards: np.ndarray) -> None:
        """Start to fade if these steps, one env's after another's, show more than what each action costs."""
        usual = rewards
        if varies := rewards.min() < rewards.max():
            taken, places = np.unique(branches, return_inverse=True)
            usual = np.array([np.median(rewards[branches == x]) for x in taken])[places]
        surprises = rewards - usual
        jitter = np.median(np.abs(np.diff(surprises))) if varies else 0
        is_paid = varies and rewards.max() > 0
        depends_on_state = np.abs(surprises).max() > _CLEARLY * jitter
        time_counts = self.length_range[0] < self.length_range[1] and abs(usual.max()) > _CLEARLY * jitter
        if is_paid or depends_on_state or time_counts:
            self.remaining.fill(min(self.share, 0.5))

    def fade(self, steps: int) -> None:
        if self.is_fading:
            self.remaining *= _FADE**steps

    def forget(self) -> None:
        self._counts.fill(0)

    def visit(self, states: np.ndarray) -> None:
        _novelties(self._counts, self._encoding, states, 1)

    def of(self, states: np.ndarray) -> np.ndarray:
        """For each of ``states [N, S]``, the mean over its cells of ``(1 + visits) ** -0.5``."""
        return _novelties(self._counts, self._encoding, states, 0)


def _encoding(size: int) -> Encoding:
    """As few trees as have digits for all dimensions. No coarse cell has its edge at the centre."""
    n_trees = -(-size // (DIGITS // _LAST_ROUND))
    dims = np.resize(np.arange(size), (n_trees, -(-size // n_trees)))
    scales, offsets = (
        np.full(dims.shape, 1 / (4 * STATE_RADIUS)),
        np.full(dims.shape, 0.5 + 0.5**_FIRST_ROUND / 3),
    )
    return Encoding(unit_frame(size), dims, scales, offsets, _LAST_ROUND * dims.shape[1], False)


@jit
def _novelties(counts: np.ndarray, encoding: Encoding, states: np.ndarray, visits: int) -> np.ndarray:
    n_trees, size = encoding.dims.shape
    novelties, position, keys = (
        np.zeros(len(states), np.float32),
        np.empty(states.shape[1]),
        np.empty(n_trees, np.int64),
    )
    for row in range(len(states)):
        encode(encoding, states[row], position, keys)
        for tree in range(n_trees):
            for rounds in range(_FIRST_ROUND, _LAST_ROUND + 1):
                cell = np.uint64((keys[tree] >> (DIGITS - rounds * size)) * 8 + rounds + (tree << 40))
                slot = (cell * np.uint64(_MIXER)) >> np.uint64(DIGITS - _SLOT_DIGITS)
                counts[slot] += visits
                novelties[row] += 1 / (n_trees * (_LAST_ROUND + 1 - _FIRST_ROUND) * np.sqrt(1 + counts[slot]))
    return novelties
