"""Shards on their way to the devices: made in a thread while the one before is in use, or when a window needs one."""

import functools
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import Generic, NamedTuple, TypeVar

import jax

from longrnn.data.encoders.base import InputNoise
from longrnn.data.shards import RUN_BYTES, Capacity, Runs, Tape, shard_of, whole_columns
from longrnn.hardware.platforms import Footprint
from longrnn.runtime.budget import tree_bytes
from longrnn.runtime.sharding import Devices
from longrnn.system.ahead import ahead
from longrnn.system.column import Column
from longrnn.training.gather import Data

C = TypeVar("C")

MOST_STEPS = 1024
"""A shard that served more updates would save the host nothing worth having."""
_FIRST_STEPS = 32
"""A run's first shard serves no more updates, so that it soon begins. Later ones grow."""


class Stretch(NamedTuple, Generic[C]):
    """Consecutive updates whose data is on the devices."""

    steps: range
    data: Data | None
    cues: C
    """Where each one's batch lies in that."""
    forms: Sequence[int] = ()
    """If each is one window: the number of its shape."""
    looks: Mapping[int, int] = MappingProxyType({})
    """For each step before which a look-ahead is due, the edges that it serves."""


class Feed(Generic[C]):
    """Gives the stretch that a step is in, and has the next made meanwhile."""

    def __init__(self, make: Callable[[int, int], Stretch[C]]) -> None:
        """`make(first, most)` sends the data of about `most` steps or fewer to the devices, in a thread of its own."""
        self._make = make
        self._coming: Generator[Stretch[C], None, None] | None = None
        self._current: Stretch[C] | None = None

    def at(self, step: int) -> Stretch[C]:
        """Give the stretch of a step. That is fast if the steps are asked for in order."""
        if self._current is None or step not in self._current.steps:
            if not (self._coming and self._current and step == self._current.steps.stop):
                self.close()
                self._coming = ahead(self._stretches(step))
            self._current = None  # which frees its shard
            self._current = next(self._coming)
        return self._current

    def close(self) -> None:
        """End the thread, and free the shards."""
        if self._coming:
            self._coming.close()
        self._coming = self._current = None

    def _stretches(self, first: int) -> Iterator[Stretch[C]]:
        step = first
        while True:
            stretch = self._make(step, max(_FIRST_STEPS, step - first))
            step = stretch.steps.stop
            yield stretch


class Side(NamedTuple):
    """Columns of equal length, and the sizes of their shards."""

    columns: tuple[Column, ...]
    capacity: Capacity


class Source:
    """Turns tapes into shards on the devices. Making one allocates nothing."""

    def __init__(self, sides: Sequence[Side], noise: InputNoise, devices: Devices) -> None:
        self._sides = sides
        self._noise = noise
        self._devices = devices
        self._close_feed: Callable[[], None] = lambda: None
        shards = tuple(side.capacity.arrays(side.columns, jax.ShapeDtypeStruct) for side in sides)
        self.shapes = Data(*jax.eval_shape(lambda *same: same, shards, noise))

    @property
    def footprint(self) -> Footprint:
        """The most that its shards take: two on each device, and what is being made on the host."""
        kept = tree_bytes(self.shapes.noise)
        passing = 0
        making = 0
        for side, shard in zip(self._sides, self.shapes.shards, strict=True):
            whole = tree_bytes(shard.columns) if side.capacity.whole else 0
            kept += whole
            passing += tree_bytes(shard) - whole
            making += side.capacity.usual_runs * RUN_BYTES + side.capacity.positions
        return Footprint(kept + 2 * passing, max(kept, passing + making))

    def feed(self, make: Callable[[int, int], Stretch[C]]) -> Feed[C]:
        """Give the feed of the stretches that `make` makes from this source, which is closed with it."""
        feed = Feed(make)
        self._close_feed = feed.close
        return feed

    def tapes(self) -> list[Tape]:
        """Give an empty tape for each side."""
        return [Tape(side.capacity) for side in self._sides]

    def data(self, tapes: Sequence[Tape]) -> Data:
        """Read the shards of these tapes, and send them to the devices."""
        kept, noise = self._kept
        made = self._devices.place([shard_of(tape, *side) for tape, side in zip(tapes, self._sides, strict=True)])
        shards = (shard._replace(columns=columns or shard.columns) for shard, columns in zip(made, kept, strict=True))
        return Data(tuple(shards), noise)

    def close(self) -> None:
        """Stop fetching data, and free what the devices hold of it."""
        self._close_feed()
        vars(self).pop("_kept", None)

    @functools.cached_property
    def _kept(self) -> tuple[list[tuple[jax.Array, ...]], InputNoise]:
        columns = [whole_columns(*side) if side.capacity.whole else () for side in self._sides]
        return self._devices.place((columns, self._noise))


class LaneShards:
    """The shards of some lanes of any length. Each is made when one of its windows is asked for, and one is held."""

    def __init__(self, source: Source, runs: Callable[[int, int], Runs], lanes: int, starts: range) -> None:
        """Take the windows that begin at `starts`. `runs(start, stop)` gives the runs of those positions."""
        self._source = source
        self._runs = runs
        self._lanes = lanes
        self._starts = starts
        self._in_a_shard = max(1, source.tapes()[0].room // (max(1, lanes) * starts.step))
        self._held = range(0)
        self._data: Data | None = None

    def around(self, index: int, bounds: range) -> tuple[Data, dict[str, int]]:
        """Give a window's shard, and its cue's place in that. The positions outside `bounds` are padding."""
        start = self._starts[index]
        while self._data is None or start not in self._held:
            self._load(index)
        first = self._held.start
        size = len(self._held)
        # Bounds that lie beyond the shard are cut to just beyond it, where no position meets them.
        low = max(bounds.start - first, -1)
        high = min(bounds.stop - first, size + 1)
        return self._data, {"pitch": size, "lanes": self._lanes, "start": start - first, "low": low, "high": high}

    def _load(self, index: int) -> None:
        """Make the shard around a window or, if that has too many runs, halve the shards."""
        self._data = None
        starts = self._starts[index - index % self._in_a_shard :][: self._in_a_shard]
        self._held = held = range(starts.start, starts[-1] + starts.step)
        (tape,) = self._source.tapes()
        if tape.add(self._runs(held.start, held.stop), self._lanes * len(held)) is None:
            assert self._in_a_shard > 1
            self._in_a_shard //= 2
        else:
            self._data = self._source.data([tape])
