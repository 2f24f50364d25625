"""The best legal sequence of classes, for any length.

Scores are carried from chunk to chunk. Where the best paths into all states begin alike, nothing later can change what
lies before, so that is traced back and handed over. This is exact. Usually it happens in every chunk, and the rows are
read once. Where it does not, pointers wait on disk, and their rows are read again.
"""

import functools
from collections.abc import Callable, Iterator

import numpy as np

from longrnn.labels.automaton import FIRST, IMPOSSIBLE, KIND_SHIFT, LAST, Automaton
from longrnn.system.ahead import stop_if_abandoned
from longrnn.system.column import Column
from longrnn.tasks.tag.trellis import Trellis, trellis_of

_CHUNK_FLOATS = 1 << 18


class Viterbi:
    """The Viterbi decoder of an automaton, whose memory does not grow with the length."""

    def __init__(self, automaton: Automaton, merging: int = 256) -> None:
        """`merging` is how far into a chunk the paths are compared."""
        self._merging = merging
        self._automaton = automaton
        self.chunk = int(np.clip(_CHUNK_FLOATS // (automaton.classes.max() + 1), 16, 8192))

    def decode(
        self,
        log_probabilities: Column,
        starts: np.ndarray,
        scores: Callable[[int, np.ndarray], np.ndarray] | None = None,
        chunks_at_once: int = 1,
        kinds: Callable[[int, int], np.ndarray] | None = None,
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Chunks of classes, with the rows that they were chosen from. `starts` are where documents begin.

        `scores(position, rows)` gives what is added up along a path, if that is not the rows themselves.
        `kinds(start, stop)` gives the kinds of positions, if the input constrains the path.
        """
        size = chunks_at_once * self.chunk
        undecided = _Undecided(self._trellis, log_probabilities, size)
        edges = np.append(starts, len(log_probabilities))
        best = self._trellis.first
        for index, rows in enumerate(log_probabilities.chunks(size=size)):
            stop_if_abandoned()
            at = index * size
            own_kinds = kinds(at, at + len(rows)) if kinds else np.full(len(rows), self._automaton.free_kind)
            marks = _marks(own_kinds, edges, at)
            rows_to_add = scores(at, rows) if scores else rows
            opening = slice(self._merging)
            best, pointers = self._trellis.advance(best, rows_to_add[opening], marks[opening])
            if index and (state := self._common_origin(pointers, best)) is not None:
                yield from undecided.decide(state)
            if len(rows) > self._merging:
                rest = slice(self._merging, None)
                best, more = self._trellis.advance(best, rows_to_add[rest], marks[rest])
                pointers = np.concatenate([pointers, more])
            undecided.add(pointers, rows)
        yield from undecided.decide(0)  # at a document's end, all states point the same way

    @functools.cached_property
    def _trellis(self) -> Trellis:
        return trellis_of(self._automaton)

    def _common_origin(self, pointers: np.ndarray, best: np.ndarray) -> int | None:
        """The state in which the best path enters a chunk, if that is the same for all states that can be reached."""
        paths = self._trellis.trace(pointers, np.flatnonzero(best > IMPOSSIBLE / 2))
        origins = self._trellis.leaves[paths[:, 0]]
        return int(origins[0]) if (origins == origins[0]).all() else None


def _marks(kinds: np.ndarray, edges: np.ndarray, at: int) -> np.ndarray:
    """The marks of the positions from `at` on, which have these `kinds`, in documents that meet at `edges`."""
    marks = kinds.astype(np.int32) << KIND_SHIFT
    near = edges[edges.searchsorted(at) : edges.searchsorted(at + len(marks), "right")] - at
    marks[near[near < len(marks)]] |= FIRST
    marks[near[near > 0] - 1] |= LAST
    return marks


class _Undecided:
    """The consecutive chunks whose classes are not known yet. Only the latest is in memory."""

    def __init__(self, trellis: Trellis, log_probabilities: Column, chunk: int) -> None:
        self._trellis = trellis
        self._log_probabilities = log_probabilities
        self._chunk = chunk
        self._decided = 0
        self._earlier_pointers = Column(np.int16, (trellis.states,))
        self._latest: tuple[np.ndarray, np.ndarray] | None = None

    def add(self, pointers: np.ndarray, rows: np.ndarray) -> None:
        """Add the next chunk, and move the pointers of the one before to disk."""
        if self._latest is not None:
            self._earlier_pointers.append(self._latest[0])
        self._latest = pointers, rows

    def decide(self, state: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Hand over each chunk's classes and rows, given the `state` in which the latest ends."""
        if self._latest is None:
            return
        pointers, rows = self._latest
        self._latest = None
        classes, state = self._trace(pointers, state)
        if len(self._earlier_pointers):
            yield from self._decide_earlier(state)
        self._decided += len(rows)
        yield classes, rows

    def _decide_earlier(self, state: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        starts = range(0, len(self._earlier_pointers), self._chunk)
        end_states = []
        for start in reversed(starts):
            end_states.append(state)
            _, state = self._trace(self._earlier_pointers.read(start, start + self._chunk), state)
        for pointers in self._earlier_pointers.chunks(size=self._chunk):
            classes, _ = self._trace(pointers, end_states.pop())
            yield classes, self._log_probabilities.read(self._decided, self._decided + self._chunk)
            self._decided += self._chunk
        self._earlier_pointers.truncate(0)

    def _trace(self, pointers: np.ndarray, end: int) -> tuple[np.ndarray, int]:
        """A chunk's classes on the best path to the state `end`, and the state in which that path enters it."""
        (arcs,) = self._trellis.trace(pointers, np.array([end]))
        return self._trellis.automaton.classes[arcs], int(self._trellis.leaves[arcs[0]])
