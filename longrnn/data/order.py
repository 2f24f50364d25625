"""The order in which training meets the corpus: a pure function of the seed, in bounded memory.

An epoch cuts long documents into pieces, at other places each time, and shuffles the pieces. So that the shuffle's
memory does not grow with the corpus, an epoch of many pieces goes in several rounds, each of every k-th piece.
"""

import bisect
import threading
from typing import NamedTuple

import numpy as np

from longrnn.config import Batches
from longrnn.data.packing import Shape
from longrnn.data.raw.corpus import extents
from longrnn.data.windows import LaneLayout
from longrnn.system.column import Column
from longrnn.system.hashing import mix

PIECES_IN_A_ROUND = 1 << 18
_NO_LIMIT = 1 << 62


class Round(NamedTuple):
    """Shuffled pieces. Whole documents are grouped into updates: update i is pieces `edges[i]` to `edges[i + 1]`."""

    starts: np.ndarray
    lengths: np.ndarray
    steps: int
    edges: np.ndarray | None


class Order:
    """The shuffled pieces of every round, and the round that each step is in. Several threads may ask."""

    def __init__(self, offsets: Column, batches: Batches, seed: int) -> None:
        """Take the documents that meet at `offsets`."""
        self.offsets = offsets
        self.positions = int(offsets.read(len(offsets) - 1)[0])
        self.batches = batches
        self.seed = seed
        self._piece_length = batches.piece_length or _NO_LIMIT
        # Every epoch has at least this many pieces, so no round is empty.
        pieces = sum(int((-(-lengths // self._piece_length)).sum()) for _, lengths in extents(offsets))
        self.rounds_per_epoch = -(-pieces // PIECES_IN_A_ROUND)
        self.most_pieces = 2 * -(-pieces // self.rounds_per_epoch) + 1
        """A bound on the pieces of a round. Shifting the cuts gives a document at most one more."""
        self._first_steps = [0]
        self._lock = threading.Lock()
        self._latest = 0, self._shuffle(0)
        self.steps_per_epoch = self.round(0).steps * self.rounds_per_epoch

    def epoch(self, step: int) -> int:
        """Count the epochs that are complete when `step` begins."""
        return self.locate(step)[0] // self.rounds_per_epoch

    def locate(self, step: int) -> tuple[int, int]:
        """The round that `step` is in, and how many steps of that round come before it."""
        while self._first_steps[-1] <= step:
            with self._lock:
                self._first_steps.append(self._first_steps[-1] + self.round(len(self._first_steps) - 1).steps)
        number = bisect.bisect_right(self._first_steps, step) - 1
        return number, step - self._first_steps[number]

    def round(self, number: int) -> Round:
        """Give the pieces of one round, counted over all epochs."""
        latest = self._latest
        if latest[0] != number:
            latest = self._latest = number, self._shuffle(number)
        return latest[1]

    def layout(self, number: int) -> LaneLayout:
        """Give the pieces of one round of truncated updates, laid end to end in lanes."""
        assert isinstance(self.batches.bptt, int)
        starts, lengths, steps, _ = self.round(number)
        length = steps * self.batches.bptt
        return LaneLayout(self.batches.batch_size, length, lengths.cumsum() - lengths, starts, lengths)

    def documents(self, step: int) -> tuple[np.ndarray, np.ndarray]:
        """Give the starts and the lengths of an update's whole documents."""
        number, index = self.locate(step)
        starts, lengths, _, edges = self.round(number)
        assert edges is not None
        return starts[edges[index] : edges[index + 1]], lengths[edges[index] : edges[index + 1]]

    def filled(self) -> Shape:
        """Give the lanes, and the positions of each, beyond which every truncated update has only padding."""
        bptt = self.batches.bptt
        assert isinstance(bptt, int)
        steps = self.round(0).steps if self.rounds_per_epoch == 1 else 1  # several rounds differ in their steps
        return Shape(min(self.batches.batch_size, -(-self.positions // (steps * bptt))), min(bptt, self.positions))

    def _shuffle(self, number: int) -> Round:
        starts, lengths = self._pieces(*divmod(number, self.rounds_per_epoch))
        shuffled = np.argsort(mix(self.seed, number, starts), kind="stable")
        starts = starts[shuffled]
        lengths = lengths[shuffled]
        batches = self.batches
        if isinstance(batches.bptt, int):
            return Round(starts, lengths, -(-int(lengths.sum()) // (batches.batch_size * batches.bptt)), None)
        if batches.batch_tokens:
            sums = np.r_[0, np.cumsum(lengths)]
            edges = [0]
            while (last := edges[-1]) < len(lengths):  # a document longer than the limit is an update by itself
                edges.append(max(last + 1, int(sums.searchsorted(sums[last] + batches.batch_tokens, "right")) - 1))
        else:
            edges = [*range(0, len(lengths), batches.batch_size), len(lengths)]
        return Round(starts, lengths, len(edges) - 1, np.array(edges))

    def _pieces(self, epoch: int, part: int) -> tuple[np.ndarray, np.ndarray]:
        size = self._piece_length
        seen = 0
        found = []
        for starts, lengths in extents(self.offsets):
            # The first piece of a long document is `shift` positions short.
            shifts = np.where(lengths > size, mix(self.seed, epoch, starts, 1) % np.uint64(size), 0).astype(np.int64)
            counts = -(-(lengths + shifts) // size)
            sums = np.cumsum(counts)
            wanted = np.arange((part - seen) % self.rounds_per_epoch, sums[-1], self.rounds_per_epoch)
            document = sums.searchsorted(wanted, "right")
            begins = (wanted - (sums - counts)[document]) * size - shifts[document]
            ends = np.minimum(begins + size, lengths[document])
            begins = begins.clip(0)
            found.append((starts[document] + begins, ends - begins))
            seen += int(sums[-1])
        return np.concatenate([starts for starts, _ in found]), np.concatenate([lengths for _, lengths in found])
