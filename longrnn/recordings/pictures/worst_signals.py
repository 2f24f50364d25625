"""The stretches of validation recordings that a tagger gets most wrong, reduced to what a plot shows."""

from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np

from longrnn.data.corpus import Corpus
from longrnn.data.labels.track import Track
from longrnn.data.raw.spans import SPAN
from longrnn.recordings.pictures import plots
from longrnn.system.column import Column
from longrnn.tasks.tag.worst_errors import KEPT_OF_NUMBERS

_RUNS = 16
"""A stretch is as long as so many gold runs are on average."""
_SHORTEST = 100
_MOST_CHANNELS = 3
_COLUMNS = plots.WIDTH // 2
_LEVELS = 250
"""A trace's values are rounded to so many, since every checkpoint holds them."""


class WorstSignals:
    """Cuts each document into stretches. One is as bad as the number of its wrong rows."""

    def __init__(self, corpus: Corpus, features: Sequence[str], scheme: Track) -> None:
        self._corpus = corpus
        self._features = features[:_MOST_CHANNELS]
        self._scheme = scheme
        self._labels = np.r_[scheme.levels[0].labels, -1, -1]  # of each class, and of the negative ones
        self._length = max(_SHORTEST, _RUNS * corpus.positions // max(1, sum(map(len, corpus.levels))))
        self._predicted = Column(np.int16)
        self._wrong = Counter[tuple[int, int]]()
        """By document, and by the stretch's first row in it."""

    def add(self, classes: np.ndarray, of_gold: np.ndarray) -> None:
        """Take the next chunk of the corpus's predicted classes."""
        assert self._corpus.targets is not None
        offsets = self._corpus.offsets
        start = len(self._predicted)
        stop = start + len(classes)
        self._predicted.append(classes)
        differs = self._labels[self._corpus.targets.read(start, stop)] != self._labels[classes]
        if not len(wrong := start + np.flatnonzero(differs)):
            return
        first = offsets.search(start + 1) - 1
        origins = offsets.read(first, offsets.search(stop))
        documents = origins.searchsorted(wrong, "right") - 1
        rows = (wrong - origins[documents]) // self._length * self._length
        _, firsts, counts = np.unique(origins[documents] + rows, return_index=True, return_counts=True)
        keys = list(zip((first + documents[firsts]).tolist(), rows[firsts].tolist(), strict=True))
        self._wrong.update(dict(zip(keys, counts.tolist(), strict=True)))
        self._wrong = Counter(dict(self._worst()) | {keys[-1]: self._wrong[keys[-1]]})  # the last may go on

    def ranked(self, original: Callable[[int], int]) -> list[tuple[float, dict[str, object]]]:
        """How bad each stretch is, and the stretch as JSON, with the number that `original` gives its document."""
        return [
            (wrong, {"document": original(document) + 1} | self._described(document, row))
            for (document, row), wrong in self._worst()
        ]

    def _worst(self) -> list[tuple[tuple[int, int], int]]:
        return sorted(self._wrong.items(), key=lambda item: (-item[1], item[0]))[:KEPT_OF_NUMBERS]

    def _described(self, document: int, row: int) -> dict[str, object]:
        assert self._corpus.targets is not None
        origin, end = self._corpus.offsets.read(document, document + 2).tolist()
        stop = min(origin + row + self._length, end)
        start = max(origin, stop - self._length)
        size = max(1, (1 << 16) // self._corpus.inputs.shape[0])
        chunks = (rows[:, : len(self._features)] for rows in self._corpus.inputs.chunks(start, stop, size))
        traces = []
        for name, envelope in zip(self._features, plots.envelopes(chunks, stop - start, _COLUMNS), strict=True):
            levels = _LEVELS * (envelope - envelope.min()) / (np.ptp(envelope) or 1)
            traces.append([name, np.rint(levels).astype(int).tolist()])
        return {
            "start": start - origin,
            "length": stop - start,
            "traces": traces,
            "gold": self._blocks(self._corpus.targets, start, stop),
            "predicted": self._blocks(self._predicted, start, stop),
        }

    def _blocks(self, classes: Column, start: int, stop: int) -> list[list[str | int]]:
        """The fields of each `plots.Block`, with its label's name."""

        def runs(at: int) -> np.ndarray:
            labels = self._labels[classes.read(at, min(at + (1 << 18), stop))]
            firsts = np.flatnonzero(np.diff(labels, prepend=-2))
            spans = np.zeros(len(firsts), SPAN)
            spans["start"] = at + firsts
            spans["end"] = at + np.r_[firsts[1:], len(labels)]
            spans["label"] = labels[firsts]
            return spans[spans["label"] >= 0]

        blocks = plots.blocks_of(plots.coverage(map(runs, range(start, stop, 1 << 18)), start, stop))
        return [[self._scheme.labels[label], *shape] for label, *shape in blocks]
