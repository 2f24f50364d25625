"""The encoded corpus: ids and targets for every position of every document, end to end on disk."""

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from longrnn.data.alphabet import UNKNOWN, Alphabet
from longrnn.data.column import CHUNK, Column
from longrnn.data.scheme import Bioes
from longrnn.data.spans import overlapping
from longrnn.data.spool import Spool


@dataclass(frozen=True)
class Corpus:
    ids: Column
    """[position, n-gram length]"""
    offsets: Column
    """Document i is positions `offsets[i]` to `offsets[i + 1]`."""
    spans: Column
    """The gold spans, whose labels index `labels`."""
    labels: list[str]
    unknown: int
    """How many positions have a character that the alphabet lacks."""
    unlabelled: int = 0
    """How many documents were left out for having no labels."""
    targets: Column | None = None
    """Each position's class, where the corpus is labelled."""

    @property
    def documents(self) -> int:
        return len(self.offsets) - 1

    @property
    def positions(self) -> int:
        return len(self.ids)

    def extents(self, size: int = CHUNK) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The starts and lengths of `size` documents at a time."""
        return extents(self.offsets, size)


def extents(offsets: Column, size: int = CHUNK) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    for first in range(0, len(offsets) - 1, size):
        edges = offsets.read(first, first + size + 1)
        yield edges[:-1], np.diff(edges)


def encode(spool: Spool, alphabet: Alphabet, scheme: Bioes | None = None) -> Corpus:
    """Ids in the smallest type that holds them and, given a scheme, targets."""
    ids, unknown = Column(np.min_scalar_type(alphabet.size), (alphabet.order,)), 0
    for chunk in alphabet.encode(spool):
        ids.append(chunk)
        unknown += int(np.count_nonzero(chunk[:, 0] == UNKNOWN))
    corpus = Corpus(ids, spool.offsets, spool.spans, spool.labels, unknown, spool.unlabelled)
    if scheme is None:
        return corpus
    targets, indices = Column(np.min_scalar_type(-len(scheme.classes))), scheme.label_indices(spool.labels)
    for start in range(0, spool.positions, CHUNK):
        stop = min(start + CHUNK, spool.positions)
        spans = overlapping(spool.spans, start, stop)
        spans["label"] = indices[spans["label"]]
        targets.append(scheme.targets(spans, start, stop))
    return dataclasses.replace(corpus, targets=targets)
