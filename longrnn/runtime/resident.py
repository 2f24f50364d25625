"""Columns whose rows lie on the device, and the way to get any column's rows there."""

from collections.abc import Callable

import jax
import numpy as np
from numpy.typing import DTypeLike

from longrnn.system.column import Column, DerivedColumn


class DeviceColumn(DerivedColumn):
    """A column whose rows lie on the device, or are computed there. Only reading copies them to the host.

    `rows(start, size)` gives `size` rows from `start` as an array on the device, with zeros past the column's end.
    """

    def __init__(
        self, dtype: DTypeLike, shape: tuple[int, ...], length: int, rows: Callable[[int, int], jax.Array]
    ) -> None:
        super().__init__(dtype, shape, length, self._on_host)
        self.on_device = rows

    def _on_host(self, start: int, stop: int) -> np.ndarray:
        size = 1 << (stop - start - 1).bit_length()
        return np.asarray(self.on_device(start, size))[: stop - start]


def on_device(column: Column, start: int, size: int) -> jax.Array:
    """Give `size` rows from `start` on the device, with zeros past the end. Each new `size` may compile a program."""
    if isinstance(column, DeviceColumn):
        return column.on_device(start, size)
    rows = np.zeros((size, *column.shape), column.dtype)
    stored = column.read(start, start + size)
    rows[: len(stored)] = stored
    return jax.device_put(rows)
