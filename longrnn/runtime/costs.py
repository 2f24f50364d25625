"""Formulas for what a network takes in memory and time. They rank shapes, and XLA verifies the winner.

What depends on the device and the kernel comes from the back end. The constants here were fitted to the plans and step
times of taggers and translators of 16 to 1,024 units, on x86-64 machines with two cores.
"""

import math

from longrnn.config import Architecture
from longrnn.data.packing import Shape, TimeModel
from longrnn.kernels.backend import Backend, Workload
from longrnn.nn.tagger import Sizes


def remat_block(window: int) -> int:
    """The positions to recompute at a time: about the window's square root, which keeps the least.

    It is a divisor if one is near, which saves compiling a remainder.
    """
    root = math.isqrt(window - 1) + 1
    return next((block for block in reversed(range(root, 2 * root)) if window % block == 0), root)


class Costs:
    """The memory and time of a tagger or a language model on one device."""

    def __init__(self, architecture: Architecture, sizes: Sizes, backend: Backend) -> None:
        a = self._architecture = architecture
        directions = 2 if a.bidirectional else 1
        self._classes = sizes.classes
        self._width = a.hidden_size * directions
        self._embedded = sizes.features or a.embed_size * a.ngrams
        self._columns = sizes.features or a.ngrams
        self._weight_bytes = 2 * self.flops
        self._kernel = backend.costs(Workload(a.hidden_size, a.layers, directions, self.flops))
        self.efficient_lanes = self._kernel.efficient_lanes
        self.remat_slowdown = self._kernel.remat_slowdown

    @property
    def flops(self) -> int:
        """The operations of one position's forward pass."""
        a = self._architecture
        inputs = self._embedded + (a.layers - 1) * self._width + a.layers * a.hidden_size
        return 2 * self._width * ((3 if a.cell == "gru" else 4) * inputs + self._classes)

    def seconds_per_position(self, matrix_rate: float) -> float:
        """Training's time, roughly, on a device that does `matrix_rate` operations a second in a large product."""
        return (3.5 * self.flops + 1500 * self._width) / (matrix_rate * self._kernel.efficiency)

    def pace(self, devices: int, *, training: bool) -> TimeModel:
        """The model of time for windows that are shared out among `devices`."""
        a = self._architecture
        both_ways = 1 + 0.7 * a.layers if training else 1 + 0.4 * a.layers
        forward_only = 1.35 if training else 1
        call = self._kernel.training_call if training else self._kernel.inference_call
        return TimeModel(
            idle_lanes=self._kernel.idle_lanes * devices,
            call=call * devices,
            stitching=both_ways if a.bidirectional else forward_only,
        )

    def inference_bytes(self, shape: Shape) -> int:
        floats = self._kernel.inference_floats * self._width + self._embedded * (self._columns > 1)
        return self._weight_bytes + 4 * shape.lanes * shape.window * (floats + self._width // 16 + 2 * self._classes)

    def training_bytes(self, shape: Shape, *, remat: bool) -> int:
        """The weights count thrice: laid out for each recurrence, and as a gradient."""
        return 3 * self._weight_bytes + self._activation_bytes(shape, remat)

    def _activation_bytes(self, shape: Shape, remat: bool) -> int:
        a = self._architecture
        per_unit = self._kernel.kept_floats * a.layers + self._kernel.passing_floats
        floats = per_unit * self._width + 2 * self._embedded + 3 * self._classes
        if not remat:
            return 4 * shape.lanes * shape.window * floats
        block = remat_block(shape.window)
        outputs = (a.layers + 3) * self._width + 2 * self._embedded if a.bidirectional else 0
        return 4 * shape.lanes * (block * floats + shape.window * (outputs + 2 * a.layers * self._width // block + 1))

    def host_bytes(self, shape: Shape, width: int = 0) -> int:
        """Windows being read, and those on their way to the device and back, with outputs of `width` floats."""
        return shape.lanes * shape.window * (100 + 60 * self._columns + 8 * width)
