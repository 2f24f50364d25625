"""The best legal sequence of classes, for any length.

Scores are carried from chunk to chunk. Where the best paths into all states begin alike, nothing later can change what
lies before, so that is traced back and handed over. This is exact. Usually it happens in every chunk, and the rows are
read once. Where it does not, pointers wait on disk, and their rows are read again.
"""

import functools
from collections.abc import Callable, Iterator

import numpy as np

from longrnn.labels.scheme import Scheme
from longrnn.system.ahead import stop_if_abandoned
from longrnn.system.column import Column
from longrnn.tasks.tag.trellis import Trellis, trellis_of

_CHUNK_FLOATS = 1 << 18
_MERGING_POSITIONS = 256
"""How far into a chunk the paths are compared."""


class Viterbi:
    """The Viterbi decoder of a label scheme, whose memory does not grow with the length."""

    def __init__(self, scheme: Scheme) -> None:
        self._scheme = scheme
        self.chunk = int(np.clip(_CHUNK_FLOATS // len(scheme.enters), 16, 8192))

    def decode(
        self,
        log_probabilities: Column,
        starts: np.ndarray,
        scores: Callable[[int, np.ndarray], np.ndarray],
        chunks_at_once: int = 1,
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Chunks of classes, with the rows that they were chosen from. `starts` are where documents begin.

        `scores(position, rows)` gives what is added up along a path.
        """
        size = chunks_at_once * self.chunk
        undecided = _Undecided(self._trellis, log_probabilities, size)
        best = self._trellis.outside
        for index, rows in enumerate(log_probabilities.chunks(size=size)):
            stop_if_abandoned()
            at = index * size
            resets = np.zeros(len(rows), bool)
            first, stop = starts.searchsorted([at, at + len(rows)])
            resets[starts[first:stop] - at] = True
            best, pointers = self._trellis.advance(best, scores(at, rows), resets)
            if (state := self._common_origin(pointers)) is not None:
                yield from undecided.decide(state)
            undecided.add(pointers, rows)
        yield from undecided.decide(0)  # a document ends outside any span

    @functools.cached_property
    def _trellis(self) -> Trellis:
        return trellis_of(self._scheme)

    def _common_origin(self, pointers: np.ndarray) -> int | None:
        """The state in which the best path enters a chunk, if that is the same wherever the path goes on."""
        paths = self._trellis.trace(pointers[:_MERGING_POSITIONS], np.arange(self._trellis.states))
        origins = self._trellis.leaves[paths[:, 0]]
        return int(origins[0]) if (origins == origins[0]).all() else None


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
        (classes,) = self._trellis.trace(pointers, np.array([end]))
        return classes, int(self._trellis.leaves[classes[0]])
