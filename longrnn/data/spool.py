"""Documents as they were read, end to end on disk.

Pipes and generators can be read only once and only forwards. Everything later reads the spool instead.
"""

import hashlib
import json
import logging
import numbers
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from longrnn.config import Reading
from longrnn.data.column import Column
from longrnn.data.spans import SPAN, resolve_overlaps, tally
from longrnn.errors import LongRNNError, quote
from longrnn.formats.parts import End, Marks
from longrnn.formats.sources import Sources, read_parts

MAX_LABELS = 4096
MAX_UNSORTED_SPANS = 1 << 18
"""Spans in order stream. A document whose spans must be sorted or resolved holds them in memory."""

LABELS_HINT = 'A labelled record looks like {"text": "Ada ran", "spans": [{"start": 0, "end": 3, "label": "PER"}]}.'

log = logging.getLogger(__name__)


class Spool:
    """Code points, the offsets at which documents meet, and spans whose labels index `labels`."""

    def __init__(self, dtype: DTypeLike = np.uint8, labels: Sequence[str] = ()) -> None:
        self.symbols, self.offsets, self.spans = Column(dtype), Column(np.int64), Column(SPAN)
        self.offsets.append(0)
        self.labels = list(labels)
        self.ids = Column(np.uint8)  # a line of JSON for each document
        self.unlabelled = 0  # documents that were left out
        self.place = ""  # of the first document, for messages

    @property
    def documents(self) -> int:
        return len(self.offsets) - 1

    @property
    def positions(self) -> int:
        return len(self.symbols)

    def text(self, start: int, stop: int) -> Iterator[str]:
        for codes in self.symbols.chunks(start, stop):
            yield codes.astype("<u4").tobytes().decode("utf-32-le", "surrogatepass")

    def document_ids(self) -> Iterator[Any]:
        rest = b""
        for chunk in self.ids.chunks():
            *lines, rest = (rest + chunk.tobytes()).split(b"\n")
            yield from map(json.loads, lines)

    def label_counts(self) -> np.ndarray:
        """Each label's number of spans, and of positions: `[2, label]`."""
        counts = np.zeros((2, len(self.labels)), np.int64)
        for spans in self.spans.chunks():
            counts += tally(spans, len(self.labels))
        return counts

    def identity(self) -> dict[str, Any]:
        """Identifies the text and the labels, whatever the files were called and however they were encoded."""
        digest = hashlib.sha256(json.dumps([self.documents, self.positions, sorted(self.labels)]).encode())
        ranks = np.argsort(np.argsort(np.array(self.labels, object)))
        for offsets in self.offsets.chunks():
            digest.update(offsets.data)
        for codes in self.symbols.chunks():
            digest.update(codes.astype("<u4").data)
        for spans in self.spans.chunks():
            spans["label"] = ranks[spans["label"]]
            digest.update(spans.tobytes())
        sizes = {"documents": self.documents, "positions": self.positions, "spans": len(self.spans)}
        return {**sizes, "sha256": digest.hexdigest()}


def spool_inputs(data: Sources, reading: Reading) -> Spool:
    """All documents with their ids, and none of their spans."""
    return _Writer(reading, labelled=False).read(data)


def spool_labelled(data: Sources, reading: Reading) -> Spool:
    """The labelled documents with their spans, checked. The others are only counted."""
    writer = _Writer(reading, labelled=True)
    spool = writer.read(data)
    if not spool.documents and not spool.unlabelled:
        raise LongRNNError("The data holds no documents. If it is a generator, was it already used up?")
    if not spool.positions:
        problem = "the labelled documents are all empty" if spool.documents else "no document has labels"
        raise LongRNNError(f"{spool.place} and on: {problem}. {LABELS_HINT}")
    if spool.unlabelled:
        log.warning(f"Unlabelled documents left out: {spool.unlabelled:,}. The first is {writer.first_unlabelled}.")
    if writer.dropped:
        log.warning(f"Repeated or overlapping spans dropped: {writer.dropped:,}.")
    return spool


