"""How new a state is, and the bonus that this earns."""

import numpy as np

from sb3_treegen.compiling import jit
from sb3_treegen.nets import HostArrays
from sb3_treegen.spaces import REWARD_SIZE, STATE_RADIUS

_FINEST_GRID, _GRIDS = 32, 4  # cells across the range seen; each further grid has half as many
_SLOTS = 2**16  # for the hashed cells of one grid
_FADE = 0.996  # what remains of the bonus after a step
_FADED = 2e-3


class Novelty(HostArrays):
    """Visit counts on grids of several resolutions, and the bonus that a wholly new state earns.

    The bonus lasts while all episodes have the same return, since until then the reward teaches nothing.
    Then it is halved, and fades.
    The counts are not saved: they are made again from the replay buffer.
    """

    saved = ("remaining", "return_range")

    def __init__(self, state_size: int, bonus: float) -> None:
        super().__init__()
        self._full_bonus = bonus * REWARD_SIZE
        self._counts = np.zeros((_GRIDS, _SLOTS), dtype=np.int64)
        self._hashes = np.random.default_rng(0).integers(2**31, size=state_size) | 1
        self.remaining, self.return_range = np.ones(()), np.array([np.inf, -np.inf])

    @property
    def share(self) -> float:
        """How much of the bonus is left."""
        share = float(self.remaining)
        return share if share > _FADED else 0.0

    @property
    def bonus(self) -> float:
        """What a wholly new state earns, in the networks' units."""
        return self._full_bonus * self.share

    def end_episode(self, episode_return: float) -> None:
        """Note a return. NaN stands for one that is not known."""
        lowest, highest = self.return_range
        self.return_range[:] = np.fmin(lowest, episode_return), np.fmax(highest, episode_return)

    def end_log(self, rewards: np.ndarray, terminations: np.ndarray) -> None:
        """Note logged steps. Their returns are taken to differ if they do in reward, an ending paying 0."""
        paid = np.append(rewards, [0.0] * bool(terminations.any()))
        if paid.min() < paid.max():
            self.end_episode(paid.min())
            self.end_episode(paid.max())

    def fade(self, steps: int) -> None:
        if self.return_range[0] < self.return_range[1]:
            self.remaining.fill(min(self.share, 0.5) * _FADE**steps)

    def forget(self) -> None:
        self._counts.fill(0)

    def visit(self, states: np.ndarray) -> None:
        _novelties(self._counts, self._hashes, states / (2 * STATE_RADIUS), 1)

    def of(self, states: np.ndarray) -> np.ndarray:
        """For each of ``states [N, S]``, the mean over the grids of ``(1 + visits) ** -0.5``."""
        return _novelties(self._counts, self._hashes, states / (2 * STATE_RADIUS), 0)


@jit
def _novelties(counts: np.ndarray, hashes: np.ndarray, points: np.ndarray, visits: int) -> np.ndarray:
    novelties = np.zeros(len(points), np.float32)
    for row in range(len(points)):
        for grid in range(_GRIDS):
            cells, slot = _FINEST_GRID >> grid, 0
            for i in range(len(hashes)):
                slot += int(np.floor(points[row, i] * cells + 0.5)) * hashes[i]
            counts[grid, slot % _SLOTS] += visits
            novelties[row] += 1 / (_GRIDS * np.sqrt(1 + counts[grid, slot % _SLOTS]))
    return novelties
