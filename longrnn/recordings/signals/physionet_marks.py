"""A WFDB record's annotations as intervals. The format does not say whether a mark is a moment or begins a stretch."""

import itertools
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from longrnn.errors import LongRNNError
from longrnn.files.parts import REST
from longrnn.recordings.annotations.intervals import Annotations, Interval
from longrnn.recordings.settings import AnnotationKind

if TYPE_CHECKING:
    from wfdb import Annotation

_WAVES = {"p": "P", "N": "QRS", "t": "T", "u": "U"}
"""The waves whose peaks have these symbols, between the brackets of an onset and an offset."""
_CHANGE_OF_RHYTHM = "+"
_CHANGE_OF_QUALITY = "~"
_NOT_BEATS = (_CHANGE_OF_RHYTHM, _CHANGE_OF_QUALITY, '"', "(", ")")
_SHORTEST_EPOCH = 3
"""In seconds. Marks that are usually so far apart are no heartbeats."""
_EPOCH_TOLERANCE = 0.01

_Span = tuple[int, int, str]


class _Mark(NamedTuple):
    row: int
    symbol: str
    text: str
    """The first word of its note, or else its symbol."""


class Marks:
    """The annotations of one record."""

    def __init__(self, found: "Annotation", frame_rate: float, rate: float, length: int, name: str) -> None:
        """Take what wfdb has `found`, for a record that is read as `length` rows at `rate`."""
        rows = np.rint(found.sample * rate / (found.fs or frame_rate)).astype(np.int64).tolist()
        notes = ((note or "").strip("\0 ").split() for note in found.aux_note)
        self._marks = [
            _Mark(row, symbol, note[0] if note else symbol)
            for row, symbol, note in zip(rows, found.symbol, notes, strict=True)
        ]
        self._rate = rate
        self._length = length
        self._name = name
        self._stages = [mark for mark in self._marks if mark.symbol not in (_CHANGE_OF_RHYTHM, _CHANGE_OF_QUALITY)]
        """The marks that could each begin an epoch."""
        self._steps = np.diff(np.unique([mark.row for mark in self._stages]))
        self._usual_step = int(np.quantile(self._steps, 0.5, method="lower")) if len(self._steps) else 0

    def read_as(self, kind: AnnotationKind) -> Annotations:
        """Give the intervals of a kind. Rows between beats or waves are `none`, and other rows were not scored."""
        spans = {"waves": self._waves, "epochs": self._epochs, "rhythms": self._rhythms, "beats": self._beats}[kind]()
        intervals = [
            Interval(f"{self._name}, at sample {span[0]}", *span, "rows") for span in spans if span[0] < span[1]
        ]
        return Annotations(intervals or None, REST if kind in ("beats", "waves") else None)

    def only_kind(self) -> AnnotationKind:
        """Tell the kind, and refuse marks that could be of two."""
        if any(mark.symbol == "(" for mark in self._marks):
            return "waves"
        rhythms = {label for _, _, label in self._rhythms()}
        has_beats = any(self._beats())
        if rhythms and not has_beats:
            return "rhythms"
        kind: AnnotationKind = "epochs" if self._usual_step >= _SHORTEST_EPOCH * self._rate else "beats"
        if len(rhythms) > 1:
            raise LongRNNError(f"{self._name} has both {kind} and rhythms. Choose one with --annotation-kind.")
        is_usual = np.abs(self._steps - self._usual_step) <= _EPOCH_TOLERANCE * self._usual_step
        if kind == "epochs" and is_usual.mean() <= 0.5:
            raise LongRNNError(
                f"{self._name}: its marks are too far apart for beats, and too uneven for epochs. To label one row "
                f"with each, pass --annotation-kind beats; or --annotation-kind epochs for up to "
                f"{self._usual_step / self._rate:g} s from each."
            )
        return kind

    def _waves(self) -> Iterable[_Span]:
        triples = zip(self._marks, self._marks[1:], self._marks[2:], strict=False)
        spans = [
            (onset.row, offset.row + 1, _WAVES.get(peak.symbol, peak.symbol))
            for onset, peak, offset in triples
            if (onset.symbol, offset.symbol) == ("(", ")")
        ]
        limits = [*(start for start, _, _ in spans), self._length][1:]
        return [(start, min(end, limit), label) for (start, end, label), limit in zip(spans, limits, strict=True)]

    def _epochs(self) -> Iterator[_Span]:
        spans = self._until_the_next(self._stages)
        longest = self._usual_step * (1 + _EPOCH_TOLERANCE) or self._length
        return _joined(
            (start, end if end - start <= longest else start + self._usual_step, label) for start, end, label in spans
        )

    def _rhythms(self) -> Iterator[_Span]:
        spans = self._until_the_next([mark for mark in self._marks if mark.symbol == _CHANGE_OF_RHYTHM])
        return _joined((start, end, label.removeprefix("(") or _CHANGE_OF_RHYTHM) for start, end, label in spans)

    def _beats(self) -> Iterator[_Span]:
        return ((mark.row, mark.row + 1, mark.symbol) for mark in self._marks if mark.symbol not in _NOT_BEATS)

    def _until_the_next(self, marks: list[_Mark]) -> Iterator[_Span]:
        pairs = itertools.pairwise([*marks, _Mark(self._length, "", "")])
        return ((mark.row, min(after.row, self._length), mark.text) for mark, after in pairs)


def _joined(spans: Iterable[_Span]) -> Iterator[_Span]:
    """Join the spans of one label that touch, and drop those of no rows."""
    last = None
    for start, end, label in (span for span in spans if span[0] < span[1]):
        if last and last[1:] == (start, label):
            start = last[0]
        elif last:
            yield last
        last = start, end, label
    if last:
        yield last
