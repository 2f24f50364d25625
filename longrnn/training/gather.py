"""A window from a shard, inside a program. It has the values that `Batch.read` gives on the host, noise included."""

import functools
from collections.abc import Callable
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from longrnn.arrays import AnyArray
from longrnn.data.encoders.base import InputNoise
from longrnn.data.packing import Shape
from longrnn.data.shards import WORD, Run, Shard
from longrnn.data.stride import Stride
from longrnn.data.windows import Noise, Window, known_targets
from longrnn.hardware import platforms
from longrnn.system.hashing import mix
from longrnn.system.wide import Wide

T = TypeVar("T")

_NO_TARGET = -1
"""That of a position that pads a step. As a mark, which is stored as -1 less itself, it lacks `LIVE`."""


class Data(NamedTuple):
    """The arguments from which a program gathers its batch."""

    shards: tuple[Shard[Array], ...]
    """One or, for pairs, one for each side."""
    noise: InputNoise


class Cue(NamedTuple):
    """Where a window lies on a tape, and which update it is for. A program gets it as one array of int32."""

    key_high: Array
    key_low: Array
    """The halves of `mix(seed, step)`."""
    step: Array
    origin: Array
    pitch: Array
    """Position p of lane n has the address `origin + n * pitch + p`."""
    lanes: Array
    start: Array
    """The window's first position."""
    low: Array
    high: Array
    """Further lanes, and the positions outside `[low, high)`, are padding."""
    turn: Array
    """The updates since the last look-ahead."""

    @classmethod
    def packed(cls, seed: int, step: int | np.ndarray, **place: int | np.ndarray) -> np.ndarray:
        """Give the array of one step's cue or, for several steps, a row for each. Fields that are not given are 0."""
        key = mix(seed, step).reshape(np.shape(step))
        packed = np.zeros((*key.shape, len(cls._fields)), np.int32)
        for name, value in dict(place, key_high=key >> np.uint64(32), key_low=key, step=step).items():
            packed[..., cls._fields.index(name)] = np.asarray(value).astype(np.int32)
        return packed

    @classmethod
    def unpacked(cls, packed: AnyArray) -> "Cue":
        """Undo `packed`, inside a program."""
        return cls(*jnp.unstack(jnp.asarray(packed)))

    @property
    def key(self) -> Wide:
        """The state from which the step's random bits follow."""
        return Wide(self.key_high.astype(np.uint32), self.key_low.astype(np.uint32))


CUE_SHAPE = jax.ShapeDtypeStruct((len(Cue._fields),), np.int32)


