"""Shards on their way to the devices: made in a thread while the one before is in use, or when a window needs one."""

import functools
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple

import jax

from longrnn.data.encoders.base import InputNoise
from longrnn.data.shards import RUN_BYTES, Capacity, Runs, Shard, Tape, shard_of, whole_columns
from longrnn.data.windows import Window
from longrnn.hardware.platforms import Footprint
from longrnn.runtime.budget import tree_bytes
from longrnn.runtime.sharding import Devices
from longrnn.system.ahead import ahead
from longrnn.system.column import Column
from longrnn.training.gather import Data

MOST_STEPS = 1024
"""A shard that served more updates would save the host nothing worth having."""
_FIRST_STEPS = 32
"""A run's first shard serves no more updates, so that it soon begins. Later ones grow."""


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
        self.shapes = Data(tuple(map(_shapes, sides)), jax.eval_shape(lambda same: same, noise))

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

    def tapes(self) -> list[Tape]:
        """Give an empty tape for each side."""
        return [Tape(side.capacity) for side in self._sides]

    def data(self, tapes: Sequence[Tape]) -> Data:
        """Read the shards of these tapes, and send them to the devices."""
        kept, noise = self._kept
        made = self._devices.place([shard_of(tape, *side) for tape, side in zip(tapes, self._sides, strict=True)])
        shards = (shard._replace(columns=columns or shard.columns) for shard, columns in zip(made, kept, strict=True))
        return Data(tuple(shards), noise)

    def free(self) -> None:
        """Let go of what was sent once for all shards."""
        vars(self).pop("_kept", None)

    @functools.cached_property
    def _kept(self) -> tuple[list[tuple[jax.Array, ...]], Any]:
        columns = [whole_columns(*side) if side.capacity.whole else () for side in self._sides]
        return self._devices.place((columns, self._noise))


def _shapes(side: Side) -> Shard:
    columns, *plan = side.capacity.arrays(side.columns)
    return Shard(
        tuple(jax.ShapeDtypeStruct(*each) for each in columns), *(jax.ShapeDtypeStruct(*each) for each in plan)
    )


class Stretch(NamedTuple):
    """Consecutive updates whose data is on the devices."""

    steps: range
    data: Any
    """Their `Data`."""
    cues: Any
    """Where each one's batch lies in that."""
    forms: Sequence[int] = ()
    """If each is one window: the number of its shape."""
    looks: Mapping[int, int] = MappingProxyType({})
    """For each step before which a look-ahead is due, the edges that it serves."""


class Feed:
    """Gives the stretch that a step is in, and has the next made meanwhile."""

    def __init__(self, make: Callable[[int, int], Stretch]) -> None:
        """`make(first, most)` gives a stretch from that step on, of about `most` steps or fewer."""
        self._make = make
        self._coming: Generator[Stretch, None, None] | None = None
        self._current = Stretch(range(0), None, None)

    def at(self, step: int) -> Stretch:
        """Give the stretch of a step. That is fast if the steps are asked for in order."""
        if step not in self._current.steps:
            if self._coming is None or step != self._current.steps.stop:
                self.close()
                self._coming = ahead(_stretches(self._make, step))
            self._current = Stretch(range(0), None, None)  # which frees its shard
            self._current = next(self._coming)
        return self._current

    def close(self) -> None:
        """End the thread, and free the shards."""
        if self._coming is not None:
            self._coming.close()
        self._coming = None
        self._current = Stretch(range(0), None, None)


def _stretches(make: Callable[[int, int], Stretch], first: int) -> Iterator[Stretch]:
    step = first
    while True:
        stretch = make(step, max(_FIRST_STEPS, step - first))
        step = stretch.steps.stop
        yield stretch


class ShardedWindows(Sequence[Window]):
    """The windows of some lanes, of any number. Each is gathered when it is indexed, from a shard of its neighbours."""

    def __init__(
        self,
        source: Source,
        runs: Callable[[int, int], Runs],
        lanes: int,
        starts: range,
        bounds: range,
        gather: Callable[[int, Data, dict[str, int]], Window],
    ) -> None:
        """Take the windows that begin at `starts`, of which the positions outside `bounds` are padding.

        `runs(start, stop)` gives those positions' runs, and `gather(index, data, place)` the window at a cue's place.
        """
        self._source = source
        self._runs = runs
        self._lanes = lanes
        self._starts = starts
        self._bounds = bounds
        self._gather = gather
        self._in_a_shard = max(1, source.tapes()[0].room // (max(1, lanes) * starts.step))
        self._held = range(0)
        self._data: Data | None = None

    def __len__(self) -> int:
        return len(self._starts)

    def __getitem__(self, index: int) -> Window:  # type: ignore[override]
        start = self._starts[index]
        while start not in self._held:
            self._load(index % len(self))
        assert self._data is not None
        first = self._held.start
        size = len(self._held)
        # Bounds that lie beyond the shard are cut to just beyond it, where no position meets them.
        low = max(self._bounds.start - first, -1)
        high = min(self._bounds.stop - first, size + 1)
        place = {"pitch": size, "lanes": self._lanes, "start": start - first, "low": low, "high": high}
        return self._gather(index, self._data, place)

    def _load(self, index: int) -> None:
        """Make the shard around a window or, if that has too many runs, halve the shards."""
        self._data = None
        starts = self._starts[index - index % self._in_a_shard :][: self._in_a_shard]
        held = range(starts.start, starts[-1] + starts.step)
        (tape,) = self._source.tapes()
        if tape.add(self._runs(held.start, held.stop), self._lanes * len(held)) is None:
            assert self._in_a_shard > 1
            self._in_a_shard //= 2
            self._held = range(0)
            return
        self._data = self._source.data([tape])
        self._held = held


class Chained(Sequence[Window]):
    """The windows of `count` parts that have `each`. Only the part that was last indexed is kept."""

    def __init__(self, part: Callable[[int], Sequence[Window]], count: int, each: int) -> None:
        self._part = functools.lru_cache(1)(part)
        self._count = count
        self._each = each

    def __len__(self) -> int:
        return self._count * self._each

    def __getitem__(self, index: int) -> Window:  # type: ignore[override]
        part, window = divmod(range(len(self))[index], self._each)
        return self._part(part)[window]
