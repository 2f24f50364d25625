"""The backward carries that enter the next truncated updates, without gradients, noise or dropout.

Each comes from a pass over the positions within `reach` of its update's right edge, on both sides. So none waits for
another, and they run side by side as lanes: an accelerator takes `reach` steps for all of them, and not one for each
position that they serve. The positions to the left are read only where a backward layer needs a forward one.

With a short bptt the reach is all of it. The passes then join into one, which begins with the update's own carries.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np

from longrnn.data.packing import Shape
from longrnn.data.stride import Stride
from longrnn.data.windows import Window
from longrnn.runtime.network import Network
from longrnn.runtime.sharding import Devices
from longrnn.runtime.structure import Params
from longrnn.stitch.seam import Seam
from longrnn.stitch.sweeps import Stacked, Sweeps
from longrnn.system.units import MIB
from longrnn.training.gather import Cue, Data, window_ahead
from longrnn.training.window_loss import cleaned

_LEAST_REACH = 32
_BYTES_TO_SPARE = 128 * MIB
"""A look-ahead may take so much even if the update takes less, which is about what validation takes."""


class Reach(NamedTuple):
    """What the passes of a look-ahead read."""

    bptt: int
    edges: int
    """The updates that it serves and that can have anything to their right."""

    @property
    def positions(self) -> int:
        """How far a pass reads on each side of an edge."""
        return min(self.bptt, max(_LEAST_REACH, self.bptt // 2)) if self.edges else 0

    @property
    def joined(self) -> bool:
        """Whether one pass serves all the edges."""
        return self.positions == self.bptt

    @property
    def edges_of_a_pass(self) -> int:
        """How many edges each pass serves."""
        return self.edges if self.joined else 1

    def bounds(self, edge: Any) -> tuple[Any, Any]:
        """Give the positions before which, and from which on, the pass that begins at an edge reads nothing."""
        return -1 if self.joined else edge - self.positions, edge + self.edges_of_a_pass * self.positions


def states(network: Network, devices: Devices, params: Params, seam: Seam, window: Window) -> tuple[Any, Seam]:
    """Run a window on all devices, for the carries that leave it."""

    def own_states(params: Params, seam: Seam, window: Window) -> tuple[Any, Seam]:
        result = network.run(params, cleaned(seam), window)
        return result.hidden_states, result.leaving

    return devices.by_lane(own_states)(params, seam, window)


class LookAhead(NamedTuple):
    """The look-ahead of updates that are one window each, as one program."""

    lanes: int
    reach: Reach
    served: int
    """The updates that share it."""
    abreast: int
    """The passes that run side by side. That changes only memory and time."""

    @classmethod
    def of(cls, network: Network, devices: Devices, shape: Shape, reach: Reach, served: int, *, remat: bool) -> Self:
        """Choose as many passes abreast as the devices gain from, within about the memory of an update."""
        costs = network.costs
        own = shape.shared(devices.count)
        room = max(_BYTES_TO_SPARE, costs.training_bytes(own, remat=remat))
        passes = reach.edges // reach.edges_of_a_pass

        def suits(count: int) -> bool:
            fits = costs.inference_bytes(Shape(count * own.lanes, reach.positions)) <= room
            return fits and passes % count == 0 and count * own.lanes <= 4 * costs.efficient_lanes

        return cls(shape.lanes, reach, served, max(filter(suits, range(1, passes + 1)), default=1))

    def carries(self, network: Network, devices: Devices, params: Params, own: Seam, data: Data, packed: Any) -> Seam:
        """Give the backward carries `[lane, update, ...]` from the update at a cue on, which has these `own`."""
        reach = self.reach
        cue = Cue.unpacked(packed)
        sweeps = Sweeps(functools.partial(states, network, devices), _inline)
        lanes, turns = np.divmod(np.arange(self.lanes * self.abreast, dtype=np.int32), self.abreast)
        seam = jax.tree.map(jnp.zeros_like, network.seam_shapes(len(lanes)))
        if reach.joined:
            seam = seam._replace(forward=own.forward)
        at_once = self.abreast * reach.edges_of_a_pass

        def by_lane(entering: Any) -> Any:
            return entering[:-1].swapaxes(0, 1).reshape(self.lanes, at_once, *entering.shape[2:])

        def side_by_side(first: Any) -> Any:
            edge = cue.start + (first + turns + 1) * reach.bptt
            low, high = reach.bounds(edge)
            around = cue._replace(start=edge - reach.positions, low=low, high=jnp.minimum(cue.high, high))
            windows = _Windows(network.stride, reach, data, around, jnp.asarray(lanes))
            found = sweeps.backward_carries(params, seam, windows, scanned=True)
            assert isinstance(found, Stacked)
            return jax.tree.map(by_lane, found.arrays)

        def of_all_updates(groups: Any) -> Any:
            unneeded = [(0, 0), (0, self.served - reach.edges), *[(0, 0)] * (groups.ndim - 3)]
            return jnp.pad(jax.lax.collapse(groups.swapaxes(0, 1), 1, 3), unneeded)

        groups = jax.lax.map(side_by_side, np.arange(0, reach.edges, at_once, dtype=np.int32))
        return devices.pinned(Seam((), jax.tree.map(of_all_updates, groups)))


@dataclass(frozen=True)
class _Windows(Sequence[Window]):
    """The windows of some passes, from the cue on. Their index may be traced."""

    stride: Stride
    reach: Reach
    data: Data
    cue: Cue
    lanes: jax.Array

    def __len__(self) -> int:
        return self.reach.edges_of_a_pass + 1

    def __getitem__(self, index: Any) -> Any:
        cue = self.cue._replace(start=self.cue.start + index * self.reach.positions)
        return window_ahead(self.stride, self.reach.positions, self.data, cue, self.lanes)


def _inline(fn: Any, **_: Any) -> Any:
    """Stand in for `jax.jit`, inside a program."""
    return fn
