"""From the engine's log probabilities to spans and scores."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from longrnn.data.column import Column
from longrnn.data.corpus import Corpus
from longrnn.data.scheme import Bioes
from longrnn.data.spans import SCORED_SPAN
from longrnn.inference.engine import Group
from longrnn.inference.scores import Scorer
from longrnn.inference.viterbi import Viterbi


class Decoder:
    def __init__(self, scheme: Bioes) -> None:
        self._scheme, self.viterbi = scheme, Viterbi(scheme)

    def spans(self, group: Group) -> Column:
        spans = Column(SCORED_SPAN)
        for _, _, found in self._chunks(group):
            spans.append(found)
        return spans

    def scores(self, groups: Iterator[Group], corpus: Corpus) -> dict[str, Any]:
        scorer = Scorer(corpus, self._scheme)
        for group in groups:
            for chunk in self._chunks(group):
                scorer.add(*chunk)
        return scorer.result()

    def _chunks(self, group: Group) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Classes, log probabilities, and the spans that end there."""
        to_spans = self._scheme.span_reader(group.start)
        for classes, rows in self.viterbi.decode(group.outputs, np.cumsum(group.lengths) - group.lengths):
            yield classes, rows, to_spans(classes, np.exp(rows[np.arange(len(rows)), classes]))
