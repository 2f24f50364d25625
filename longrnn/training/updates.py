"""The gradients of each update, and the state that it leaves for the next."""

import dataclasses
import functools
import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np

from longrnn.config import Batches
from longrnn.data.lanes import Lanes
from longrnn.data.packing import Shape, pack
from longrnn.data.windows import Batch, Window, Windows
from longrnn.processes.cluster import Cluster
from longrnn.runtime.costs import remat_block
from longrnn.runtime.network import Network
from longrnn.runtime.sharding import Devices
from longrnn.runtime.structure import Params
from longrnn.stitch.gradients import Gradients, Totals
from longrnn.stitch.seam import Seam
from longrnn.stitch.sweeps import Sweeps


class UpdateShape(NamedTuple):
    """How an update is cut up for the device. It changes memory and time, and the result only by rounding."""

    shapes: list[Shape]
    """One for truncated training. Whole documents are packed into a few, and pairs have one a bucket."""
    remat: bool
    extent: Shape | None = None
    """The lanes and positions of a truncated update that are run, if the rest is padding and is left out."""


class Place(NamedTuple):
    """Where this process's part of an update runs."""

    devices: Devices
    cluster: Cluster

    def lanes(self, batch_size: int) -> range:
        """This process's lanes. Those beyond the batch are padding."""
        share = self.devices.fill(-(-batch_size // self.cluster.count))
        return range(self.cluster.index * share, (self.cluster.index + 1) * share)


class Steps(Protocol):
    """A way to take each update's gradient."""

    def add_gradients(self, totals: Totals, params: Params, step: int) -> tuple[Totals, int]:
        """Add this process's summed loss and gradient to `totals`, and give the positions in all processes' sum.

        It may be abandoned at any moment, so it must change no state before `commit`.
        """

    def commit(self) -> None:
        """Keep what the last `add_gradients` left for the next."""

    def state(self) -> Any:
        """A pytree of host arrays: whatever one step leaves for the next, of all processes."""

    def restore(self, state: Any) -> None:
        """Go on from an earlier `state`."""

    def lower(self) -> Iterator[Any]:
        """All its programs, lowered and not run."""


class Stateless:
    """Steps that leave nothing for the next."""

    def commit(self) -> None:
        """There is nothing to commit."""

    def state(self) -> Any:
        """There is no state."""
        return {}

    def restore(self, state: Any) -> None:
        """There is nothing to restore."""


class _WindowSteps:
    """What the two ways of training over windows have in common."""

    def __init__(self, network: Network, lanes: Lanes, update: UpdateShape, place: Place) -> None:
        self._network = network
        self._lanes = lanes
        self._update = update
        self._place = place
        devices = place.devices
        loss = devices.by_lane(functools.partial(_loss, network, update.remat), sums=True)
        self._gradients = network.shared(("gradients", update.remat, devices), lambda: Gradients(loss, devices.jit))

    def _arguments(self, shape: Shape, *, training: bool = True) -> tuple[Params, Seam, Window]:
        network = self._network
        seam = network.seam_shapes(shape.lanes)
        if training:
            seam = jax.eval_shape(functools.partial(network.with_head, lanes=shape.lanes), seam)
        return network.shapes, seam, network.window_shapes(shape, training=training)


def _loss(network: Network, remat: bool, params: Params, seam: Seam, window: Window) -> tuple[Any, Seam]:
    return network.loss(params, _cleaned(seam), window, remat_block(len(window.inputs)) if remat else None)


def _states(network: Network, params: Params, seam: Seam, window: Window) -> tuple[Any, Seam]:
    result = network.run(params, _cleaned(seam), window)
    return result.hidden_states, result.leaving


def _cleaned(seam: Seam) -> Seam:
    """The seam with zeros for what is not finite. Such a step is skipped, and its carries must not spoil the next."""
    return jax.tree.map(lambda carry: jnp.where(jnp.isfinite(carry), carry, 0), seam)


class WholeDocuments(_WindowSteps, Stateless):
    """Exact gradients of whole documents. No state passes from one update to the next."""

    def __init__(self, network: Network, lanes: Lanes, update: UpdateShape, place: Place, longest: int) -> None:
        super().__init__(network, lanes, update, place)
        self._time = network.costs.time_model(place.devices.count, training=True)
        self._several = longest > max(shape.window for shape in update.shapes)

    def add_gradients(self, totals: Totals, params: Params, step: int) -> tuple[Totals, int]:
        batch = self._lanes.batch(step)
        cluster = self._place.cluster
        own = np.sort(np.argsort(-batch.tile.lengths, kind="stable")[cluster.index :: cluster.count])
        for shape, layout in pack(batch.tile.sources[own], batch.tile.lengths[own], self._update.shapes, self._time):
            windows = Batch.of(batch.corpus, layout, batch.noise).windows(shape.window)
            seam = self._network.with_head(self._network.blank_seam(shape.lanes), shape.lanes)
            totals, _ = self._gradients.add(totals, params, seam, windows)
        return totals, batch.count

    def lower(self) -> Iterator[Any]:
        for shape in self._update.shapes:
            for several in {False, self._several}:
                yield from self._gradients.lower(*self._arguments(shape), several=several)


class Truncated(_WindowSteps):
    """Gradients within `bptt` positions, with both directions' carries supplied from outside them.

    The forward carries come from the previous update. The backward carries come from a look-ahead without gradients,
    which serves `lookahead` updates and reads one more bptt than it serves. Both are a few updates stale. A
    CRF's path is free at both edges.
    """

    def __init__(self, network: Network, lanes: Lanes, update: UpdateShape, place: Place, batches: Batches) -> None:
        super().__init__(network, lanes, update, place)
        assert isinstance(batches.bptt, int)
        self._bptt = batches.bptt
        self._batch_size, self._length = update.extent or (batches.batch_size, batches.bptt)
        (self._shape,) = update.shapes
        self._own = place.lanes(self._batch_size)
        self._served = batches.lookahead if network.reads_ahead else 0
        devices = place.devices
        states = devices.by_lane(functools.partial(_states, network))
        self._sweeps = network.shared(("look-ahead", devices), lambda: Sweeps(states, devices.jit))
        self._states: list[dict[str, Any]] = []
        """For each group of lanes: its `forward` carries, and those that are `ahead` for each update served."""
        self._next: list[dict[str, Any]] = []
        blank = network.blank_seam(self._batch_size)
        self.restore({"forward": blank.forward, "ahead": [blank.backward] * max(1, self._served)})

    def add_gradients(self, totals: Totals, params: Params, step: int) -> tuple[Totals, int]:
        batch = self._lanes.batch(step)
        batch = dataclasses.replace(batch, stop=batch.start + self._length, lanes=range(self._batch_size))
        turn = batch.start // self._bptt % max(1, self._served)
        self._next = []
        parts = dataclasses.replace(batch, lanes=self._own).split(self._shape.lanes)
        for part, state in zip(parts, self._states, strict=True):
            ahead = self._look_ahead(params, part, state) if self._served and turn == 0 else state["ahead"]
            seam = self._network.with_head(Seam(state["forward"], ahead[turn]), len(part.lanes))
            totals, seam = self._gradients.add(totals, params, seam, part.windows(self._shape.window))
            self._next.append({"forward": self._network.without_head(seam).forward, "ahead": ahead})
        return totals, batch.count

    def commit(self) -> None:
        self._states = self._next

    def lower(self) -> Iterator[Any]:
        lanes, window = self._shape
        lane_counts = {lanes, len(self._own) % lanes or lanes}
        windows = {window, self._length % window or window}
        for shape in itertools.starmap(Shape, itertools.product(lane_counts, windows)):
            yield from self._gradients.lower(*self._arguments(shape), several=window < self._length)
            if self._served:
                yield from self._sweeps.lower_states(*self._arguments(shape, training=False))

    def state(self) -> Any:
        """The carries by global lane, so that a run can resume under another shape, or on other devices."""
        own = jax.tree.map(lambda *parts: np.nan_to_num(np.concatenate(parts), posinf=0, neginf=0), *self._states)
        return jax.tree.map(lambda carries: carries[: self._batch_size], self._place.cluster.join_lanes(own))

    def restore(self, state: Any) -> None:
        def part(lanes: range, carries: np.ndarray) -> np.ndarray:
            return carries.take(lanes, axis=0, mode="clip")  # padding resets whatever it is given

        size = self._shape.lanes
        groups = (self._own[at : at + size] for at in range(0, len(self._own), size))
        self._states = [jax.tree.map(functools.partial(part, lanes), state) for lanes in groups]

    def _look_ahead(self, params: Params, batch: Batch, state: dict[str, Any]) -> list[Any]:
        """The backward carries that enter each of the next updates."""
        starts = range(batch.start, batch.tile.length, self._bptt)[: self._served + 1]
        if len(starts) == 1:  # the lanes end with this update
            return [self._network.blank_seam(len(batch.lanes)).backward, *state["ahead"][1:]]
        plain = dataclasses.replace(batch, corpus=dataclasses.replace(batch.corpus, targets=None), noise=None)
        batches = [dataclasses.replace(plain, start=start, stop=start + self._bptt) for start in starts]
        windows = Windows(batches, self._shape.window)
        seam = self._network.blank_seam(len(batch.lanes))._replace(forward=state["forward"])
        backward = self._sweeps.backward_carries(params, seam, windows, resident=windows.per_batch == 1)
        ahead = [backward[(turn + 1) * windows.per_batch - 1] for turn in range(min(self._served, len(starts)))]
        return ahead + state["ahead"][len(ahead) :]
