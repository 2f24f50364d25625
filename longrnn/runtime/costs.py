"""Formulas for what a network takes in memory and time. They rank shapes, and XLA verifies the winner.

They know a network by the layers that it runs through its context, so a user's own may take more than they say. What
depends on the device and the kernel comes from the back end. The constants here were fitted to the plans and step times
of taggers of 16 to 1,024 units, on x86-64 machines with two cores.
"""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import jax
from flax import nnx

from longrnn.arrays import Tree
from longrnn.data.packing import Shape, TimeModel
from longrnn.kernels.backend import Workload
from longrnn.kernels.portable import Backend
from longrnn.nn.context import LayerCall, Sizes
from longrnn.nn.layer import Layer
from longrnn.nn.stack import Stack

_FLOATS_OF_A_SYMBOL = 4
_LAYER_FLOATS = 8
_LAYER_FLOATS_IN_REMAT = 6
"""What each output of a `Layer` takes, with its share of the block around it."""
_LAYER_REMAT = 1.3
_WINDOW_BYTES = 100
_COLUMN_BYTES = 60
"""What the host takes for a position, and for each of its input columns, while it reads a window."""


class Profile(NamedTuple):
    """A network, as far as its costs depend on it. Widths are in floats for each position, or step of a stride."""

    workload: Workload
    width: int
    """The outputs of a recurrent layer, in all its directions."""
    embedded: int
    """The inputs of the first layer, and the inputs and outputs of any that is not recurrent."""
    columns: int
    classes: int
    loss_floats: int = 0
    """What the loss takes beyond a few copies of the scores."""
    layer_widths: tuple[int, ...] = ()
    """The outputs of each `Layer`."""
    is_sequential: bool = True
    """Whether its products wait for the position before, so that a few lanes leave the device idle."""


