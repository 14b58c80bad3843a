"""A replay buffer's images where the encoder is."""

import numpy as np
import torch as th

from sb3_treegen.common.replay import SequenceReplayBuffer
from sb3_treegen.nets import Array

_AT_ONCE = 4096


class Frames:
    """Keeps a copy of the images on a GPU, in their own dtype, if that takes under half of its free memory.

    A batch is then named by its indices, and otherwise by the images themselves.

    :ivar held: The observations and the next ones, by a transition's index, or nothing.
    """

    def __init__(self, device: th.device) -> None:
        self._device = device
        self._replay: SequenceReplayBuffer | None = None
        self.held: tuple[th.Tensor, ...] = ()

    def follow(self, replay: SequenceReplayBuffer, fresh: np.ndarray) -> None:
        """Take in the transitions at ``fresh``, or all of a new buffer."""
        if replay is not self._replay:
            self._replay, self.held, fresh = replay, (), replay.latest(replay.size())
            if self._has_room(2 * replay.observations.nbytes):
                like = th.from_numpy(replay.observations).flatten(0, 1)
                self.held = tuple(th.empty_like(like, device=self._device) for _ in range(2))
        for start in range(0, len(fresh) if self.held else 0, _AT_ONCE):
            batch = replay.transitions(indices := fresh[start : start + _AT_ONCE])
            for held, images in zip(self.held, (batch.observations, batch.next_observations), strict=True):
                held[th.from_numpy(indices)] = th.as_tensor(images, device=self._device)

    def _has_room(self, size: int) -> bool:
        return self._device.type == "cuda" and size < th.cuda.mem_get_info(self._device)[0] / 2

    def name(self, indices: np.ndarray) -> np.ndarray:
        """What :meth:`fetch` needs for the transitions at ``indices [L, N]``."""
        assert self._replay
        if self.held:
            return indices
        return np.stack(
            [self._replay.observations_at(indices[0]), *map(self._replay.observations_after, indices)]
        )

    def fetch(self, name: Array) -> th.Tensor:
        """``[L + 1, N, ...]``: the images before the first row of transitions, and those after each row."""
        name = th.as_tensor(name, device=self._device)
        return th.cat([self.held[0][name[:1]], self.held[1][name]]) if self.held else name
