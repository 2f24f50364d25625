"""Runs of a corpus laid out in lanes, and the windows that are read from them."""

import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, Self, TypeVar

import numpy as np

from longrnn.data.corpus import Corpus
from longrnn.data.encoders.base import InputNoise
from longrnn.data.shards import Runs, ranges
from longrnn.errors import LongRNNError
from longrnn.system.column import CHUNK, Column
from longrnn.system.hashing import Bits, remix

if TYPE_CHECKING:
    from typing import Generic
else:

    class Generic:
        """A base that only type checkers see, since beartype refuses a NamedTuple that is generic at run time."""

        def __class_getitem__(cls, parameter: object) -> Self:
            return cls()

        def __mro_entries__(self, bases: tuple[object, ...]) -> tuple[()]:
            return ()


ArrayT = TypeVar("ArrayT")
"""The type of a window's arrays: NumPy's as it is read, and JAX's on a device."""
ABSENT: Any = None
"""An array that a window lacks. Its field is not typed as optional, or every loss would have to rule that out."""


class Window(NamedTuple, Generic[ArrayT]):
    """The part of a batch that the device sees at once.

    Every array starts with `[position, lane]`, so a slice of a window is a window.
    """

    inputs: ArrayT
    """int32 ids `[position, lane, n-gram length]`, or float32 features `[position, lane, feature]`, normalised."""
    starts: ArrayT
    """bool: true where a document or a piece of one begins, and so the forward carry is reset."""
    ends: ArrayT
    """bool: true where a document or a piece of one ends, and so the backward carry is reset."""
    targets: ArrayT = ABSENT
    """int32 classes or, for regression, float32 `[position, lane, target]`."""
    weights: ArrayT = ABSENT
    """float32: 1 where the position counts in the loss, 0 for padding and where there is no label."""
    noise: ArrayT = ABSENT
    """uint32 random bits from which dropout draws, in training only."""
    documents: ArrayT = ABSENT
    """uint32 random bits that are the same throughout a document or piece, and 0 only for padding. The trainer gives
    them to a network that needs them."""

    @property
    def lane_axis(self) -> int:
        """The axis of its arrays along which devices share them out."""
        return 1


