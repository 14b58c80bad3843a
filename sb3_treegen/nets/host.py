"""State that SB3 saves with the networks, but that lives on the host."""

from typing import Any, ClassVar

import torch as th
from torch import nn


class HostArrays(nn.Module):
    """A module whose ``state_dict`` holds the NumPy arrays named in ``saved``.

    They are read at every step, where a tensor would cost more in dispatch than the work itself.
    """

    saved: ClassVar[tuple[str, ...]]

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
