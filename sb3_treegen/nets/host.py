"""State that SB3 saves with the networks, but that lives on the host."""

from typing import Any, ClassVar

import numpy as np
import torch as th
from torch import nn


class HostArrays(nn.Module):
    """A module whose ``state_dict`` holds the NumPy arrays named in ``saved``.

    They are read at every step, where a tensor would cost more in dispatch than the work itself.
    """

    saved: ClassVar[tuple[str, ...]]

    def __init__(self) -> None:
        super().__init__()
        self._mirrors: dict[tuple[str, th.device], tuple[np.ndarray, th.Tensor]] = {}

    def mirror(self, name: str, device: th.device) -> th.Tensor:
        """An array on a device. It keeps its address there, and is copied again only once it has changed."""
        array = getattr(self, name)
        if (name, device) not in self._mirrors:
            self._mirrors[name, device] = array.copy(), th.tensor(array, device=device)
        copied, tensor = self._mirrors[name, device]
        if copied.tobytes() != array.tobytes():
            copied[...] = array
            tensor.copy_(th.from_numpy(array))
        return tensor

    def refresh_mirrors(self) -> None:
        """A CUDA graph reads them without asking."""
        for key in self._mirrors:
            self.mirror(*key)

    def _save_to_state_dict(self, destination: dict[str, Any], prefix: str, keep_vars: bool) -> None:
        destination.update({prefix + name: th.from_numpy(getattr(self, name)) for name in self.saved})

    def _load_from_state_dict(
        self,
        state_dict: dict[str, Any],
        prefix: str,
        local_metadata: Any,
        strict: bool,
        missing_keys: list[str],
        *reports: Any,
    ) -> None:
        for name in self.saved:
            if prefix + name in state_dict:
                th.from_numpy(getattr(self, name)).copy_(state_dict[prefix + name])
            else:
                missing_keys.append(prefix + name)
