"""Whole documents packed into lanes of a few fixed shapes, with little padding and few compilations.

Packing changes time and memory, never a result: no state crosses from one document to the next.
"""

import bisect
import heapq
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from longrnn.data.windows import LaneLayout

MOST_SHAPES = 3


class Shape(NamedTuple):
    """The lanes and the positions of each that are on the device at once."""

    lanes: int
    window: int

    def shared(self, devices: int) -> "Shape":
        """Give the shape that each of several devices has of this one."""
        return Shape(-(-self.lanes // devices), self.window)


class TimeModel(NamedTuple):
    """A rough model of time, in units of what one position takes in a full batch."""

    idle_lanes: float
    """A step takes as long as if it had this many more lanes."""
    call: float
    """The fixed cost of a window."""
    stitching: float
    """How many times longer a window takes when it is one of several."""

    def cost(self, shape: Shape, windows: int) -> float:
        """Estimate the time for so many consecutive windows of one shape."""
        one = (shape.lanes + self.idle_lanes) * shape.window + self.call
        return one * (1 + (windows - 1) * self.stitching)


def pack(
    starts: np.ndarray, lengths: np.ndarray, shapes: Sequence[Shape], time_model: TimeModel
) -> list[tuple[Shape, LaneLayout]]:
    """Pack documents into layouts of whole windows: just one, unless a document is longer than every shape's window.

    Each layout takes the longest document left, in the shape that costs least for each position that it holds.
    """
    order = np.argsort(lengths, kind="stable")[np.count_nonzero(lengths == 0) :]
    sizes = lengths[order].tolist()
    sources = starts[order].tolist()
    layouts = []
    while sizes:
        best = shapes[0]
        least = math.inf
        for shape in [shape for shape in shapes if shape.window >= sizes[-1]] or shapes:
            windows = -(-sizes[-1] // shape.window)
            held = sum(run[2] for run in _fill(sizes.copy(), sources.copy(), shape.lanes, windows * shape.window))
            if (cost := time_model.cost(shape, windows) / held) < least:
                best = shape
                least = cost
        length = -(-sizes[-1] // best.window) * best.window
        layouts.append((best, LaneLayout(best.lanes, length, *np.array(_fill(sizes, sources, best.lanes, length)).T)))
    return layouts


def _fill(sizes: list[int], sources: list[int], lanes: int, length: int) -> list[tuple[int, int, int]]:
    """Give each lane the longest documents that still fit, and remove them from the sorted lists."""
    runs = []
    for lane in range(lanes):
        used = 0
        while (index := bisect.bisect_right(sizes, length - used) - 1) >= 0:
            runs.append((lane * length + used, sources.pop(index), sizes[index]))
            used += sizes.pop(index)
    return runs


def spread(starts: np.ndarray, lengths: np.ndarray, lanes: int, multiple: int = 1) -> LaneLayout:
    """Spread documents over exactly `lanes` lanes: each, longest first, goes to the emptiest."""
    used = [(0, lane) for lane in range(lanes)]
    runs = []
    order = np.argsort(-lengths, kind="stable")
    for start, size in zip(starts[order].tolist(), lengths[order].tolist(), strict=True):
        offset, lane = heapq.heapreplace(used, (used[0][0] + size, used[0][1]))
        runs.append((lane, offset, start, size))
    lane_of, offsets, sources, sizes = np.array(sorted(runs)).T
    length = -(-max(used)[0] // multiple) * multiple
    return LaneLayout(lanes, length, lane_of * length + offsets, sources, sizes)


def packed_cost(samples: Sequence[np.ndarray], shapes: Sequence[Shape], time_model: TimeModel) -> float:
    """Estimate the time for these groups of document lengths, when packed in `shapes`."""
    layouts = (layout for lengths in samples for layout in pack(lengths, lengths, shapes, time_model))
    return sum(time_model.cost(shape, layout.length // shape.window) for shape, layout in layouts)


def choose_shapes(samples: Sequence[np.ndarray], ladder: Sequence[Shape], time_model: TimeModel) -> list[Shape]:
    """The few shapes of `ladder` that pack these groups of document lengths fastest."""
    useful = {shape for lengths in samples for shape, _ in pack(lengths, lengths, ladder, time_model)} or {min(ladder)}
    chosen: list[Shape] = []
    least = math.inf
    while len(chosen) < MOST_SHAPES:
        cost, shape = min((packed_cost(samples, [*chosen, shape], time_model), shape) for shape in useful)
        if cost >= 0.9 * least:  # not worth another compilation
            break
        chosen = [*chosen, shape]
        least = cost
    return chosen
