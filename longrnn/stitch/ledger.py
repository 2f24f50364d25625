"""One direction's carries for every block of a sequence, on disk, and the check that they join up."""

import numpy as np

from longrnn.data.column import Column

_CHUNK_FLOATS = 1 << 14
_WAKE = 4


class Ledger:
    """Each block's latest `Passage`, with carries flattened into `units`, and the carry that it should be given."""

    def __init__(self, blocks: int, units: int, *, reverse: bool) -> None:
        self._passages, self._wanted = Column(np.float32, (5, units)), Column(np.float32, (units,))
        self._blocks, self._units, self._order = blocks, units, slice(None, None, -1 if reverse else 1)
        self._chunk = max(8, _CHUNK_FLOATS // units)
        self._changed = np.ones(-(-blocks // self._chunk), bool)
        self.wrong = np.zeros(blocks, bool)
        """The blocks whose outputs would change if they were given what they should be."""

    def record(self, first: int, passages: np.ndarray) -> None:
        """`[block, field, unit]`, of consecutive blocks."""
        self._passages.write(first, passages)
        self._changed[first // self._chunk : (first + len(passages) - 1) // self._chunk + 1] = True

    def wanted(self, block: int) -> np.ndarray:
        return self._wanted.read(block, block + 1)[0]

    def foremost(self) -> np.ndarray:
        """The wrong blocks with no other one just upstream, whose repair would make them wrong again."""
        wrong = np.flatnonzero(self.wrong)[self._order]
        return wrong[np.abs(np.diff(wrong, prepend=np.inf)) > _WAKE]

    def check(self) -> int:
        """Pass the carry through the records, as far as anything has changed. Gives the number of blocks visited."""
        running: np.ndarray | None = None
        visited, chunks = 0, range(len(self._changed))[self._order]
        for index in chunks:
            if running is None and not self._changed[index]:
                continue
            start, stop = index * self._chunk, min((index + 1) * self._chunk, self._blocks)
            edge = range(start, stop)[self._order][0]
            if running is None:  # the outer edge is a document's, so any carry will do there
                running = np.zeros(self._units, np.float32) if index == chunks[0] else self.wanted(edge)
            elif not self._changed[index] and np.array_equal(running, self.wanted(edge)):
                running = None
                continue
            wanted, wrong, running = _pass_through(running, self._passages.read(start, stop)[self._order])
            self._wanted.write(start, wanted[self._order])
            self.wrong[start:stop], self._changed[index] = wrong[self._order], False
            visited += stop - start
        return visited


def _pass_through(running: np.ndarray, passages: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """What should enter each block, whether that is beyond its leeway, and what leaves the last."""
    entered, left, kept, below, above = passages.swapaxes(0, 1)
    wanted = np.empty_like(entered)
    for index in range(len(passages)):
        wanted[index] = running
        running = left[index] + kept[index] * (running - entered[index])
    error = wanted - entered
    # A NaN counts as wrong, and so ends in plain sweeps.
    return wanted, ~((-below <= error) & (error <= above)).all(1), running
