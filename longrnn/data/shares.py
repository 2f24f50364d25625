"""A corpus shared out among processes by whole documents, so that each has about as many positions."""

import itertools
from typing import NamedTuple, Self

import numpy as np

from longrnn.data.corpus import Corpus
from longrnn.data.raw.spans import starting_in
from longrnn.system.column import Column

_FINENESS = 32
"""Short documents are placed in runs, of which a fair share holds about so many."""


class Share(NamedTuple):
    """The documents of a corpus that one process has."""

    corpus: Corpus
    """Its counts of unknown positions and of gaps are those of the whole."""
    documents: list[range]
    """Their numbers in the whole corpus."""

    @classmethod
    def of(cls, corpus: Corpus, index: int, count: int, together: int = 1) -> Self | None:
        """Copy the share of process `index` among `count`, or give None if no position is left for it.

        Every so many documents stay `together`.
        """
        if count == 1:
            return cls(corpus, [range(corpus.documents)])
        documents = divide(corpus.target_offsets or corpus.offsets, count, together)[index]
        own = _selected(corpus, documents)
        return cls(own, documents) if own.targets else None

    def original(self, document: int) -> int:
        """The number that one of its documents has in the whole corpus."""
        for run in self.documents:
            if document < len(run):
                return run[document]
            document -= len(run)
        raise IndexError(document)


def divide(offsets: Column, count: int, together: int = 1) -> list[list[range]]:
    """Divide documents among processes: each run of short ones, or long one, longest first, to whichever has least."""
    documents = len(offsets) - 1
    marks = np.linspace(0, _offset(offsets, documents), count * _FINENESS, endpoint=False, dtype=np.int64)
    # A document with a mark in it is a run by itself.
    firsts = {(offsets.search(mark + 1) - 1) // together * together for mark in marks.tolist()}
    cuts = {0, documents} | firsts | {first + together for first in firsts}
    runs = itertools.starmap(range, itertools.pairwise(sorted(cuts)))
    sizes = {run: _offset(offsets, run.stop) - _offset(offsets, run.start) for run in runs}
    shares: list[list[range]] = [[] for _ in range(count)]
    loads = [0] * count
    for run in sorted(sizes, key=lambda run: -sizes[run]):
        least = loads.index(min(loads))
        shares[least].append(run)
        loads[least] += sizes[run]
    return [sorted(runs, key=lambda run: run.start) for runs in shares]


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
