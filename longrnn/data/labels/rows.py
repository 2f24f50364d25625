"""The scheme for tables: a label a row."""

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from longrnn.data.labels.automaton import Automaton
from longrnn.data.labels.codec import Arc, Codec, bioes_arcs
from longrnn.data.labels.decoding import Decoding, Priced
from longrnn.data.labels.run_lengths import short_runs
from longrnn.data.labels.scheme import RESULTS, Preparation, Scheme
from longrnn.data.raw.corpus import RawCorpus
from longrnn.errors import LongRNNError
from longrnn.files import numerals
from longrnn.system.column import Column

MOST_FRACTIONS = 32
"""Fractions that take more values than this are measurements. Fewer may be labels, as half stars are."""
_COST_OF_A_ROW = 0.1
"""A change of label costs so many nats for each row of a short run, but one. Neighbouring rows are far from
independent, so the evidence for a run grows with the sampling rate, and so must its cost."""
_MOST_INTERRUPTIONS = 256
"""Of pairs of a brief label and another. Each takes three arcs."""


class _Checks(Preparation):
    def warnings(self, data: RawCorpus, *, training: bool) -> Iterator[str]:
        """Count the rows that have no label, and refuse to learn measurements."""
        fractions = [label for label in data.labels if numerals.is_number(label) and not label.lstrip("-").isdecimal()]
        if training and len(fractions) > MOST_FRACTIONS:
            raise LongRNNError(
                f"{data.place} and on: {len(fractions):,} labels are fractions, such as {fractions[0]}. To predict a "
                "measurement, pass --target-columns or --task regress. To keep them as classes, give them names."
            )
        has_one_column = not any(map(len, data.levels[1:]))
        if not training and has_one_column and (gaps := data.positions - data.label_counts()[1].sum()) > 0:
            yield f"Rows without a label, which are read but left out of loss and scores: {gaps:,}."


@dataclass(frozen=True)
class Rows(Codec):
    """A class for each label, in any order. A position in no span is unlabelled."""

    run_cost: float = 0.0
    """What decoding takes from a path's log probability for each of its runs."""
    brief: tuple[tuple[int, float], ...] = ()
    """The labels whose runs could not pay that, each with the cost at which it interrupts another label's run."""

    scheme = Scheme(
        "rows",
        "a label a row",
        "Check --label-column.",
        (*RESULTS, "rows"),
        by_row=True,
        has_rest=True,
        learned_as=("rows", "runs"),
        preparation=_Checks(),
    )

    def arcs(self) -> Iterator[Arc]:
        """Give a class for each label."""
        return (Arc(label, label=index) for index, label in enumerate(self.labels))

    def fitted(self, train: RawCorpus, targets: Column, kinds: Column | None) -> Self:
        """Give a recording's runs a cost, or every doubt of the network's would shatter them."""
        if not train.features:
            return self
        usual, _, lengths = short_runs(train, self.labels)
        brief = {self.labels.index(label): length for label, length in lengths.items() if 2 * length <= usual}
        if len(brief) * (len(self.labels) - len(brief)) > _MOST_INTERRUPTIONS:
            return dataclasses.replace(self, run_cost=_cost(min(brief.values())))
        costs = tuple((label, _cost(length)) for label, length in sorted(brief.items()))
        return dataclasses.replace(self, run_cost=_cost(usual), brief=costs)

    def decoding(self) -> Decoding:
        """Give each label a state for inside its runs, and let a run's last row pay the cost.

        A run that a brief label interrupts has a second state, from which it goes on without paying again.
        """
        if not self.run_cost:
            return Decoding()
        count = len(self.labels)
        labels = range(count)
        # Each is the state that it leaves, the one that it enters, its class and its cost.
        arcs = [(inside * (1 + label), 1 + label, label, 0.0) for inside in (0, 1) for label in labels]
        arcs += [(inside * (1 + label), 0, label, self.run_cost) for inside in (0, 1) for label in labels]
        hosts = sorted(set(labels) - dict(self.brief).keys()) if self.brief else []
        for paused, host in enumerate(hosts, 1 + count):
            arcs += [(paused, 1 + host, host, 0.0), (paused, 0, host, self.run_cost)]
            for label, cost in self.brief:
                arcs += [(0, paused, label, cost), (1 + host, paused, label, cost), (paused, paused, label, 0.0)]
        leaves, enters, classes, costs = map(np.array, zip(*arcs, strict=True))
        (prices, priced_classes), columns = np.unique([costs, classes], axis=1, return_inverse=True)
        automaton = Automaton.closed(leaves, enters, columns.ravel(), np.empty((0, len(arcs)), bool))
        last = np.r_[automaton.last[: 1 + count], np.full(len(hosts), -self.run_cost)]
        automaton = dataclasses.replace(automaton, last=last)
        return Decoding(Priced(automaton, priced_classes.astype(int), prices.astype(np.float32)))


class Runs(Rows):
    """What a CRF learns rows by. Without classes for their edges, a path's score could not depend on its runs."""

    scheme = dataclasses.replace(Rows.scheme, name="runs")

    def arcs(self) -> Iterator[Arc]:
        """Give Begin, Inside, End and Single for the runs of each label."""
        for index, label in enumerate(self.labels):
            yield from bioes_arcs(label, index, index + 1)

    def fitted(self, train: RawCorpus, targets: Column, kinds: Column | None) -> Self:
        """Add no cost to the one that is learned."""
        return self


def _cost(length: int) -> float:
    return _COST_OF_A_ROW * (length - 1)
