"""Readers' parts into a spool. Content and spans are checked here, once for all formats."""

import itertools
import logging
import numbers
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from longrnn.config import Reading
from longrnn.errors import LongRNNError, quote
from longrnn.formats.parts import SENTENCE, End, Opening, RawSpans, Rows
from longrnn.formats.sources import Sources, holds_no, read_parts
from longrnn.raw.corpus import RawCorpus
from longrnn.raw.overlaps import resolve_overlaps
from longrnn.system.column import Column

MAX_LABELS, MAX_LABEL_LENGTH = 4096, 1000
MAX_UNSORTED_SPANS = 1 << 18
"""Spans in order stream. A document whose spans must be sorted or resolved holds them in memory."""

LABELS_HINT = 'A labelled record looks like {"text": "Ada ran", "spans": [{"start": 0, "end": 3, "label": "PER"}]}.'

_SCHEMES = {"conllu": "tokens", "fasta": "genes", "csv": "rows", "npy": "rows", "targets": "rows"}
_KINDS = {"bioes": "spans", "tokens": "tokens and sentences", "genes": "features of sequences", "rows": "a label a row"}

log = logging.getLogger(__name__)


def spool_inputs(data: Sources, reading: Reading) -> RawCorpus:
    """All documents with their ids, and none of their spans."""
    return _Writer(reading, labelled=False).read(data)


def spool_labelled(data: Sources, reading: Reading, scheme: str | None = None) -> RawCorpus:
    """The labelled documents with their spans, checked. The others are only counted.

    Given the `scheme` of a model that exists already, the files may be of any formats.
    """
    writer = _Writer(reading, labelled=True, scheme=scheme)
    spool = writer.read(data)
    if not spool.documents and not spool.unlabelled:
        raise holds_no("documents")
    if not spool.positions:
        problem = "the labelled documents are all empty" if spool.documents else "no document has labels"
        raise LongRNNError(f"{spool.place} and on: {problem}. {LABELS_HINT} To model plain text, pass --task lm.")
    if spool.unlabelled:
        log.warning(f"Unlabelled documents left out: {spool.unlabelled:,}. The first is {writer.first_unlabelled}.")
    if spool.scheme == "rows" and (gaps := spool.positions - spool.label_counts()[1].sum()):
        log.warning(f"Rows without a label, which are read but left out of loss and scores: {gaps:,}.")
    if resolved := +writer.resolved:
        counts = ", ".join(f"{count:,} {fate}" for fate, count in resolved.items())
        log.warning(f"Repeated or overlapping spans: {counts}.")
    return spool


class _Level:
    """The spans of the document that is being read."""

    def __init__(self, spans: Column) -> None:
        self.spans, self.first = spans, len(spans)
        self.farthest, self.ordered = (0, 0), True


