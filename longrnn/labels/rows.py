"""The scheme for tables: a label a row."""

from collections.abc import Iterator, Sequence

import numpy as np

from longrnn.labels.scheme import UNLABELLED, Arc, Cover, Level, Scheme, bioes_arcs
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

    @classmethod
    def for_crf(cls) -> type[Scheme]:
        """Give classes for the edges of runs, or a path's score could not depend on where its label changes."""
        return Runs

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


class Runs(Rows):
    """Begin, Inside, End and Single for the runs of each label, so that a CRF learns what a change of label costs."""

    name = "runs"

    def _arcs(self) -> Iterator[Arc]:
        for index, label in enumerate(self.labels):
            yield from bioes_arcs(label, index, index + 1)

    def targets(self, levels: Sequence[np.ndarray], start: int, stop: int) -> np.ndarray:
        """Give each position the class for its place in its run."""
        inside = Cover.of(levels[0], start, stop).inside
        return np.where(inside, Scheme.targets(self, levels, start, stop), UNLABELLED)

    def breaks(self, classes: np.ndarray) -> np.ndarray:
        """End a span where the label changes."""
        return np.diff(np.where(classes >= 0, self._columns["label"][classes], -1)) != 0
