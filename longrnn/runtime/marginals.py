"""A CRF's marginals over documents of any length, from scores on disk.

They are exact. One sweep keeps the forward variables at the edges of chunks. A second goes back, recomputes each chunk
and takes the gradient of its sum over paths, which is its marginals.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from longrnn.data.corpus import Corpus
from longrnn.data.marks import marks_of
from longrnn.hardware.platforms import Footprint, Platform
from longrnn.nn.crf import Crf
from longrnn.runtime.network import Network
from longrnn.runtime.sharding import Devices
from longrnn.system.ahead import stop_if_abandoned
from longrnn.system.column import Column, DerivedColumn

_CHUNK_BYTES = 16 << 20
_SHORT = 256
"""Short input has a program of its own, so that it does not pay for a whole chunk."""
SHORT_INPUT = 8 * _SHORT
_LONGEST = 1 << 15

Variables = list[np.ndarray]
"""Each track's forward variables, `[1, state]`."""
Marks = Callable[[int, int], np.ndarray]
"""Gives the marks of the positions from a start to a stop."""


def marginals_of(network: Network, devices: Devices) -> "Marginals | None":
    """Give what turns a network's outputs into log marginals, or None if its head has no need of that."""
    head = network.head
    if not isinstance(head, Crf):
        return None
    return network.shared(("marginals", devices), lambda: Marginals(head, network.sizes.classes, devices.platform))


class Marginals:
    """Turns a network's scores into log marginals. It holds compiled programs, so make it once."""

    def __init__(self, head: Crf, classes: int, platform: Platform) -> None:
        self._head = head
        self._classes = classes
        position_bytes = 4 * (head.floats // 2 + 4 * classes)
        self._chunk = int(np.clip(_CHUNK_BYTES // position_bytes, _SHORT, _LONGEST))
        self.footprint = Footprint(self._chunk * position_bytes, self._chunk * 12 * classes)
        self._advance = platform.jit(head.advance)
        self._marginals = platform.jit(head.marginals)

    def __call__(self, scores: Column, corpus: Corpus, start: int) -> Column:
        """Give the log marginals of whole documents, whose `scores` begin at position `start` of the corpus."""
        free_kind = self._head.automata[0].free_kind
        return self.of(scores, lambda first, stop: marks_of(corpus, free_kind, start + first, start + stop), self.fresh)

    @functools.cached_property
    def fresh(self) -> Variables:
        """Zeros, which may enter a document's first position, and are the cotangents of those that leave its last."""
        return [np.zeros((1, automaton.states), np.float32) for automaton in self._head.automata]

    def of(self, scores: Column, marks: Marks, entering: Variables) -> Column:
        """Give the log marginals of consecutive positions. Unless the last ends its document, any may follow it."""
        size = self._size(len(scores))
        firsts = range(0, len(scores), size)
        edges = [entering]
        for first in firsts[:-1]:
            edges.append(self._leaving(_chunk(scores, marks, first, first + size, size), edges[-1]))
        marginals = Column(np.float32, scores.shape)
        cotangents: Any = self.fresh
        for first in reversed(firsts):
            chunk = _chunk(scores, marks, first, first + size, size)
            rows, cotangents = self._marginals(*chunk, edges.pop(), cotangents)
            marginals.write(first, np.asarray(rows)[: len(scores) - first])
        return marginals

    def after(self, scores: Column, marks: Marks, entering: Variables, stop: int) -> Variables:
        """Give the forward variables that leave the positions before `stop`."""
        size = self._size(stop)
        for first in range(0, stop, size):
            entering = self._leaving(_chunk(scores, marks, first, min(first + size, stop), size), entering)
        return entering

    def warm_up(self) -> None:
        """Compile every program that any length takes."""
        for length in (1, SHORT_INPUT + 1):
            scores = DerivedColumn.of(np.zeros((length, self._classes), np.float32))
            self.of(scores, _padding, self.fresh)
            self.after(scores, _padding, self.fresh, length)

    def _size(self, length: int) -> int:
        return _SHORT if length <= SHORT_INPUT else self._chunk

    def _leaving(self, chunk: tuple[np.ndarray, np.ndarray], entering: Variables) -> Variables:
        _, leaving = self._advance(*chunk, entering)
        return [np.array(variables) for variables in leaving]


def _chunk(scores: Column, marks: Marks, first: int, stop: int, size: int) -> tuple[np.ndarray, np.ndarray]:
    """The scores and marks of `[first, stop)`, padded to `size` positions."""
    stop_if_abandoned()
    count = min(stop, len(scores)) - first
    padded_scores = np.zeros((size, *scores.shape), np.float32)
    padded_scores[:count] = scores.read(first, first + count)
    padded_marks = _padding(0, size)
    padded_marks[:count] = marks(first, first + count)
    return padded_scores, padded_marks


def _padding(start: int, stop: int) -> np.ndarray:
    return np.zeros(stop - start, np.int32)
