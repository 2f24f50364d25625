"""Gradients within `bptt` positions, with both directions' carries supplied from outside them.

The forward carries come from the previous update. The backward carries come from a look-ahead, which serves
`lookahead` updates. Both are a few updates stale. A CRF's path is free at both edges.
"""

import functools
import math
from abc import abstractmethod
from collections.abc import Iterator
from typing import NamedTuple

import jax
import numpy as np
from jax import Array

from longrnn.arrays import Program, Tree
from longrnn.config import Batches
from longrnn.data.lanes import TrainingLanes
from longrnn.data.packing import Shape
from longrnn.data.shards import Tape
from longrnn.data.windows import LaneLayout, Window, Windows
from longrnn.runtime.network import Network
from longrnn.runtime.sharding import Devices
from longrnn.runtime.structure import Params
from longrnn.stitch.gradients import Totals
from longrnn.stitch.seam import Seam
from longrnn.stitch.sweeps import Sweeps
from longrnn.training.feed import MOST_STEPS, LaneShards, Stretch
from longrnn.training.gather import CUE_SHAPE, Cue, Data, training_window, window_ahead
from longrnn.training.look_ahead import LookAhead, Passes, states
from longrnn.training.updates import GatheringSteps, Place, Steps, Sums, UpdateShape
from longrnn.training.window_loss import WindowedSteps, flattened, unflattened, window_loss


def truncated(network: Network, lanes: TrainingLanes, split: UpdateShape, place: Place, shard_bytes: int) -> Steps:
    """Make the steps of truncated training in this shape."""
    batch_size, length = extent_of(lanes.batches, split.extent)
    whole = split.shapes == [Shape(len(place.lanes(batch_size)), length)]
    return (_InOneWindow if whole else _InParts)(network, lanes, split, place, shard_bytes)


def extent_of(batches: Batches, extent: Shape | None) -> Shape:
    """Give the lanes of a truncated update that are run, and the positions of each."""
    assert isinstance(batches.bptt, int)
    return extent or Shape(batches.batch_size, batches.bptt)