class _Writer:
    def __init__(self, reading: Reading, *, labelled: bool) -> None:
        self.reading, self.labelled = reading, labelled
        self.spool = Spool()
        self.label_ids: dict[str, int] = {}
        self.first_unlabelled = ""
        self.dropped = 0
        self._begin()

    def read(self, data: Sources) -> Spool:
        for part in read_parts(data, self.reading, with_spans=self.labelled):
            if isinstance(part, str):
                self._add_text(part)
            elif isinstance(part, Marks):
                self._add_spans(part)
            else:
                self._end(part)
                self._begin()
        self.spool.labels = list(self.label_ids)
        return self.spool

    def _begin(self) -> None:
        self.origin, self.first_span = self.spool.positions, len(self.spool.spans)
        self.farthest, self.ordered = (0, 0), True

    def _add_text(self, text: str) -> None:
        if text.isascii():
            codes = np.frombuffer(text.encode(), np.uint8)
        else:
            codes = np.frombuffer(text.encode("utf-32-le", "surrogatepass"), "<u4")
            needed = np.min_scalar_type(codes.max())
            if needed.itemsize > self.spool.symbols.dtype.itemsize:  # at most twice, and DNA stays at a byte a base
                wider = Column(needed)
                for chunk in self.spool.symbols.chunks():
                    wider.append(chunk)
                self.spool.symbols = wider
        self.spool.symbols.append(codes)

    def _add_spans(self, marks: Marks) -> None:
        rows, origin = [], self.origin
        for start, end, label in marks.spans:
            if not (type(start) is type(end) is int and 0 <= start < end < 1 << 62 and type(label) is str and label):
                start, end, label = _checked(marks.place, start, end, label)
            self.ordered &= start >= self.farthest[1]
            if end > self.farthest[1]:
                self.farthest = start, end
            rows.append((origin + start, origin + end, self.label_ids.setdefault(label, len(self.label_ids))))
        if len(self.label_ids) > MAX_LABELS:
            raise LongRNNError(
                f"{marks.place}: the data has more than {MAX_LABELS:,} labels, the limit, such as "
                f"{quote(list(self.label_ids)[-1])}. Is the label field holding the span's text?"
            )
        self.spool.spans.append(rows)

    def _end(self, end: End) -> None:
        spool = self.spool
        spool.place = spool.place or end.place
        if self.labelled and not end.labelled:
            spool.symbols.truncate(self.origin)
            spool.spans.truncate(self.first_span)
            spool.unlabelled += 1
            self.first_unlabelled = self.first_unlabelled or end.place
            return
        length = spool.positions - self.origin
        if self.farthest[1] > length:
            raise LongRNNError(
                f"{end.place}: span {self.farthest[0]}-{self.farthest[1]} ends after the text, which has {length} "
                "characters. Were the offsets counted in bytes?"
            )
        if not self.ordered:
            self._put_in_order(end.place)
        if not self.labelled:
            spool.ids.append(np.frombuffer(json.dumps(end.id, default=str).encode() + b"\n", np.uint8))
        spool.offsets.append(spool.positions)

    def _put_in_order(self, place: str) -> None:
        spans = self.spool.spans
        count = len(spans) - self.first_span
        if count > MAX_UNSORTED_SPANS:
            raise LongRNNError(
                f"{place}: its {count:,} spans overlap or are out of order, and the limit for such a document is "
                f"{MAX_UNSORTED_SPANS:,}. Sorted spans that do not overlap have no limit."
            )
        rule, labels = self.reading.overlaps, list(self.label_ids)
        kept = resolve_overlaps(spans.read(self.first_span), rule, place, self.origin, labels)
        spans.truncate(self.first_span)
        spans.append(kept)
        self.dropped += count - len(kept)


def _checked(place: str, start: Any, end: Any, label: Any) -> tuple[int, int, str]:
    """A span that is unusual but sound, such as one with NumPy offsets or 3.0 for 3; otherwise the error."""
    span = f"{place}: span {quote(start)}-{quote(end)}"
    for offset in (start, end):
        if isinstance(offset, bool) or not isinstance(offset, numbers.Real) or offset % 1 != 0:
            raise LongRNNError(f"{span} has an offset that is not a whole number. Write offsets like 12.")
    if start < 0 or end >= 1 << 62:
        raise LongRNNError(f"{span} lies outside the text. Offsets count from 0.")
    if end <= start:
        raise LongRNNError(f"{span} holds no position. The end is exclusive, and must be above the start.")
    if not isinstance(label, str) or not label:
        raise LongRNNError(f"{span} has the label {quote(label)}. A label must be a string that is not empty.")
    return int(start), int(end), str(label)
