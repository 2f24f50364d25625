"""Point events, such as beats, spikes and onsets: single rows far apart, whose marks may miss by a few rows.

No row by itself is likely to hold the mark. So the rows near an event have classes of their own, which say that it is
coming or has just been. A legal path has exactly one event between those, on the row that is likeliest to hold it.
"""

import dataclasses
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from longrnn.data.labels.automaton import Automaton
from longrnn.data.labels.codec import Arc, Codec, Cover
from longrnn.data.labels.decoding import Decoding, Priced
from longrnn.data.labels.rows import Rows
from longrnn.data.raw.corpus import RawCorpus

_LEAST_EVENTS = 10
_LEAST_SHARE_OF_POINTS = 0.95
"""Two marks may happen to touch."""
_USUAL_SECONDS = 0.05
"""The customary tolerance for onsets in music, and a third of that for heartbeats."""
_USUAL_ROWS = (2, 8)
"""The least tolerance that a known rate gives, and the tolerance without one."""
_SAMPLED = 1 << 16


class PointEvents(NamedTuple):
    """What shows that a corpus's labels are point events."""

    background: str
    """The label of the rows between them."""
    gap: int
    """The lower quartile of the rows from one to the next."""

    def usual_tolerance(self, rate: float | None) -> int:
        """Give the default of `--point-tolerance`: a moment, but only a small part of a gap. It is 0 for short gaps."""
        rows = max(_USUAL_ROWS[0], round(_USUAL_SECONDS * rate)) if rate else _USUAL_ROWS[1]
        return min(rows, self.gap // 8)


def point_events(raw: RawCorpus) -> PointEvents | None:
    """Say whether a label for each row is in truth one background, and events of a single row."""
    if raw.scheme != Rows.scheme.name or raw.has_overlaps or len(raw.labels) < 2:
        return None
    background = raw.label_counts()[1].argmax()
    runs = raw.levels[0].read(0, _SAMPLED)
    events = runs[runs["label"] != background]
    if len(events) < _LEAST_EVENTS or np.mean(events["end"] - events["start"] == 1) < _LEAST_SHARE_OF_POINTS:
        return None
    return PointEvents(raw.labels[background], int(np.quantile(np.diff(events["start"]), 0.25)))


@dataclass(frozen=True)
class Points(Codec):
    """The background, which is the first label; and for each other, its own row and those before and after it."""

    reach: int = 1
    """How many rows on each side count as near an event."""

    scheme = dataclasses.replace(Rows.scheme, name="points")

    @property
    def tolerance(self) -> int:
        """An event is found if it is near its mark."""
        return self.reach

    def arcs(self) -> Iterator[Arc]:
        """Give the background's class, and then three for each kind of event. Those near it are background too."""
        yield Arc(self.labels[0], label=0)
        for index, label in enumerate(self.labels[1:], 1):
            yield Arc(f"before {label}", label=0, detail=2 * index - 1)
            yield Arc(label, label=index)
            yield Arc(f"after {label}", label=0, detail=2 * index)

    def details(self, covers: Sequence[Cover]) -> np.ndarray:
        """Give each row of the background the event that it is near, if any, and its side of that."""
        cover = covers[0]
        labels = cover.labels
        rows = np.arange(len(labels))
        following = labels.take(rows + cover.after + 1, mode="clip")
        preceding = labels.take(rows - cover.before - 1, mode="clip")
        until = np.where((labels == 0) & (following > 0), cover.after, self.reach)
        since = np.where((labels == 0) & (preceding > 0), cover.before, self.reach)
        nearest = np.where(until < since, 2 * following - 1, 2 * preceding)
        return np.where(np.minimum(until, since) < self.reach, nearest, 0)

    def decoding(self) -> Decoding:
        """Let the rows before an event lead only to it, and those after it follow only on it."""
        arcs = [(0, 0, 0)]  # the state that each leaves, the one that it enters, and its class
        for index in range(1, len(self.labels)):
            before, own, after = range(3 * index - 2, 3 * index + 1)
            coming, gone = range(2 * index - 1, 2 * index + 1)
            arcs += [(0, coming, before), (coming, coming, before), (gone, gone, after), (gone, 0, after)]
            arcs += [(leaves, enters, own) for leaves in (0, coming) for enters in (0, gone)]
        leaves, enters, classes = map(np.array, zip(*arcs, strict=True))
        automaton = Automaton.closed(leaves, enters, classes, np.empty((0, len(arcs)), bool))
        count = classes.max() + 1
        return Decoding(Priced(automaton, np.arange(count), np.zeros(count, np.float32)))
