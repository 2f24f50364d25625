"""Spans as events: a predicted one is right if its edges are near those of a gold one with the same label."""

import functools
from collections import defaultdict, deque

import numpy as np

from longrnn.system.column import Column

KINDS = {"event": ("start", "end"), "onset": ("start",), "offset": ("end",)}
"""What is matched, and the edges that must be near for that."""
_MOST_WAITING = 1 << 15
"""A span is given up once so many later ones of its label have ended, and none on the other side has."""

_Queue = deque[list[int]]


class EventMatcher:
    """Matches gold and predicted spans one to one, within their documents, as they come in the order of their ends.

    Where a label's spans do not nest, taking the earliest possible partner gives the largest matching.
    """

    def __init__(self, offsets: Column, labels: int, tolerance: int) -> None:
        self._offsets = offsets
        self._tolerance = tolerance
        self.matches = np.zeros((len(KINDS), labels), np.int64)
        """`[kind, label]`."""
        queue = functools.partial(_Queue, maxlen=_MOST_WAITING)
        self._waiting = defaultdict[tuple[int, int], tuple[_Queue, _Queue]](lambda: (queue(), queue()))

    def add(self, gold: np.ndarray, predicted: np.ndarray) -> None:
        """Take the next spans of both sides."""
        sides = [self._apart(spans) for spans in (gold, predicted)]
        for label in np.union1d(gold["label"], predicted["label"]).tolist():
            own = [spans[spans["label"] == label] for spans in sides]
            for kind, edges in enumerate(KINDS.values()):
                queues = self._waiting[kind, label]
                for queue, spans in zip(queues, own, strict=True):
                    queue.extend(sorted(np.stack([spans[edge] for edge in edges], axis=1).tolist()))
                self.matches[kind, label] += self._match(*queues)

    def _apart(self, spans: np.ndarray) -> np.ndarray:
        """The spans, moved so that no edge is near one of another document."""
        spans = spans.copy()
        if len(spans):
            first = self._offsets.search(int(spans["start"].min()) + 1)
            ends = self._offsets.read(first, self._offsets.search(int(spans["end"].max())))
            shifts = (first + ends.searchsorted(spans["start"], "right")) * (self._tolerance + 1)
            spans["start"] += shifts
            spans["end"] += shifts
        return spans

    def _match(self, gold: _Queue, predicted: _Queue) -> int:
        """Count the matches, and drop each span that is too early for all that the other side has or will have."""
        matches = 0
        while gold and predicted:
            leads = [theirs - ours for ours, theirs in zip(gold[0], predicted[0], strict=True)]
            if max(leads) > self._tolerance:
                gold.popleft()
            elif min(leads) < -self._tolerance:
                predicted.popleft()
            else:
                gold.popleft()
                predicted.popleft()
                matches += 1
        return matches
