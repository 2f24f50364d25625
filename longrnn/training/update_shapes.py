"""The fastest way to cut up an update that fits in a given memory, by formula."""

import math

import numpy as np

from longrnn.config import Config
from longrnn.data.lanes import Lanes, filled
from longrnn.data.packing import Shape, choose_shapes, packed_cost
from longrnn.hardware.platforms import Footprint
from longrnn.runtime.costs import Costs
from longrnn.training.updates import Place, UpdateShape

REMATS = {"auto": (False, True), "on": (True,), "off": (False,)}

_SHORTEST_WINDOW = 16
_SAMPLED_UPDATES = 16
_RAGGED_SLOWDOWN = 1.05
"""A split that does not divide the batch doubles what is compiled."""
_NEARLY_FULL = 0.75
"""A batch that the data fills so far is run with its padding, in shapes that other runs have compiled already."""
_NEARLY_FREE = 1.5
_MANY_LANES = 64
"""A larger batch is worth suggesting only if it has at least so many lanes, for at most that many times the time."""


class UpdateShapes:
    def __init__(self, costs: Costs, config: Config, lanes: Lanes, longest: int, place: Place) -> None:
        self._costs = costs
        self._batches = config.batches
        self._place = place
        self._devices = place.devices
        self._window = config.machine.window
        self._time = costs.time_model(place.devices.count, training=True)
        self._own = len(place.lanes(config.batches.batch_size))
        self._processes = place.cluster.count
        self._remats = REMATS[config.machine.remat]
        bptt = config.batches.bptt
        self._extent = None
        if isinstance(bptt, int):
            self._samples = []
            if math.prod(filled(lanes)) < _NEARLY_FULL * config.batches.batch_size * bptt:
                self._extent = filled(lanes)
            self._shapes = self._truncated_shapes(self._extent)
        else:
            steps = range(min(_SAMPLED_UPDATES, lanes.steps_per_epoch))
            self._samples = [lanes.batch(step).tile.lengths[:: place.cluster.count] for step in steps]
            if longest > max(lengths.max() for lengths in self._samples):
                self._samples.append(np.array([longest]))
            most = max(longest, max(int(lengths.sum()) for lengths in self._samples))
            windows = ladder(min(_SHORTEST_WINDOW, longest), most) | {longest}
            self._shapes = self._combined(ladder(1, self._own // place.devices.count), windows, longest)

    def _truncated_shapes(self, extent: Shape | None) -> list[Shape]:
        """The shapes that cut a truncated update into nearly equal parts."""
        lanes, length = self._share(extent)
        each = lanes // self._devices.count
        lane_counts = {-(-each // parts) for parts in ladder(1, each)}
        windows = {-(-length // parts) for parts in ladder(1, max(1, length // _SHORTEST_WINDOW))}
        return self._combined(lane_counts, windows, length)

    def _combined(self, lane_counts: set[int], windows: set[int], longest: int) -> list[Shape]:
        """Each count of lanes on a device with each window, or with that of --window."""
        if self._window:
            windows = {min(self._window, longest)}
        return sorted(Shape(count * self._devices.count, size) for count in lane_counts for size in windows)

    def _share(self, extent: Shape | None) -> Shape:
        """This process's lanes of a truncated update, and the positions of each."""
        assert isinstance(self._batches.bptt, int)
        lanes, length = extent or Shape(self._batches.batch_size, self._batches.bptt)
        return Shape(len(self._place.lanes(lanes)), length)

    def estimate(self, split: UpdateShape) -> int:
        """The bytes that its largest window takes."""
        return self._devices.charged(self.footprint(split))

    def footprint(self, split: UpdateShape) -> Footprint:
        own = (shape.shared(self._devices.count) for shape in split.shapes)
        on_device = max(self._costs.training_bytes(shape, remat=split.remat) for shape in own)
        return Footprint(on_device, max(map(self._costs.host_bytes, split.shapes)))

    def warnings(self) -> list[str]:
        bptt = self._batches.bptt
        if not isinstance(bptt, int):
            return []
        slowest = _NEARLY_FREE * self._time.cost(Shape(self._own, bptt), 1)
        most = self._costs.efficient_lanes * self._devices.count
        cheap = [lanes for lanes in ladder(1, most) if self._time.cost(Shape(lanes, bptt), 1) <= slowest]
        lanes = max(cheap, default=0)
        if lanes < max(_MANY_LANES, 4 * self._own):
            return []
        return [
            f"--batch-size {self._batches.batch_size} leaves the device mostly idle. By estimate, --batch-size "
            f"{lanes * self._processes} takes at most {_NEARLY_FREE:g} times as long a step, but learns differently."
        ]

    def seconds(self, split: UpdateShape, matrix_rate: float) -> float:
        return self.cost(split) * self._costs.seconds_per_position(matrix_rate)

    def allows(self, split: UpdateShape) -> bool:
        """Whether it agrees with --window and --remat. A stored run's split may include the padding."""
        shapes = self._shapes if self._samples else self._truncated_shapes(split.extent)
        return split.remat in self._remats and set(split.shapes) <= set(shapes)

    def smallest(self) -> UpdateShape:
        splits = (UpdateShape([shape], remat, self._extent) for shape in self._shapes for remat in self._remats)
        return min(splits, key=self.estimate)

    def fastest(self, room: float) -> UpdateShape | None:
        splits = []
        for remat in self._remats:
            fitting = [shape for shape in self._shapes if self.estimate(UpdateShape([shape], remat)) <= room]
            if self._samples and fitting:
                splits.append(UpdateShape(choose_shapes(self._samples, fitting, self._time), remat))
            else:
                splits += [UpdateShape([shape], remat, self._extent) for shape in fitting]
        return min(splits, key=self.cost, default=None)

    def cost(self, split: UpdateShape) -> float:
        """Of a typical update, in units of one position in a full batch."""
        slowdown = self._costs.remat_slowdown if split.remat else 1
        if not isinstance(self._batches.bptt, int):
            return slowdown * packed_cost(self._samples, split.shapes, self._time) / len(self._samples)
        (shape,) = split.shapes
        lanes, length = self._share(split.extent)
        if lanes % shape.lanes or length % shape.window:
            slowdown *= _RAGGED_SLOWDOWN
        return slowdown * math.ceil(lanes / shape.lanes) * self._time.cost(shape, math.ceil(length / shape.window))


def ladder(least: int, most: int) -> set[int]:
    """The bounds, and the numbers between them in 1, 2, 3, 4, 6, 8, 12, ..."""
    return {least, most} | {n for power in range(63) for n in (1 << power, 3 << power) if least <= n <= most}
