"""What every way of taking an update's gradient has: its shapes, its place, its data and the state that it leaves."""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from longrnn.data.packing import Shape
from longrnn.processes.cluster import Cluster
from longrnn.runtime.sharding import Devices
from longrnn.runtime.structure import Params, Structure
from longrnn.stitch.gradients import Totals
from longrnn.stitch.seam import Seam
from longrnn.training.feed import Feed, Source, Stretch
from longrnn.training.gather import CUE_SHAPE, Data

Gradient = Callable[[Params, Seam, Data, Any], tuple[Totals, tuple[Any, ...]]]
"""`gradient(params, carries, data, cue)`, a pure function, gives an update's totals and the next forward carries."""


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


class Sums(NamedTuple):
    """What an update adds up beside its gradient, as float32."""

    loss: Any
    positions: Any
    """Those that have a label."""


def blank_totals(params: Params) -> Totals:
    """Give totals of zero, on the host. Shapes may stand in for the weights."""
    sums = Sums(np.zeros((), np.float32), np.zeros((), np.float32))
    return sums, {name: np.zeros(array.shape, array.dtype) for name, array in params.items()}


def totals_shapes(shapes: Params) -> Totals:
    """Give the shapes of the totals for weights of these shapes."""
    scalar = jax.ShapeDtypeStruct((), np.float32)
    return Sums(scalar, scalar), shapes


class Steps:
    """A way to take each update's gradient, from data on the devices. Nothing in it waits for them needlessly."""

    source: Source
    gradients: Sequence[Gradient] = ()
    """If every update is one window: a function for each shape, which can be compiled with the optimiser."""
    carries = Seam((), ())
    """What those take: the arrays of the forward carries, and of each update's backward ones until a look-ahead."""

    def __init__(self, network: Structure[Any], place: Place) -> None:
        self.network = network
        self.place = place
        self.feed = Feed(self._stretch)
        self._forward: tuple[Any, ...] = ()

    def look_ahead(self, params: Params, step: int) -> None:
        """Renew the backward carries, if that is due before this update. Doing it again changes nothing."""

    def add_gradients(self, totals: Totals, params: Params, step: int) -> Totals:
        """Add this process's `Sums` and gradient to `totals`.

        It may be abandoned at any moment, so it changes no state before `commit`.
        """
        stretch = self.feed.at(step)
        index = step - stretch.steps.start
        adding = self._adding(self.gradients[stretch.forms[index]])
        totals, self._forward = adding(totals, params, self.carries, stretch.data, stretch.cues[index])
        return totals

    def commit(self) -> None:
        """Keep what the last `add_gradients` left for the next."""
        self.carries = Seam(self._forward, self.carries.backward)

    def state(self) -> Any:
        """Give a pytree of host arrays: whatever one step leaves for the next, of all processes."""
        return {}

    def restore(self, state: Any) -> None:
        """Go on from an earlier `state`."""

    def close(self) -> None:
        """Stop fetching data, and free what the devices hold of it."""
        self.feed.close()
        self.source.free()

    def lower(self) -> Iterator[jax.stages.Lowered]:
        """Give the programs of `add_gradients`, lowered and not run."""
        for gradient in self.gradients:
            yield self._adding(gradient).lower(totals_shapes(self.network.shapes), *self.argument_shapes, CUE_SHAPE)

    def lower_look_ahead(self) -> Iterator[jax.stages.Lowered]:
        """Give the programs of `look_ahead`, lowered and not run."""
        return iter(())

    @property
    def argument_shapes(self) -> tuple[Params, Seam, Data]:
        """The shapes of what `gradients` take before the cue."""
        carries = jax.tree.map(lambda array: jax.ShapeDtypeStruct(array.shape, array.dtype), self.carries)
        return self.network.shapes, carries, self.source.shapes

    def _stretch(self, first: int, most: int) -> Stretch:
        """Send the data of about `most` updates or fewer to the devices. This runs in a thread of its own."""
        raise NotImplementedError

    def _adding(self, gradient: Gradient) -> Any:
        jit = self.place.devices.jit
        return self.network.shared(gradient, lambda: jit(functools.partial(_added, gradient), donate_argnums=0))


def _added(gradient: Gradient, totals: Totals, *arguments: Any) -> tuple[Totals, tuple[Any, ...]]:
    more, forward = gradient(*arguments)
    return jax.tree.map(jnp.add, totals, more), forward
