"""Runs a search over outputs of any length, from left to right, exactly and in bounded memory.

A chunk is decided once its ending is known. That is so when all rows of the next chunk's links agree, since nothing
later can then change it. Usually they do, and the outputs are read once. Where they do not, only the chunks' entering
variables and links wait, and those chunks are read and swept again once a later one decides them.
"""

import functools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from longrnn.arrays import AnyArray, Program, Tree
from longrnn.config import Kernel
from longrnn.hardware import platforms
from longrnn.kernels import choice
from longrnn.kernels.trellis import AGREEMENT, Trellis
from longrnn.runtime.outputs import DeviceColumn
from longrnn.runtime.search import Found, Search
from longrnn.system.ahead import stop_if_abandoned
from longrnn.system.column import Column, DerivedColumn
from longrnn.system.units import GIB, MIB

LEAST_ROOM = 16 * MIB
"""What a search takes at most, unless it is given more."""

_WHOLE_SIZES = (1 << 8, 1 << 10, 1 << 12, 1 << 14)
"""So few positions take one call on the host, since they would wait longer for an accelerator."""
_MEDIUM_ON_ACCELERATOR = 1 << 16
_MOST_MEDIUM_CHUNKS = 4
"""So many chunks of a medium size are taken, rather than one of the longest that would be mostly padding."""
_IN_A_STREAM = 1 << 11
_LONGEST = 1 << 20
_MOST_ROOM = 2 * GIB
_SHARE_OF_ROOM = 8


class Source(NamedTuple):
    """Consecutive positions to be searched."""

    rows: Column
    marks: Callable[[int, int], np.ndarray]
    """Gives those of the positions from a start to a stop."""
    gold: Column | None = None
    """Classes whose log probabilities are wanted."""
    room: int = 0
    """The bytes that the search may take, if that is more than `LEAST_ROOM`."""


class Decided(NamedTuple):
    """A chunk whose ending is known."""

    start: int
    stop: int
    entering: np.ndarray
    endings: np.ndarray | None
    """None if nothing follows it, and it is searched in one call."""
    swept: tuple[AnyArray, np.ndarray, Tree] | None = None
    """Its rows, its marks and the record of its forward sweep, if those are still at hand."""


class _Programs(NamedTuple):
    """A search's programs for one trellis on one device."""

    forward: Program
    backward: Program
    whole: Program
    shares_device: bool
    """Whether they run where the network's outputs lie."""


