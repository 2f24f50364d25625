"""The scheme for tables: a label a row."""

import dataclasses
import functools
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from longrnn.data.labels.automaton import Automaton
from longrnn.data.labels.run_lengths import short_run
from longrnn.data.labels.scheme import UNLABELLED, AnyArray, Arc, Cover, Decoding, Level, Scheme, bioes_arcs
from longrnn.data.raw.corpus import RawCorpus
from longrnn.errors import LongRNNError, quote
from longrnn.files import numerals
from longrnn.system.column import Column

MOST_FRACTIONS = 32
"""Fractions that take more values than this are measurements. Fewer may be labels, as half stars are."""
_COST_OF_A_ROW = 0.1
"""A change of label costs so many nats for each row of a short run, but one. Neighbouring rows are far from
independent, so the evidence for a run grows with the sampling rate, and so must its cost."""
_LIKE_MISSING = ("NA", "N/A", "n/a", "NaN", "nan", "NULL", "null")


@dataclass(frozen=True)
class Rows(Scheme):
    """A class for each label, in any order. A position in no span is unlabelled."""

    run_cost: float = 0.0
    """What decoding takes from a path's log probability for each of its runs."""

    name = "rows"
    noun = "a label a row"
    hint = "Check --label-column."
    cuts_spans = True  # a run of rows with one label may be most of a table, and loses nothing by being cut
    by_row = True
    has_rest = True
    results = (*Scheme.results, "rows")

    @classmethod
    def reading_warnings(cls, data: RawCorpus) -> Iterator[str]:
        """Count the rows that have no label, and name the labels that may be slips."""
        if (gaps := data.positions - data.label_counts()[1].sum()) > 0:
            yield f"Rows without a label, which are read but left out of loss and scores: {gaps:,}."
        yield from doubtful_labels(data.labels)

    @classmethod
    def training_warnings(cls, data: RawCorpus) -> Iterator[str]:
        """Refuse labels that are measurements."""
        fractions = [label for label in data.labels if numerals.is_number(label) and not label.lstrip("-").isdecimal()]
        if len(fractions) > MOST_FRACTIONS:
            raise LongRNNError(
                f"{data.place} and on: {len(fractions):,} labels are fractions, such as {fractions[0]}. To predict a "
                "measurement, pass --target-columns or --task regress. To keep them as classes, give them names."
            )
        return iter(())

    @classmethod
    def for_crf(cls) -> type[Scheme]:
        """Give classes for the edges of runs, or a path's score could not depend on where its label changes."""
        return Runs

    def fitted(self, train: RawCorpus, targets: Column, kinds: Column | None) -> Self:
        """Give a recording's runs a cost, or every doubt of the network's would shatter them."""
        if not train.features:
            return self
        return dataclasses.replace(self, run_cost=_COST_OF_A_ROW * (short_run(train, self.labels) - 1))

    @functools.cached_property
    def decoding(self) -> Decoding:
        """With a cost, a label has a state for inside its runs, and a second class for a run's last row."""
        if not self.run_cost:
            return super().decoding
        labels = np.arange(len(self.labels))
        inside = labels + 1
        between = np.zeros_like(labels)
        leaves = np.r_[between, inside, between, inside]
        enters = np.r_[inside, inside, between, between]
        classes = np.r_[labels, labels, labels + len(labels), labels + len(labels)]
        automaton = Automaton.closed(leaves, enters, classes, np.empty((0, len(classes)), bool))
        return Decoding(automaton, np.r_[labels, labels])

    def weigh(self, log_probabilities: AnyArray) -> AnyArray:
        """Add the scores of the last rows of runs, which pay the cost."""
        if not self.run_cost:
            return log_probabilities
        arrays = log_probabilities.__array_namespace__()
        return arrays.concat([log_probabilities, log_probabilities - np.float32(self.run_cost)], axis=1)

    def describe_outputs(self) -> dict[str, Any]:
        """Describe the scheme as JSON, without a cost of nothing."""
        return {key: value for key, value in super().describe_outputs().items() if key != "run_cost" or value}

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

    def fitted(self, train: RawCorpus, targets: Column, kinds: Column | None) -> Self:
        """Add no cost to the one that is learned."""
        return self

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


def doubtful_labels(labels: Sequence[str]) -> Iterator[str]:
    """Warn of labels that look like a missing value, or differ only in case, Unicode form, blanks or punctuation."""
    if missing := [label for label in labels if label.rpartition("=")[2] in _LIKE_MISSING]:
        yield f"The label {quote(missing[0])} is a class like any other. If it means no label, empty its cells."
    alike: dict[str, list[str]] = {}
    for label in labels:
        key = " ".join(unicodedata.normalize("NFKC", label).casefold().rstrip(".,;: ").split())
        alike.setdefault(key or label, []).append(label)
    for group in [group for group in alike.values() if len(group) > 1][:5]:
        look_the_same = len({unicodedata.normalize("NFC", label) for label in group}) < len(group)
        shown = " and ".join(map(ascii if look_the_same else quote, group))
        yield f"The labels {shown} are different classes. If they mean the same, spell them alike."
