"""Documents whose targets are numbers."""

import dataclasses
import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from longrnn.config import Reading
from longrnn.data import far_targets
from longrnn.data.corpus import Corpus, encode
from longrnn.data.encoders.base import Encoder
from longrnn.data.holdout import held_out
from longrnn.data.raw.corpus import RawCorpus
from longrnn.data.raw.selection import parted
from longrnn.data.read import read_content
from longrnn.document import Document
from longrnn.errors import LongRNNError, quote
from longrnn.files.documents import read as read_document
from longrnn.files.parts import Part, Rows
from longrnn.files.sources import Sources, each_source, holds_no, read_parts
from longrnn.system.column import Column
from longrnn.system.team import ALONE, Team

_HINT = "Name a table's columns with --target-columns, or give each Document numbers as its target."


@dataclass(frozen=True)
class Measured:
    """Raw documents, and the numbers that are to be predicted at their positions."""

    inputs: RawCorpus
    targets: RawCorpus
    """The same documents with `[position, target]` as their content. A target that is not finite is a gap."""
    scalar: bool
    """Whether there is one target, given without an axis of its own."""

    @property
    def names(self) -> list[str]:
        """The name of each target."""
        return self.targets.features or []

    def values(self) -> Iterator[np.ndarray]:
        """Give the targets in chunks, with NaN for each gap."""
        for values in self.targets.read(0, self.targets.positions):
            yield np.where(np.isfinite(values), values, np.nan)

    def count_known(self) -> int:
        """Count the positions that have any of their targets."""
        return sum(int(np.isfinite(values).any(1).sum()) for values in self.values())

    def counts(self) -> np.ndarray:
        """Count the positions that have each target."""
        return sum((np.isfinite(values).sum(0) for values in self.values()), np.zeros(len(self.names), np.int64))

    def split(self, fraction: float | None, seed: int) -> tuple[Self, Self | None]:
        """Hold out a part for validation. There is none unless it has a target, and the rest has each."""
        if (edges := held_out(self.inputs, fraction, seed)) is None:
            return self, None
        train, valid = self.parted(edges)
        return (train, valid) if train.counts().all() and valid.count_known() else (self, None)

    def parted(self, edges: np.ndarray) -> tuple[Self, Self]:
        """Give what lies outside the ranges between each pair of `edges`, and what lies within them."""
        inputs, held_inputs = parted(self.inputs, edges)
        targets, held_targets = parted(self.targets, edges)
        outside = dataclasses.replace(self, inputs=inputs, targets=targets)
        return outside, dataclasses.replace(self, inputs=held_inputs, targets=held_targets)

    def corpus(self, encoder: Encoder, mean: Any = 0.0, scale: Any = 1.0, team: Team = ALONE) -> Corpus:
        """Encode the documents, with each target less its `mean` and divided by its `scale`."""
        targets = Column(np.float32, (len(self.names),))
        for values in self.targets.read(0, self.targets.positions):
            targets.append((values - mean) / scale)
        gaps = self.inputs.positions - self.count_known()
        return dataclasses.replace(encode_inputs(self.inputs, encoder, team), targets=targets, gaps=gaps)

    def identity(self) -> dict[str, Any]:
        """Identify the content and the targets."""
        identity = self.inputs.identity()
        digest = hashlib.sha256((identity["sha256"] + self.targets.identity()["sha256"]).encode())
        return identity | {"sha256": digest.hexdigest()}


def encode_inputs(raw: RawCorpus, encoder: Encoder, team: Team = ALONE) -> Corpus:
    """Encode documents for a network whose outputs are numbers."""
    return encode(raw, encoder, None, team=team)


def read(data: Sources, reading: Reading) -> Measured:
    """Read tables with `target_columns`, and documents with numbers as their `target`."""
    targets = _Targets(reading)
    inputs = read_content(targets.tapped(data), reading)
    if not inputs.positions or targets.column is None:
        raise holds_no("positions")
    raw = RawCorpus(targets.column, inputs.offsets)
    count = targets.column.shape[0]
    numbered = ["target"] if targets.scalar else [f"target_{index}" for index in range(count)]
    raw.features = list(reading.target_columns or numbered)
    far_targets.settle(raw, inputs, reading.far_targets)
    return Measured(inputs, raw, targets.scalar)


class _Targets:
    """Collects the targets of the documents that pass."""

    def __init__(self, reading: Reading) -> None:
        self._reading = reading
        self.column = Column(np.float64, (len(reading.target_columns),)) if reading.target_columns else None
        self.scalar = len(reading.target_columns or ()) == 1

    def tapped(self, data: Sources) -> Iterator[Part]:
        """Give the data's parts, and keep their targets."""
        for number, source in each_source(data):
            if isinstance(source, Document):
                yield from read_document(source, number, with_spans=False)
                self._add_document(source, number)
                continue
            for part in read_parts(source, self._reading, with_spans=False):
                if isinstance(part, Rows) and part.targets is not None and self.column is not None:
                    self.column.append(part.targets)
                elif isinstance(part, str | Rows):
                    raise LongRNNError(f"{source} has no numbers to predict. {_HINT}")
                yield part

    def _add_document(self, document: Document, number: int) -> None:
        try:
            target = np.asarray(document.target)
            target = target.astype(np.float64) if target.dtype.kind in "biufO" else np.array(None)
        except (ValueError, TypeError):
            target = np.array(None)
        if target.ndim not in (1, 2) or 0 in target.shape[1:]:
            raise LongRNNError(
                f"Document {number} has the target {quote(document.target)}. Give a Document with numbers as its "
                "target: [position] or [position, target], with NaN where there is none."
            )
        if self.column is None:
            self.scalar = target.ndim == 1
            self.column = Column(np.float64, target.shape[1:] or (1,))
        target = target[:, None] if target.ndim == 1 else target
        if target.shape != (expected := (len(document.content), *self.column.shape)):
            raise LongRNNError(f"Document {number} has a target of the shape {target.shape}. It must be {expected}.")
        self.column.append(target)
