"""A CRF's marginals over documents of any length, from scores on disk.

They are exact. One sweep keeps the forward variables at the edges of chunks. A second goes back, recomputes each chunk
and takes the gradient of its sum over paths, which is its marginals.
"""

from typing import Any

import numpy as np

from longrnn.data.corpus import Corpus
from longrnn.data.marks import marks_of
from longrnn.hardware.platforms import Footprint, Platform
from longrnn.nn.crf import Crf
from longrnn.runtime.network import Network
from longrnn.runtime.sharding import Devices
from longrnn.system.ahead import stop_if_abandoned
from longrnn.system.column import Column

_CHUNK_BYTES = 16 << 20
_SHORT = 256
"""Short input has a program of its own, so that it does not pay for a whole chunk."""
_LONGEST = 1 << 15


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
        position_bytes = 4 * (head.floats // 2 + 4 * classes)
        self._chunk = int(np.clip(_CHUNK_BYTES // position_bytes, _SHORT, _LONGEST))
        self.footprint = Footprint(self._chunk * position_bytes, self._chunk * 12 * classes)
        self._advance = platform.jit(head.advance)
        self._marginals = platform.jit(head.marginals)

    def __call__(self, scores: Column, corpus: Corpus, start: int) -> Column:
        """Give the log marginals of whole documents, whose `scores` begin at position `start` of the corpus."""
        size = _SHORT if len(scores) <= 8 * _SHORT else self._chunk
        firsts = range(0, len(scores), size)

        def chunk(first: int) -> tuple[np.ndarray, np.ndarray]:
            stop_if_abandoned()
            rows = scores.read(first, first + size)
            marks = marks_of(corpus, self._head.automata[0].free_kind, start + first, start + first + len(rows))
            padding = (0, size - len(rows))
            return (np.pad(rows, [padding, (0, 0)]), np.pad(marks, padding)) if padding[1] else (rows, marks)

        zeros = [np.zeros((1, automaton.states), np.float32) for automaton in self._head.automata]
        entering = [zeros]
        for first in firsts[:-1]:
            _, leaving = self._advance(*chunk(first), entering[-1])
            entering.append([np.array(variables) for variables in leaving])
        marginals = Column(np.float32, scores.shape)
        cotangents: Any = zeros
        for first in reversed(firsts):
            rows, cotangents = self._marginals(*chunk(first), entering.pop(), cotangents)
            marginals.write(first, np.asarray(rows)[: len(scores) - first])
        return marginals
