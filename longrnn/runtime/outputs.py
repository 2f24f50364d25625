"""Where the engine's outputs wait for their reader: on the device, on the host, or nowhere, to be computed again.

The engine writes a row for each step, and each document's last step is padded. Readers get a row for each position.
"""

import functools
from collections.abc import Callable
from typing import Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from longrnn.data.stride import Stride
from longrnn.runtime.sharding import Devices
from longrnn.system.column import Column, DerivedColumn

_TILE_BYTES = 1 << 22
_ROWS_OF_BLOCKS = jax.lax.ScatterDimensionNumbers((1, 2), (), (0,))


class Outputs(Protocol):
    """The rows of a group's steps, which may be written in any order and more than once."""

    def write_blocks(self, origin: int, blocks: Array, rows: Array) -> None:
        """Keep `rows`, which are equal blocks with these numbers, counted from row `origin`. Skip the negative."""

    def put(self, steps: np.ndarray, rows: Array) -> None:
        """Keep `rows[position, lane]` as those of `steps[position, lane]`, but not at -1."""

    def column(self, lengths: np.ndarray) -> Column:
        """End the writing, and give a row for each position of the documents, which have these `lengths`."""


class HostOutputs(Outputs):
    """Outputs in the host's memory or, if they are many, in scratch space."""

    def __init__(self, stride: Stride, width: int, steps: int) -> None:
        self._stride = stride
        self._steps = steps
        self._rows = Column(np.float32, (stride.length * width,))
        self._waiting: tuple[int, Array, Array] | None = None
        """Blocks are written one call late, while the device works on the next."""

    def write_blocks(self, origin: int, blocks: Array, rows: Array) -> None:
        self._flush()
        self._waiting = (origin, blocks, rows)

    def put(self, steps: np.ndarray, rows: Array) -> None:
        self._flush()
        self._rows.put(steps, rows)

    def column(self, lengths: np.ndarray) -> Column:
        self._flush()
        return self._stride.unpadded(self._rows, lengths)

    def _flush(self) -> None:
        if self._waiting:
            origin, blocks, rows = self._waiting
            self._waiting = None
            numbers = np.asarray(blocks).astype(np.int64)
            by_block = np.asarray(rows).reshape(len(numbers), -1, *self._rows.shape)
            firsts = origin + numbers[numbers >= 0] * by_block.shape[1]  # unused lanes are the last
            self._rows.write_lanes(firsts, by_block, self._steps)


class MemoryOutputs:
    """The outputs of a few short documents, in an array on the host. Its methods are those of `Outputs`."""

    def __init__(self, stride: Stride, width: int, steps: int) -> None:
        self._stride = stride
        self._rows = np.empty((steps + 1, stride.length * width), np.float32)  # the last row takes padding's

    def put(self, steps: np.ndarray, rows: Array) -> None:
        self._rows[steps] = np.asarray(rows)

    def column(self, lengths: np.ndarray) -> Column:
        return DerivedColumn.of(self._stride.without_padding(self._rows[:-1], lengths))


class EndOutputs(Outputs):
    """Only the row of each document's last position, which is zeros for an empty one. They come by sweeps."""

    def __init__(self, stride: Stride, width: int, lengths: np.ndarray) -> None:
        self._documents = np.flatnonzero(lengths)
        self._last_steps = (stride.steps(lengths).cumsum() - 1)[self._documents]
        self._places = (lengths - 1) % stride.length
        self._rows = np.zeros((len(lengths), width), np.float32)

    def write_blocks(self, origin: int, blocks: Array, rows: Array) -> None:
        raise NotImplementedError

    def put(self, steps: np.ndarray, rows: Array) -> None:
        nearest = self._last_steps.searchsorted(steps).clip(max=len(self._documents) - 1)
        is_last = self._last_steps[nearest] == steps
        documents = self._documents[nearest[is_last]]
        of_steps = np.asarray(rows).reshape(*steps.shape, -1, self._rows.shape[1])
        self._rows[documents] = of_steps[(*np.nonzero(is_last), self._places[documents])]

    def column(self, lengths: np.ndarray) -> Column:
        return DerivedColumn.of(self._rows)


