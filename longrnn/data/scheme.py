"""The label scheme: how spans become one class a position, and which sequences of classes are legal.

Legality is a small automaton. Each class is an arc from the state it `leaves` to the state it `enters`, and a document
begins and ends in state 0. Decoding needs only that, and nothing outside this file knows what a class means.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from longrnn.data.spans import SCORED_SPAN

UNSCORED = -1
"""The target of a position that has no class: padding, or a gold label that the model lacks."""

_BEGIN, _INSIDE, _END, _SINGLE = range(4)


@dataclass(frozen=True)
class Bioes:
    """Outside, then Begin, Inside, End and Single for each label. Touching spans of one label stay distinct."""

    labels: tuple[str, ...]

    @property
    def classes(self) -> list[str]:
        return ["O", *(f"{part}-{label}" for label in self.labels for part in "BIES")]

    @property
    def class_labels(self) -> np.ndarray:
        """Each class's index in `labels`, and -1 for no label."""
        return np.r_[-1, np.arange(len(self.labels)).repeat(4)]

    @property
    def leaves(self) -> np.ndarray:
        return np.where(self._is(_INSIDE, _END), self.class_labels + 1, 0)

    @property
    def enters(self) -> np.ndarray:
        return np.where(self._is(_BEGIN, _INSIDE), self.class_labels + 1, 0)

    def _is(self, *parts: int) -> np.ndarray:
        return np.r_[False, np.tile(np.isin(range(4), parts), len(self.labels))]

    def label_indices(self, names: Iterable[str]) -> np.ndarray:
        """Each name's index in `labels`, or -1."""
        indices = {label: index for index, label in enumerate(self.labels)}
        return np.array([indices.get(name, -1) for name in names], np.int64)

    def targets(self, spans: np.ndarray, start: int, stop: int) -> np.ndarray:
        """The classes of positions `[start, stop)`, given the sorted spans there. A span's label may be -1."""
        targets = np.zeros(stop - start, np.int64)
        if not len(spans):
            return targets
        positions = np.arange(start, stop)
        span = spans[(np.searchsorted(spans["start"], positions, "right") - 1).clip(0)]
        first, last = positions == span["start"], positions == span["end"] - 1
        part = np.where(first, np.where(last, _SINGLE, _BEGIN), np.where(last, _END, _INSIDE))
        classes = np.where(span["label"] < 0, UNSCORED, 1 + 4 * span["label"] + part)
        return np.where((span["start"] <= positions) & (positions < span["end"]), classes, targets)

    def span_reader(self, start: int) -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
        """A function from each next chunk of legal classes, and their probabilities, to the spans that end in it."""
        opens, closes, labels = self._is(_BEGIN, _SINGLE), self._is(_END, _SINGLE), self.class_labels
        open_start, open_sum = np.empty(0, np.int64), np.empty(0)  # of the span, if any, that the last chunk left open

        def read(classes: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
            nonlocal start, open_start, open_sum
            sums = np.r_[0, np.cumsum(probabilities, dtype=np.float64)]
            firsts, lasts = np.flatnonzero(opens[classes]), np.flatnonzero(closes[classes])
            starts, before, count = np.r_[open_start, start + firsts], np.r_[open_sum, sums[firsts]], len(lasts)
            spans = np.empty(count, SCORED_SPAN)
            spans["start"], spans["end"], spans["label"] = starts[:count], start + lasts + 1, labels[classes[lasts]]
            spans["score"] = ((sums[lasts + 1] - before[:count]) / (spans["end"] - spans["start"])).clip(0, 1)
            start, open_start, open_sum = start + len(classes), starts[count:], before[count:] - sums[-1]
            return spans

        return read
