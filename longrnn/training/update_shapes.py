"""The fastest way to cut up an update that fits in a given memory, by formula."""

import math
from abc import ABC, abstractmethod

import numpy as np

from longrnn.config import Machine
from longrnn.data.order import Order
from longrnn.data.packing import Shape, choose_shapes, packed_cost, spread
from longrnn.hardware.platforms import Footprint
from longrnn.runtime.budget import tree_bytes
from longrnn.runtime.network import Network
from longrnn.training.truncated import extent_of
from longrnn.training.updates import Place, UpdateShape

_SHORTEST_WINDOW = 16
_SAMPLED_UPDATES = 16
_LONG_DOCUMENT = 2000
_RAGGED_SLOWDOWN = 1.05
"""A split that does not divide the batch doubles what is compiled."""
_NEARLY_FULL = 0.75
"""A batch that the data fills so far is run with its padding, in shapes that other runs have compiled already."""
_NEARLY_FREE = 1.5
_MANY_LANES = 64
"""A larger batch is worth suggesting only if it has at least so many lanes, for at most that many times the time."""


class Splits(ABC):
    """The ways to cut up a task's update that --window and --remat allow, with formulas for their memory and time."""

    candidates: list[UpdateShape]
    code_bytes = 0
    """What the compiled programs may take beyond a tagger's. It is generous, so it shapes advice and no refusal."""
    uneven = False
    """Whether some updates may take far longer than the typical one."""

    def __init__(self, machine: Machine, place: Place) -> None:
        self._remats = {"auto": (False, True), "on": (True,), "off": (False,)}[machine.remat]
        self._place = place
        self._devices = place.devices
        self.warnings: list[str] = []

    @abstractmethod
    def footprint(self, split: UpdateShape) -> Footprint:
        """Estimate what its largest part takes on each device and on the host."""

    @abstractmethod
    def seconds(self, split: UpdateShape, matrix_rate: float) -> float:
        """Estimate the time of a typical update."""

    def carry_bytes(self, split: UpdateShape) -> int:
        """Give what one update leaves for the next."""
        return 0

    def allows(self, split: UpdateShape) -> bool:
        """Say whether a stored run's split may be kept."""
        return split in self.candidates

    def estimate(self, split: UpdateShape) -> int:
        """Give the part of its footprint that counts against --memory."""
        return self._devices.charged(self.footprint(split))

    def fastest(self, room: float) -> UpdateShape:
        """Give the fastest split that fits or, if none does, the smallest."""
        fitting = self._combined([split for split in self.candidates if self.estimate(split) <= room])
        if not fitting:
            return min(self.candidates, key=self.estimate)
        return min(fitting, key=lambda split: self.seconds(split, self._devices.platform.usual_rate))

    def _combined(self, fitting: list[UpdateShape]) -> list[UpdateShape]:
        return fitting


class _WindowSplits(Splits):
    """Splits into lanes and windows. Lengths are in steps of the network's stride."""

    def __init__(self, network: Network, order: Order, machine: Machine, place: Place) -> None:
        super().__init__(machine, place)
        self._network = network
        self._costs = network.costs
        self._batches = order.batches
        self._window = machine.window and int(network.stride.steps(machine.window))
        self._time = network.costs.time_model(place.devices.count, training=True)
        self._own = len(place.lanes(order.batches.batch_size))

    def footprint(self, split: UpdateShape) -> Footprint:
        own = (shape.shared(self._devices.count) for shape in split.shapes)
        on_device = max(self._costs.training_bytes(shape, remat=split.remat) for shape in own)
        return Footprint(on_device, max(map(self._costs.host_bytes, split.shapes)))

    def _seconds_per_position(self, split: UpdateShape, matrix_rate: float) -> float:
        return (self._costs.remat_slowdown if split.remat else 1) * self._costs.seconds_per_position(matrix_rate)

    def _each(self, lanes: set[int], windows: set[int], longest: int, extent: Shape | None) -> list[UpdateShape]:
        """Give a split for each count of lanes on a device with each window, or with that of --window."""
        if self._window:
            windows = {min(self._window, longest)}
        shapes = sorted(Shape(count * self._devices.count, size) for count in lanes for size in windows)
        return [UpdateShape([shape], remat, extent) for remat in self._remats for shape in shapes]


