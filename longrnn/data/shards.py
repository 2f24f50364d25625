"""The training data as a device holds it: rows of the corpus, and the plan of the next updates.

The lanes of those updates lie end to end on a *tape*, which is never written out. A table says which run of the corpus
begins where on it, so the host works for each run and not for each position. The device finds a position's run in two
reads, from a bit for each position at which one begins and a count for each 32.

A small corpus is sent whole, once. Of a larger one, each shard brings the rows that its runs need.
"""

import math
from collections.abc import Callable, Sequence
from typing import Generic, NamedTuple, Self, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from longrnn.system.column import CHUNK, Column

A = TypeVar("A")
"""The type of a shard's arrays: NumPy's as it is made, and JAX's on a device."""

WORD = 32
SHARDS_AT_ONCE = 3
"""One in use, the next, and that one's copy on the host. A corpus of no more than their size is kept whole."""
RUN_BYTES = 256
"""What the host takes for each run, while it makes a shard."""

_SHORTER_IF_WHOLE = 4
"""A shard without rows costs so little to make that it need not last as long."""
_READ_THROUGH = 1 << 15
"""Reading so many rows that are not needed costs about as much as one more read."""
_GRAIN = 1 << 16


class Runs(NamedTuple):
    """Stretches of the corpus on a tape, in the order of their addresses. With a stride, they are counted in steps."""

    addresses: np.ndarray
    lengths: np.ndarray
    sources: np.ndarray
    """Where each begins in the corpus."""
    opens: np.ndarray
    closes: np.ndarray
    """Whether the carries are reset at its start and at its end. They are not where only the shard cuts it."""
    firsts: np.ndarray
    """The row of the stored columns at which its inputs begin."""
    lows: np.ndarray
    highs: np.ndarray
    """The rows that it may read are from `lows` up to `highs`. Any other is padding."""
    pieces: np.ndarray
    """A number that the runs of one document or piece share."""

    @classmethod
    def plain(
        cls, addresses: np.ndarray, lengths: np.ndarray, sources: np.ndarray, opens: np.ndarray, closes: np.ndarray
    ) -> Self:
        """Make runs that have one row for each position."""
        return cls(addresses, lengths, sources, opens, closes, sources, sources, sources + lengths, sources)


class Run(NamedTuple, Generic[A]):
    """The columns of a shard's table of runs, each int32."""

    address: A
    length: A
    resets: A
    """1 if it opens, and 2 more if it closes."""
    first: A
    low: A
    high: A
    source_high: A
    source_low: A
    piece: A


class Shard(NamedTuple, Generic[A]):
    """What a device needs to gather any window of a tape."""

    columns: tuple[A, ...]
    """Rows of the corpus, in their stored types."""
    runs: A
    """int32 `[run, column]`, with the columns of `Run`."""
    run_index: A
    """uint32 `[word, 2]`: for each 32 positions, a bit for each at which a run begins, and the runs before them."""


class Demand(NamedTuple):
    """What a way of training asks of a shard."""

    least: int
    """The positions that one must hold, however they are cut into runs."""
    most: int
    """More positions would be of no use."""
    most_runs: int
    """A bound on the runs in `least` positions."""
    run_length: float
    """The usual length of a run."""