class _Writer:
    def __init__(self, reading: Reading, *, labelled: bool, scheme: str | None = None) -> None:
        self.reading, self.labelled, self.given_scheme = reading, labelled, scheme
        self.spool = RawCorpus()
        self.label_ids: dict[str, int] = {}
        self.first_unlabelled = ""
        self.resolved = Counter[str]()
        self.file = self.first_file = Opening("", "")
        self._begin()

    def read(self, data: Sources) -> RawCorpus:
        for part in read_parts(data, self.reading, with_spans=self.labelled):
            if isinstance(part, str):
                self._add_text(part)
            elif isinstance(part, RawSpans):
                self._add_spans(part)
            elif isinstance(part, End):
                self._end(part)
                self._begin()
            elif isinstance(part, Rows):
                self._add_rows(part)
            else:
                self.file = part
        self.spool.labels = list(self.label_ids)
        return self.spool

    @property
    def _scheme(self) -> str:
        return _SCHEMES.get(self.file.format, "bioes")

    def _begin(self) -> None:
        self.origin, self.levels = self.spool.positions, [_Level(spans) for spans in self.spool.levels]

    def _add_text(self, text: str) -> None:
        if self.spool.features and text:
            raise self._mixed("text", "numbers")
        if text.isascii():
            codes = np.frombuffer(text.encode(), np.uint8)
        else:
            codes = np.frombuffer(text.encode("utf-32-le", "surrogatepass"), "<u4")
            needed = np.min_scalar_type(codes.max())
            if needed.itemsize > self.spool.content.dtype.itemsize:  # at most twice, and DNA stays at a byte a base
                wider = Column(needed)
                for chunk in self.spool.content.chunks():
                    wider.append(chunk)
                self.spool.content = wider
        self.spool.content.append(codes)

    def _add_rows(self, rows: Rows) -> None:
        spool, values = self.spool, rows.values
        if not len(values):
            return
        if spool.features is None:
            if spool.positions:
                raise self._mixed("numbers", "text")
            spool.features = list(self.reading.feature_columns or rows.names or map(str, range(values.shape[1])))
            spool.content = Column(np.float64, (len(spool.features),))
        values = values[:, self._columns(rows, spool.features)].astype(np.float64)
        for row, column in np.argwhere(~(np.abs(values) < 1e100))[:1].tolist():
            raise LongRNNError(
                f"{rows.place}: {row} rows on, the feature {quote(spool.features[column])} is {values[row, column]}. "
                "Features must be finite, and below 1e100. Fill the gap, or drop the row."
            )
        spool.content.append(values)
        if not self.labelled:
            spool.cells.append(rows.cells or dict(zip(spool.features, values.T.astype(str).tolist(), strict=True)))

    def _columns(self, rows: Rows, features: Sequence[str]) -> Any:
        """By name where there are names, and otherwise in order."""
        width = rows.values.shape[1]
        indices = {name.casefold(): index for index, name in enumerate(rows.names or ())}
        if (rows.names is None and width == len(features)) or list(rows.names or ()) == features:
            return slice(None)
        if all(name.casefold() in indices for name in features) and (
            self.reading.feature_columns or width == len(features)
        ):
            return [indices[name.casefold()] for name in features]
        raise LongRNNError(
            f"{rows.place}: the features are {quote(rows.names) if rows.names else f'{width} unnamed columns'}, and "
            f"{len(features)} are needed: {quote(features)}. In training, choose with --feature-columns."
        )

    def _add_spans(self, marks: RawSpans) -> None:
        nested = "tokens" in (self._scheme, self.given_scheme)
        rows: tuple[list[Any], list[Any]] = [], []
        origin, ids = self.origin, self.label_ids
        for (start, end, label), phase in zip(marks.spans, marks.phases or itertools.repeat(0), strict=False):
            if not (type(start) is type(end) is int and 0 <= start < end < 1 << 62 and type(label) is str and label):
                start, end, label = _checked(marks.place, start, end, label)
            level = self.levels[outer := nested and label == SENTENCE]
            level.ordered &= start >= level.farthest[1]
            if end > level.farthest[1]:
                level.farthest = start, end
            rows[outer].append(
                (origin + start, origin + end, ids[label] if label in ids else self._new(marks, label), phase)
            )
        for level, found in zip(self.levels, rows, strict=True):
            if found:
                level.spans.append(found)

    def _new(self, marks: RawSpans, label: str) -> int:
        if len(self.label_ids) == MAX_LABELS or len(label) > MAX_LABEL_LENGTH:
            raise LongRNNError(
                f"{marks.place}: the label {quote(label)} is beyond the limits, which are {MAX_LABELS:,} labels of "
                f"{MAX_LABEL_LENGTH:,} characters. Is the label field holding a text, a name or a measurement?"
            )
        return self.label_ids.setdefault(label, len(self.label_ids))

    def _end(self, end: End) -> None:
        spool = self.spool
        spool.place = spool.place or end.place
        if self.labelled and not end.labelled:
            spool.content.truncate(self.origin)
            for level in self.levels:
                level.spans.truncate(level.first)
            spool.unlabelled += 1
            self.first_unlabelled = self.first_unlabelled or end.place
            return
        if not spool.documents:
            spool.scheme, self.first_file = self.given_scheme or self._scheme, self.file
        if self.labelled and not self.given_scheme and self._scheme != spool.scheme:
            raise self._mixed(_KINDS[self._scheme], _KINDS[spool.scheme])
        if self.file.format not in spool.formats:
            spool.formats.append(self.file.format)
        length = spool.positions - self.origin
        for level in self.levels:
            if level.farthest[1] > length:
                unit = "rows." if spool.features else "characters. Were the offsets counted in bytes?"
                raise LongRNNError(
                    f"{end.place}: span {level.farthest[0]}-{level.farthest[1]} ends after the text, which has "
                    f"{length} {unit}"
                )
            if not level.ordered:
                self._put_in_order(level, end.place)
        if not self.labelled:
            spool.ids.append(end.id)
        spool.offsets.append(spool.positions)

    def _put_in_order(self, level: _Level, place: str) -> None:
        if (count := len(level.spans) - level.first) > MAX_UNSORTED_SPANS:
            raise LongRNNError(
                f"{place}: its {count:,} spans overlap or are out of order, and the limit for such a document is "
                f"{MAX_UNSORTED_SPANS:,}. Sorted spans that do not overlap have no limit."
            )
        rule = self.reading.overlaps or ("trim" if self._scheme == "genes" else "error")
        kept, fates = resolve_overlaps(level.spans.read(level.first), rule, place, self.origin, list(self.label_ids))
        level.spans.truncate(level.first)
        level.spans.append(kept)
        self.resolved.update(fates)

    def _mixed(self, this: str, earlier: str) -> LongRNNError:
        return LongRNNError(
            f"{self.file.name} has {this}, but {self.first_file.name} has {earlier}. One model takes one kind: "
            "move one of them away."
        )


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
