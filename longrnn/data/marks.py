"""What a CRF must know of each position beside its scores: its kind, and whether its document begins or ends there."""

import dataclasses
import functools
from collections.abc import Sequence

import numpy as np

from longrnn.data.corpus import Corpus
from longrnn.data.labels.automaton import FIRST, KIND_SHIFT, LAST, LIVE, Automaton, allowed_classes
from longrnn.system.column import DerivedColumn


def marks_of(corpus: Corpus, free_kind: int, start: int, stop: int) -> np.ndarray:
    """Give the marks of the positions `[start, stop)`. They are of the `free_kind` if the corpus has no kinds."""
    kinds = free_kind if corpus.spacing is None else corpus.spacing.read(start, stop)
    edges = corpus.offsets.read(corpus.offsets.search(start), corpus.offsets.search(stop + 1))
    return marks_within(kinds, edges, start, stop).astype(np.int32)


def marks_within(kinds: np.ndarray | int, edges: np.ndarray, start: int, stop: int) -> np.ndarray:
    """Give the marks of `[start, stop)` as int16, from their kinds and the documents' `edges` in `[start, stop]`."""
    marks = np.empty(stop - start + 2, np.int16)  # with a spare position on each side
    marks[1:-1] = (kinds if isinstance(kinds, int) else kinds.astype(np.int16)) << KIND_SHIFT | LIVE
    edges = edges - start
    marks[1:][edges] |= FIRST
    marks[edges] |= LAST
    return marks[1:-1]


def with_marked_targets(corpus: Corpus, automata: Sequence[Automaton]) -> Corpus:
    """Give the corpus with a last column of targets, which is -1 less each position's mark.

    Being negative, that counts as no label, and the target -1 of padding stands for a mark without `LIVE`. Where the
    input would forbid the gold class, it is taken to forbid nothing, so that some path always has the gold labels.
    """
    assert corpus.targets is not None
    read = functools.partial(_marked_targets, corpus, allowed_classes(automata))
    return dataclasses.replace(corpus, targets=DerivedColumn(np.int32, (len(automata) + 1,), corpus.positions, read))


def count_forbidden(corpus: Corpus, automata: Sequence[Automaton]) -> int:
    """Count the positions whose gold class the input forbids."""
    if corpus.spacing is None or corpus.targets is None:
        return 0
    allowed = allowed_classes(automata)
    chunks = zip(corpus.spacing.chunks(), corpus.targets.chunks(), strict=True)
    return sum(int(_forbidden(allowed, kinds, targets).sum()) for kinds, targets in chunks)


def _forbidden(allowed: np.ndarray, kinds: np.ndarray, targets: np.ndarray) -> np.ndarray:
    targets = targets.reshape(len(kinds), -1)
    return ((targets >= 0) & ~allowed[kinds[:, None], targets.clip(0)]).any(1)


def _marked_targets(corpus: Corpus, allowed: np.ndarray, start: int, stop: int) -> np.ndarray:
    assert corpus.targets is not None
    targets = corpus.targets.read(start, stop)
    free_kind = len(allowed) - 1
    marks = marks_of(corpus, free_kind, start, stop)
    if corpus.spacing is not None and len(marks):
        freed = _forbidden(allowed, marks >> KIND_SHIFT, targets)
        marks[freed] = marks[freed] % (1 << KIND_SHIFT) | free_kind << KIND_SHIFT
    return np.column_stack([targets, -1 - marks])
