"""Float features, normalised by the training data's mean and standard deviation."""

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from longrnn.config import Config, Unit
from longrnn.encoders.base import Arrays
from longrnn.errors import LongRNNError
from longrnn.labels.scheme import Fold
from longrnn.raw.corpus import ContentKind, RawCorpus
from longrnn.system.hashing import mix, uniform
from longrnn.system.team import ALONE, Team

FAR = 20
"""Standard deviations beyond which a value is as strange as an unknown character."""
_FARTHEST = 1e4
_SHIFT_LENGTH = 256


class Jitter(NamedTuple):
    """Noise that shifts each feature by up to its amount, in standard deviations."""

    amounts: np.ndarray

    def applied(self, inputs: np.ndarray, positions: np.ndarray, bits: np.ndarray, seed: int, step: int) -> np.ndarray:
        """Shift the features for many positions at a time, as a sensor's drift does.

        A network would average out a shift that changed at every position.
        """
        block_bits = mix(seed, step, (positions + 37 * step) // _SHIFT_LENGTH, 1)
        return inputs + self.amounts * (2 * uniform(block_bits[..., None], np.arange(inputs.shape[2])) - 1)


@dataclass(frozen=True, eq=False)
class Scaler:
    """The encoder of numbers, which standardises each feature."""

    names: list[str]
    mean: np.ndarray
    scale: np.ndarray
    """Infinite for a feature that never varied, so that nothing is made of it."""

    reads: ClassVar[ContentKind] = "numbers"
    advice: ClassVar[str] = "Give it a table."
    unknown_warning: ClassVar[str] = (
        f"have a feature over {FAR} standard deviations from its mean in training. Check the units"
    )
    unit: ClassVar[Unit] = "char"
    """The default of `--unit`, which a tagger never changes."""
    dtype: ClassVar[np.dtype] = np.dtype(np.float32)
    id_count: ClassVar[int] = 0

    @classmethod
    def suits(cls, train: RawCorpus) -> bool:
        """Take all data that is numbers."""
        return train.kind == cls.reads

    @classmethod
    def fit(
        cls, train: RawCorpus, config: Config, fold: Fold, base: Self | None, team: Team
    ) -> "tuple[Scaler, np.ndarray]":
        """Measure the features, unless `base` has, and give each the jitter of `--jitter`."""
        if config.model.ngrams > 1:
            raise LongRNNError(f"--ngrams is {config.model.ngrams}, but the data is numbers, not text. Drop it.")
        return base or _measured(train), np.full(len(train.features or ()), config.data.jitter, np.float32)

    @property
    def width(self) -> int:
        """The columns of the inputs: one for each feature."""
        return len(self.names)

    @property
    def feature_count(self) -> int:
        """The number of features."""
        return len(self.names)

    @property
    def feature_names(self) -> list[str]:
        """The names of the features."""
        return self.names

    @property
    def symbols(self) -> list[str | None]:
        """No symbols, since there are no ids."""
        return []

    def row_keys(self) -> list[Hashable]:
        """Give no keys, since there is no embedding."""
        return []

    def encode(self, raw: RawCorpus, team: Team = ALONE) -> Iterator[np.ndarray]:
        """Give chunks of standardised features. Each process works them all out, which costs less than sending them."""
        for rows in raw.read(0, raw.positions):
            yield ((rows - self.mean) / self.scale).clip(-_FARTHEST, _FARTHEST)

    def caseless(self) -> Self:
        """Give this encoder, since numbers have no case."""
        return self

    def noise(self, amounts: np.ndarray) -> Jitter:
        """Make the jitter that shifts each feature by up to its amount."""
        return Jitter(amounts)

    def count_unknown(self, inputs: np.ndarray) -> int:
        """Count the positions that have a feature far from its mean."""
        return int(np.count_nonzero((np.abs(inputs) > FAR).any(1)))

    def unknown_symbols(self, raw: RawCorpus) -> list[str]:
        """List nothing, since numbers are not symbols."""
        return []

    def shown(self, inputs: np.ndarray) -> str:
        """Show each row as a dot."""
        return "\N{MIDDLE DOT}" * len(inputs)

    def describe(self) -> tuple[dict[str, Any], Arrays]:
        """Describe the features as JSON, in which an infinite scale is null."""
        scale = [None if np.isinf(value) else value for value in self.scale.tolist()]
        return {"alphabet": [], "features": {"names": self.names, "mean": self.mean.tolist(), "scale": scale}}, {}

    @classmethod
    def describes(cls, about: Mapping[str, Any]) -> bool:
        """Say whether a stored description has features."""
        return bool(about.get("features"))

    @classmethod
    def restore(cls, about: Mapping[str, Any], arrays: Arrays) -> Self:
        """Rebuild a stored scaler."""
        features = about["features"]
        given = [np.inf if value is None else value for value in features["scale"]]
        mean, scale = np.array([features["mean"], given], np.float64).reshape(2, len(features["names"]))
        return cls(features["names"], mean, scale)


def _measured(raw: RawCorpus) -> Scaler:
    """The corpus's mean and deviation, in two passes: a sum of squares loses a small spread around a large mean."""
    origin = raw.content.read(0, 1)[0]
    mean = origin + sum((rows - origin).sum(0) for rows in raw.read(0, raw.positions)) / raw.positions
    variance = sum(np.square(rows - mean).sum(0) for rows in raw.read(0, raw.positions)) / raw.positions
    return Scaler(raw.features or [], mean, np.where(variance > 0, np.sqrt(variance), np.inf))
