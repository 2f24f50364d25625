"""The fastest shapes for running a network over given documents in a given memory, by formula."""

import math
from collections.abc import Callable
from typing import NamedTuple, TypeVar

import numpy as np

from longrnn.data.packing import Shape, TimeModel
from longrnn.stitch.parallel import Cuts

T = TypeVar("T")

SHORTEST_WINDOW = 64
BLOCK = 256
"""The positions that a repair redoes at a time."""
_LEAST_BLOCKS = 12
_BLOCKS_A_CUT = 16
_ROUNDS = 10
"""What repairs usually come to, with trained models."""


class Loads(NamedTuple):
    """The positions, and the longest document's, of each group of documents."""

    positions: np.ndarray
    longest: np.ndarray


class Scheduler(NamedTuple):
    pace: TimeModel
    lanes: int
    """As many as make one device efficient."""
    devices: int = 1

    def sweeps(self, loads: Loads, fits: Callable[[Shape], bool], window: int | None) -> Shape:
        """For plain sweeps, where lanes hold whole documents. If nothing fits, the smallest."""
        most = max(SHORTEST_WINDOW, int(loads.positions.max(initial=0)))
        windows = sorted({_rounded(n, 2) for n in np.geomspace(SHORTEST_WINDOW, most, 80).tolist()})
        windows = [min(window, windows[-1])] if window else windows
        counts = {min(1 << power, self.lanes) for power in range(self.lanes.bit_length() + 1)}
        shapes = filter(fits, (Shape(count * self.devices, size) for count in sorted(counts) for size in windows))
        costs = {shape: self.sweeps_cost(loads, shape) for shape in shapes}
        return _thriftiest(costs, math.prod) or Shape(self.devices, windows[0])

    def cuts(self, loads: Loads, fits: Callable[[Shape], bool], window: int | None, sweeps: Shape) -> Cuts | None:
        """For parallel tagging; or None if sweeps are faster, as they are for little work or with little memory."""
        most = int(loads.positions.max(initial=1))
        block = min(BLOCK, window or BLOCK)
        if most <= _LEAST_BLOCKS * block:
            return None
        options = []
        for lanes in {(self.lanes >> n) * self.devices for n in range(self.lanes.bit_length())}:
            if window:
                sizes = {min(window // block, _rounded(most / lanes / block, 4))}
            else:
                sizes = {_rounded(most / lanes / block / calls, 5) for calls in np.geomspace(1, most, 200).round()}
            options += [Cuts(Shape(lanes, size * block), Shape(min(2, size) * lanes, block)) for size in sizes]
        costs = {cuts: self._costs(loads, cuts) for cuts in sorted(options) if fits(cuts.first)}
        best = _thriftiest({cuts: sum(cost) for cuts, cost in costs.items()}, lambda cuts: math.prod(cuts.first))
        if best is None or sum(costs[best]) >= self.sweeps_cost(loads, sweeps):
            return None
        return best if costs[best][1] < self.most_calls(loads, best, sweeps) * self.pace.cost(best.repair, 1) else None

    def most_calls(self, loads: Loads, cuts: Cuts, sweeps: Shape) -> float:
        """How many repairs to try, such that giving up after them at most doubles the time of plain sweeps."""
        first = self._costs(loads, cuts)[0]
        return max(0.75 * first, 0.65 * self.sweeps_cost(loads, sweeps) - first) / self.pace.cost(cuts.repair, 1)

    def sweeps_cost(self, loads: Loads, shape: Shape) -> float:
        # Documents cannot be shared out quite evenly.
        even = loads.positions / shape.lanes + (shape.lanes > 1) * loads.longest / 4
        windows = np.ceil(np.maximum(loads.longest, even) / shape.window)
        return float(np.sum(self.pace.cost(shape, windows)))

    def _costs(self, loads: Loads, cuts: Cuts) -> tuple[float, float]:
        """Of the first pass, and of the usual repairs, which end at a document's edge at the latest."""
        windows = np.ceil(loads.positions / cuts.first.window)
        reach = np.minimum(BLOCK / cuts.repair.window, (loads.longest / cuts.repair.window + 2) / _BLOCKS_A_CUT)
        repairs = reach * (windows * _BLOCKS_A_CUT / cuts.repair.lanes + _ROUNDS / 2)
        first = np.ceil(windows / cuts.first.lanes).sum() * self.pace.cost(cuts.first, 1)
        return float(first), float(repairs.sum() * self.pace.cost(cuts.repair, 1))


def _thriftiest(costs: dict[T, float], size: Callable[[T], int]) -> T | None:
    """The smallest of those that are about as fast as any."""
    least = min(costs.values(), default=0)
    return min((option for option, cost in costs.items() if cost <= 1.01 * least), key=size, default=None)


def _rounded(number: float, bits: int) -> int:
    """Up to a whole number of so many significant bits, so that similar inputs share their compiled programs."""
    unit = 1 << max(0, math.ceil(number).bit_length() - bits)
    return math.ceil(number / unit) * unit
