"""A few short documents, run in memory and in a fixed set of shapes.

Each document lies whole in one lane of one window. So the result is exact, and there is no seam to settle or repair.
"""

import functools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from jaxtyping import Array

from longrnn.data.corpus import Corpus
from longrnn.data.packing import Shape, pack
from longrnn.data.windows import LaneLayout, Window, device_dtype
from longrnn.runtime.network import Network
from longrnn.runtime.sharding import Devices
from longrnn.runtime.structure import Params
from longrnn.stitch.seam import Seam
from longrnn.stitch.sweeps import Sweeps

_WINDOWS_OF_ONE_LANE = (16, 32, 64, 128, 256, 512, 1024, 2048)
_WINDOWS_OF_MANY = (256, 1024, 4096)
_USUAL_WINDOW = 1024
"""It makes a call's fixed cost small. A longer one only takes more memory, unless documents need it."""
_LEAST_POSITIONS = 1 << 16
_INDEX_BYTES = 32
"""What the host takes for a position beside its inputs and outputs."""


class Packing(NamedTuple):
    """Where the documents of a corpus lie in windows."""

    lengths: np.ndarray
    """Each document's, in positions."""
    steps: int
    """Those of all documents."""
    windows: list[tuple[Shape, LaneLayout]]
    """Their layouts count steps."""
    host_bytes: int


class Packer:
    """Packs short documents into windows, and runs those. `estimate` gives the bytes that a shape takes."""

    def __init__(
        self, network: Network, devices: Devices, sweeps: Sweeps, width: int, estimate: Callable[[Shape], int]
    ) -> None:
        self._network = network
        self._devices = devices
        self._sweeps = sweeps
        self._time_model = network.costs.time_model(devices.count, training=False)
        self._blank_seam = functools.cache(self._placed_seam)

        useful = devices.platform.useful_inference_bytes
        lanes = network.costs.efficient_lanes * devices.count
        narrow = [Shape(devices.count, window) for window in _WINDOWS_OF_ONE_LANE]
        wide = [Shape(lanes, window) for window in _WINDOWS_OF_MANY]
        self.shapes = sorted({shape for shape in (*narrow, *wide) if estimate(shape) <= useful // 2})
        """Every shape that it ever runs."""
        self._narrow = [shape for shape in narrow if shape in self.shapes]
        self.longest = network.stride.length * max((shape.window for shape in self._narrow), default=0)
        """The positions of the longest document that it takes."""
        columns = network.window_shapes(Shape(1, 1), training=False).inputs.shape[2]
        self._position_bytes = 4 * width + 8 * columns // network.stride.length + _INDEX_BYTES
        busy = network.stride.length * max(_LEAST_POSITIONS, 8 * lanes * _USUAL_WINDOW)
        self.most_positions = min(busy, useful // 8 // self._position_bytes)
        """The positions of the largest corpus that it takes."""

    def packing(self, corpus: Corpus) -> Packing | None:
        """Lay a corpus out, or give None if it is too large or has a long document."""
        if max(corpus.positions, corpus.documents) > self.most_positions:
            return None
        ((_, lengths),) = corpus.extents(corpus.documents)
        if lengths.max() > self.longest:
            return None
        steps = self._network.stride.steps(lengths)
        return Packing(lengths, int(steps.sum()), self._layouts(steps), corpus.positions * self._position_bytes)

    def run(self, params: Params, corpus: Corpus, packing: Packing) -> Iterator[tuple[np.ndarray, Array]]:
        """Start each window, and give its steps `[position, lane]`, with -1 for padding, and their outputs."""
        stride = self._network.stride
        if stride.width > 1:
            corpus = stride.view(corpus, stride.step_offsets(corpus.offsets))
        inputs: np.ndarray = corpus.inputs.read().astype(device_dtype(corpus.inputs), copy=False)
        for shape, layout in packing.windows:
            steps, starts, ends = layout.locate(0, shape.window, range(shape.lanes))
            window = Window(inputs.take(steps, axis=0), starts, ends)
            yield steps, next(self._sweeps(params, self._blank_seam(shape.lanes), [window]))

    def _layouts(self, steps: np.ndarray) -> list[tuple[Shape, LaneLayout]]:
        longest = int(steps.max())
        if not longest:
            return []
        if len(steps) == 1:
            shape = next(shape for shape in self._narrow if shape.window >= longest)
            return [(shape, LaneLayout(*shape, np.zeros(1, int), np.zeros(1, int), steps))]
        shapes = [shape for shape in self.shapes if shape.window <= max(_USUAL_WINDOW, 8 * longest)]
        return pack(np.cumsum(steps) - steps, steps, shapes, self._time_model)

    def _placed_seam(self, lanes: int) -> Seam:
        return self._devices.place(self._network.blank_seam(lanes))
