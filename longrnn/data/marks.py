"""What a CRF must know of each position beside its scores: its kind, and whether its document begins or ends there."""

import dataclasses
import functools

import numpy as np

from longrnn.data.corpus import Corpus
from longrnn.labels.automaton import FIRST, KIND_SHIFT, LAST, LIVE
from longrnn.system.column import DerivedColumn


def marks_of(corpus: Corpus, free_kind: int, start: int, stop: int) -> np.ndarray:
    """Give the marks of the positions `[start, stop)`. They are of the `free_kind` if the corpus has no kinds."""
    kinds = np.full(stop - start, free_kind) if corpus.spacing is None else corpus.spacing.read(start, stop)
    marks = kinds.astype(np.int32) << KIND_SHIFT | LIVE
    edges = corpus.offsets.read(corpus.offsets.search(start), corpus.offsets.search(stop + 1)) - start
    marks[edges[edges < len(marks)]] |= FIRST
    marks[edges[edges > 0] - 1] |= LAST
    return marks


def with_marked_targets(corpus: Corpus, free_kind: int) -> Corpus:
    """Give the corpus with a last column of targets, which is -1 less each position's mark.

    Being negative, that counts as no label, and the target -1 of padding stands for a mark without `LIVE`.
    """
    assert corpus.targets is not None
    tracks = corpus.targets.shape[0] if corpus.targets.shape else 1
    read = functools.partial(_marked_targets, corpus, free_kind)
    return dataclasses.replace(corpus, targets=DerivedColumn(np.int32, (tracks + 1,), corpus.positions, read))


def _marked_targets(corpus: Corpus, free_kind: int, start: int, stop: int) -> np.ndarray:
    assert corpus.targets is not None
    return np.column_stack([corpus.targets.read(start, stop), -1 - marks_of(corpus, free_kind, start, stop)])