class _Truncated(WindowedSteps):
    """What does not depend on how an update is cut up."""

    def __init__(
        self, network: Network, lanes: TrainingLanes, split: UpdateShape, place: Place, shard_bytes: int
    ) -> None:
        super().__init__(network, lanes, split, place)
        batches = lanes.batches
        self._bptt = extent_of(batches, None).window
        self._batch_size, self._length = extent_of(batches, split.extent)
        (self._shape,) = split.shapes
        self._own = place.lanes(self._batch_size)
        self._layout = functools.lru_cache(1)(lanes.layout)
        served = batches.lookahead if network.reads_ahead else 0
        self._turns = max(1, served)
        """The updates from one look-ahead to the next."""
        most_in_a_round = -(-lanes.positions // (batches.batch_size * self._bptt))
        self._passes = Passes.of(batches, min(served, most_in_a_round - 1))
        self.source = self._source(*self._demand(), lanes.most_pieces + self._shape.lanes, shard_bytes)
        run = functools.partial(states, network, place.devices)
        self._sweeps = network.shared(("look-ahead", place.devices), lambda: Sweeps(run, self._jit))
        blank = network.blank_seam(self._batch_size)
        self.restore({"forward": blank.forward, "ahead": [blank.backward] * self._turns})

    @abstractmethod
    def _demand(self) -> tuple[int, int]:
        """Count the positions that a shard must hold, and those beyond which more would be of no use."""

    def _joined(self, own: Tree) -> Tree:
        """Give this process's carries by global lane, so that a run can resume in another shape or on other devices."""
        finite = jax.tree.map(lambda carries: np.nan_to_num(carries, posinf=0, neginf=0), own)
        return jax.tree.map(lambda carries: carries[: self._batch_size], self.place.cluster.join_lanes(finite))

    def _real(self, lanes: range) -> range:
        """Leave out the lanes that are padding."""
        return range(lanes.start, max(lanes.start, min(lanes.stop, self._own.stop, self._batch_size)))


def _of_lanes(state: Tree, lanes: range) -> Tree:
    """Take some lanes of all the carries. Padding resets whatever it is given."""
    return jax.tree.map(lambda carries: carries.take(lanes, axis=0, mode="clip"), state)


class _InOneWindow(_Truncated, GatheringSteps):
    """An update is a pure function of the weights, the carries and a shard, and so is its look-ahead."""

    network: Network
    fusable = True

    def __init__(
        self, network: Network, lanes: TrainingLanes, split: UpdateShape, place: Place, shard_bytes: int
    ) -> None:
        super().__init__(network, lanes, split, place, shard_bytes)
        devices = place.devices
        shape = self._shape
        self.feed = self.source.feed(self._stretch)
        gradient = functools.partial(_gradient, network, devices, split.remat, shape)
        self.gradients = [network.shared(("truncated", split.remat, shape, devices), lambda: gradient)]
        self._ahead = ahead = LookAhead.of(network, devices, shape, self._passes, remat=split.remat)
        renewed = functools.partial(ahead.renewed, network, devices)
        self._renewed = network.shared((ahead, devices), lambda: devices.jit(renewed))

    def add_gradients(self, totals: Totals, params: Params, step: int) -> tuple[Totals, Seam]:
        stretch = self.feed.at(step)
        cue = stretch.cues[step - stretch.steps.start]
        totals, forward = self._adding(0)(totals, params, self.carries, stretch.data, cue)
        return totals, Seam(forward, self.carries.backward)

    def look_ahead(self, params: Params, step: int) -> None:
        stretch = self.feed.at(step)
        cue = stretch.cues[step - stretch.steps.start]
        for first in range(0, stretch.looks.get(step, 0), self._ahead.edges):
            renewed = self._renewed(params, self.carries, stretch.data, cue, np.int32(first))
            self.carries = Seam(self.carries.forward, renewed.backward)

    def lower_look_ahead(self) -> Iterator[jax.stages.Lowered]:
        if self._passes.edges:
            yield self._renewed.lower(self.network.shapes, *self.argument_shapes, CUE_SHAPE, np.int32(0))

    def state(self) -> Tree:
        forward, backward = self._joined(unflattened(self.network, jax.device_get(self.carries)))
        ahead = [jax.tree.map(lambda carry, n=n: carry[:, n].copy(), backward) for n in range(self._turns)]
        return {"forward": forward, "ahead": ahead}

    def restore(self, state: Tree) -> None:
        own = _of_lanes(state, self._own)
        ahead = jax.tree.map(lambda *turns: np.stack(turns, axis=1), *own["ahead"])
        self.carries = flattened(Seam(own["forward"], ahead))

    def _demand(self) -> tuple[int, int]:
        lanes = self._shape.lanes
        return lanes * self._span(min(self._turns, self._passes.edges + 1)), lanes * self._span(MOST_STEPS)

    def _span(self, updates: int) -> int:
        """Count the positions of a lane that so many updates read, with their look-ahead."""
        return (updates - 1) * self._bptt + self._length + self._passes.beyond

    def _stretch(self, first: int, most: int) -> Stretch[np.ndarray]:
        (tape,) = self.source.tapes()
        cues = []
        looks: dict[int, int] = {}
        step = first
        stop = first + min(most, tape.room // math.prod(self._shape))
        while step < stop:
            number, index = self._lanes.locate(step)
            layout = self._layout(number)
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
        most = min(most, (tape.room // max(1, len(lanes)) - self._passes.beyond) // self._length - turns + 1)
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
    network: Network,
    devices: Devices,
    remat: bool,
    shape: Shape,
    params: Params,
    carries: Seam,
    data: Data,
    cue: Array,
) -> tuple[Totals, tuple[Array, ...]]:
    window = training_window(network.stride, shape, data, cue, documents=network.reads_documents)
    turn = Cue.unpacked(cue).turn
    backward = jax.tree.map(lambda turns: jax.lax.dynamic_index_in_dim(turns, turn, 1, False), carries.backward)
    seam = network.with_head(unflattened(network, Seam(carries.forward, backward)), shape.lanes)

    def loss(params: Params) -> tuple[Array, tuple[Sums, Seam]]:
        sums, leaving = window_loss(network, devices, remat, params, seam, window)
        return sums.loss, (sums, leaving)

    grads, (sums, leaving) = jax.grad(loss, has_aux=True)(params)
    return (sums, grads), flattened(network.without_head(leaving)).forward


class _Group(NamedTuple):
    """Some lanes, their forward carries, and the backward carries of each update until the next look-ahead."""

    lanes: range
    forward: Tree
    ahead: list[Tree]


class _InParts(_Truncated):
    """An update that is too large for the devices goes in groups of lanes, each of one window or of several."""

    carries: list[_Group]

    def look_ahead(self, params: Params, step: int) -> None:
        number, index = self._lanes.locate(step)
        edges = range((index + 1) * self._bptt, self._layout(number).length, self._bptt)[: self._passes.edges]
        if index % self._turns or not edges:
            return
        each = self._passes.each
        for group in self.carries:
            for turn in range(0, len(edges), each):
                group.ahead[turn : turn + each] = self._pass(params, number, group, index * self._bptt, turn)

    def add_gradients(self, totals: Totals, params: Params, step: int) -> tuple[Totals, list[_Group]]:
        number, index = self._lanes.locate(step)
        positions = range(index * self._bptt, index * self._bptt + self._length)
        groups = []
        for group in self.carries:
            windows = self._windows(self._shape, self._layout(number), self._real(group.lanes), positions, step)
            seam = self.network.with_head(Seam(group.forward, group.ahead[index % self._turns]), self._shape.lanes)
            totals, seam = self._stitched.add(totals, params, seam, windows)
            groups.append(group._replace(forward=self.network.without_head(seam).forward))
        return totals, groups

    def lower(self) -> Iterator[jax.stages.Lowered]:
        for shape in self._window_shapes:
            yield from self._lower_stitched(shape, several=self._shape.window < self._length)

    def lower_look_ahead(self) -> Iterator[jax.stages.Lowered]:
        network = self.network
        for shape in self._window_shapes if self._passes.edges else ():
            window = network.window_shapes(shape, training=False)
            yield from self._sweeps.lower_states(network.shapes, network.seam_shapes(shape.lanes), window)
            yield self._gather_ahead(shape).lower(self.source.shapes, CUE_SHAPE)

    def state(self) -> Tree:
        groups = ({"forward": group.forward, "ahead": group.ahead} for group in self.carries)
        return self._joined(jax.tree.map(lambda *parts: np.concatenate(parts)[: len(self._own)], *groups))

    def restore(self, state: Tree) -> None:
        size = self._shape.lanes
        groups = (range(first, first + size) for first in self._own[::size])
        self.carries = [_Group(lanes, **_of_lanes(state, lanes)) for lanes in groups]

    def _demand(self) -> tuple[int, int]:
        return math.prod(self._shape), self._shape.lanes * (self._length + self._shape.window)

    @property
    def _window_shapes(self) -> list[Shape]:
        """Those of an update's windows, of which the last may be shorter."""
        lanes, window = self._shape
        return sorted({self._shape, Shape(lanes, self._length % window or window)}, reverse=True)

    def _pass(self, params: Params, number: int, group: _Group, start: int, first: int) -> list[Tree]:
        """Give the backward carries of the pass from the edge `first` on, of a look-ahead for the update at `start`."""
        bounds = range(*self._passes.bounds(first, start))
        lanes, size = self._shape
        each = -(-self._bptt // size)

        @functools.lru_cache(1)
        def shards_of(update: int) -> LaneShards:
            begin = start + (first + update) * self._bptt
            starts = range(begin, begin + self._bptt, size)
            return self._shards(number, self._layout(number), self._real(group.lanes), starts)

        def window(number: int) -> Window:
            update, index = divmod(number, each)
            data, place = shards_of(update).around(index, bounds)
            gather = self._gather_ahead(Shape(lanes, min(size, self._bptt - index * size)))
            return gather(data, Cue.packed(0, 0, **place))

        edges = min(self._passes.each, self._passes.edges - first)
        seam = self.network.blank_seam(lanes)._replace(forward=group.forward)
        entering = self._sweeps.backward_carries(params, seam, Windows((edges + 1) * each, window))
        return [entering[(edge + 1) * each - 1] for edge in range(edges)]

    def _gather_ahead(self, shape: Shape) -> Program:
        devices = self.place.devices
        stride = self.network.stride

        def gather(data: Data, cue: Array) -> Window:
            lanes = jax.numpy.arange(shape.lanes, dtype=np.int32)
            return devices.pinned(window_ahead(stride, shape.window, data, Cue.unpacked(cue), lanes))

        return self.network.shared(("gather ahead", shape, devices), lambda: devices.jit(gather))