class Located(NamedTuple):
    """What a tape has at each `[position, lane]` of a window."""

    run: Run[Array]
    depth: Array
    """How far into its run each position lies."""
    real: Array
    """False for padding."""

    @classmethod
    def of(cls, shard: Shard[Array], cue: Cue, lanes: Array, length: int) -> "Located":
        """Find `length` positions of these lanes. The cue's `start`, `low` and `high` may differ by lane."""
        positions = cue.start + jnp.arange(length, dtype=np.int32)[:, None]
        inside = (lanes < cue.lanes) & (cue.low <= positions) & (positions < cue.high)
        address = jnp.where(inside, cue.origin + lanes * cue.pitch + positions, 0).astype(np.uint32)
        begins, before = jnp.unstack(_take(shard.run_index, address // WORD), axis=-1)
        number = (before + jax.lax.population_count(begins << WORD - 1 - address % WORD)).astype(np.int32) - 1
        run = Run(*jnp.unstack(_take(shard.runs, number), axis=-1))
        depth = address.astype(np.int32) - run.address
        return cls(run, depth, inside & (depth >= 0) & (depth < run.length))

    @property
    def positions(self) -> Wide:
        """The corpus positions, or -1 for padding."""
        found = Wide(self.run.source_high.astype(np.uint32), self.run.source_low.astype(np.uint32)) + self.depth
        return Wide(*(jnp.where(self.real, half, np.uint32(2**32 - 1)) for half in (found.high, found.low)))

    def rows(self, column: Array) -> Array:
        """Give each position's row of a column, and zeros for padding."""
        return _rows(column, self.run.first + self.depth, self.real, 0)

    def rows_of_steps(self, column: Array, stride: Stride, places: range, beyond: float) -> Array:
        """Give `[step, lane, place, ...]`, for these places of each step's inputs, and `beyond` outside a document."""
        return _rows(column, *self._places(stride, places), beyond)

    def documents(self, stride: Stride) -> Array:
        """Give a window's `documents`, which with a stride are `[step, lane, position]`."""
        bits = self.run.piece.astype(np.uint32) | 1
        if stride.width == 1:
            return jnp.where(self.real, bits, 0)
        return jnp.where(self._places(stride, range(stride.halo, stride.halo + stride.length))[1], bits[..., None], 0)

    def _places(self, stride: Stride, places: range) -> tuple[Array, Array]:
        """The column's row for these places of each step's inputs, and whether that is within the document."""
        rows = (self.run.first + self.depth * stride.length)[..., None] + np.array(places, np.int32)
        return rows, self.real[..., None] & (self.run.low[..., None] <= rows) & (rows < self.run.high[..., None])


def training_window(stride: Stride, shape: Shape, data: Data, packed_cue: Array, *, documents: bool = False) -> Window:
    """Gather a window with its targets, its noise and, if asked, its `documents`."""
    cue = Cue.unpacked(packed_cue)
    return materialised(cue, functools.partial(_labelled, stride, shape, data, cue, documents))


def window_ahead(stride: Stride, length: int, data: Data, cue: Cue, lanes: Array) -> Window:
    """Gather a window without targets or noise, whose carries are also reset at the cue's `low` and `high`."""
    (shard,) = data.shards
    window = _unlabelled(stride, shard, Located.of(shard, cue, lanes, length))
    positions = cue.start + jnp.arange(length, dtype=np.int32)[:, None]
    starts = window.starts | (positions == cue.low)
    return jax.lax.optimization_barrier(window._replace(starts=starts, ends=window.ends | (positions == cue.high - 1)))


def materialised(cue: Cue, make: Callable[[], T]) -> T:
    """Give what `make` does, worked out once. XLA would otherwise repeat that for each unit that reads a position."""
    return platforms.current().materialised(make, cue.step)


def _labelled(stride: Stride, shape: Shape, data: Data, cue: Cue, documents: bool) -> Window:
    (shard,) = data.shards
    located = Located.of(shard, cue, jnp.arange(shape.lanes, dtype=np.int32), shape.window)
    column = shard.columns[1]
    if stride.width == 1:
        targets = located.rows(column)
    else:
        own = range(stride.halo, stride.halo + stride.length)
        targets = located.rows_of_steps(column, stride, own, np.nan if column.dtype.kind == "f" else _NO_TARGET)
        targets = targets.reshape(*targets.shape[:3], -1)
    targets, known = known_targets(targets, ~located.real)
    window = _unlabelled(stride, shard, located)._replace(targets=targets, weights=known.astype(np.float32))
    if documents:
        window = window._replace(documents=located.documents(stride))
    noise = Noise(cue.key, Wide.of(cue.step), stride.noise(data.noise))
    return noise.applied(window, located.positions)


def _unlabelled(stride: Stride, shard: Shard[Array], located: Located) -> Window:
    run, depth, real = located
    if stride.width == 1:
        inputs = located.rows(shard.columns[0])
    else:
        inputs = jax.lax.collapse(located.rows_of_steps(shard.columns[0], stride, range(stride.width), 0), 2)
    starts = ~real | ((depth == 0) & (run.resets & 1 > 0))
    ends = ~real | ((depth == run.length - 1) & (run.resets & 2 > 0))
    return Window(inputs, starts, ends)


def _rows(column: Array, rows: Array, wanted: Array, otherwise: float) -> Array:
    values = _take(column, rows).astype(np.float32 if column.dtype.kind == "f" else np.int32)
    return jnp.where(wanted.reshape(*wanted.shape, *[1] * (column.ndim - 1)), values, otherwise)


def _take(table: Array, rows: Array) -> Array:
    return jnp.take(table, rows, axis=0, mode="clip")
