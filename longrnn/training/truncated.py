"""Gradients within `bptt` positions, with both directions' carries supplied from outside them.

The forward carries come from the previous update. The backward carries come from a look-ahead, which serves
`lookahead` updates. Both are a few updates stale. A CRF's path is free at both edges.
"""

import functools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import numpy as np

from longrnn.config import Batches
from longrnn.data.lanes import TrainingLanes
from longrnn.data.packing import Shape
from longrnn.data.shards import Demand, Tape
from longrnn.data.windows import LaneLayout, Window
from longrnn.runtime.network import Network
from longrnn.runtime.sharding import Devices
from longrnn.runtime.structure import Params
from longrnn.stitch.gradients import Totals
from longrnn.stitch.seam import Seam
from longrnn.stitch.sweeps import Sweeps
from longrnn.training.feed import MOST_STEPS, Chained, ShardedWindows, Stretch
from longrnn.training.gather import CUE_SHAPE, Cue, Data, training_window, window_ahead
from longrnn.training.look_ahead import LookAhead, Passes, states
from longrnn.training.updates import Place, Steps, UpdateShape
from longrnn.training.window_loss import Stitcher, flattened, source_of, unflattened, window_loss


def truncated(
    network: Network, lanes: TrainingLanes, split: UpdateShape, place: Place, batches: Batches, shard_bytes: int
) -> Steps:
    """Make the steps of truncated training in this shape."""
    assert isinstance(batches.bptt, int)
    batch_size, length = split.extent or (batches.batch_size, batches.bptt)
    whole = split.shapes == [Shape(len(place.lanes(batch_size)), length)]
    return (_InOneWindow if whole else _InParts)(network, lanes, split, place, batches, shard_bytes)


class _Truncated(Steps):
    """What does not depend on how an update is cut up."""

    network: Network

    def __init__(
        self, network: Network, lanes: TrainingLanes, split: UpdateShape, place: Place, batches: Batches
    ) -> None:
        super().__init__(network, place)
        assert isinstance(batches.bptt, int)
        self._lanes = lanes
        self._bptt = batches.bptt
        self._batch_size, self._length = split.extent or (batches.batch_size, batches.bptt)
        (self._shape,) = split.shapes
        self._own = place.lanes(self._batch_size)
        served = batches.lookahead if network.reads_ahead else 0
        self._turns = max(1, served)
        """The updates from one look-ahead to the next."""
        self._passes = Passes.of(batches, min(served, lanes.order.most_steps - 1))
        self._beyond = self._bptt if self._passes.edges else 0
        """What a look-ahead reads beyond the updates that it serves."""
        blank = network.blank_seam(self._batch_size)
        self.restore({"forward": blank.forward, "ahead": [blank.backward] * self._turns})

    def _joined(self, own: Any) -> Any:
        """Give this process's carries by global lane, so that a run can resume in another shape or on other devices."""
        finite = jax.tree.map(lambda carries: np.nan_to_num(carries, posinf=0, neginf=0), own)
        return jax.tree.map(lambda carries: carries[: self._batch_size], self.place.cluster.join_lanes(finite))

    def _real(self, lanes: range) -> range:
        """Leave out the lanes that are padding."""
        return lanes[: max(0, self._batch_size - lanes.start)]


def _of_lanes(state: Any, lanes: range) -> Any:
    """Take some lanes of all the carries. Padding resets whatever it is given."""
    return jax.tree.map(lambda carries: carries.take(lanes, axis=0, mode="clip"), state)


