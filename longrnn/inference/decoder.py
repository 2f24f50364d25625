"""From the engine's log probabilities to spans and scores."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from longrnn.data.column import Column
from longrnn.data.corpus import Corpus
from longrnn.data.scheme import UNLABELLED, Level, Scheme
from longrnn.data.spans import SCORED_SPAN
from longrnn.inference.engine import Group
from longrnn.inference.scores import Scorer
from longrnn.inference.stretches import Stretches
from longrnn.inference.viterbi import Viterbi

_NO_CLASS = np.array([-1])


class Decoder:
    def __init__(self, scheme: Scheme) -> None:
        self._scheme, self.viterbi, self._permitted = scheme, Viterbi(scheme), scheme.permitted()

    def spans(self, group: Group, corpus: Corpus) -> Column:
        """In the order of their ends."""
        spans = Column(SCORED_SPAN)
        for _, _, found in self._chunks(group, corpus):
            spans.append(found)
        return spans

    def scores(self, groups: Iterator[Group], corpus: Corpus, worst: Stretches | None = None) -> dict[str, Any]:
        scorer = Scorer(corpus, self._scheme)
        for group in groups:
            for chunk in self._chunks(group, corpus):
                scorer.add(*chunk)
                if worst:
                    worst.add(*chunk[:2])
        return scorer.result()

    def _chunks(self, group: Group, corpus: Corpus) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Classes, log probabilities, and the spans that end there."""
        readers = [_SpanReader(self._scheme, level, group.start) for level in self._scheme.levels]
        edges, at, before = np.r_[0, np.cumsum(group.lengths)], 0, _NO_CLASS
        chunks = itertools.chain(self._classes(group, corpus, edges[:-1]), [(_NO_CLASS, _NO_CLASS)])
        for (classes, rows), (after, _) in itertools.pairwise(chunks):
            changes = self._scheme.breaks(np.r_[before[-1], classes, after[0]])
            changes[edges[slice(*edges.searchsorted([at, at + len(changes)]))] - at] = True
            probabilities = np.exp(rows[np.arange(len(rows)), classes])
            spans = np.concatenate([reader.read(classes, probabilities, changes) for reader in readers])
            yield classes, rows, spans[np.argsort(spans["end"], kind="stable")] if readers[1:] else spans
            at, before = at + len(classes), classes

    def _classes(self, group: Group, corpus: Corpus, starts: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The best legal ones, and -1 where the gold data says nothing, so that no span is found there."""

        def scores(at: int, rows: np.ndarray) -> np.ndarray:
            if corpus.spacing is None:
                return self._scheme.weigh(rows)
            kinds = corpus.spacing.read(group.start + at, group.start + at + len(rows))
            return np.where(self._permitted[kinds], np.fmax(rows, -1e4), -np.inf)

        at = group.start
        for classes, rows in self.viterbi.decode(group.outputs, starts, scores):
            if corpus.targets is not None and corpus.gaps:
                classes = np.where(corpus.targets.read(at, at + len(rows)) == UNLABELLED, -1, classes)
            yield classes, rows
            at += len(rows)


class _SpanReader:
    """Takes each next chunk of legal classes, and gives one level's spans that end in it."""

    def __init__(self, scheme: Scheme, level: Level, start: int) -> None:
        self._scheme, self._level, self._at = scheme, level, start
        self._open_start, self._open_sum = np.empty(0, np.int64), np.empty(0)  # of a span that is left open, if any

    def read(self, classes: np.ndarray, probabilities: np.ndarray, changes: np.ndarray) -> np.ndarray:
        """`changes` says, for the edge before each position and after the last, whether a run of one class ends."""
        labels, opens, closes = self._level
        inside = (classes >= 0) & (labels[classes] >= 0) if opens is None else False
        firsts = np.flatnonzero(changes[:-1] & inside if opens is None else opens[classes])
        lasts = np.flatnonzero(changes[1:] & inside if closes is None else closes[classes])
        sums, count = np.r_[0, np.cumsum(probabilities, dtype=np.float64)], len(lasts)
        starts, before = np.r_[self._open_start, self._at + firsts], np.r_[self._open_sum, sums[firsts]]
        spans = np.empty(count, SCORED_SPAN)
        spans["start"], spans["end"], spans["label"] = starts[:count], self._at + lasts + 1, labels[classes[lasts]]
        spans["phase"] = self._scheme.phases(spans, classes[lasts])
        spans["score"] = ((sums[lasts + 1] - before[:count]) / (spans["end"] - spans["start"])).clip(0, 1)
        self._at, self._open_start, self._open_sum = self._at + len(classes), starts[count:], before[count:] - sums[-1]
        return spans