class Capacity(NamedTuple):
    """The sizes of a shard's arrays."""

    positions: int
    runs: int
    usual_runs: int
    rows: int
    whole: bool
    """Whether its rows are the whole corpus."""

    @classmethod
    def of(cls, columns: Sequence[Column], demand: Demand, size: int, step: int = 1, halo: int = 0) -> Self:
        """Choose shards of about `size` bytes. A position has `step` rows, and a run `halo` more on each side."""
        size_of_row = sum(map(row_bytes, columns))
        whole = len(columns[0]) * size_of_row <= SHARDS_AT_ONCE * size
        density = min(1, 1.5 / demand.run_length)
        each = 8 / WORD + RUN_BYTES * density + (0 if whole else size_of_row * (step + 2 * halo * density))
        positions = _rounded(
            max(demand.least, min(demand.most // (_SHORTER_IF_WHOLE if whole else 1), int(size / each)))
        )
        usual_runs = int(positions * density)
        runs = _rounded(max(min(demand.least, demand.most_runs), usual_runs))
        rows = _rounded(len(columns[0])) if whole else positions * step + runs * 2 * halo
        return cls(positions, runs, usual_runs, rows, whole)

    def arrays(self, columns: Sequence[Column], array: Callable[[tuple[int, ...], DTypeLike], A]) -> Shard[A]:
        """Give a shard of `array(shape, dtype)` for each of its arrays."""
        rows = tuple(array((self.rows, *column.shape), _stored_type(column)) for column in columns)
        runs = array((self.runs, len(Run._fields)), np.int32)
        return Shard(rows, runs, array((self.positions // WORD, 2), np.uint32))


class Tape:
    """The runs of a shard, as they are gathered."""

    def __init__(self, capacity: Capacity) -> None:
        self.room = capacity.positions
        self.parts: list[Runs] = []
        self._room_for_runs = capacity.runs
        self._used = 0

    def fitting(self, positions: np.ndarray, runs: np.ndarray) -> int:
        """Count the batches that fit, given the running sums of their positions and of their runs."""
        return int(min(positions.searchsorted(self.room, "right"), runs.searchsorted(self._room_for_runs, "right")))

    def add(self, runs: Runs, positions: int) -> int | None:
        """Add runs whose addresses are below `positions`. Give the address of their 0, or None if they do not fit."""
        if positions > self.room or len(runs.lengths) > self._room_for_runs:
            return None
        origin = self._used
        self.parts.append(runs._replace(addresses=runs.addresses + origin))
        self.room -= positions
        self._room_for_runs -= len(runs.lengths)
        self._used += positions
        return origin


def whole_columns(columns: Sequence[Column], capacity: Capacity) -> tuple[np.ndarray, ...]:
    """Read all the rows of a corpus that is kept whole."""
    everything = (np.zeros(1, np.int64), np.array([len(columns[0])]))
    return tuple(_read(column, *everything, capacity.rows) for column in columns)


def shard_of(tape: Tape, columns: Sequence[Column], capacity: Capacity) -> Shard[np.ndarray]:
    """Make a tape's shard on the host. It has no columns if the corpus is kept whole."""
    runs = Runs(*map(np.concatenate, zip(*tape.parts, strict=True)))
    rows: tuple[np.ndarray, ...] = ()
    moved = np.zeros_like(runs.lows)
    if not capacity.whole:
        order = runs.lows.argsort()
        starts = runs.lows[order]
        sizes = runs.highs[order] - starts
        rows = tuple(_read(column, starts, sizes, capacity.rows) for column in columns)
        moved[order] = sizes.cumsum() - sizes - starts
    bounds = (runs.firsts + moved, runs.lows + moved, runs.highs + moved)
    sources = (runs.sources >> 32, runs.sources)
    fields = Run(runs.addresses, runs.lengths, runs.opens + 2 * runs.closes, *bounds, *sources, runs.pieces)
    table = np.zeros((capacity.runs, len(fields)), np.int32)
    table[: len(runs.lengths)] = np.array(fields).T
    return Shard(rows, table, _index(runs.addresses, capacity.positions // WORD))


def ranges(starts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Give the `sizes[i]` whole numbers from each `starts[i]` on, all in one array."""
    numbers = (starts - (sizes.cumsum() - sizes)).repeat(sizes)
    numbers += np.arange(len(numbers))
    return numbers


def _index(addresses: np.ndarray, words: int) -> np.ndarray:
    index = np.zeros((words, 2), np.uint32)
    word, bit = np.divmod(addresses, WORD)
    index[:, 0] = np.bincount(word, 1 << bit, words)
    index[1:, 1] = np.bincount(word, minlength=words)[:-1].cumsum()
    return index


def _read(column: Column, starts: np.ndarray, sizes: np.ndarray, rows: int) -> np.ndarray:
    """Read ranges, sorted by their starts, into the first of so many rows. Short ones that lie close are one read."""
    packed = np.zeros((rows, *column.shape), _stored_type(column))
    if not len(starts):
        return packed
    stops = starts + sizes
    at_once = max(1, 4 * CHUNK // row_bytes(column))
    long = sizes > min(_READ_THROUGH, at_once)
    apart = (starts[1:] - stops[:-1] > _READ_THROUGH) | (starts[1:] // at_once != starts[:-1] // at_once)
    firsts = np.concatenate([[0], (apart | long[1:] | long[:-1]).nonzero()[0] + 1])
    lasts = [*firsts[1:].tolist(), len(starts)]
    bounds = (starts[firsts].tolist(), np.maximum.reduceat(stops, firsts).tolist())
    places = (sizes.cumsum() - sizes)[firsts].tolist()
    for first, last, start, stop, place in zip(firsts.tolist(), lasts, *bounds, places, strict=True):
        if last - first > 1:
            wanted = ranges(starts[first:last] - start, sizes[first:last])
            packed[place : place + len(wanted)] = column.read(start, stop).take(wanted, axis=0)
            continue
        for at in range(start, stop, at_once):
            end = min(at + at_once, stop)
            packed[place + at - start : place + end - start] = column.read(at, end)
    return packed


def _stored_type(column: Column) -> np.dtype:
    """Give a column's own type or, if that is too wide for a device, the one of 32 bits."""
    return np.dtype(f"{column.dtype.kind}{min(4, column.dtype.itemsize)}")


def row_bytes(column: Column) -> int:
    """Give the bytes that a row of a column takes on a device."""
    return _stored_type(column).itemsize * math.prod(column.shape)


def _rounded(size: int) -> int:
    """Round up, so that runs on similar data have the same programs."""
    return -(-size // _GRAIN) * _GRAIN if size > _GRAIN else max(1024, 1 << (size - 1).bit_length())