class _InOneWindow(_Truncated):
    """An update is a pure function of the weights, the carries and a shard, and so is its look-ahead."""

    def __init__(
        self,
        network: Network,
        lanes: TrainingLanes,
        split: UpdateShape,
        place: Place,
        batches: Batches,
        shard_bytes: int,
    ) -> None:
        super().__init__(network, lanes, split, place, batches)
        devices = place.devices
        shape = self._shape
        least = shape.lanes * self._span(min(self._turns, self._passes.edges + 1))
        most = shape.lanes * self._span(MOST_STEPS)
        demand = Demand(least, most, lanes.order.most_pieces + shape.lanes, lanes.piece_length)
        self.source = source_of(network, lanes, devices, demand, shard_bytes)
        gradient = functools.partial(_gradient, network, devices, split.remat, shape)
        self.gradients = [network.shared(("truncated", split.remat, shape, devices), lambda: gradient)]
        self._ahead = ahead = LookAhead.of(network, devices, shape, self._passes, remat=split.remat)
        renewed = functools.partial(ahead.renewed, network, devices)
        self._renewed = network.shared((ahead, devices), lambda: devices.jit(renewed))

    def look_ahead(self, params: Params, step: int) -> None:
        stretch = self.feed.at(step)
        cue = stretch.cues[step - stretch.steps.start]
        for first in range(0, stretch.looks.get(step, 0), self._ahead.edges):
            renewed = self._renewed(params, self.carries, stretch.data, cue, np.int32(first))
            self.carries = Seam(self.carries.forward, renewed.backward)

    def lower_look_ahead(self) -> Iterator[jax.stages.Lowered]:
        if self._passes.edges:
            yield self._renewed.lower(*self.argument_shapes, CUE_SHAPE, np.int32(0))

    def state(self) -> Any:
        forward, backward = self._joined(unflattened(self.network, jax.device_get(self.carries)))
        ahead = [jax.tree.map(lambda carry, n=n: carry[:, n].copy(), backward) for n in range(self._turns)]
        return {"forward": forward, "ahead": ahead}

    def restore(self, state: Any) -> None:
        own = _of_lanes(state, self._own)
        ahead = jax.tree.map(lambda *turns: np.stack(turns, axis=1), *own["ahead"])
        self.carries = flattened(Seam(own["forward"], ahead))

    def _span(self, updates: int) -> int:
        """Count the positions of a lane that so many updates read."""
        return (updates - 1) * self._bptt + self._length + self._beyond

    def _stretch(self, first: int, most: int) -> Stretch:
        (tape,) = self.source.tapes()
        cues = []
        looks: dict[int, int] = {}
        step = first
        stop = first + min(most, tape.room // math.prod(self._shape))
        while step < stop:
            number, index = self._lanes.order.locate(step)
            layout = self._lanes.layout(number)
            steps = layout.length // self._bptt
            indices, origin = self._put(tape, number, layout, index, stop - step)
            if not indices:
                break
            span = self._span(len(indices))
            later = np.arange(len(indices))
            place = {"origin": origin, "pitch": span, "lanes": len(self._real(self._own)), "high": span}
            turns = (index + later) % self._turns
            cues.append(Cue.packed(self._lanes.seed, step + later, start=later * self._bptt, turn=turns, **place))
            due = later[turns == 0] if self._passes.edges else later[:0]
            edges = np.minimum(self._passes.edges, steps - 1 - index - due)
            looks.update(zip((step + due).tolist(), edges.tolist(), strict=True))
            step += len(indices)
            if indices.stop < steps:
                break
        return Stretch(range(first, step), self.source.data([tape]), np.concatenate(cues), [0] * (step - first), looks)

    def _put(self, tape: Tape, number: int, layout: LaneLayout, index: int, most: int) -> tuple[range, int]:
        """Put about `most` updates of a round on the tape, or as many as fit, and give their indices and address.

        They end with the round or before a look-ahead, which then finds all that it reads in one shard.
        """
        lanes = self._real(self._own)
        turns = self._turns if self._passes.edges else 1
        most = min(most, (tape.room // max(1, len(lanes)) - self._beyond) // self._length - turns + 1)
        while True:
            indices = range(index, min(layout.length // self._bptt, -(-(index + max(1, most)) // turns) * turns))
            span = self._span(len(indices))
            runs = self._lanes.runs(number, layout, lanes, index * self._bptt, index * self._bptt + span)
            if (origin := tape.add(runs, len(lanes) * span)) is not None:
                return indices, origin
            if most <= 1 or tape.parts:
                return range(0), 0
            most = min(most, len(indices)) // 2


def _gradient(
    network: Network, devices: Devices, remat: bool, shape: Shape, params: Params, carries: Seam, data: Data, cue: Any
) -> tuple[Totals, tuple[Any, ...]]:
    window = training_window(network.stride, shape, data, cue)
    turn = Cue.unpacked(cue).turn
    backward = jax.tree.map(lambda turns: jax.lax.dynamic_index_in_dim(turns, turn, 1, False), carries.backward)
    seam = network.with_head(unflattened(network, Seam(carries.forward, backward)), shape.lanes)

    def loss(params: Params) -> Any:
        sums, leaving = window_loss(network, devices, remat, params, seam, window)
        return sums.loss, (sums, leaving)

    grads, (sums, leaving) = jax.grad(loss, has_aux=True)(params)
    return (sums, grads), flattened(network.without_head(leaving)).forward


class _Group(NamedTuple):
    """Some lanes, their forward carries, and the backward carries of each update until the next look-ahead."""

    lanes: range
    forward: Any
    ahead: list[Any]


class _InParts(_Truncated):
    """An update that is too large for the devices goes in groups of lanes, each of one window or of several."""

    def __init__(
        self,
        network: Network,
        lanes: TrainingLanes,
        split: UpdateShape,
        place: Place,
        batches: Batches,
        shard_bytes: int,
    ) -> None:
        super().__init__(network, lanes, split, place, batches)
        devices = place.devices
        shape = self._shape
        least = math.prod(shape)
        most = shape.lanes * (self._length + shape.window)
        demand = Demand(least, most, lanes.order.most_pieces + shape.lanes, lanes.piece_length)
        self.source = source_of(network, lanes, devices, demand, shard_bytes)
        self._stitcher = Stitcher(network, devices, split.remat, self.source, lanes.seed)
        self._layout = functools.lru_cache(1)(lanes.layout)
        self._next: list[_Group] = []

        self._lengths = sorted({shape.window, self._length % shape.window or shape.window}, reverse=True)
        """Those of an update's windows."""
        run = functools.partial(states, network, devices)
        jit = functools.partial(devices.jit, bundling=False)
        self._sweeps = network.shared(("look-ahead", devices), lambda: Sweeps(run, jit))

    def look_ahead(self, params: Params, step: int) -> None:
        number, index = self._lanes.order.locate(step)
        edges = range((index + 1) * self._bptt, self._layout(number).length, self._bptt)[: self._passes.edges]
        if index % self._turns or not edges:
            return
        each = self._passes.each
        for group in self._groups:
            for turn in range(0, len(edges), each):
                group.ahead[turn : turn + each] = self._pass(params, number, group, index * self._bptt, turn)

    def add_gradients(self, totals: Totals, params: Params, step: int) -> Totals:
        number, index = self._lanes.order.locate(step)
        positions = range(index * self._bptt, index * self._bptt + self._length)
        self._next = []
        for group in self._groups:
            lanes = self._real(group.lanes)
            runs = functools.partial(self._lanes.runs, number, self._layout(number), lanes)
            windows = self._stitcher.windows(self._shape, runs, len(lanes), positions, step)
            seam = self.network.with_head(Seam(group.forward, group.ahead[index % self._turns]), self._shape.lanes)
            totals, seam = self._stitcher.gradients.add(totals, params, seam, windows)
            self._next.append(group._replace(forward=self.network.without_head(seam).forward))
        return totals

    def commit(self) -> None:
        self._groups = self._next

    def lower(self) -> Iterator[jax.stages.Lowered]:
        for length in self._lengths:
            yield from self._stitcher.lower(Shape(self._shape.lanes, length), several=self._shape.window < self._length)

    def lower_look_ahead(self) -> Iterator[jax.stages.Lowered]:
        network = self.network
        lanes = self._shape.lanes
        for length in self._lengths if self._passes.edges else ():
            window = network.window_shapes(Shape(lanes, length), training=False)
            yield from self._sweeps.lower_states(network.shapes, network.seam_shapes(lanes), window)
            yield self._gathering(length).lower(self.source.shapes, CUE_SHAPE)

    def state(self) -> Any:
        groups = ({"forward": group.forward, "ahead": group.ahead} for group in self._groups)
        return self._joined(jax.tree.map(lambda *parts: np.concatenate(parts)[: len(self._own)], *groups))

    def restore(self, state: Any) -> None:
        size = self._shape.lanes
        groups = (range(first, first + size) for first in self._own[::size])
        self._groups = [_Group(lanes, **_of_lanes(state, lanes)) for lanes in groups]

    def _real(self, lanes: range) -> range:
        return super()._real(lanes[: self._own.stop - lanes.start])

    def _pass(self, params: Params, number: int, group: _Group, start: int, first: int) -> list[Any]:
        """Give the backward carries of the pass from the edge `first` on, of a look-ahead for the update at `start`."""
        lanes = self._real(group.lanes)
        runs = functools.partial(self._lanes.runs, number, self._layout(number), lanes)
        bounds = range(*self._passes.bounds(first, start))
        offsets = range(0, self._bptt, self._shape.window)

        def gather(index: int, data: Data, place: dict[str, int]) -> Window:
            length = min(offsets.step, self._bptt - offsets[index])
            return self._gathering(length)(data, Cue.packed(0, 0, **place))

        def windows_of(update: int) -> ShardedWindows:
            begin = start + (first + update) * self._bptt
            starts = range(begin, begin + self._bptt, offsets.step)
            return ShardedWindows(self.source, runs, len(lanes), starts, bounds, gather)

        edges = min(self._passes.each, self._passes.edges - first)
        seam = self.network.blank_seam(len(group.lanes))._replace(forward=group.forward)
        entering = self._sweeps.backward_carries(params, seam, Chained(windows_of, edges + 1, len(offsets)))
        return [entering[(edge + 1) * len(offsets) - 1] for edge in range(edges)]

    def _gathering(self, length: int) -> Any:
        """Give the program that gathers a look-ahead's windows of this length."""
        devices = self.place.devices
        shape = Shape(self._shape.lanes, length)
        gather = functools.partial(_gather_ahead, self.network, devices, shape)
        return self.network.shared(("gather ahead", shape, devices), lambda: devices.jit(gather))


def _gather_ahead(network: Network, devices: Devices, shape: Shape, data: Data, cue: Any) -> Window:
    lanes = jax.numpy.arange(shape.lanes, dtype=np.int32)
    return devices.pinned(window_ahead(network.stride, shape.window, data, Cue.unpacked(cue), lanes))
