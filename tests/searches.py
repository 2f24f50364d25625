"""Searches in chunks of any size, and in any form of the trellis."""

from typing import NamedTuple

import numpy as np

from longrnn.data.labels.automaton import Automaton
from longrnn.data.marks import marks_within
from longrnn.kernels import choice, native_paths
from longrnn.kernels.trellis import PlainTrellis
from longrnn.runtime import searcher
from longrnn.runtime.searcher import Chunks, Searcher, Source
from longrnn.system.column import DerivedColumn
from tests.accelerators import emulated_paths

FORMS = ("plain", "native", "cuda")
SMALL_AUTOMATON = Automaton(
    leaves=np.array([0, 0, 1, 1, 2, 2, 1]),
    enters=np.array([0, 1, 1, 2, 0, 1, 0]),
    classes=np.array([0, 1, 2, 3, 3, 2, 0]),
    permitted=np.array([[1, 0, 1, 1, 1, 0, 1], [1, 1, 0, 1, 1, 1, 0], [1] * 7], bool),
    first=np.array([0, -1, -1e30]),
    last=np.array([0, -1e30, -2]),
    biases=np.array([0, -0.5, 0, 0.25, 1, 0, -2]),
)


class Searched(NamedTuple):
    classes: list
    """Of each track."""
    runs: list
    marginals: np.ndarray | None
    reads: list
    """The start of each chunk that was read."""


def trellis_named(request):
    """The form that a fixture's parameter names."""
    if request.param == "plain":
        return PlainTrellis()
    request.getfixturevalue("native_kernels")
    return native_paths.load() if request.param == "native" else emulated_paths()


def chunks_of(search, source, size, trellis=None):
    return Chunks(searcher._programs(search, trellis or choice.host_trellis(), on_host=True), source, size)


def search_in_chunks(monkeypatch, size, trellis=None):
    """Make every search take chunks of one size."""
    monkeypatch.setattr(Searcher, "chunks", lambda self, source: chunks_of(self._search, source, size, trellis))


def marks_for(kinds, starts, length):
    return marks_within(kinds, np.array([*starts, length]), 0, length)


def searched(search, rows, marks=None, size=64, trellis=None):
    marks = marks_for(0, [0], len(rows)) if marks is None else marks
    reads = []
    column = DerivedColumn(np.float32, rows.shape[1:], len(rows), lambda a, b: reads.append(a) or rows[a:b])
    gold = DerivedColumn.of(np.zeros(len(rows), int)) if search.tracks else None
    chunks = chunks_of(search, Source(column, lambda start, stop: marks[start:stop], gold), size, trellis)
    found = [chunks.found(chunk) for chunk in chunks.decided(search.fresh())]
    tracks = list(zip(*(each.paths for each in found), strict=True))
    classes = [np.concatenate([path.classes for path in track])[: len(rows)] for track in tracks]
    runs = [
        np.concatenate(
            [path.fetched_runs().T + np.array([number * size, 0, 0, 0]) for number, path in enumerate(track)]
        )
        for track in tracks
    ]
    marginals = None if tracks else np.exp(np.concatenate([each.log_marginals for each in found])[: len(rows)])
    return Searched(classes, runs, marginals, reads)