def spare_room(platform: platforms.Platform, room: int) -> int:
    """Give the bytes to set aside for a search, out of the `room` for tagging. It is 0 unless that is plentiful."""
    share = min(min(room, platform.useful_inference_bytes) // _SHARE_OF_ROOM, _MOST_ROOM)
    return 1 << (share.bit_length() - 1) if share >= 2 * LEAST_ROOM else 0


class Searcher:
    """Chooses where a search runs, and in which chunks."""

    def __init__(self, search: Search, kernel: Kernel) -> None:
        self._search = search
        self._kernel = kernel
        self.fresh = search.fresh()
        in_its_place = None if choice.host_device() else choice.accelerator_paths(kernel, search.automata)
        self._host_trellis = in_its_place or choice.host_trellis()
        self._on_host = _programs(search, self._host_trellis, on_host=True)
        self._whole_sizes = [size for size in _WHOLE_SIZES if size <= self._longest(self._host_trellis, 0)]

    def found(self, source: Source) -> Iterator[tuple[int, int, Found]]:
        """Yield each chunk's start and stop, and what is found there. The source begins a document."""
        chunks = self.chunks(source)
        for chunk in chunks.decided(self.fresh):
            found = chunks.found(chunk)
            start, stop, *_ = chunk
            del chunk
            yield start, stop, found

    def chunks(self, source: Source) -> "Chunks":
        """Cut a source into the chunks that suit its length."""
        length = len(source.rows)
        for size in self._whole_sizes:
            if length <= size:
                return Chunks(self._on_host, source, size, whole=True)
        trellis, programs = self._for_long
        longest = self._longest(trellis, source.room)
        medium = min(longest, _WHOLE_SIZES[-1] if programs is self._on_host else _MEDIUM_ON_ACCELERATOR)
        return Chunks(programs, source, medium if length <= _MOST_MEDIUM_CHUNKS * medium else longest)

    def stream_chunks(self, source: Source) -> "Chunks":
        """Cut a stream's waiting positions into chunks on the host, of only two sizes."""
        if len(source.rows) <= _WHOLE_SIZES[0]:
            return Chunks(self._on_host, source, _WHOLE_SIZES[0], whole=True)
        return Chunks(self._on_host, source, min(_IN_A_STREAM, self._whole_sizes[-1]))

    def warm_up(self, room: int) -> None:
        """Compile every program that any length takes with this `room`."""
        for length in (*self._whole_sizes, self._whole_sizes[-1] + 1, _LONGEST):
            self.chunks(self._blank(length, room)).warm_up(self.fresh)

    def warm_up_for_streams(self) -> None:
        """Compile every program that `stream_chunks` take."""
        for length in (1, _IN_A_STREAM):
            chunks = self.stream_chunks(self._blank(length, 0))
            chunks.warm_up(self.fresh)
            chunks.leaving(self.fresh, 1)

    def _blank(self, length: int, room: int) -> Source:
        shape = (self._search.classes,)
        rows = DerivedColumn(np.float32, shape, length, lambda start, stop: np.zeros((stop - start, *shape)))
        return Source(rows, lambda start, stop: np.zeros(stop - start, np.int16), room=room)

    @functools.cached_property
    def _for_long(self) -> tuple[Trellis, _Programs]:
        trellis = choice.accelerator_paths(self._kernel, self._search.automata)
        if trellis is None:
            return self._host_trellis, self._on_host
        return trellis, _programs(self._search, trellis, on_host=False)

    def _longest(self, trellis: Trellis, room: int) -> int:
        fitting = max(room, LEAST_ROOM) // self._search.position_bytes(trellis)
        return 1 << (min(max(fitting, _WHOLE_SIZES[0]), _LONGEST).bit_length() - 1)


class Chunks:
    """A source in chunks of one size. If it is `whole` in one, that is searched by a single program."""

    def __init__(self, programs: _Programs, source: Source, size: int, *, whole: bool = False) -> None:
        self._whole = whole
        self._programs = programs
        self._source = source
        self.length = len(source.rows)
        self.size = size

    def decided(self, entering: np.ndarray) -> Iterator[Decided]:
        """Yield every chunk in turn, as soon as its ending is known."""
        if self._whole and self.length:
            yield Decided(0, self.length, entering, None)
            return
        waiting = _Waiting(entering.shape, self.size)
        latest: Decided | None = None
        latest_links = np.empty(0)
        for start in range(0, self.length, self.size):
            inputs = self._inputs(start, self.length)
            leaving, links, record = self._programs.forward(*inputs, entering)
            if latest and (endings := _common_rows(np.asarray(links))) is not None:
                yield from waiting.decided(latest, endings, latest_links)
            elif latest:
                waiting.add(latest.entering, latest_links)
            latest = Decided(start, min(start + self.size, self.length), entering, None, (*inputs, record))
            latest_links = links
            entering = np.asarray(leaving)
        if latest:
            yield from waiting.decided(latest, _normalised(np.exp(entering)), latest_links)

    def found(self, chunk: Decided) -> Found:
        """Go back through a chunk. If its forward sweep was not kept, that is done again."""
        gold = self._source.gold
        classes = None if gold is None else self._padded(gold.read(chunk.start, chunk.stop), np.int32)
        classes = None if classes is None else classes.reshape(self.size, -1)
        if chunk.endings is None:
            return self._programs.whole(*self._inputs(chunk.start, chunk.stop), chunk.entering, classes)
        swept = chunk.swept
        if swept is None:
            inputs = self._inputs(chunk.start, chunk.stop)
            swept = (*inputs, self._programs.forward(*inputs, chunk.entering)[2])
        return self._programs.backward(*swept, chunk.endings, classes)

    def leaving(self, entering: np.ndarray, stop: int) -> np.ndarray:
        """Give the forward variables that leave the positions before `stop`."""
        for start in range(0, stop, self.size):
            entering = np.array(self._programs.forward(*self._inputs(start, stop), entering)[0])
        return entering

    def warm_up(self, entering: np.ndarray) -> None:
        """Compile the programs for its size."""
        self.found(Decided(0, 1, entering, None if self._whole else entering))

    def _inputs(self, start: int, stop: int) -> tuple[AnyArray, np.ndarray]:
        """The rows and the marks of the chunk from `start`, with padding from `stop` on."""
        stop_if_abandoned()
        stop = min(start + self.size, stop)
        rows = self._source.rows
        marks = self._padded(self._source.marks(start, stop), np.int16)
        if isinstance(rows, DeviceColumn) and self._programs.shares_device and not self._whole:
            return rows.on_device(start, self.size), marks
        return self._padded(rows.read(start, stop), np.float32), marks

    def _padded(self, values: np.ndarray, dtype: type) -> np.ndarray:
        if len(values) == self.size:
            return values.astype(dtype, copy=False)
        padded: np.ndarray = np.zeros((self.size, *values.shape[1:]), dtype)
        padded[: len(values)] = values
        return padded


class _Waiting:
    """The entering variables and the links of consecutive chunks whose endings are not known yet."""

    def __init__(self, shape: tuple[int, ...], size: int) -> None:
        self._size = size
        self._entering = Column(np.float32, shape)
        self._endings = Column(np.float32, shape)
        self._links = Column(np.float32, (*shape, shape[-1]))
        self._count = 0

    def add(self, entering: np.ndarray, links: AnyArray) -> None:
        self._entering.write(self._count, entering)
        self._links.write(self._count, np.asarray(links))
        self._count += 1

    def decided(self, latest: Decided, endings: np.ndarray, links: AnyArray) -> Iterator[Decided]:
        """Yield all that wait, and then the `latest`, which follows them and has these endings and links."""
        latest = latest._replace(endings=endings)
        for index in reversed(range(self._count)):
            endings = _normalised(np.einsum("ae,aes->as", endings, np.asarray(links, np.float64)))
            self._endings.write(index, endings)
            links = self._links.read(index, index + 1)[0]
        for index in range(self._count):
            start = latest.start - (self._count - index) * self._size
            entering, endings = (column.read(index, index + 1)[0] for column in (self._entering, self._endings))
            yield Decided(start, start + self._size, entering, endings)
        self._count = 0
        yield latest


def _common_rows(links: np.ndarray) -> np.ndarray | None:
    """Each link's row, if that is the same for all states that can be reached."""
    rows = _normalised(links)
    highest = rows.max(1)
    differs = (highest[:, None] - rows > AGREEMENT) & (links.sum(2, keepdims=True) > 0)
    return None if differs.any() else highest


def _normalised(probabilities: np.ndarray) -> np.ndarray:
    """Rows that sum to 1. Those of zeros stay so."""
    return probabilities / np.maximum(probabilities.sum(-1, keepdims=True), np.float32(1e-30))


def host_program(function: Callable[..., object]) -> Program:
    """Compile a function for the host's processor or, if JAX was told to leave that out, for the default device."""
    return jax.jit(function, in_shardings=_only_on(_host_device()))


def for_host_program(array: np.ndarray) -> jax.Array:
    """Give an array as a `host_program` gives its results, so that it takes both without compiling again."""
    return jax.device_put(array, _only_on(_host_device()))


def _only_on(device: jax.Device) -> NamedSharding:
    return NamedSharding(Mesh([device], ("device",)), PartitionSpec())


def _host_device() -> jax.Device:
    return choice.host_device() or jax.local_devices()[0]


def _programs(search: Search, trellis: Trellis, *, on_host: bool) -> _Programs:
    on_device = not on_host or _host_device() == jax.local_devices()[0]
    return _shared_programs(search, trellis, type(platforms.current()) if on_device else None)


@functools.lru_cache(32)
def _shared_programs(search: Search, trellis: Trellis, platform: type | None) -> _Programs:
    """Those for the default device, which is of that kind of `platform`, or without one for a host beside it."""
    on_device = functools.partial(platforms.current().jit, in_shardings=_only_on(jax.local_devices()[0]))
    functions = (functools.partial(each, trellis) for each in (search.forward, search.backward, search.whole))
    forward, backward, whole = map(on_device if platform else host_program, functions)
    return _Programs(forward, backward, whole, shares_device=platform is not None)
