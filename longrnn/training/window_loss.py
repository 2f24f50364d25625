"""A window's loss and carries on all devices, and the programs that gather windows for them."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from longrnn.data.lanes import TrainingLanes
from longrnn.data.packing import Shape
from longrnn.data.shards import Capacity, Demand
from longrnn.data.windows import Window
from longrnn.runtime.costs import remat_block
from longrnn.runtime.network import Network
from longrnn.runtime.sharding import Devices
from longrnn.runtime.structure import Params
from longrnn.stitch.gradients import Gradients
from longrnn.stitch.seam import Seam
from longrnn.training.feed import ShardedWindows, Side, Source
from longrnn.training.gather import CUE_SHAPE, Cue, Data, training_window
from longrnn.training.updates import Sums, totals_shapes


def window_loss(
    network: Network, devices: Devices, remat: bool, params: Params, seam: Seam, window: Window
) -> tuple[Sums, Seam]:
    """Give a window's sums, and the carries that leave it."""

    def own_loss(params: Params, seam: Seam, window: Window) -> tuple[Any, Seam]:
        return network.loss(params, cleaned(seam), window, remat_block(len(window.inputs)) if remat else None)

    loss, leaving = devices.by_lane(own_loss, sums=True)(params, seam, window)
    return Sums(loss, window.weights.sum()), leaving


def cleaned(seam: Seam) -> Seam:
    """The seam with zeros for what is not finite. Such a step is skipped, and its carries must not spoil the next."""
    return jax.tree.map(lambda carry: jnp.where(jnp.isfinite(carry), carry, 0), seam)


def flattened(seam: Seam) -> Seam:
    """Give each side's arrays as a plain tuple. For each named one that a program gives, the host makes two calls."""
    return Seam(*(tuple(jax.tree.leaves(side)) for side in seam))


def unflattened(network: Network, seam: Seam) -> Seam:
    """Undo `flattened`, for the carries of a network."""
    return jax.tree.unflatten(jax.tree.structure(network.seam_shapes(1)), [*seam.forward, *seam.backward])


def source_of(network: Network, lanes: TrainingLanes, devices: Devices, demand: Demand, shard_bytes: int) -> Source:
    """Make the source of a task's windows."""
    capacity = Capacity.of(lanes.columns, demand, shard_bytes, *network.stride)
    return Source([Side(lanes.columns, capacity)], lanes.input_noise, devices)


class Stitcher:
    """The gradient of any number of windows, with a call to gather each and a call for each sweep over it."""

    def __init__(self, network: Network, devices: Devices, remat: bool, source: Source, seed: int) -> None:
        self._network = network
        self._devices = devices
        self._source = source
        self._seed = seed
        loss = functools.partial(window_loss, network, devices, remat)
        jit = functools.partial(devices.jit, bundling=False)
        self.gradients = network.shared(("gradients", remat, devices), lambda: Gradients(loss, jit))

    def window(self, shape: Shape, data: Data, cue: np.ndarray) -> Window:
        """Gather one window."""
        return self._gather(shape)(data, cue)

    def windows(self, shape: Shape, runs: Any, lanes: int, positions: range, step: int) -> ShardedWindows:
        """Give some `positions` of so many lanes, whose `runs(start, stop)` are asked for as they are needed."""
        starts = positions[:: shape.window]

        def gather(index: int, data: Data, place: dict[str, int]) -> Window:
            length = min(shape.window, positions.stop - starts[index])
            return self.window(Shape(shape.lanes, length), data, Cue.packed(self._seed, step, **place))

        return ShardedWindows(self._source, runs, lanes, starts, positions, gather)

    def lower(self, shape: Shape, *, several: bool) -> list[jax.stages.Lowered]:
        """Give the programs for one window of this shape, or for `several`: lowered, and not run."""
        network = self._network
        seam = jax.eval_shape(functools.partial(network.with_head, lanes=shape.lanes), network.seam_shapes(shape.lanes))
        arguments = (network.shapes, seam, network.window_shapes(shape, training=True))
        programs = self.gradients.lower(totals_shapes(network.shapes), *arguments, several=several)
        return [*programs, self._gather(shape).lower(self._source.shapes, CUE_SHAPE)]

    def _gather(self, shape: Shape) -> Any:
        devices = self._devices
        stride = self._network.stride

        def gather(data: Data, cue: Any) -> Window:
            return devices.pinned(training_window(stride, shape, data, cue))

        return self._network.shared(("gather", shape, devices), lambda: devices.jit(gather))
