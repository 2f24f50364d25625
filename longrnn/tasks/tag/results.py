"""A group's spans, shared out among its documents for a writer."""

import bisect
import collections
import dataclasses
import functools
import itertools
import math
from collections.abc import Iterator

import numpy as np

from longrnn.data.raw.corpus import RawCorpus
from longrnn.data.raw.spans import SCORED_SPAN
from longrnn.document import Span
from longrnn.files.batches import batch_rows
from longrnn.files.parts import FoundBatch, Tagged
from longrnn.runtime.engine import Group

ROWS_AT_ONCE = 4096
_FEWEST_BY_FIELD = 64


def spans_in(batch: FoundBatch) -> list[Span]:
    """Give decoded spans as users get them."""
    rows, origin, labels = batch
    if len(rows) < _FEWEST_BY_FIELD:
        return [
            Span(start - origin, end - origin, labels[label], score, group or None)
            for start, end, label, _, score, group, _ in rows.tolist()
        ]
    groups = np.where(rows["group"], rows["group"], np.array(None)) if rows["group"].any() else np.full(len(rows), None)
    names = np.array(labels, object).take(rows["label"])
    columns = rows["start"] - origin, rows["end"] - origin, names, rows["score"], groups
    # A frozen class's `__init__` would take most of the time of tagging on a GPU, so the slots are filled directly.
    spans = list(map(object.__new__, itertools.repeat(Span, len(rows))))
    for field, values in zip(dataclasses.fields(Span), columns, strict=True):
        collections.deque(map(vars(Span)[field.name].__set__, spans, values.tolist()), maxlen=0)
    return spans


def documents_of(
    group: Group, found: Iterator[np.ndarray], raw: RawCorpus, ids: Iterator[object], labels: list[str]
) -> Iterator[Tagged]:
    """Give each of a group's documents. The spans `found` come in batches that are not empty."""

    def content(origin: int, start: int, stop: int) -> Iterator[str | np.ndarray]:
        return raw.read(origin + start, origin + stop)

    def probabilities(start: int, stop: int) -> Iterator[np.ndarray]:
        size = batch_rows(group.outputs.dtype.itemsize * math.prod(group.outputs.shape))
        return map(np.exp, group.outputs.chunks(start - group.start, stop - group.start, size))

    spans = _Spans(found, labels)
    start = group.start
    for length in group.lengths.tolist():
        own = spans.take(start, start + length)
        stop = start + length
        yield Tagged(
            next(ids), length, functools.partial(content, start), own, functools.partial(probabilities, start, stop)
        )
        for _ in own:  # whatever the writer did not need
            pass
        start = stop


class _Spans:
    """A group's spans, document by document. It reads ahead, since most documents have only a few."""

    def __init__(self, batches: Iterator[np.ndarray], labels: list[str]) -> None:
        self._batches = batches
        self._labels = labels
        self._taken = 0
        self._read_on()

    def take(self, origin: int, stop: int) -> Iterator[FoundBatch]:
        """The spans of the next document, which is the positions from `origin` to `stop`."""
        while self._ends:
            first = self._taken
            self._taken = bisect.bisect_right(self._ends, stop, first)
            if self._taken > first:
                yield FoundBatch(self._rows[first : self._taken], origin, self._labels)
            if self._taken < len(self._ends):
                return
            self._read_on()

    def _read_on(self) -> None:
        self._rows = next(self._batches, np.empty(0, SCORED_SPAN))
        self._ends = np.ascontiguousarray(self._rows["end"]).data  # searched without the cost of a call to NumPy
        self._taken = 0
