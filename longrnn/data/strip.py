"""Consecutive documents as one sequence, from which a window can be read anywhere."""

from dataclasses import dataclass

import numpy as np

from longrnn.data.windows import Window, device_dtype
from longrnn.system.column import Column


@dataclass(frozen=True)
class Strip:
    """Consecutive documents as one sequence. Unlike in a `LaneLayout`, only documents reset a carry, not lanes."""

    inputs: Column
    edges: np.ndarray
    """The corpus positions at which the documents begin, and the last one ends."""

    def __len__(self) -> int:
        return int(self.edges[-1] - self.edges[0])

    def read(self, firsts: np.ndarray, length: int) -> Window:
        """Read a window with a lane from each of `firsts`, which count from the strip's start. Its end is padded."""
        firsts = firsts + self.edges[0]
        lanes = self.inputs.read_lanes(firsts, length, int(self.edges[-1]))
        inputs: np.ndarray = np.ascontiguousarray(lanes.swapaxes(0, 1), device_dtype(self.inputs))
        breaks = self._breaks(firsts, length)
        return Window(inputs, breaks[:-1], breaks[1:])

    def _breaks(self, firsts: np.ndarray, length: int) -> np.ndarray:
        """`[position + 1, lane]`: whether documents meet before each position, and after the last."""
        breaks = np.zeros((length + 1, len(firsts)), bool)
        left = self.edges[-1] - firsts
        padded = np.flatnonzero(left < length)
        breaks[:, padded] = np.arange(length + 1)[:, None] > left[padded]

        edges = np.unique(self.edges)
        lowest = edges.searchsorted(firsts)
        counts = edges.searchsorted(firsts + length, "right") - lowest
        lanes = np.repeat(np.arange(len(firsts)), counts)
        ranks_in_lane = np.arange(len(lanes)) - (np.cumsum(counts) - counts)[lanes]
        breaks[edges[lowest[lanes] + ranks_in_lane] - firsts[lanes], lanes] = True
        return breaks
