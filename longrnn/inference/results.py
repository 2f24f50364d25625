"""A group's spans, shared out among its documents for a writer."""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np

from longrnn.data.column import Column
from longrnn.data.spool import Spool
from longrnn.formats.parts import Tagged
from longrnn.inference.engine import Group

ROWS_AT_ONCE = 4096


def documents_of(group: Group, found: Column, spool: Spool, ids: Iterator[Any], labels: list[str]) -> Iterator[Tagged]:
    def content(origin: int, start: int, stop: int) -> Iterator[Any]:
        return spool.read(origin + start, origin + stop)

    def probabilities(start: int, stop: int) -> Iterator[np.ndarray]:
        return map(np.exp, group.outputs.chunks(start - group.start, stop - group.start, ROWS_AT_ONCE))

    spans, start = _Spans(found, labels), group.start
    for length in group.lengths.tolist():
        own, stop = spans.take(start, start + length), start + length
        yield Tagged(
            next(ids), length, functools.partial(content, start), own, functools.partial(probabilities, start, stop)
        )
        for _ in own:  # whatever the writer did not need
            pass
        start = stop


class _Spans:
    """Reads ahead, since most documents have only a few."""

    def __init__(self, spans: Column, labels: list[str]) -> None:
        self._rows = (row for rows in spans.chunks(size=ROWS_AT_ONCE) for row in rows.tolist())
        self._next, self._labels = next(self._rows, None), labels

    def take(self, origin: int, stop: int) -> Iterator[list[tuple[int, int, str, int, float]]]:
        batch = []
        while self._next and self._next[0] < stop:
            start, end, label, phase, score = self._next
            batch.append((start - origin, end - origin, self._labels[label], phase, score))
            self._next = next(self._rows, None)
            if len(batch) == ROWS_AT_ONCE:
                yield batch
                batch = []
        yield batch