class DeviceColumn(DerivedColumn):
    """A column of `width` floats whose rows lie on the device, or are computed there.

    `on_device(start, size)` gives `size` rows from `start` as an array on the device, with zeros past the column's end.
    Reading copies them to the host in tiles of one size, which take one program. The last is kept, for small reads.
    """

    def __init__(self, width: int, length: int, on_device: Callable[[int, int], Array]) -> None:
        size = self._tile_rows = 1 << (max(1, _TILE_BYTES // (4 * width)).bit_length() - 1)
        tile = functools.lru_cache(1)(lambda number: np.asarray(on_device(number * size, size)))

        def within_tile(start: int, stop: int) -> np.ndarray:
            return tile(start // size)[start % size :][: stop - start]

        super().__init__(np.float32, (width,), length, within_tile)
        self.on_device = on_device

    def _read_into(self, view: memoryview, offset: int) -> None:
        most = self._tile_rows * self._row_bytes
        while view:
            count = min(len(view), most - offset % most)
            super()._read_into(view[:count], offset)
            view = view[count:]
            offset += count


class RowPrograms:
    """The small programs that move rows of outputs on the device. Make it once."""

    def __init__(self, devices: Devices, stride: Stride, width: int) -> None:
        self.stride = stride
        self.width = width
        self.replicated = devices.count > 1
        self.zeros = devices.jit(_zeros, static_argnums=(0, 1))
        self.write = devices.jit(_written, donate_argnums=0)
        self.copy = devices.jit(_copied, static_argnums=(0, 1), donate_argnums=2)


class DeviceOutputs(Outputs):
    """Outputs in one array on the device, of `capacity` steps. That must hold the last block whole."""

    def __init__(self, programs: RowPrograms, capacity: int) -> None:
        self._programs = programs
        self._rows = programs.zeros(capacity, programs.stride.length * programs.width)

    def write_blocks(self, origin: int, blocks: Array, rows: Array) -> None:
        self._rows = self._programs.write(self._rows, np.int32(origin), blocks, rows)

    def put(self, steps: np.ndarray, rows: Array) -> None:
        self._rows.block_until_ready()  # or nothing would keep the host from queueing every window
        self._rows = self._programs.write(self._rows, np.int32(0), steps.astype(np.int32).ravel(), rows)

    def column(self, lengths: np.ndarray) -> Column:
        rows = self._rows
        return stretches(self._programs, lengths, lambda _: range(len(rows)), lambda _: rows)


def stretches(
    programs: RowPrograms, lengths: np.ndarray, stretch_at: Callable[[int], range], rows_of: Callable[[range], Array]
) -> Column:
    """Give a row for each position of some documents, from arrays on the device that each hold a stretch of steps."""
    stride = programs.stride.length
    edges = np.concatenate([[0], lengths.cumsum()])
    padding = programs.stride.steps(lengths) * stride - lengths
    shifts = padding.cumsum() - padding  # the padding before each document
    padded_starts = edges[:-1] + shifts

    def position_at(padded: int) -> int:
        """The first position that lies at or after a row, where rows count the padding too."""
        document = padded_starts.searchsorted(padded, "right") - 1
        return int(min(padded - shifts[document], edges[document + 1]))

    def skips_from(first: int, count: int, shift: int) -> np.ndarray:
        """The padding between `first`, which has `shift` before it, and each of so many positions from there."""
        within = (edges - first).clip(0, count)
        within[-1] = count
        return (shifts - shift).astype(np.int32).repeat(np.diff(within))

    def joined_rows(start: int, size: int) -> Array:
        stop = min(start + size, int(edges[-1]))
        joined = None
        first = start
        while first < stop:
            shift = int(shifts[edges.searchsorted(first, "right") - 1])
            stretch = stretch_at((first + shift) // stride)
            rows = rows_of(stretch)
            last = min(stop, position_at(stretch.stop * stride))
            places = np.array([first - start, last - first, first + shift - stretch.start * stride], np.int32)
            skips = skips_from(first, min(size, rows.size // programs.width), shift) if stride > 1 else None
            joined = programs.copy(size, programs.width, joined, rows, places, skips)
            first = last
        if joined is None:
            return jax.device_put(np.zeros((size, programs.width), np.float32))
        return joined.addressable_data(0) if programs.replicated else joined

    return DeviceColumn(programs.width, int(edges[-1]), joined_rows)


def _zeros(rows: int, width: int) -> Array:
    return jnp.zeros((rows, width), jnp.float32)


def _written(kept: Array, origin: Array, blocks: Array, rows: Array) -> Array:
    by_block = rows.reshape(len(blocks), -1, kept.shape[1]).astype(kept.dtype)
    beyond = len(kept) + by_block.shape[1] * jnp.arange(len(blocks), dtype=jnp.int32)
    firsts = jnp.where(blocks < 0, beyond, origin + blocks * by_block.shape[1])
    return jax.lax.scatter(kept, firsts[:, None], by_block, _ROWS_OF_BLOCKS, unique_indices=True, mode="drop")


def _copied(size: int, width: int, joined: Array | None, rows: Array, places: Array, skips: Array | None) -> Array:
    """Copy rows of `width` floats into `joined`, or into `size` rows of zeros, touching no more than the fewer.

    `places` are the first row to write, how many to write, and the first to read. Each reads `skips` further on.
    """
    rows = rows.reshape(-1, width)
    joined = _zeros(size, width) if joined is None else joined
    target, count, source = places
    touched = min(size, len(rows))
    start = jnp.minimum(target, size - touched)
    ranks = start - target + jnp.arange(touched, dtype=jnp.int32)
    sources = source + ranks if skips is None else source + ranks + skips.at[ranks].get(mode="clip")
    before = jax.lax.dynamic_slice_in_dim(joined, start, touched)
    after = jnp.where(((ranks >= 0) & (ranks < count))[:, None], rows.at[sources].get(mode="clip"), before)
    return jax.lax.dynamic_update_slice_in_dim(joined, after.astype(joined.dtype), start, 0)