@dataclass(frozen=True)
class LaneLayout:
    """Runs of a corpus's positions, laid out in lanes.

    Run i is `lengths[i]` positions of the corpus from `sources[i]`. It is placed at `begins[i]`, counted along the
    lanes as if they lay end to end. A run's edges and a lane's edges reset both carries.
    """

    lanes: int
    length: int
    begins: np.ndarray
    sources: np.ndarray
    lengths: np.ndarray

    def locate(self, start: int, stop: int, lanes: range) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The corpus position of each `[position, lane]`, or -1 for padding, and the flags for starts and ends."""
        offsets = np.arange(start, stop)
        flat = _numbers(lanes)[:, None] * self.length + offsets
        run = self._runs(flat)
        depth = flat - self.begins[run]
        left = self.lengths[run] - depth
        padding = (left <= 0) | (offsets >= self.length)
        starts = padding | (depth == 0) | (offsets == 0)
        ends = padding | (left == 1) | (offsets == self.length - 1)
        return np.where(padding, -1, self.sources[run] + depth).T, starts.T.copy(), ends.T.copy()

    def _runs(self, flat: np.ndarray) -> np.ndarray:
        """The run at each `[lane, position]`. Only where one begins is searched for, since runs are mostly long."""
        places = flat.ravel()
        if not len(places) or (flat[1:, 0] <= flat[:-1, -1]).any():  # lanes that are read past their ends overlap
            return np.searchsorted(self.begins, flat, "right") - 1
        first, last = np.searchsorted(self.begins, places[[0, -1]], "right") - 1
        if last - first > len(places) // 4:
            return np.searchsorted(self.begins, flat, "right") - 1
        edges = np.concatenate([[0], places.searchsorted(self.begins[first + 1 : last + 1]), [len(places)]])
        return np.arange(first, last + 1).repeat(np.diff(edges)).reshape(flat.shape)

    def runs(self, start: int, stop: int, lanes: range) -> Runs:
        """Give the runs within the positions `[start, stop)` of `lanes`, on a tape that has just those."""
        origins = _numbers(lanes) * self.length
        lows = origins + min(max(start, 0), self.length)
        highs = origins + min(max(stop, 0), self.length)
        firsts = np.maximum(self.begins.searchsorted(lows, "right") - 1, 0)
        counts = np.maximum(self.begins.searchsorted(highs) - firsts, 0)
        lane = np.arange(len(lanes)).repeat(counts)
        run = ranges(firsts, counts)
        kept = np.minimum(self.begins[run] + self.lengths[run], highs[lane]) > np.maximum(self.begins[run], lows[lane])
        lane = lane[kept]
        run = run[kept]

        origin = origins[lane]
        begins = self.begins[run]
        ends = begins + self.lengths[run]
        cut_begins = np.maximum(begins, lows[lane])
        cut_ends = np.minimum(ends, highs[lane])
        return Runs.plain(
            addresses=lane * (stop - start) + cut_begins - origin - start,
            lengths=cut_ends - cut_begins,
            sources=self.sources[run] + cut_begins - begins,
            opens=(cut_begins == begins) | (cut_begins == origin),
            closes=(cut_ends == ends) | (cut_ends == origin + self.length),
        )._replace(pieces=self.sources[run])


def _numbers(lanes: range) -> np.ndarray:
    return np.arange(lanes.start, lanes.stop, lanes.step)


def device_dtype(column: Column | np.ndarray) -> type[np.generic]:
    """Give the type that the values of a column have in a window."""
    return np.float32 if column.dtype.kind == "f" else np.int32


def known_targets(targets: Any, padding: Any) -> tuple[Any, Any]:
    """Give targets with 0 in place of those that are unknown, and where they are known, on the host or a device.

    Where a position has several classes, it is known if any is, and the others stay negative. So it is with
    several numbers, whose gaps stay as they are.
    """
    xp = targets.__array_namespace__()

    def like(flags: np.ndarray, array: np.ndarray) -> np.ndarray:
        return flags.reshape(*flags.shape, *[1] * (array.ndim - flags.ndim))

    floats = targets.dtype.kind == "f"
    if targets.ndim > 2 and not floats:
        targets = xp.where(like(padding, targets), -1, targets)
        columns = (targets[..., column] for column in range(targets.shape[-1]))
        return targets, functools.reduce(xp.maximum, columns) >= 0  # a reduction would be one more launch
    known = xp.isfinite(targets).any(-1) if floats else targets >= 0
    known &= ~like(padding, known)
    return xp.where(like(known, targets), targets, 0), known


def _read(corpus: Corpus, layout: LaneLayout, start: int, stop: int, lanes: range) -> tuple[np.ndarray, Window]:
    """Give the corpus positions and the window of `[start, stop)`."""
    positions, starts, ends = layout.locate(start, stop, lanes)
    window = Window(corpus.inputs.take(positions).astype(device_dtype(corpus.inputs)), starts, ends)
    if corpus.targets is None:
        return positions, window
    targets, known = known_targets(corpus.targets.take(positions).astype(device_dtype(corpus.targets)), positions < 0)
    return positions, window._replace(targets=targets, weights=known.astype(np.float32))


class ReadAhead:
    """Reads `size` positions of all a layout's lanes at once, since a read costs most for being made at all."""

    def __init__(self, corpus: Corpus, layout: LaneLayout, size: int) -> None:
        self._lanes = layout.lanes
        self._size = size
        self._read = functools.partial(_read, corpus, layout)
        self._block = functools.lru_cache(2)(self._read)

    def __call__(self, start: int, stop: int, lanes: range) -> tuple[np.ndarray, Window]:
        """Give what `_read` does."""
        first = start - start % self._size
        if stop > first + self._size or len(lanes) < self._lanes:
            return self._read(start, stop, lanes)
        positions, window = self._block(first, first + self._size, lanes)
        own = slice(start - first, stop - first)
        return positions[own], Window(*(array[own].copy() for array in window if array is not None))


