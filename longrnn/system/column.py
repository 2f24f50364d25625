"""An array of any length: in memory while it is small, and otherwise on disk."""

import bisect
import itertools
import math
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from longrnn.system.spool import Spool
from longrnn.system.units import MIB

CHUNK = 1 << 18
"""Rows handled at once by every pass over a corpus, which bounds the memory of them all."""


class Column:
    """Rows of one dtype and trailing shape. Unless `file` is given, they move to a scratch file if they grow many."""

    def __init__(self, dtype: DTypeLike, shape: tuple[int, ...] = (), file: IO[bytes] | None = None) -> None:
        self.dtype = np.dtype(dtype)
        self.shape = shape
        self._row_bytes = self.dtype.itemsize * int(math.prod(shape))
        self._spool = Spool(file)

    @classmethod
    def open(cls, path: Path, dtype: DTypeLike, shape: tuple[int, ...] = ()) -> Self:
        """Open the rows that `save` wrote, for reading."""
        return cls(dtype, shape, path.open("rb", buffering=0))

    def __len__(self) -> int:
        return len(self._spool) // self._row_bytes

    def reshaped(self, shape: tuple[int, ...]) -> "Column":
        """Give the same bytes as rows of another shape. They are not copied, so use only the new column."""
        other = Column(self.dtype, shape)
        other._spool = self._spool
        return other

    def between(self, start: int, stop: int) -> "Column":
        """Give the rows from `start` up to `stop` as a column that can only be read, and holds no copy."""
        return DerivedColumn(self.dtype, self.shape, stop - start, lambda a, b: self.read(start + a, start + b))

    def since(self, start: int) -> "Column":
        """Copy the rows from `start` on to a new column."""
        other = Column(self.dtype, self.shape)
        for rows in self.chunks(start, size=max(1, MIB // self._row_bytes)):
            other.append(rows)
        return other

    def search(self, value: int, field: str | None = None) -> int:
        """Find the first index whose row, or that field of it, is at least `value`. It must be a sorted int64."""
        skip = self.dtype.fields[field][1] if field and self.dtype.fields else 0
        number = memoryview(bytearray(8))

        def row(index: int) -> int:
            self._spool.read_into(number, index * self._row_bytes + skip)
            return int.from_bytes(number, "little")

        return bisect.bisect_left(range(len(self)), value, key=row)

    def append(self, rows: ArrayLike) -> None:
        """Add rows at the end."""
        self._spool.append(np.asarray(rows, self.dtype).tobytes())

    def truncate(self, length: int) -> None:
        """Drop the rows from `length` on."""
        self._spool.truncate(length * self._row_bytes)

    def read(self, start: int = 0, stop: int | None = None) -> np.ndarray:
        """Read the rows from `start` up to `stop`, or to the end."""
        stop = len(self) if stop is None else min(stop, len(self))
        rows = np.empty((max(0, stop - start), *self.shape), self.dtype)
        self._read_into(bytes_of(rows), start * self._row_bytes)
        return rows

    def chunks(self, start: int = 0, stop: int | None = None, size: int = CHUNK) -> Iterator[np.ndarray]:
        """Yield the rows from `start` up to `stop`, `size` at a time."""
        stop = len(self) if stop is None else stop
        for at in range(start, stop, size):
            yield self.read(at, min(at + size, stop))

    def reversed_chunks(self, stop: int | None = None) -> Iterator[np.ndarray]:
        """Yield the rows before `stop` in chunks, last row first."""
        for at in range(len(self) if stop is None else stop, 0, -CHUNK):
            yield self.read(max(0, at - CHUNK), at)[::-1]

    def take(self, positions: np.ndarray) -> np.ndarray:
        """Read the rows at `positions[position, lane]`, and zeros at -1. A run of neighbours in a lane is one read."""
        rows = np.zeros((*positions.T.shape, *self.shape), self.dtype)
        view = bytes_of(rows)
        for start, stop, offset in self._runs(positions):
            self._read_into(view[start:stop], offset)
        return np.ascontiguousarray(rows.swapaxes(0, 1))

    def put(self, positions: np.ndarray, rows: ArrayLike) -> None:
        """Write rows at `positions[position, lane]`, but not at -1. The column grows as needed."""
        view = bytes_of(np.ascontiguousarray(np.asarray(rows, self.dtype).swapaxes(0, 1)))
        for start, stop, offset in self._runs(positions):
            self._spool.write(view[start:stop], offset)

    def write(self, start: int, rows: ArrayLike) -> None:
        """Write consecutive rows from `start` on. The column grows as needed."""
        self._spool.write(bytes_of(np.ascontiguousarray(rows, self.dtype)), start * self._row_bytes)

    def write_lanes(self, firsts: np.ndarray, lanes: np.ndarray, stop: int) -> None:
        """Write each lane's rows from its one of `firsts`. Further lanes, and the rows from `stop` on, are left out."""
        length = lanes.shape[1]
        rows = lanes.reshape(-1, *self.shape)
        leaders = np.flatnonzero(np.diff(firsts, prepend=-2 * length) != length)  # the others continue a lane
        for lane, end in itertools.pairwise([*leaders.tolist(), len(firsts)]):
            first = int(firsts[lane])
            self.write(first, rows[lane * length : end * length][: max(0, stop - first)])

    def save(self, path: Path) -> None:
        """Write the rows to `path`, without a header."""
        with path.open("wb") as file:
            for rows in self.chunks(size=max(1, MIB // self._row_bytes)):
                file.write(bytes_of(rows))

    def _runs(self, positions: np.ndarray) -> list[list[int]]:
        """List each run's start and stop among the lanes laid end to end, and its offset in the file, in bytes."""
        flat = positions.T.ravel()
        breaks = np.flatnonzero((np.diff(flat) != (flat[:-1] >= 0)) | ((flat[:-1] < 0) & (flat[1:] >= 0))) + 1
        starts = np.r_[0, breaks]
        stops = np.r_[breaks, len(flat)]
        return (np.stack([starts, stops, flat[starts]], axis=1)[flat[starts] >= 0] * self._row_bytes).tolist()

    def _read_into(self, view: memoryview, offset: int) -> None:
        self._spool.read_into(view, offset)


class DerivedColumn(Column):
    """A column that has no file and can only be read: `rows(start, stop)` makes its rows as they are asked for."""

    def __init__(
        self, dtype: DTypeLike, shape: tuple[int, ...], length: int, rows: Callable[[int, int], np.ndarray]
    ) -> None:
        super().__init__(dtype, shape)
        self._length = int(length)
        self._rows = rows

    @classmethod
    def of(cls, rows: np.ndarray) -> Self:
        """Give an array as a column, without a copy."""
        return cls(rows.dtype, rows.shape[1:], len(rows), lambda start, stop: rows[start:stop])

    def __len__(self) -> int:
        return self._length

    def _read_into(self, view: memoryview, offset: int) -> None:
        if view:
            rows = self._rows(offset // self._row_bytes, (offset + len(view)) // self._row_bytes)
            view[:] = bytes_of(np.ascontiguousarray(rows, self.dtype))


def bytes_of(array: np.ndarray) -> memoryview:
    """View a contiguous array's memory, whatever its dtype and shape."""
    return array.reshape(-1).view(np.uint8).data
