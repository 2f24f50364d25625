"""The scheme for tables: a label a row."""

from collections.abc import Iterator, Sequence

import numpy as np

from longrnn.labels.scheme import UNLABELLED, Arc, Cover, Level, Scheme
from longrnn.raw.corpus import RawCorpus


class Rows(Scheme):
    """A class for each label, in any order. A position in no span is unlabelled."""

    name = "rows"
    noun = "a label a row"
    hint = "Check --label-column."
    cuts_spans = True  # a run of rows with one label may be most of a table, and loses nothing by being cut
    results = (*Scheme.results, "rows")

    @classmethod
    def reading_warnings(cls, data: RawCorpus) -> Iterator[str]:
        """Count the rows that have no label."""
        if gaps := data.positions - data.label_counts()[1].sum():
            yield f"Rows without a label, which are read but left out of loss and scores: {gaps:,}."

    def _arcs(self) -> Iterator[Arc]:
        return (Arc(label, label=index) for index, label in enumerate(self.labels))

    @property
    def levels(self) -> list[Level]:
        """One level, whose spans are the runs of one class."""
        return [Level(self._columns["label"], None, None)]

    def targets(self, levels: Sequence[np.ndarray], start: int, stop: int) -> np.ndarray:
        """Give each position its span's label as its class."""
        cover = Cover.of(levels[0], start, stop)
        return np.where(cover.inside, cover.span["label"], UNLABELLED)
