"""One direction's carries for every block of a sequence, on disk, and the check that they join up."""

import ctypes
from collections.abc import Iterator

import numpy as np

from longrnn.kernels import host_loops
from longrnn.system.column import Column

_CHUNK_FLOATS = 1 << 14
_CHUNKS_AT_ONCE = 4
_WAKE = 4


class SeamRecords:
    """Each block's latest `BlockCarries`, flattened into `units`, and the carry that it should be given."""

    def __init__(self, blocks: int, units: int, *, reverse: bool) -> None:
        self._passages = Column(np.float32, (5, units))
        self._wanted = Column(np.float32, (units,))
        self._blocks = blocks
        self._units = units
        self._order = slice(None, None, -1 if reverse else 1)
        self._reverse = reverse
        self._loops = host_loops.load()
        self._chunk = max(8, _CHUNK_FLOATS // units)
        self._changed = np.ones(-(-blocks // self._chunk), bool)
        self.wrong = np.zeros(blocks, bool)
        """The blocks whose outputs would change if they were given what they should be."""

    def record(self, firsts: np.ndarray, passages: np.ndarray) -> None:
        """Keep `[lane, block, field, unit]`, where each lane holds consecutive blocks from one of `firsts`."""
        self._passages.write_lanes(firsts, passages, self._blocks)
        blocks = (firsts[:, None] + np.arange(passages.shape[1])).ravel()
        self._changed[blocks[blocks < self._blocks] // self._chunk] = True

    def wanted(self, blocks: np.ndarray) -> np.ndarray:
        """The carries `[block, unit]` that should enter these blocks, as of the last check."""
        return self._wanted.read_lanes(blocks, 1, self._blocks)[:, 0]

    def foremost(self) -> np.ndarray:
        """The wrong blocks with no other one just upstream, whose repair would make them wrong again."""
        wrong = np.flatnonzero(self.wrong)[self._order]
        return wrong[np.abs(np.diff(wrong, prepend=np.inf)) > _WAKE]

    def check(self) -> int:
        """Pass the carry through the records, as far as anything has changed. Gives the number of blocks visited."""
        running: np.ndarray | None = None
        visited = 0
        outermost = range(self._blocks)[self._order][0]
        for chunks, changed in self._stretches():
            if running is None and not changed:
                continue
            start = chunks.start * self._chunk
            stop = min(chunks.stop * self._chunk, self._blocks)
            edge = range(start, stop)[self._order][0]
            if running is None:  # the outer edge is a document's, so any carry will do there
                running = np.zeros(self._units, np.float32) if edge == outermost else self._wanted_at(edge)
            elif not changed and np.array_equal(running, self._wanted_at(edge)):
                running = None
                continue
            wanted, wrong, running = self._pass_through(running, self._passages.read(start, stop))
            self._wanted.write(start, wanted)
            self.wrong[start:stop] = wrong
            visited += stop - start
        self._changed[:] = False
        return visited

    def _stretches(self) -> Iterator[tuple[range, bool]]:
        """The chunks in the carry's order, and whether they have changed. A few changed neighbours come as one."""
        for first in range(0, len(self._changed), _CHUNKS_AT_ONCE)[self._order]:
            chunks = range(first, min(first + _CHUNKS_AT_ONCE, len(self._changed)))
            if self._changed[chunks.start : chunks.stop].all():
                yield chunks, True
            else:
                yield from ((range(index, index + 1), self._changed[index]) for index in chunks[self._order])

    def _wanted_at(self, block: int) -> np.ndarray:
        return self._wanted.read(block, block + 1)[0]

    def _pass_through(self, running: np.ndarray, passages: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """What should enter each block, whether that is beyond its leeway, and what leaves the last to be passed."""
        if self._loops is None:
            return _pass_in_numpy(running, passages, self._reverse)
        return _pass_compiled(self._loops, running, passages, self._reverse)


def _pass_compiled(
    loops: ctypes.CDLL, running: np.ndarray, passages: np.ndarray, reverse: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    blocks, _, units = passages.shape
    running = running.copy()
    wanted = np.empty((blocks, units), np.float32)
    wrong = np.empty(blocks, bool)
    loops.longrnn_pass_through(blocks, units, reverse, passages, running, wanted, wrong)
    return wanted, wrong, running


def _pass_in_numpy(
    running: np.ndarray, passages: np.ndarray, reverse: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    entered, left, kept, below, above = passages.swapaxes(0, 1)
    wanted = np.empty_like(entered)
    for index in range(len(passages))[:: -1 if reverse else 1]:
        wanted[index] = running
        running = left[index] + kept[index] * (running - entered[index])
    error = wanted - entered
    # A NaN counts as wrong, and so ends in plain sweeps.
    return wanted, ~((-below <= error) & (error <= above)).all(1), running