def profile_of(
    calls: Sequence[LayerCall], shapes: Mapping[str, jax.ShapeDtypeStruct], sizes: Sizes, columns: int
) -> Profile:
    """The profile of a network that made these calls of `Context.run`, and has weights of these shapes."""
    stacks = [call.layer for call in calls if isinstance(call.layer, Stack)]
    directed = [call for call in calls if isinstance(call.layer, Layer)]
    others = [call for call in calls if not isinstance(call.layer, Stack | Layer)]
    reversed_layers = sum(call.reverse for call in directed)
    width = max((stack.out_features for stack in stacks), default=1)
    directions = 2 if reversed_layers or any(stack.backward for stack in stacks) else 1
    embedded = stacks[0].widths[0] if stacks else 0
    embedded += sum(2 * call.outputs.shape[-1] for call in others)
    recurrent = sum(array.size for array in jax.tree.leaves(nnx.state(stacks)) if array.ndim > 1)
    matrices = sum(array.size for array in shapes.values() if array.ndim > 1)
    embeddings = sum(array.size for array in shapes.values() if array.ndim == 2 and len(array) == sizes.ids)
    flops = 2 * max(matrices - embeddings, recurrent + width * sizes.classes)  # a tied head multiplies by an embedding
    layers = max(1, sum(len(stack.forward) for stack in stacks) + reversed_layers)
    widths = tuple(math.prod(call.outputs.shape[2:]) for call in directed)
    workload = Workload(max(1, width // directions), layers, directions, flops, layer_units=sum(widths))
    is_sequential = bool(stacks) or not directed
    return Profile(workload, width, embedded, columns, sizes.classes, 0, widths, is_sequential)


def with_stride(profile: Profile, stride: int, states: Tree, sample: Shape, row: int) -> Profile:
    """The profile of a step, whose positions each have a front and scores. `states` are the last layer's inputs.

    The front is taken to be a filter over the step's `row` of positions, as wide as those states.
    """
    floats = sum(array.size for array in jax.tree.leaves(states)) // math.prod(sample)
    flops = profile.workload.flops + 2 * floats * (_FLOATS_OF_A_SYMBOL * row + profile.classes)
    return profile._replace(
        workload=profile.workload._replace(flops=flops),
        embedded=profile.embedded + 2 * floats + _FLOATS_OF_A_SYMBOL * profile.columns,
        classes=stride * profile.classes,
    )


def remat_block(window: int) -> int:
    """The positions to recompute at a time: about the window's square root, which keeps the least.

    It is a divisor if one is near, which saves compiling a remainder.
    """
    root = math.isqrt(window - 1) + 1
    return next((block for block in reversed(range(root, 2 * root)) if window % block == 0), root)


class Costs:
    """The memory and time of a network with an output at each position, on one device."""

    def __init__(self, profile: Profile, backend: Backend) -> None:
        self._profile = profile
        self._layers = profile.workload.layers
        self._both_ways = profile.workload.directions == 2
        self._weight_bytes = 2 * profile.workload.flops
        self._kernel = backend.costs(profile.workload)
        if not profile.is_sequential:
            self._kernel = self._kernel._replace(idle_lanes=0, training_idle_lanes=0, remat_slowdown=_LAYER_REMAT)
        self.efficient_lanes = self._kernel.efficient_lanes
        self.remat_slowdown = self._kernel.remat_slowdown

    def seconds_per_position(self, matrix_rate: float) -> float:
        """Training's time, roughly, on a device that does `matrix_rate` operations a second in a large product."""
        return self._profile.workload.training_flops / (matrix_rate * self._kernel.efficiency)

    def time_model(self, devices: int, *, training: bool) -> TimeModel:
        """The model of time for windows that are shared out among `devices`."""
        both_ways = 1 + (0.7 if training else 0.4) * self._layers
        forward_only = 1.35 if training else 1
        call = self._kernel.training_call if training else self._kernel.inference_call
        idle_lanes = self._kernel.training_idle_lanes if training else self._kernel.idle_lanes
        return TimeModel(
            idle_lanes=idle_lanes * devices,
            call=call * devices,
            stitching=both_ways if self._both_ways else forward_only,
        )

    def inference_bytes(self, shape: Shape) -> int:
        """What a window takes on the device without a gradient."""
        _, width, embedded, columns, classes, _, layer_widths, _ = self._profile
        folded = columns == 1  # into the first layer's weights
        floats = self._kernel.inference_floats * width + (0 if folded else embedded) + width // 16 + 2 * classes
        floats += _LAYER_FLOATS * max(layer_widths, default=0)
        return self._weight_bytes + 4 * shape.lanes * shape.window * floats

    def training_bytes(self, shape: Shape, *, remat: bool) -> int:
        """What a window's gradient takes. The weights count thrice: laid out for each recurrence, and as a gradient."""
        return 3 * self._weight_bytes + self._activation_bytes(shape, remat)

    def host_bytes(self, shape: Shape, width: int = 0) -> int:
        """Windows being read, and those on their way to the device and back, with outputs of `width` floats."""
        return shape.lanes * shape.window * (_WINDOW_BYTES + _COLUMN_BYTES * self._profile.columns + 8 * width)

    def _activation_bytes(self, shape: Shape, remat: bool) -> int:
        _, width, embedded, _, classes, loss_floats, layer_widths, _ = self._profile
        per_unit = self._kernel.kept_floats * self._layers + self._kernel.passing_floats
        floats = per_unit * width + 2 * embedded + 3 * classes + loss_floats + _LAYER_FLOATS * sum(layer_widths)
        if not remat:
            return 4 * shape.lanes * shape.window * floats
        block = remat_block(shape.window)
        outputs = (
            (self._layers + 3) * width + 2 * embedded + _LAYER_FLOATS_IN_REMAT * sum(layer_widths)
            if self._both_ways
            else 0
        )
        seams = 2 * self._layers * width // block + 1
        return 4 * shape.lanes * (block * floats + shape.window * (outputs + seams))
