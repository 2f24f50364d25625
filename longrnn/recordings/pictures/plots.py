"""The geometry of signals with bands of labels, which the template `plot.html` draws.

A plot has a fixed number of columns. Each shows the lowest and the highest value of its rows, so no spike is lost, and
each label's share of them.
"""

import itertools
import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from longrnn.files.markup import round_step

# These are the sizes that the template draws.
WIDTH = 920
_TRACE_HEIGHT = 64
_BAND_HEIGHT = 16
_CLOCK_STEPS = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 14400, 21600, 43200, 86400)


class Trace(NamedTuple):
    """One channel's outline, and the values at the bottom and at the top of its frame."""

    path: str
    lowest: float
    highest: float


class Block(NamedTuple):
    """A rectangle of a band, in pixels."""

    label: int
    left: int
    width: int
    top: int
    height: int

    def path(self) -> str:
        """Give its outline."""
        return f"M{self.left} {self.top}h{self.width}v{self.height}h-{self.width}z"


class Plot(NamedTuple):
    """A stretch of a recording: its channels by name, its bands of labels by title, and its axis."""

    caption: str
    traces: list[tuple[str, Trace]]
    bands: dict[str, list[Block]]
    ticks: Iterable[tuple[int, str]]


def envelopes(chunks: Iterable[np.ndarray], length: int, columns: int) -> np.ndarray:
    """Reduce `length` rows, in chunks, to at most so many `columns`.

    That is each column's lowest and highest value, `[channel, 2, column]`, with NaN where it has only gaps.
    """
    columns = min(columns, length)
    found = None
    at = 0
    for rows in chunks:
        if found is None:
            found = np.full((2, columns, rows.shape[1]), np.nan)
        own = np.arange(at * columns // length, (at + len(rows) - 1) * columns // length + 1)
        firsts = (-(-own * length // columns) - at).clip(0)
        for side, extreme in enumerate((np.fmin, np.fmax)):
            found[side, own] = extreme(found[side, own], extreme.reduceat(rows, firsts))
        at += len(rows)
    assert found is not None
    return found.transpose(2, 0, 1)


def coverage(batches: Iterable[np.ndarray], start: int, stop: int) -> dict[int, np.ndarray]:
    """Give the share of each pixel's rows that each label's spans cover, between the rows `start` and `stop`."""
    edges = np.linspace(start, stop, WIDTH + 1)
    shares: dict[int, np.ndarray] = {}
    for batch in batches:
        spans = batch[(batch["start"] < stop) & (batch["end"] > start)]
        spans = spans[np.argsort(spans["label"], kind="stable")]
        labels, firsts = np.unique(spans["label"], return_index=True)
        for label, own in zip(labels.tolist(), np.split(spans, firsts[1:]), strict=False):
            covered = _summed_beyond(own["start"], edges) - _summed_beyond(own["end"], edges)
            shares[label] = (shares.get(label, 0) + np.diff(covered) / np.diff(edges)).astype(np.float32)
    return shares


def _summed_beyond(places: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """For each edge, the sum of how far it lies beyond each of the `places` before it."""
    places = np.sort(places)
    before = places.searchsorted(edges)
    return before * edges - np.r_[0, places.cumsum()][before]


def blocks_of(shares: dict[int, np.ndarray]) -> list[Block]:
    """Stack the labels' shares of each pixel, and join neighbouring pixels that look the same."""
    total = np.maximum(1, sum(shares.values()))
    above = np.zeros(WIDTH)
    blocks = []
    for label, share in sorted(shares.items()):
        top = np.rint(_BAND_HEIGHT * above).astype(int)
        above = above + share / total
        height = np.rint(_BAND_HEIGHT * above).astype(int) - top
        cuts = [0, *(np.flatnonzero(np.diff(top) | np.diff(height)) + 1).tolist(), WIDTH]
        pieces = (Block(label, a, b - a, int(top[a]), int(height[a])) for a, b in itertools.pairwise(cuts))
        blocks += [block for block in pieces if block.height]
    return blocks


def trace_of(envelope: np.ndarray) -> Trace:
    """Outline each stretch between a channel's gaps. A few columns that are far beyond the others are cut off."""
    known = np.flatnonzero(~np.isnan(envelope[0]))
    if not len(known):
        return Trace("", math.nan, math.nan)
    lows, highs = envelope[:, known]
    low = np.quantile(lows, 0.02, method="higher")
    high = np.quantile(highs, 0.98, method="lower")
    spread = high - low if high > low else np.inf
    lowest = max(lows.min(), low - 2 * spread)
    highest = min(highs.max(), high + 2 * spread)
    shares = ((highest - envelope) / (highest - lowest or 1)).clip(0, 1)
    ys = 2 + shares * (_TRACE_HEIGHT - 4)
    xs = (np.arange(ys.shape[1]) + 0.5) * WIDTH / ys.shape[1]
    outlines = []
    for run in np.split(known, np.flatnonzero(np.diff(known) > 1) + 1):
        points = zip(np.r_[xs[run], xs[run[::-1]]], np.r_[ys[0, run], ys[1, run[::-1]]], strict=True)
        outlines.append("M" + " ".join(f"{x:.4g} {y:.3g}" for x, y in points) + "z")
    return Trace("".join(outlines), lowest, highest)


def ticks(first_row: int, stop_row: int, rate: float | None = None) -> Iterator[tuple[int, str]]:
    """Yield round rows or, if the rate is known, round times from the recording's start, after their pixels."""
    start, stop = (row / (rate or 1) for row in (first_row, stop_row))
    least = (stop - start) / 9
    step = round_step(least)
    if not rate:
        step = max(1, step)
    elif least > 1:
        step = next((each for each in _CLOCK_STEPS if each >= least), 86400 * math.ceil(least / 86400))
    decimals = max(0, -math.floor(math.log10(step)))
    for number in range(math.ceil(start / step), math.floor(stop / step) + 1):
        value = round(number * step, decimals)
        text = _time(value, decimals, stop) if rate else f"{value:,.0f}"
        yield round(WIDTH * (value - start) / (stop - start)), text


def _time(seconds: float, decimals: int, latest: float) -> str:
    if latest < 120:
        return f"{seconds:.{decimals}f} s"
    minutes, rest = divmod(seconds, 60)
    return f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{rest:0{2 + decimals + bool(decimals)}.{decimals}f}"
