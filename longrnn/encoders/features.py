"""Float features, normalised by the training data's mean and standard deviation."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from longrnn.raw.corpus import RawCorpus
from longrnn.system.team import ALONE, Team

FAR = 20
"""Standard deviations beyond which a value is as strange as an unknown character."""
_FARTHEST = 1e4


@dataclass(frozen=True, eq=False)
class Scaler:
    names: list[str]
    mean: np.ndarray
    scale: np.ndarray
    """Infinite for a feature that never varied, so that nothing is made of it."""

    dtype = np.dtype(np.float32)

    @property
    def width(self) -> int:
        return len(self.names)

    def encode(self, spool: RawCorpus, team: Team = ALONE) -> Iterator[np.ndarray]:
        """Chunks of features. Each process works them all out, which costs less than sending them."""
        for rows in spool.read(0, spool.positions):
            yield ((rows - self.mean) / self.scale).clip(-_FARTHEST, _FARTHEST)

    def count_unknown(self, inputs: np.ndarray) -> int:
        return int(np.count_nonzero((np.abs(inputs) > FAR).any(1)))


def fit_scaler(spool: RawCorpus) -> Scaler:
    """In two passes, since a sum of squares loses a small spread around a large mean."""
    origin = spool.content.read(0, 1)[0]
    mean = origin + sum((rows - origin).sum(0) for rows in spool.read(0, spool.positions)) / spool.positions
    variance = sum(np.square(rows - mean).sum(0) for rows in spool.read(0, spool.positions)) / spool.positions
    return Scaler(spool.features or [], mean, np.where(variance > 0, np.sqrt(variance), np.inf))