class TruncatedSplits(_WindowSplits):
    """The shapes that cut a truncated update into nearly equal parts."""

    def __init__(self, network: Network, order: Order, machine: Machine, place: Place) -> None:
        super().__init__(network, order, machine, place)
        whole = extent_of(order.batches, None)
        filled = order.filled()
        self.candidates = self._within(filled if math.prod(filled) < _NEARLY_FULL * math.prod(whole) else None)
        slowest = _NEARLY_FREE * self._time.cost(Shape(self._own, whole.window), 1)
        counts = ladder(1, self._costs.efficient_lanes * place.devices.count)
        lanes = max((n for n in counts if self._time.cost(Shape(n, whole.window), 1) <= slowest), default=0)
        if lanes >= max(_MANY_LANES, 4 * self._own):
            self.warnings.append(
                f"--batch-size {whole.lanes} leaves the device mostly idle. By estimate, --batch-size "
                f"{lanes * place.cluster.count} takes at most {_NEARLY_FREE:g} times as long a step, but learns "
                "differently."
            )

    def seconds(self, split: UpdateShape, matrix_rate: float) -> float:
        (shape,) = split.shapes
        lanes, length = self._share(split.extent)
        cost = math.ceil(lanes / shape.lanes) * self._time.cost(shape, math.ceil(length / shape.window))
        if lanes % shape.lanes or length % shape.window:
            cost *= _RAGGED_SLOWDOWN
        return cost * self._seconds_per_position(split, matrix_rate)

    def carry_bytes(self, split: UpdateShape) -> int:
        lanes = extent_of(self._batches, split.extent).lanes
        return tree_bytes(self._network.seam_shapes(lanes)) * (self._batches.lookahead + 2)

    def allows(self, split: UpdateShape) -> bool:
        return split in self._within(split.extent)  # which may include padding that a new run would leave out

    def _within(self, extent: Shape | None) -> list[UpdateShape]:
        lanes, length = self._share(extent)
        each = lanes // self._devices.count
        lane_counts = {-(-each // parts) for parts in ladder(1, each)}
        windows = {-(-length // parts) for parts in ladder(1, max(1, length // _SHORTEST_WINDOW))}
        return self._each(lane_counts, windows, length, extent)

    def _share(self, extent: Shape | None) -> Shape:
        """Give this process's lanes of an update, and the positions of each."""
        lanes, length = extent_of(self._batches, extent)
        return Shape(len(self._place.lanes(lanes)), length)


class DocumentSplits(_WindowSplits):
    """The few shapes that pack a sample of the updates of whole documents fastest."""

    def __init__(self, network: Network, order: Order, machine: Machine, place: Place, longest: int) -> None:
        super().__init__(network, order, machine, place)
        self.uneven = longest > _LONG_DOCUMENT
        steps = range(min(_SAMPLED_UPDATES, order.steps_per_epoch))
        layouts = (spread(*order.documents(step), order.batches.batch_size) for step in steps)
        self._samples = [layout.lengths[:: place.cluster.count] for layout in layouts]
        if longest > max(lengths.max() for lengths in self._samples):
            self._samples.append(np.array([longest]))
        most = max(longest, max(int(lengths.sum()) for lengths in self._samples))
        windows = ladder(min(_SHORTEST_WINDOW, longest), most) | {longest}
        self.candidates = self._each(ladder(1, self._own // place.devices.count), windows, longest, None)

    def seconds(self, split: UpdateShape, matrix_rate: float) -> float:
        cost = packed_cost(self._samples, split.shapes, self._time) / len(self._samples)
        return cost * self._seconds_per_position(split, matrix_rate)

    def allows(self, split: UpdateShape) -> bool:
        return all(UpdateShape([shape], split.remat) in self.candidates for shape in split.shapes)

    def _combined(self, fitting: list[UpdateShape]) -> list[UpdateShape]:
        shapes = {remat: [split.shapes[0] for split in fitting if split.remat == remat] for remat in self._remats}
        return [UpdateShape(choose_shapes(self._samples, own, self._time), on) for on, own in shapes.items() if own]


def ladder(least: int, most: int) -> set[int]:
    """Give the bounds, and the numbers between them in 1, 2, 3, 4, 6, 8, 12, ..."""
    return {least, most} | {n for power in range(63) for n in (1 << power, 3 << power) if least <= n <= most}
