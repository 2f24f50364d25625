"""What every way of taking an update's gradient has: its shapes, its place, its data and the state that it leaves."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.stages import Lowered

from longrnn.arrays import Program, Tree
from longrnn.data.packing import Shape
from longrnn.processes.cluster import Cluster
from longrnn.runtime.sharding import Devices
from longrnn.runtime.structure import Params, Structure
from longrnn.stitch.gradients import Totals
from longrnn.stitch.seam import Seam
from longrnn.system.files import Json
from longrnn.training.feed import Feed, Source
from longrnn.training.gather import CUE_SHAPE, Data

Gradient = Callable[[Params, Seam, Data, jax.Array], tuple[Totals, tuple[jax.Array, ...]]]
"""`gradient(params, carries, data, cue)`, a pure function, gives an update's totals and the next forward carries."""


class UpdateShape(NamedTuple):
    """How an update is cut up for the device. It changes memory and time, and the result only by rounding."""

    shapes: list[Shape]
    """One for truncated training. Whole documents are packed into a few, and pairs have one a bucket."""
    remat: bool
    extent: Shape | None = None
    """The lanes and positions of a truncated update that are run, if the rest is padding and is left out."""

    def described(self) -> dict[str, object]:
        """Give it as a checkpoint records it."""
        described = {"shapes": [list(shape) for shape in self.shapes], "remat": self.remat}
        return described | ({"extent": list(self.extent)} if self.extent else {})

    @classmethod
    def restored(cls, described: Json) -> "UpdateShape":
        """Undo `described`."""
        extent = Shape(*described["extent"]) if "extent" in described else None
        return cls([Shape(*shape) for shape in described["shapes"]], described["remat"], extent)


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

    loss: Tree
    positions: Tree
    """Those that have a label."""
    added: tuple[Tree, ...] = ()
    """As in `Losses`."""


def totals_shapes(shapes: Params, added_losses: Sequence[str] = ()) -> Totals:
    """Give the shapes of the totals for weights of these shapes, and for a network that adds these losses."""
    scalar = jax.ShapeDtypeStruct((), np.float32)
    return Sums(scalar, scalar, (scalar,) * (len(added_losses) + bool(added_losses))), shapes


class Steps(ABC):
    """A way to take each update's gradient, from data on the devices. Nothing in it waits for them needlessly."""

    source: Source
    carries: Tree = Seam((), ())
    """What one update leaves for the next."""
    fusable = False
    """Whether each update is one call of a `GatheringSteps`, which can then be compiled with the optimiser."""

    @abstractmethod
    def add_gradients(self, totals: Totals, params: Params, step: int) -> tuple[Totals, Tree]:
        """Add this process's `Sums` and gradient to `totals`, and give the next `carries`. It may be abandoned."""

    @abstractmethod
    def lower(self) -> Iterator[Lowered]:
        """Give the programs of `add_gradients`, lowered and not run."""

    def look_ahead(self, params: Params, step: int) -> None:  # noqa: B027
        """Renew the backward carries, if that is due before this update. Doing it again changes nothing."""

    def lower_look_ahead(self) -> Iterator[Lowered]:
        """Give the programs of `look_ahead`, lowered and not run."""
        return iter(())

    def state(self) -> Tree:
        """Give the carries of all processes as host arrays, in a form that depends on no split."""
        return {}

    def restore(self, state: Tree) -> None:  # noqa: B027
        """Go on from an earlier `state`."""


class GatheringSteps(Steps):
    """Steps whose gradient is a pure function that gathers its own batch. Their `carries` are a `Seam` of arrays."""

    network: Structure[Any]
    place: Place
    feed: Feed[np.ndarray]
    gradients: Sequence[Gradient]
    """One for each shape of batch."""

    def lower(self) -> Iterator[Lowered]:
        shapes = self.network.shapes
        totals = totals_shapes(shapes, self.network.added_losses)
        for form in range(len(self.gradients)):
            yield self._adding(form).lower(totals, shapes, *self.argument_shapes, CUE_SHAPE)

    @property
    def argument_shapes(self) -> tuple[Seam, Data]:
        """The shapes of the carries and of the data."""
        carries = jax.tree.map(lambda array: jax.ShapeDtypeStruct(array.shape, array.dtype), self.carries)
        return carries, self.source.shapes

    def _adding(self, form: int) -> Program:
        gradient = self.gradients[form]
        jit = self.place.devices.jit
        return self.network.shared(gradient, lambda: jit(functools.partial(_added, gradient), donate_argnums=0))


def _added(gradient: Gradient, totals: Totals, *arguments: Tree) -> tuple[Totals, tuple[jax.Array, ...]]:
    more, forward = gradient(*arguments)
    return jax.tree.map(jnp.add, totals, more), forward
