"""The backward carries that enter the next truncated updates, without gradients, noise or dropout.

A look-ahead is made of passes. Each serves the right edges of eight updates or more, and reads from one bptt before the
first to one after the last. No pass waits for another, so an accelerator runs them side by side as lanes, in about the
time of one. Shorter passes would be cheaper still, but a network then learns more slowly what lies far to the right.
"""

import functools
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from longrnn.config import Batches
from longrnn.data.packing import Shape
from longrnn.data.windows import Window, Windows
from longrnn.runtime.network import Network
from longrnn.runtime.sharding import Devices
from longrnn.runtime.structure import Params
from longrnn.stitch.seam import Seam
from longrnn.stitch.sweeps import Stacked, Sweeps
from longrnn.system.units import MIB
from longrnn.training.gather import Cue, Data, window_ahead
from longrnn.training.window_loss import cleaned, flattened, unflattened

_LEAST_EDGES = 8
_PIECES_IN_A_PASS = 2
"""A pass is at least so long, so that most edges get all of their piece."""
_BYTES_TO_SPARE = 128 * MIB
"""A look-ahead may take so much even if the update takes less, which is about what validation takes."""


class Passes(NamedTuple):
    """How the edges that a look-ahead serves fall into passes."""

    bptt: int
    edges: int
    """The updates that it serves and that can have anything to their right."""
    each: int
    """The edges of a pass. The last may have fewer."""

    @classmethod
    def of(cls, batches: Batches, edges: int) -> Self:
        """Divide so many edges."""
        assert isinstance(batches.bptt, int) and batches.piece_length
        each = max(_LEAST_EDGES, _PIECES_IN_A_PASS * batches.piece_length // batches.bptt)
        return cls(batches.bptt, edges, max(1, min(edges, each)))

    @property
    def beyond(self) -> int:
        """What a look-ahead reads beyond the updates that it serves."""
        return self.bptt if self.edges else 0

    def bounds(self, first: Any, start: Any) -> tuple[Any, Any]:
        """Give the positions between which the pass from the edge `first` on may read, for an update at `start`.

        The very first pass has the update's own carries, so it has no bound on the left.
        """
        return start + first * self.bptt - (first == 0), start + (self.edges + 1) * self.bptt


def states(network: Network, devices: Devices, params: Params, seam: Seam, window: Window) -> tuple[Array, Seam]:
    """Run a window on all devices, for the carries that leave it."""

    def own_states(params: Params, seam: Seam, window: Window) -> tuple[Array, Seam]:
        result = network.run(params, cleaned(seam), window)
        return result.hidden_states, result.leaving

    return devices.by_lane(own_states)(params, seam, window)


class LookAhead(NamedTuple):
    """Some passes of a look-ahead as one program, for updates that are one window each."""

    lanes: int
    passes: Passes
    abreast: int
    """The passes that run side by side. That changes only memory and time."""

    @classmethod
    def of(cls, network: Network, devices: Devices, shape: Shape, passes: Passes, *, remat: bool) -> Self:
        """Choose as many passes abreast as the devices gain from, within about the memory of an update."""
        costs = network.costs
        own = shape.shared(devices.count)
        room = max(_BYTES_TO_SPARE, costs.training_bytes(own, remat=remat))
        count = -(-passes.edges // passes.each)

        def suits(abreast: int) -> bool:
            fits = costs.inference_bytes(Shape(abreast * own.lanes, own.window)) <= room
            return fits and count % abreast == 0 and abreast * own.lanes <= 2 * costs.efficient_lanes

        return cls(shape.lanes, passes, max(filter(suits, range(1, count + 1)), default=1))

    @property
    def edges(self) -> int:
        """The edges that one call serves."""
        return self.abreast * self.passes.each

    def renewed(
        self, network: Network, devices: Devices, params: Params, own: Seam, data: Data, packed: Array, done: Array
    ) -> Seam:
        """Give an update's `own` backward carries `[lane, update, ...]`, renewed from the edge `done` on."""
        cue = Cue.unpacked(packed)
        passes = self.passes
        lanes, numbers = np.divmod(np.arange(self.lanes * self.abreast, dtype=np.int32), self.abreast)
        first = done + numbers * passes.each
        low, high = passes.bounds(first, cue.start)
        around = cue._replace(start=cue.start + first * passes.bptt, low=low, high=jnp.minimum(cue.high, high))
        own_lanes = jnp.asarray(lanes)

        def window(index: int) -> Window:  # which may be traced
            start = around.start + index * passes.bptt
            return window_ahead(network.stride, passes.bptt, data, around._replace(start=start), own_lanes)

        forward = jax.tree.map(lambda carry: jnp.repeat(carry, self.abreast, axis=0), unflattened(network, own).forward)
        seam = jax.tree.map(jnp.zeros_like, network.seam_shapes(len(lanes)))._replace(forward=forward)
        sweeps = Sweeps(functools.partial(states, network, devices), lambda function, **_: function)  # not jitted
        found = sweeps.backward_carries(params, seam, Windows(passes.each + 1, window), scan=network.backend.scan)
        assert isinstance(found, Stacked)

        def merged(old: Array, entering: Array) -> Array:
            new = entering[:-1].swapaxes(0, 1).reshape(self.lanes, self.edges, *entering.shape[2:])
            turns = jnp.arange(old.shape[1]) - done
            fresh = ((turns >= 0) & (turns < self.edges)).reshape(-1, *[1] * (old.ndim - 2))
            return jnp.where(fresh, new.take(turns, axis=1, mode="clip"), old)

        return devices.pinned(Seam((), jax.tree.map(merged, own.backward, flattened(Seam((), found.arrays)).backward)))
