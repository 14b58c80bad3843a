"""Running statistics of a stream of vectors."""

from typing import NamedTuple

import numpy as np

from sb3_treegen.nets import HostArrays


class Summary(NamedTuple):
    """The lowest value, the highest and the root mean square of each column."""

    low: np.ndarray
    high: np.ndarray
    rms: np.ndarray


class Statistics(HostArrays):
    """Keeps a :class:`Summary` of all rows seen."""

    saved = ("low", "high", "squares", "count")

    def __init__(self, columns: int) -> None:
        super().__init__()
        self.low, self.high = np.full(columns, np.inf), np.full(columns, -np.inf)
        self.squares, self.count = np.zeros(columns), np.zeros(())

    def update(self, rows: np.ndarray) -> None:
        """Take in ``rows [N, columns]``."""
        np.minimum(self.low, rows.min(0), out=self.low)
        np.maximum(self.high, rows.max(0), out=self.high)
        np.add(self.squares, np.square(rows).sum(0), out=self.squares)
        np.add(self.count, len(rows), out=self.count)

    def summary(self, columns: slice) -> Summary:
        return Summary(self.low[columns], self.high[columns], np.sqrt(self.squares[columns] / self.count))
