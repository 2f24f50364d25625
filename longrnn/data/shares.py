"""A corpus shared out among processes by whole documents, so that each has about as many positions."""

from typing import NamedTuple, Self

import numpy as np

from longrnn.data.corpus import Corpus
from longrnn.data.raw.corpus import extents
from longrnn.data.raw.spans import starting_in
from longrnn.system.column import Column

_FINENESS = 32
"""A document is placed by itself if a fair share holds fewer than so many of its length."""


class Share(NamedTuple):
    """The documents of a corpus that one process has."""

    corpus: Corpus
    """Its counts of unknown positions and of gaps are those of the whole."""
    documents: list[range]
    """Their numbers in the whole corpus."""

    @classmethod
    def of(cls, corpus: Corpus, index: int, count: int) -> Self | None:
        """Copy the share of process `index` among `count`, or give None if no position is left for it."""
        if count == 1:
            return cls(corpus, [range(corpus.documents)])
        documents = divide(corpus.target_offsets or corpus.offsets, count)[index]
        own = _selected(corpus, documents)
        return cls(own, documents) if own.targets else None

    def original(self, document: int) -> int:
        """The number that one of its documents has in the whole corpus."""
        for run in self.documents:
            if document < len(run):
                return run[document]
            document -= len(run)
        raise IndexError(document)


def divide(offsets: Column, count: int) -> list[list[range]]:
    """Divide documents among processes. Long ones go first, to whichever has least, and the short ones even it out."""
    documents = len(offsets) - 1
    total = _offset(offsets, documents)
    long = _long_documents(offsets, total // (count * _FINENESS))
    shares: list[list[range]] = [[] for _ in range(count)]
    loads = [0] * count
    for document, length in sorted(long.items(), key=lambda item: -item[1]):
        least = loads.index(min(loads))
        shares[least].append(range(document, document + 1))
        loads[least] += length
    # The load that all reach, but for those whose long documents already exceed it.
    level = np.min((total - sum(loads) + np.cumsum(sorted(loads))) / np.arange(1, count + 1))
    takers = [process for process in range(count) if loads[process] < level] or [loads.index(max(loads))]
    first = 0
    for edge in [*long, documents]:
        while first < edge:
            process = takers[0]
            start = _offset(offsets, first)
            wanted = max(1, round(level - loads[process]))
            stop = min(edge, offsets.search(start + wanted)) if takers[1:] else edge
            shares[process].append(range(first, stop))
            loads[process] += _offset(offsets, stop) - start
            if loads[process] >= level and takers[1:]:
                takers.pop(0)
            first = stop
        first = edge + 1
    return [sorted(runs, key=lambda run: run.start) for runs in shares]


def _long_documents(offsets: Column, above: int) -> dict[int, int]:
    found: dict[int, int] = {}
    first = 0
    for _, lengths in extents(offsets):
        found |= {first + index: int(lengths[index]) for index in np.flatnonzero(lengths > above).tolist()}
        first += len(lengths)
    return found


def _offset(offsets: Column, document: int) -> int:
    return int(offsets.read(document, document + 1)[0])


def _selected(corpus: Corpus, documents: list[range]) -> Corpus:
    assert corpus.targets is not None
    return Corpus(
        inputs=_rows(corpus.inputs, corpus.offsets, documents),
        offsets=_offsets(corpus.offsets, documents),
        levels=tuple(_spans(level, corpus.offsets, documents) for level in corpus.levels),
        labels=corpus.labels,
        unknown=corpus.unknown,
        targets=_rows(corpus.targets, corpus.target_offsets or corpus.offsets, documents),
        gaps=corpus.gaps,
        spacing=corpus.spacing and _rows(corpus.spacing, corpus.offsets, documents),
        annotations=None if corpus.annotations is None else _spans(corpus.annotations, corpus.offsets, documents),
        target_offsets=corpus.target_offsets and _offsets(corpus.target_offsets, documents),
    )


def _rows(column: Column, offsets: Column, documents: list[range]) -> Column:
    copy = Column(column.dtype, column.shape)
    for run in documents:
        for rows in column.chunks(_offset(offsets, run.start), _offset(offsets, run.stop), size=1 << 14):
            copy.append(rows)
    return copy


def _offsets(offsets: Column, documents: list[range]) -> Column:
    copy = Column(np.int64)
    copy.append(0)
    for run in documents:
        shift = _offset(copy, len(copy) - 1) - _offset(offsets, run.start)
        for ends in offsets.chunks(run.start + 1, run.stop + 1):
            copy.append(ends + shift)
    return copy


def _spans(level: Column, offsets: Column, documents: list[range]) -> Column:
    copy = Column(level.dtype)
    origin = 0
    for run in documents:
        start = _offset(offsets, run.start)
        stop = _offset(offsets, run.stop)
        for spans in starting_in(level, start, stop):
            spans["start"] += origin - start
            spans["end"] += origin - start
            copy.append(spans)
        origin += stop - start
    return copy