class Noise(NamedTuple):
    """Training's randomness. It follows the corpus position, so no window, lane split or packing can change it."""

    key: Bits
    """`mix(seed, step)`."""
    step: Bits
    inputs: InputNoise

    def applied(self, window: Window, positions: Bits) -> Window:
        """Give the window with noisy inputs, and with the bits for dropout."""
        bits = remix(self.key, positions)
        inputs = self.inputs.applied(window.inputs, positions, bits, self.key, self.step)
        return window._replace(inputs=inputs, noise=bits.astype(np.uint32))


class Windows(Sequence[Window]):
    """So many windows, of which `make(index)` makes each when it is indexed."""

    def __init__(self, count: int, make: Callable[[int], Window]) -> None:
        self._count = count
        self._make = make

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: int) -> Window:  # type: ignore[override]
        return self._make(index)

    def __iter__(self) -> Iterator[Window]:
        return map(self._make, range(self._count))


@dataclass(frozen=True)
class Batch:
    """Positions `[start, stop)` of some lanes. Nothing is read from disk until a window is asked for."""

    corpus: Corpus
    tile: LaneLayout
    """How the corpus is laid out in lanes."""
    start: int
    stop: int
    lanes: range
    noise: Noise | None = None
    ahead: ReadAhead | None = None

    @classmethod
    def of(cls, corpus: Corpus, tile: LaneLayout, noise: Noise | None = None) -> Self:
        """Make the batch of a whole layout."""
        return cls(corpus, tile, 0, tile.length, range(tile.lanes), noise)

    @property
    def count(self) -> int:
        """The positions that have a label and are not padding. Divide a summed loss by this."""
        if self.ahead:
            return int(self.ahead(self.start, self.stop, self.lanes)[1].weights.sum())
        if not self.corpus.gaps or self.corpus.targets is None:
            return int(self.tile.runs(self.start, self.stop, self.lanes).lengths.sum())
        size = max(1, CHUNK // (len(self.lanes) * self.corpus.inputs.shape[0]))
        parts = (self._part(start, size).positions() for start in range(self.start, self.stop, size))
        return sum(int(known_targets(self.corpus.targets.take(part), part < 0)[1].sum()) for part in parts)

    def positions(self) -> np.ndarray:
        """The corpus position of each `[position, lane]`, or -1 for padding."""
        return self.tile.locate(self.start, self.stop, self.lanes)[0]

    def read(self) -> Window[np.ndarray]:
        """The whole batch as one window."""
        read = self.ahead or functools.partial(_read, self.corpus, self.tile)
        positions, window = read(self.start, self.stop, self.lanes)
        return self.noise.applied(window, np.ascontiguousarray(positions)) if self.noise else window

    def windows(self, size: int) -> Sequence[Window[np.ndarray]]:
        """The batch in windows of `size` positions, each read when it is indexed. The last may be shorter."""
        if size < 1:
            raise LongRNNError(f"The window is {size}. It must be at least 1.")
        starts = range(self.start, self.stop, size)
        return Windows(len(starts), lambda index: self._part(starts[index], size).read())

    def split(self, lanes: int) -> list[Self]:
        """The batch in groups of at most `lanes` lanes."""
        return [dataclasses.replace(self, lanes=self.lanes[at : at + lanes]) for at in range(0, len(self.lanes), lanes)]

    def _part(self, start: int, size: int) -> Self:
        return dataclasses.replace(self, start=start, stop=min(start + size, self.stop))
