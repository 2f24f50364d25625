"""Consecutive documents as one sequence, of which any stretch can be read."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from longrnn.system.column import CHUNK, Column

DOCUMENT_NUMBER = np.dtype(np.uint16)
PADDING = 0
"""In place of the number of a document."""


class StripRows(NamedTuple):
    """Consecutive rows of a strip, from which a device makes windows."""

    values: Any
    """The inputs, with zeros for padding."""
    documents: Any
    """The number of each row's document, counted from 1."""


@dataclass(frozen=True)
class Strip:
    """Consecutive documents as one sequence. Unlike in a `LaneLayout`, only documents reset a carry, not lanes."""

    inputs: Column
    edges: np.ndarray
    """The rows of `inputs` at which the documents begin, and the last one ends. There are fewer than 65,536."""
    dtype: np.dtype
    """That in which the inputs are given."""

    def __len__(self) -> int:
        return int(self.edges[-1] - self.edges[0])

    def read(self, start: int, stop: int) -> StripRows:
        """Read the rows from `start` up to `stop`, which count from the strip's start and may lie beyond its ends."""
        origin = int(self.edges[0]) + start
        edges = (self.edges - origin).clip(0, stop - start)
        values = np.zeros((stop - start, *self.inputs.shape), self.dtype)
        for first in range(edges[0], edges[-1], CHUNK):
            last = min(first + CHUNK, edges[-1])
            values[first:last] = self.inputs.read(origin + first, origin + last)
        numbers = np.arange(len(edges) + 1).astype(DOCUMENT_NUMBER)
        numbers[[0, -1]] = PADDING
        return StripRows(values, numbers.repeat(np.diff(edges, prepend=0, append=stop - start)))
