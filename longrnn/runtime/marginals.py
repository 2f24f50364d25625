"""A CRF's marginals over documents of any length. They are exact, and computed only as they are read."""

import functools
import threading
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from longrnn.data.corpus import Corpus
from longrnn.data.marks import marks_of
from longrnn.hardware.platforms import Footprint
from longrnn.nn.crf import Crf
from longrnn.runtime.looped_search import MOST_UNROLLED, LoopedSearch
from longrnn.runtime.network import Network
from longrnn.runtime.search import Search
from longrnn.runtime.searcher import LEAST_ROOM, Chunks, Decided, Searcher, Source
from longrnn.runtime.sharding import Devices
from longrnn.system.column import Column, DerivedColumn

SHORT_INPUT = 2048
"""The marginals of no more positions take too little memory to plan for."""

_CACHED_CHUNKS = 2
"""Two documents may be read side by side."""


def marginals_of(network: Network, devices: Devices) -> "Marginals | None":
    """Give what turns a network's outputs into log marginals, or None if its head has no need of that."""
    head = network.head
    if not isinstance(head, Crf):
        return None
    return network.shared(("marginals", devices), lambda: Marginals(head, network.sizes.classes))


class Marginals:
    """Turns a network's scores into log marginals. It holds compiled programs, so make it once."""

    footprint = Footprint(device=LEAST_ROOM)
    """What they take, and what decoding the scores does, unless there is more room."""

    def __init__(self, head: Crf, classes: int) -> None:
        search = Search(classes, head.automata)
        if len(head.automata) > MOST_UNROLLED:  # each of which has classes of its own
            own = (replace(each, classes=each.classes - each.classes.min()) for each in head.automata)
            search = LoopedSearch.of(*(Search(len(each.classes), (each,)) for each in own))
        self.searcher = Searcher(search, head.kernel)
        self._free_kind = head.automata[0].free_kind

    def __call__(self, scores: Column, corpus: Corpus, start: int, room: int = 0) -> Column:
        """Give the log marginals of whole documents, whose `scores` begin at position `start` of the corpus."""

        def marks(first: int, stop: int) -> np.ndarray:
            return marks_of(corpus, self._free_kind, start + first, start + stop)

        return _lazily(self.searcher.chunks, Source(scores, marks, room=room), self.searcher.fresh)

    def of_stream(self, source: Source, entering: np.ndarray) -> Column:
        """Give the log marginals of a stream's waiting positions. Unless the last ends it, any may follow."""
        return _lazily(self.searcher.stream_chunks, source, entering)


def _lazily(cut: Callable[[Source], Chunks], source: Source, entering: np.ndarray) -> Column:
    rows = _Rows(functools.partial(cut, source), entering)
    return DerivedColumn(np.float32, source.rows.shape, len(source.rows), rows.read)


class _Rows:
    """Computes the chunks that are read. In their order that takes one pass, and otherwise at most two."""

    def __init__(self, cut: Callable[[], Chunks], entering: np.ndarray) -> None:
        self._cut = cut
        self._entering = entering
        self._lock = threading.Lock()
        self._chunks: Chunks | None = None
        self._cached: dict[int, np.ndarray] = {}

    def read(self, start: int, stop: int) -> np.ndarray:
        with self._lock:
            chunks = self._chunks or self._begin()
            self._chunks = None  # until this is through, since an interrupt would end the sweep
            firsts = range(start - start % chunks.size, stop, chunks.size)
            parts = [self._chunk(chunks, first)[max(0, start - first) : stop - first] for first in firsts]
            self._chunks = chunks
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def _begin(self) -> Chunks:
        chunks = self._cut()
        self._coming = chunks.decided(self._entering)
        self._edges = Column(np.float32, (2, *self._entering.shape))
        """The entering variables and the endings of the chunks that have been decided."""
        return chunks

    def _chunk(self, chunks: Chunks, start: int) -> np.ndarray:
        rows = self._cached.pop(start, None)
        if rows is None:
            if len(self._cached) == _CACHED_CHUNKS:
                del self._cached[next(iter(self._cached))]
            rows = np.asarray(chunks.found(self._decided(chunks, start)).log_marginals)
        self._cached[start] = rows
        return rows

    def _decided(self, chunks: Chunks, start: int) -> Decided:
        index = start // chunks.size
        if index < len(self._edges):
            return Decided(start, min(start + chunks.size, chunks.length), *self._edges.read(index, index + 1)[0])
        for chunk in self._coming:
            if chunk.endings is not None:
                self._edges.append([[chunk.entering, chunk.endings]])
            if chunk.stop == chunks.length:
                self._coming = iter(())  # which frees the last chunk's record
            if chunk.start == start:
                return chunk
        raise IndexError(start)
