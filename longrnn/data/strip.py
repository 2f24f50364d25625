"""Consecutive documents as one sequence, from which a window can be read anywhere."""

from dataclasses import dataclass

import numpy as np

from longrnn.data.column import Column
from longrnn.data.tiles import Window, device_dtype


@dataclass(frozen=True)
class Strip:
    """Unlike a tile's, its lanes reset no carry at their edges: only documents do."""

    inputs: Column
    edges: np.ndarray
    """The corpus positions at which the documents begin, and the last one ends."""

    def __len__(self) -> int:
        return int(self.edges[-1] - self.edges[0])

    def read(self, firsts: np.ndarray, length: int) -> Window:
        """A lane from each of `firsts`, which count from the strip's start. Beyond its end is padding."""
        inputs: np.ndarray = np.zeros((length, len(firsts), *self.inputs.shape), device_dtype(self.inputs))
        breaks = np.ones((length + 1, len(firsts)), bool)
        for lane, first in enumerate((firsts + self.edges[0]).tolist()):
            rows = self.inputs.read(first, min(first + length, self.edges[-1]))
            inputs[: len(rows), lane], breaks[: len(rows) + 1, lane] = rows, False
            breaks[self.edges[slice(*self.edges.searchsorted([first, first + length + 1]))] - first, lane] = True
        return Window(inputs, breaks[:-1], breaks[1:])
