"""All that follows from a codec's arcs: its automaton, its levels of spans, and the class of each gold position."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from longrnn.data.labels import spacing
from longrnn.data.labels.automaton import Automaton
from longrnn.data.labels.codec import Arc, Codec, Cover, label_indices
from longrnn.data.labels.scheme import LACKING, UNLABELLED


class Level(NamedTuple):
    """One level of spans. A span is a run of one label, which also ends before a class that opens and after one that
    closes. Each array is over the track's classes."""

    labels: np.ndarray
    """Indices among the labels of all tracks, or -1."""
    opens: np.ndarray
    closes: np.ndarray
    marked: bool = True
    """Whether every span of a legal path opens and closes, so that no neighbour is needed to find its edges."""

    def breaks(self, classes: np.ndarray) -> np.ndarray:
        """Say whether a span ends between each two neighbours. -1 is no class."""
        labels = np.where(classes >= 0, self.labels[classes], -1)
        return (np.diff(labels) != 0) | self.opens[classes[1:]] | self.closes[classes[:-1]]


class Track:
    """One class at every position. Its classes count from 0, and are the `columns` of the network's outputs."""

    def __init__(self, codec: Codec, labels: tuple[str, ...], first: int) -> None:
        self.codec = codec
        self.labels = labels
        """Those of all tracks."""
        self.arcs = list(codec.arcs())
        self.columns = slice(first, first + len(self.arcs))
        self.decoding = codec.decoding()
        leaves, enters = np.array([(arc.leaves, arc.enters) for arc in self.arcs]).T.copy()
        permitted = np.array(list(map(_permitted, self.arcs))).T
        self.automaton = Automaton.closed(leaves, enters, np.arange(len(leaves)), permitted)
        priced = self.decoding.priced
        self.decoded_by = priced.automaton if priced else self.automaton
        self.decoded_as = (priced.classes if priced else self.automaton.classes)[self.decoded_by.classes]
        """The automaton whose best path is the result, and the track's class for each of its arcs."""

    @functools.cached_property
    def levels(self) -> list[Level]:
        """The levels of spans that the classes describe, the innermost first."""
        scheme = self.codec.scheme
        labels = np.r_[label_indices(self.labels, self.codec.labels), -1][[arc.label for arc in self.arcs]]
        opens, closes = np.array([(arc.opens, arc.closes) for arc in self.arcs]).T.copy() & (not scheme.by_row)
        begins = self.automaton.leaves == 0
        ends = self.automaton.enters == 0
        unmarked = (labels >= 0) & ((begins & ~opens) | (ends & ~closes))
        inner = Level(labels, opens, closes, not unmarked.any())
        if not scheme.outer_label:
            return [inner]
        inside = (labels >= 0) | ~begins
        return [
            inner,
            Level(np.where(inside, self.labels.index(scheme.outer_label), -1), inside & begins, inside & ends),
        ]

    def targets(self, levels: Sequence[np.ndarray], start: int, stop: int) -> np.ndarray:
        """Give the classes of `[start, stop)`, from each level's sorted spans there. A label that it lacks is -1."""
        covers = [Cover.of(spans, start, stop) for spans in levels]
        inside, span, before, after = covers[0]
        places = np.where(inside, 4 * (span["label"] + 2) + 2 * (before == 0) + (after == 0), 0)
        return self._classes[places, self.codec.details(covers)]

    @functools.cached_property
    def _classes(self) -> np.ndarray:
        """The class for each place and detail. No span, a lacking label and each label have four places."""
        table = np.full((len(self.codec.labels) + 2, 2, 2, 1 + max(arc.detail for arc in self.arcs)), LACKING)
        table[0] = UNLABELLED if self.codec.scheme.by_row else LACKING
        for index, arc in sorted(enumerate(self.arcs), key=lambda item: (item[1].opens, item[1].closes)):
            table[arc.label + 2 if arc.label >= 0 else 0, int(arc.opens) :, int(arc.closes) :, arc.detail] = index
        return table.reshape(-1, table.shape[-1])


def _permitted(arc: Arc) -> list[bool]:
    """Whether a class may stand at each kind of position."""
    kinds = set(range(spacing.KINDS) if arc.kinds is None else arc.kinds)
    if arc.kinds is None and arc.opens:
        kinds &= {spacing.FIRST, spacing.ONLY}
    if arc.kinds is None and arc.closes:
        kinds &= {spacing.LAST, spacing.ONLY}
    return [kind in kinds for kind in range(spacing.KINDS)]
