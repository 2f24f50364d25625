"""Float features, clipped to a plausible range and standardised, with a flag beside each that has gaps."""

import functools
import logging
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from longrnn.config import Config
from longrnn.data.encoders.base import Arrays, Encoder, Inputs, InputSpec
from longrnn.data.labels.decoding import Tensor
from longrnn.data.raw import channel_units
from longrnn.data.raw.corpus import RawCorpus, rates_differ
from longrnn.errors import LongRNNError, quote
from longrnn.recordings import feature_statistics
from longrnn.recordings.settings import RecordingData
from longrnn.system.files import Json
from longrnn.system.hashing import Bits, remix, uniform
from longrnn.system.team import ALONE, Team

FAR = 20
"""Without limits, the standard deviations beyond which a value is as strange as an unknown character."""
FARTHEST = 1e4
"""The standard deviations to which any value is clipped."""
_SHIFT_BITS = 8
_SHIFT_LENGTH = 1 << _SHIFT_BITS

log = logging.getLogger(__name__)


class Jitter(NamedTuple):
    """Noise that shifts each feature by up to its amount, in standard deviations."""

    amounts: Tensor

    @property
    def takes_steps(self) -> bool:
        """It shifts all the positions of a step alike."""
        return True

    def applied(self, inputs: Inputs, positions: Bits, bits: Bits, key: Bits, step: Bits) -> Inputs:
        """Shift the features for many positions or steps at a time, as a sensor's drift does.

        A network would average out a shift that changed at every position.
        """
        block_bits = remix(key, (positions + 37 * step) >> _SHIFT_BITS, 1)
        shifts = self.amounts * (2 * uniform(block_bits[..., None], np.arange(len(self.amounts))) - 1)
        return inputs + inputs.__array_namespace__().tile(shifts, inputs.shape[2] // len(self.amounts))


@dataclass(frozen=True, eq=False)
class Scaler(Encoder):
    """The encoder of numbers. A gap gets the value before it, or at a document's start the mean."""

    names: list[str]
    mean: np.ndarray
    scale: np.ndarray
    """Infinite for a feature that never varied, so that nothing is made of it."""
    limits: np.ndarray | None = None
    """The lowest and the highest plausible value of each feature, `[2, feature]`."""
    flagged: tuple[int, ...] = ()
    """The features that had gaps in training. After all features, each has an input that is 1 in a gap."""
    rate: float | None = None
    """The rows in a second, if the training data said."""
    units: tuple[str, ...] = ()
    """The physical unit of each feature, if the training data said."""

    @classmethod
    def fit(cls, train: RawCorpus, config: Config, base: Self | None, team: Team) -> tuple[Self, np.ndarray] | None:
        """Measure the features of numbers, unless `base` has, and give each the jitter of `--jitter`."""
        if not train.features:
            return None
        if config.model.ngrams > 1:
            raise LongRNNError(f"--ngrams is {config.model.ngrams}, but the data is numbers, not text. Drop it.")
        settings = RecordingData.within(config.data)
        limits = base.limits if base else feature_statistics.plausible_range(train)
        limits = feature_statistics.with_events(limits, train) if settings.clip and limits is not None else None
        if base:
            scaler = replace(base, limits=limits)
        else:
            mean, deviation, gaps = feature_statistics.moments(train, limits)
            scale = np.where(deviation > 0, deviation, np.inf)
            flagged = tuple(np.flatnonzero(gaps).tolist())
            scaler = cls(train.features, mean, scale, limits, flagged, train.rate, train.units)
        amounts = np.zeros(scaler.spec.width, np.float32)
        if isinstance(settings.jitter, str):
            drift = feature_statistics.drift(train, scaler._clipped, _SHIFT_LENGTH * config.model.stride)
            amounts[: len(scaler.names)] = np.sqrt(3) * drift / scaler.scale  # a uniform shift with that deviation
        else:
            amounts[: len(scaler.names)] = settings.jitter
        return scaler, amounts

    @functools.cached_property
    def spec(self) -> InputSpec:
        """The columns are the features, and then the flags."""
        warning = "have a feature far beyond its range in training. Check the units"
        return InputSpec(len(self.names) + len(self.flagged), feature_names=self.names, unknown_warning=warning)

    def encode(self, raw: RawCorpus, team: Team = ALONE) -> Iterator[np.ndarray]:
        """Give chunks of standardised features. Each process works them all out, which costs less than sending them."""
        if rates_differ(raw.rate, self.rate):
            raise LongRNNError(
                f"{raw.place} and on: this has {raw.rate:g} rows a second, and the training data had {self.rate:g}. "
                "Resample it or, if its times are wrong, state the true --sample-rate."
            )
        outliers = _Cells(raw, self.names)
        strange_gaps = _Cells(raw, self.names)
        unflagged = ~np.isin(np.arange(len(self.names)), self.flagged)
        last = np.zeros(len(self.names))
        at = 0
        factors = channel_units.factors(self.names, raw.units, self.units, f"{raw.place} and on")
        for given in raw.read(0, raw.positions):
            rows = given if factors is None else given * factors
            plausible = self._clipped(rows)
            values = self._standardised(plausible)
            gaps = np.isnan(rows)
            outliers.add(at, rows, (plausible != rows) & ~gaps)
            if gaps.any():
                strange_gaps.add(at, rows, gaps & unflagged)
                values = _held(values, gaps, last, raw.depths(at, at + len(rows)) == 0)
            last = values[-1]
            at += len(rows)
            yield np.concatenate([values, gaps[:, self.flagged]], axis=1) if self.flagged else values
        outliers.warn("Values far beyond the training data's usual range, which are clipped to it")
        strange_gaps.warn("Gaps in features that had none in training, which are read as the value before them")

    def _clipped(self, rows: np.ndarray) -> np.ndarray:
        return rows if self.limits is None else rows.clip(*self.limits)

    def _standardised(self, rows: np.ndarray) -> np.ndarray:
        return ((rows - self.mean) / self.scale).clip(-FARTHEST, FARTHEST)

    def noise(self, amounts: np.ndarray) -> Jitter:
        """Make the jitter that shifts each feature by up to its amount."""
        return Jitter(amounts)

    def count_unknown(self, inputs: np.ndarray) -> int:
        """Count the positions that have a feature far from its mean."""
        values = inputs[:, : len(self.names)]
        if self.limits is None:
            return int(np.count_nonzero((np.abs(values) > FAR).any(1)))
        lowest, highest = self._standardised(self.limits)
        far = ((values <= lowest) | (values >= highest)) & (lowest < highest)
        return int(np.count_nonzero(far.any(1))) if far.any() else 0

    def describe(self) -> tuple[Json, Arrays]:
        """Describe the features as JSON, in which an infinite scale is null."""
        scale = [None if np.isinf(value) else value for value in self.scale.tolist()]
        limits = None if self.limits is None else self.limits.tolist()
        features: Json = {"names": self.names, "flagged": self.flagged, "rate": self.rate, "units": self.units}
        features |= {"mean": self.mean.tolist(), "scale": scale, "limits": limits}
        return {"alphabet": [], "features": features}, {}

    @classmethod
    def restore(cls, about: Json, arrays: Arrays) -> Self | None:
        """Rebuild a stored scaler."""
        if not (features := about.get("features")):
            return None
        given = [np.inf if value is None else value for value in features["scale"]]
        mean, scale = np.array([features["mean"], given], np.float64).reshape(2, len(features["names"]))
        limits = np.array(features["limits"], np.float64).reshape(2, len(mean)) if features["limits"] else None
        return cls(
            features["names"],
            mean,
            scale,
            limits,
            tuple(features["flagged"]),
            features["rate"],
            tuple(features["units"]),
        )


class _Cells:
    """Counts the cells of a corpus that have some fault, and remembers the first."""

    def __init__(self, raw: RawCorpus, names: list[str]) -> None:
        self._raw = raw
        self._names = names
        self._count = 0
        self._first = ""

    def add(self, at: int, rows: np.ndarray, faulty: np.ndarray) -> None:
        """Take the `rows` from position `at` on."""
        if (count := int(np.count_nonzero(faulty))) and not self._count:
            row, column = np.argwhere(faulty)[0].tolist()
            value = "" if np.isnan(rows[row, column]) else f"{rows[row, column]:g}, "
            self._first = f"{value}in {quote(self._names[column])} at {self._raw.row_place(at + row)}"
        self._count += count

    def warn(self, fault: str) -> None:
        """Log a warning, if there were any."""
        if self._count:
            log.warning(f"{fault}: {self._count:,}. The first is {self._first}.")


def _held(values: np.ndarray, gaps: np.ndarray, before: np.ndarray, begins: np.ndarray) -> np.ndarray:
    """Fill each gap with the value before it. Where a document `begins`, that is 0."""
    known = np.concatenate([before[None], np.where(gaps, 0, values)])
    sources = np.where(gaps & ~begins[:, None], 0, np.arange(1, len(known))[:, None])
    return np.take_along_axis(known, np.maximum.accumulate(sources), axis=0)
