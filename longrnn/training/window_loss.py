"""A window's loss and carries on all devices, and what the ways of training in windows share."""

import functools

import jax
import jax.numpy as jnp
from jax.stages import Lowered

from longrnn.arrays import Program
from longrnn.data.lanes import TrainingLanes
from longrnn.data.packing import Shape
from longrnn.data.shards import Capacity, Demand
from longrnn.data.windows import LaneLayout, Window, Windows
from longrnn.runtime.costs import remat_block
from longrnn.runtime.network import Losses, Network
from longrnn.runtime.sharding import Devices
from longrnn.runtime.structure import Params
from longrnn.stitch.gradients import Gradients
from longrnn.stitch.seam import Seam
from longrnn.training.feed import LaneShards, Side, Source
from longrnn.training.gather import CUE_SHAPE, Cue, Data, training_window
from longrnn.training.updates import Place, Steps, Sums, UpdateShape, totals_shapes


def window_loss(
    network: Network, devices: Devices, remat: bool, params: Params, seam: Seam, window: Window
) -> tuple[Sums, Seam]:
    """Give a window's sums, and the carries that leave it."""

    def own_loss(params: Params, seam: Seam, window: Window) -> tuple[Losses, Seam]:
        return network.losses(params, cleaned(seam), window, remat_block(len(window.inputs)) if remat else None)

    losses, leaving = devices.by_lane(own_loss, sums=True)(params, seam, window)
    return Sums(losses.total, window.weights.sum(), losses.added), leaving


def cleaned(seam: Seam) -> Seam:
    """The seam with zeros for what is not finite. Such a step is skipped, and its carries must not spoil the next."""
    return jax.tree.map(lambda carry: jnp.where(jnp.isfinite(carry), carry, 0), seam)


def flattened(seam: Seam) -> Seam:
    """Give each side's arrays as a plain tuple. For each named one that a program gives, the host makes two calls."""
    return Seam(*(tuple(jax.tree.leaves(side)) for side in seam))


def unflattened(network: Network, seam: Seam) -> Seam:
    """Undo `flattened`, for the carries of a network."""
    return jax.tree.unflatten(jax.tree.structure(network.seam_shapes(1)), [*seam.forward, *seam.backward])


class WindowedSteps(Steps):
    """Steps of a network that has an output at each position.

    Several windows are stitched, with a call to gather each and a call for each sweep over it.
    """

    def __init__(self, network: Network, lanes: TrainingLanes, split: UpdateShape, place: Place) -> None:
        self.network = network
        self.place = place
        self._lanes = lanes
        self._split = split
        loss = functools.partial(window_loss, network, place.devices, split.remat)
        self._jit = jit = functools.partial(place.devices.jit, bundling=False)
        self._stitched = network.shared(("gradients", split.remat, place.devices), lambda: Gradients(loss, jit))

    def _source(self, least: int, most: int, most_runs: int, shard_bytes: int) -> Source:
        """Make the source of shards that meet this `Demand`."""
        corpus = self._lanes.corpus
        assert corpus.targets is not None
        columns = (corpus.inputs, corpus.targets)
        demand = Demand(least, most, most_runs, self._lanes.usual_length)
        capacity = Capacity.of(columns, demand, shard_bytes, *self.network.stride)
        return Source([Side(columns, capacity)], self._lanes.noise, self.place.devices)

    def _shards(self, number: int, layout: LaneLayout, lanes: range, starts: range) -> LaneShards:
        """Give the shards of the windows at `starts`, in some lanes of a layout of the round `number`."""
        return LaneShards(self.source, functools.partial(self._lanes.runs, number, layout, lanes), len(lanes), starts)

    def _windows(self, shape: Shape, layout: LaneLayout, lanes: range, positions: range, step: int) -> Windows:
        """Give some positions of some lanes of an update, in windows of this shape. The last may be shorter."""
        starts = positions[:: shape.window]
        shards = self._shards(self._lanes.locate(step)[0], layout, lanes, starts)

        def window(index: int) -> Window:
            data, place = shards.around(index, positions)
            gather = self._gather(Shape(shape.lanes, min(shape.window, positions.stop - starts[index])))
            return gather(data, Cue.packed(self._lanes.seed, step, **place))

        return Windows(len(starts), window)

    def _lower_stitched(self, shape: Shape, *, several: bool) -> list[Lowered]:
        """Give the programs for one window of this shape, or for `several`: lowered, and not run."""
        network = self.network
        seam = jax.eval_shape(functools.partial(network.with_head, lanes=shape.lanes), network.seam_shapes(shape.lanes))
        arguments = (network.shapes, seam, network.window_shapes(shape, training=True))
        programs = self._stitched.lower(
            totals_shapes(network.shapes, network.added_losses), *arguments, several=several
        )
        return [*programs, self._gather(shape).lower(self.source.shapes, CUE_SHAPE)]

    def _gather(self, shape: Shape) -> Program:
        devices = self.place.devices
        stride = self.network.stride
        documents = self.network.reads_documents

        def gather(data: Data, cue: jax.Array) -> Window:
            return devices.pinned(training_window(stride, shape, data, cue, documents=documents))

        return self.network.shared(("gather", shape, devices), lambda: devices.jit(gather))
