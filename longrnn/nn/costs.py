"""Formulas for what a network takes in memory and time. They rank shapes, and XLA verifies the winner."""

import math
from typing import Any

from longrnn.config import Architecture
from longrnn.data.buckets import Bucket
from longrnn.data.packing import Pace, Shape
from longrnn.device import on_cpu
from longrnn.kernels.native import thread_count
from longrnn.nn.tagger import Sizes

REMAT_SLOWDOWN = 1.35


def remat_block(window: int) -> int:
    """About the square root, which keeps the least, and a divisor if one is near, which saves compiling a remainder."""
    root = math.isqrt(window - 1) + 1
    return next((block for block in reversed(range(root, 2 * root)) if window % block == 0), root)


class Costs:
    def __init__(self, architecture: Architecture, sizes: Sizes, *, native: bool) -> None:
        a = self._architecture = architecture
        self._classes, self._native = sizes.classes, native and a.cell == "lstm"
        self._width = a.hidden_size * (2 if a.bidirectional else 1)
        self._embedded, self._columns = sizes.features or a.embed_size * a.ngrams, sizes.features or a.ngrams
        self._weight_bytes = 2 * self.flops

    @property
    def flops(self) -> int:
        """Of one position's forward pass."""
        a = self._architecture
        inputs = self._embedded + (a.layers - 1) * self._width + a.layers * a.hidden_size
        return 2 * self._width * ((3 if a.cell == "gru" else 4) * inputs + self._classes)

    @property
    def efficient_lanes(self) -> int:
        """With fewer, the device waits for weights or between steps. With more, windows are only shorter."""
        if not on_cpu():
            return 1024
        each = 3 if self._native and self._architecture.hidden_size <= 128 else 8
        return each * max(1, thread_count() // (2 if self._native and self._architecture.bidirectional else 1))

    def seconds_per_position(self, matrix_rate: float) -> float:
        """Of training, roughly, on a device that does `matrix_rate` operations a second in a large product."""
        return (3.5 * self.flops + 1500 * self._width) / (matrix_rate * (1 if self._native else 0.4))

    def pace(self, devices: int, *, training: bool) -> Pace:
        a = self._architecture
        both_ways = 1 + 0.7 * a.layers if training else 1 + 0.4 * a.layers
        stitching = both_ways if a.bidirectional else (1.35 if training else 1)
        if not on_cpu():
            return Pace(idle_lanes=256 * devices, call=256 * devices, stitching=stitching)
        call = 4e7 / (self.flops * (3 if training else 1) + 1e5)
        return Pace(
            idle_lanes=(0.25 if a.bidirectional and self._native else 0.7) * thread_count(),
            call=call,
            stitching=stitching,
        )

    def inference_bytes(self, shape: Shape) -> int:
        a = self._architecture
        floats = (min(2, a.layers) if self._native else 7) * self._width + self._embedded * (self._columns > 1)
        return self._weight_bytes + 4 * shape.lanes * shape.window * (floats + self._width // 16 + 2 * self._classes)

    def training_bytes(self, shape: Shape, *, remat: bool) -> int:
        """The weights count thrice: laid out for each recurrence, and as a gradient."""
        return 3 * self._weight_bytes + self._activation_bytes(shape, remat)

    def _activation_bytes(self, shape: Shape, remat: bool) -> int:
        a = self._architecture
        kept, passing = (7, 2) if self._native else (8, 7)
        floats = (kept * a.layers + passing) * self._width + 2 * self._embedded + 3 * self._classes
        if not remat:
            return 4 * shape.lanes * shape.window * floats
        block = remat_block(shape.window)
        outputs = (a.layers + 3) * self._width + 2 * self._embedded if a.bidirectional else 0
        return 4 * shape.lanes * (block * floats + shape.window * (outputs + 2 * a.layers * self._width // block + 1))

    def host_bytes(self, shape: Shape, width: int = 0) -> int:
        """Windows being read, and those on their way to the device and back, with outputs of `width` floats."""
        return shape.lanes * shape.window * (100 + 60 * self._columns + 8 * width)


class PairCosts:
    def __init__(self, architecture: Architecture, sizes: Sizes, shapes: dict[str, Any], *, native: bool) -> None:
        def weights(*prefixes: str) -> int:
            return sum(array.size for name, array in shapes.items() if name.startswith(prefixes))

        a = self._architecture = architecture
        self._classes, self._native, self._all = sizes.classes, native, weights("")
        head = sizes.classes * (a.embed_size if a.tie_embeddings else a.hidden_size)
        self._weights = weights("encoder", "keys"), weights("decoder") + head
        self._least = 2 * self._all + head
        """With few lanes it is the weights that count: laid out, as a gradient, and the head's packed."""

    def seconds(self, shape: Bucket, matrix_rate: float) -> float:
        """Of training on one batch, roughly. Each step waits for its weights as if it had two more lanes."""
        flops = 8 * (shape.source * self._weights[0] + shape.target * self._weights[1])
        return (shape.lanes + 2) * flops / (matrix_rate * (0.7 if self._native else 0.3))

    def training_bytes(self, shape: Bucket, *, remat: bool) -> int:
        a, kept = self._architecture, 7 if self._native else 10
        layer = shape.source * a.hidden_size * (kept * (1 + a.bidirectional) + 4)
        layer += shape.target * (a.hidden_size * (kept + 7) + 3 * shape.source)
        outputs = (shape.source + shape.target) * a.hidden_size * (a.layers + 3)
        logits = 3 * self._classes * (remat_block(shape.target) if remat else shape.target)
        activations = shape.lanes * (layer * (1 if remat else a.layers) + outputs + logits)
        return 4 * max(self._all + activations, self._least + activations // 8)
