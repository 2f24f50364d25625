"""Whole documents packed into tiles of a few fixed shapes, with little padding and so with few compilations.

Packing changes time and memory, never a result: no state crosses from one document to the next.
"""

import bisect
import heapq
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from longrnn.data.windows import LaneLayout

MOST_SHAPES = 3


class Shape(NamedTuple):
    """What is on the device at once."""

    lanes: int
    window: int

    def shared(self, devices: int) -> "Shape":
        """What each of several devices has of it."""
        return Shape(-(-self.lanes // devices), self.window)


class TimeModel(NamedTuple):
    """A rough model of time, in units of what one position takes in a full batch."""

    idle_lanes: float
    """A step takes as long as if it had this many more lanes."""
    call: float
    """The fixed cost of a window."""
    stitching: float
    """How many times longer a window takes when it is one of several."""

    def cost(self, shape: Shape, windows: Any) -> float:
        one = (shape.lanes + self.idle_lanes) * shape.window + self.call
        return one * (1 + (windows - 1) * self.stitching)


def pack(
    starts: np.ndarray, lengths: np.ndarray, shapes: Sequence[Shape], pace: TimeModel
) -> list[tuple[Shape, LaneLayout]]:
    """Tiles of a whole number of windows, and of just one unless a document is longer than every shape's window.

    Each tile takes the longest document left, in the shape that costs least for each position that it holds.
    """
    order = np.argsort(lengths, kind="stable")[np.count_nonzero(lengths == 0) :]
    sizes, sources = lengths[order].tolist(), starts[order].tolist()
    tiles = []
    while sizes:
        best, least = shapes[0], math.inf
        for shape in [shape for shape in shapes if shape.window >= sizes[-1]] or shapes:
            windows = -(-sizes[-1] // shape.window)
            held = sum(run[2] for run in _fill(sizes.copy(), sources.copy(), shape.lanes, windows * shape.window))
            if (cost := pace.cost(shape, windows) / held) < least:
                best, least = shape, cost
        length = -(-sizes[-1] // best.window) * best.window
        tiles.append((best, LaneLayout(best.lanes, length, *np.array(_fill(sizes, sources, best.lanes, length)).T)))
    return tiles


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
    """One tile of exactly `lanes` lanes: each document, longest first, goes to the emptiest."""
    used, runs, order = [(0, lane) for lane in range(lanes)], [], np.argsort(-lengths, kind="stable")
    for start, size in zip(starts[order].tolist(), lengths[order].tolist(), strict=True):
        offset, lane = heapq.heapreplace(used, (used[0][0] + size, used[0][1]))
        runs.append((lane, offset, start, size))
    lane_of, offsets, sources, sizes = np.array(sorted(runs)).T
    length = -(-max(used)[0] // multiple) * multiple
    return LaneLayout(lanes, length, lane_of * length + offsets, sources, sizes)


def packed_cost(samples: Sequence[np.ndarray], shapes: Sequence[Shape], pace: TimeModel) -> float:
    """The time for these groups of document lengths."""
    tiles = (tile for lengths in samples for tile in pack(lengths, lengths, shapes, pace))
    return sum(pace.cost(shape, tile.length // shape.window) for shape, tile in tiles)


def choose_shapes(samples: Sequence[np.ndarray], ladder: Sequence[Shape], pace: TimeModel) -> list[Shape]:
    """The few shapes of `ladder` that pack these groups of document lengths fastest."""
    useful = {shape for lengths in samples for shape, _ in pack(lengths, lengths, ladder, pace)} or {min(ladder)}
    chosen: list[Shape] = []
    least = math.inf
    while len(chosen) < MOST_SHAPES:
        cost, shape = min((packed_cost(samples, [*chosen, shape], pace), shape) for shape in useful)
        if cost >= 0.9 * least:  # not worth another compilation
            break
        chosen, least = [*chosen, shape], cost
    return chosen
