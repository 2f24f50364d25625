"""Columns whose rows lie on the device, and the way to get any column's rows there."""

from collections.abc import Callable

import jax
import numpy as np
from numpy.typing import DTypeLike

from longrnn.system.column import Column, DerivedColumn

_TILE_BYTES = 1 << 22


class DeviceColumn(DerivedColumn):
    """A column whose rows lie on the device, or are computed there. Only reading copies them to the host.

    `rows(start, size)` gives `size` rows from `start` as an array on the device, with zeros past the column's end.
    """

    def __init__(
        self, dtype: DTypeLike, shape: tuple[int, ...], length: int, rows: Callable[[int, int], jax.Array]
    ) -> None:
        self._tiles = _Tiles(rows, tile_rows(dtype, shape))
        super().__init__(dtype, shape, length, self._tiles.rows)
        self.on_device = rows

    def _read_into(self, view: memoryview, offset: int) -> None:
        most = self._tiles.size * self._row_bytes
        while view:
            count = min(len(view), most - offset % most)
            super()._read_into(view[:count], offset)
            view = view[count:]
            offset += count


class _Tiles:
    """Copies rows to the host in tiles of one size, which take one program. It keeps the last, for small reads."""

    def __init__(self, on_device: Callable[[int, int], jax.Array], size: int) -> None:
        self.size = size
        self._on_device = on_device
        self._last = (-1, np.empty(0))

    def rows(self, start: int, stop: int) -> np.ndarray:
        """Give rows that lie in one tile."""
        first, tile = self._last
        if first != start - start % self.size:
            first = start - start % self.size
            tile = np.asarray(self._on_device(first, self.size))
            self._last = (first, tile)
        return tile[start - first : stop - first]


def tile_rows(dtype: DTypeLike, shape: tuple[int, ...]) -> int:
    """Give the `size` in which a `DeviceColumn` of such rows is read to the host, which is a power of two."""
    row_bytes = np.dtype(dtype).itemsize * int(np.prod(shape))
    return 1 << (max(1, _TILE_BYTES // row_bytes).bit_length() - 1)


def on_device(column: Column, start: int, size: int) -> jax.Array:
    """Give `size` rows from `start` on the device, with zeros past the end. Each new `size` may compile a program."""
    if isinstance(column, DeviceColumn):
        return column.on_device(start, size)
    rows = np.zeros((size, *column.shape), column.dtype)
    stored = column.read(start, start + size)
    rows[: len(stored)] = stored
    return jax.device_put(rows)
