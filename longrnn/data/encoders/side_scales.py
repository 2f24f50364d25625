"""The numbers beside a text as a network's inputs: standardised, and as further columns after the ids.

Those columns hold the bits of float32 numbers, so that all which stores, packs and gathers ids carries them too.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np

from longrnn.data.raw.corpus import RawCorpus
from longrnn.data.raw.side_features import SideFeatures
from longrnn.errors import LongRNNError
from longrnn.system.column import Column
from longrnn.system.files import Json

_FARTHEST = 1e4
"""The standard deviations to which any value is clipped."""


@dataclass(frozen=True, eq=False)
class SideScales:
    """Each feature's mean in training, and the factor that gives it a deviation of 1, or 0 if it never varied."""

    mean: np.ndarray
    factors: np.ndarray

    @classmethod
    def fitted(cls, side: SideFeatures) -> Self:
        """Measure the features."""
        count = max(1, len(side.rows))
        zeros = np.zeros(side.width)
        mean = sum((rows.sum(0, np.float64) for rows in side.chunks()), zeros) / count
        deviation = np.sqrt(sum((np.square(rows - mean).sum(0) for rows in side.chunks()), zeros) / count)
        return cls(mean, np.divide(1, deviation, out=zeros, where=deviation > 1e-7 * np.abs(mean)))

    def describe(self) -> Json:
        """Describe them as JSON."""
        return {"mean": self.mean.tolist(), "factors": self.factors.tolist()}

    @classmethod
    def restore(cls, about: Json) -> Self:
        """Undo `describe`."""
        return cls(*np.array([about["mean"], about["factors"]], np.float64))

    def joined(self, ids: Column, features: Iterable[np.ndarray]) -> Column:
        """Give the inputs, from the ids and from chunks of the same positions' features."""
        inputs = Column(np.int32, (ids.shape[0] + len(self.mean),))
        for rows in features:
            standard = ((rows - self.mean) * self.factors).clip(-_FARTHEST, _FARTHEST).astype(np.float32)
            own = ids.read(len(inputs), len(inputs) + len(rows)).astype(np.int32)
            inputs.append(np.concatenate([own, standard.view(np.int32)], axis=1))
        return inputs


def side_for(scales: SideScales | None, raw: RawCorpus, unit: str) -> SideFeatures | None:
    """Give a corpus's features, and refuse it unless they are those that a model with these `scales` reads."""
    wanted = len(scales.mean) if scales else 0
    found = raw.side.width if raw.side else 0
    if found != wanted and (raw.positions or found):
        advice = "Give them with --features, or as Document(text, features=...)." if wanted else "Leave them out."
        raise LongRNNError(
            f"{raw.place} and on: this has {found} features beside the text, and the model reads {wanted}. {advice}"
        )
    raw.require_side_rows(unit)
    return (raw.side or SideFeatures(wanted, raw.documents)) if wanted else None
