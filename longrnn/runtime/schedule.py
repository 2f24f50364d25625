"""The fastest shapes for running a network over given documents in a given memory, by formula.

All candidates are weighed at once, as a `Shape` whose fields are arrays.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np

from longrnn.data.packing import Shape, TimeModel
from longrnn.stitch.parallel import Cuts

SHORTEST_WINDOW = 64
BLOCK = 256
"""The positions that a repair redoes at a time."""
_LEAST_BLOCKS = 12
_BLOCKS_A_CUT = 16
_ROUNDS = 5
_LAST_ROUNDS = 20
"""What repairs usually come to, with trained models: the rounds that fill their lanes only in part, and those that a
page of many windows ends with, when a few cuts are left."""
_MOST_GROUPS = 32
_AS_FAST = 1.01
_WORTH_A_PROGRAM = 1.02

_Shapes = Any
"""A `Shape` whose fields are arrays, which its own annotations do not allow for."""
Fits = Callable[[Shape], np.ndarray | bool]
"""Tells which shapes fit in the memory."""
PageRoom = Callable[[Shape, int], np.ndarray]
"""Gives the most positions of a page that fit beside each shape, for blocks of a size."""


class Loads(NamedTuple):
    """The positions, and the longest document's, of each group of documents."""

    positions: np.ndarray
    longest: np.ndarray

    def sample(self) -> Self:
        """Give a few groups of all sizes, the largest among them, as columns `[group, 1]`."""
        order = np.argsort(-self.positions)[:: -(-len(self.positions) // _MOST_GROUPS) or 1]
        return type(self)(self.positions[order, None], self.longest[order, None])


class Scheduler(NamedTuple):
    pace: TimeModel
    lanes: int
    """As many as make one device efficient."""
    devices: int = 1

    def sweeps(self, loads: Loads, fits: Fits, window: int | None) -> Shape:
        """For plain sweeps, where lanes hold whole documents. If nothing fits, the smallest."""
        most = max(SHORTEST_WINDOW, int(loads.positions.max(initial=0)))
        windows = np.unique(rounded(np.geomspace(SHORTEST_WINDOW, most, 80), 2))
        windows = np.minimum(window, windows[-1:]) if window else windows
        counts = np.minimum(1 << np.arange(self.lanes.bit_length() + 1), self.lanes)
        shapes = _shapes((self.devices * counts).repeat(len(windows)), np.tile(windows, len(counts)))
        best = _thriftiest(shapes, np.where(fits(shapes), self.sweeps_cost(loads, shapes), np.inf))
        return Shape(self.devices, int(windows[0])) if best is None else _one_of(shapes, best)

    def cuts(
        self, loads: Loads, fits: Fits, page_room: PageRoom, window: int | None, sweeps: Shape | None
    ) -> Cuts | None:
        """For parallel tagging; or None if any `sweeps` are faster, as they are for little work or little memory."""
        most = int(loads.positions.max(initial=1))
        block = min(BLOCK, window or BLOCK)
        if most <= _LEAST_BLOCKS * block:
            return None
        first = self._first_passes(most, block, window)
        repair = _shapes(np.minimum(2, first.window // block) * first.lanes, block)
        size = first.lanes * first.window
        last = Shape(self._last_lanes, block)
        # A page need be no larger than makes its last rounds cost next to nothing.
        enough = np.ceil(_LAST_ROUNDS * self.pace.cost(last, 1) / (_AS_FAST - 1) / size)
        calls = np.minimum(rounded(np.minimum(most / size, enough), 3), page_room(first, block) // size)
        first_pass, repairs = self._costs(loads, first, repair)
        pages = np.ceil(loads.sample().positions / (size * calls.clip(1))).clip(1)
        last_rounds = _LAST_ROUNDS * (pages - 1).sum(0)
        costs = first_pass + repairs + last_rounds * self.pace.cost(last, 1)
        best = _thriftiest(first, np.where(fits(first) & (calls > 0), costs, np.inf))
        if best is None or (sweeps and costs[best] >= self.sweeps_cost(loads, sweeps)):
            return None
        cuts = Cuts(_one_of(first, best), Shape(int(repair.lanes[best]), block), int(calls[best]))
        repair_cost = self.pace.cost(cuts.repair, 1)
        if sweeps and repairs[best] / repair_cost + last_rounds[best] >= self.most_calls(loads, cuts, sweeps):
            return None
        rounds = min(_LAST_ROUNDS, most // cuts.first.window) + last_rounds[best]
        saved = rounds * (repair_cost - self.pace.cost(last, 1))
        return cuts._replace(last_lanes=last.lanes) if costs[best] + saved > _WORTH_A_PROGRAM * costs[best] else cuts

    def most_calls(self, loads: Loads, cuts: Cuts, sweeps: Shape) -> float:
        """How many repairs to try, such that giving up after them at most doubles the time of plain sweeps."""
        first = self._costs(loads, cuts.first, cuts.repair)[0].item()
        return max(0.75 * first, 0.65 * self.sweeps_cost(loads, sweeps).item() - first) / self.pace.cost(cuts.repair, 1)

    def sweeps_cost(self, loads: Loads, shapes: Shape) -> np.ndarray:
        """Estimate the time of sweeps in each shape, over a sample of the groups."""
        positions, longest = loads.sample()
        # Documents cannot be shared out quite evenly.
        even = positions / shapes.lanes + (shapes.lanes > 1) * longest / 4
        windows: Any = np.ceil(np.maximum(longest, even) / shapes.window)
        return np.sum(self.pace.cost(shapes, windows), axis=0)

    @property
    def _last_lanes(self) -> int:
        """The lanes of a repair whose time is mostly that of its steps, however few lanes it has."""
        return self.devices * int(rounded(max(2, self.pace.idle_lanes / self.devices / 2), 1))

    def _first_passes(self, most: int, block: int, window: int | None) -> _Shapes:
        """The shapes worth weighing for the first pass over `most` positions."""
        lanes = (self.lanes >> np.arange(self.lanes.bit_length()))[:, None] * self.devices
        if window:
            blocks = np.minimum(window // block, rounded(most / lanes / block, 4))
        else:
            blocks = rounded(most / lanes / block / np.unique(np.geomspace(1, most, 200).round()), 5)
        return _shapes(np.broadcast_to(lanes, blocks.shape).ravel(), block * blocks.ravel())

    def _costs(self, loads: Loads, first: Shape, repair: Shape) -> tuple[np.ndarray, np.ndarray]:
        """Of the first pass, and of the usual repairs, which end at a document's edge at the latest."""
        positions, longest = loads.sample()
        windows = np.ceil(positions / first.window)
        reach = np.minimum(BLOCK / repair.window, (longest / repair.window + 2) / _BLOCKS_A_CUT)
        repairs = reach * (windows * _BLOCKS_A_CUT / repair.lanes + _ROUNDS)
        calls = np.ceil(windows / first.lanes)
        return calls.sum(0) * self.pace.cost(first, 1), repairs.sum(0) * self.pace.cost(repair, 1)


def rounded(numbers: float | np.ndarray, bits: int) -> np.ndarray:
    """Round up to whole numbers of so many significant bits, so that similar inputs share their compiled programs."""
    unit = 2.0 ** np.maximum(0, np.frexp(np.ceil(numbers))[1] - bits)
    return (np.ceil(numbers / unit) * unit).astype(np.int64)


def _shapes(lanes: np.ndarray, windows: np.ndarray | int) -> _Shapes:
    return Shape._make((lanes, windows))


def _one_of(shapes: _Shapes, index: int) -> Shape:
    return Shape(int(shapes.lanes[index]), int(shapes.window[index]))


def _thriftiest(shapes: Shape, costs: np.ndarray) -> int | None:
    """The index of the smallest of those that are about as fast as any, unless none has a finite cost."""
    if np.isinf(least := costs.min()):
        return None
    return int(np.where(costs <= _AS_FAST * least, shapes.lanes * shapes.window, np.inf).argmin())
