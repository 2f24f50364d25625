"""Signals with bands of labels, as SVG whose size does not depend on the number of rows.

A plot has a fixed number of columns. Each shows the lowest and the highest value of its rows, so no spike is lost, and
each label's share of them.
"""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from longrnn.files.markup import escape
from longrnn.files.parts import REST

WIDTH = 920
_LEFT = 104
_RIGHT = 8
_TRACE_HEIGHT = 64
_BAND_HEIGHT = 16
_GAP = 4
_LETTER_WIDTH = 6.5
_LONGEST_TITLE = 15
_CLOCK_STEPS = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 14400, 21600, 43200, 86400)

STYLE = """
.plot { display: block; width: 100%; margin: 4px 0 14px } .plot text { font-size: 11px; fill: #5d6878 }
.plot .title { text-anchor: end; fill: #1d2430 } .plot .value { text-anchor: end; font-size: 9px }
.plot .label { text-anchor: middle; fill: #1d2430; pointer-events: none } .plot .tick { text-anchor: middle }
.plot .signal { fill: #24344d; stroke: #24344d; stroke-width: 0.9; stroke-linejoin: round }
.plot .frame { fill: #f6f8fa } .plot .rule { stroke: #dde2e9 } .plot [class^=l-] { fill: hsl(var(--hue) 70% 70%) }
.place { font-size: 12px; color: #5d6878; margin-top: 14px }
"""


class Trace(NamedTuple):
    """One channel."""

    name: str
    envelope: np.ndarray
    """Each column's lowest and highest value, `[2, column]`, with NaN where it has only gaps."""


class Block(NamedTuple):
    """A rectangle of a band, in pixels."""

    label: int
    left: int
    width: int
    top: int
    height: int


class Band(NamedTuple):
    """One row of labels."""

    title: str
    blocks: list[Block]


class Axis(NamedTuple):
    """The rows that a plot shows."""

    start: int
    stop: int
    rate: float | None = None


def envelopes(chunks: Iterable[np.ndarray], length: int, columns: int) -> np.ndarray:
    """Reduce `length` rows, in chunks, to each channel's `Trace.envelope` of at most so many `columns`."""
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


def plot(
    traces: Sequence[Trace], bands: Sequence[Band], labels: Sequence[str], axis: Axis, *, with_values: bool = True
) -> str:
    """Draw the traces above the bands. `with_values` writes each trace's lowest and highest value beside it."""
    parts = []
    top = 0
    for trace in traces:
        parts.append(f'<g transform="translate(0 {top})">{"".join(_trace(trace, with_values))}</g>')
        top += _TRACE_HEIGHT + _GAP
    for band in bands:
        parts.append(f'<g transform="translate(0 {top})">{"".join(_band(band, labels))}</g>')
        top += _BAND_HEIGHT + _GAP
    for share, text in _ticks(axis):
        x = round(share * WIDTH)
        parts.append(f'<path class="rule" d="M{x} {top - _GAP}v5"/>')
        parts.append(f'<text class="tick" x="{min(x, WIDTH - 20)}" y="{top + 12}">{text}</text>')
    box = f"-{_LEFT} 0 {_LEFT + WIDTH + _RIGHT} {top + 16}"
    return f'<svg class="plot" viewBox="{box}" role="img">{"".join(parts)}</svg>'


def _title(text: str, height: int) -> str:
    short = text if len(text) <= _LONGEST_TITLE else text[: _LONGEST_TITLE - 1] + "\N{HORIZONTAL ELLIPSIS}"
    frame = f'<rect class="frame" width="{WIDTH}" height="{height}"/>'
    return (
        f'{frame}<text class="title" x="-6" y="{height // 2 + 4}"><title>{escape(text)}</title>{escape(short)}</text>'
    )


def _trace(trace: Trace, with_values: bool) -> Iterator[str]:
    """An outline for each stretch between gaps. A few columns that are far beyond the others are cut off."""
    yield _title(trace.name, _TRACE_HEIGHT)
    known = np.flatnonzero(~np.isnan(trace.envelope[0]))
    if not len(known):
        return
    lows, highs = trace.envelope[:, known]
    low = np.quantile(lows, 0.02, method="higher")
    high = np.quantile(highs, 0.98, method="lower")
    spread = high - low if high > low else np.inf
    lowest = max(lows.min(), low - 2 * spread)
    highest = min(highs.max(), high + 2 * spread)
    if with_values:
        yield f'<text class="value" x="-6" y="9">{highest:.4g}</text>'
        yield f'<text class="value" x="-6" y="{_TRACE_HEIGHT - 1}">{lowest:.4g}</text>'
    shares = ((highest - trace.envelope) / (highest - lowest or 1)).clip(0, 1)
    ys = 2 + shares * (_TRACE_HEIGHT - 4)
    xs = (np.arange(ys.shape[1]) + 0.5) * WIDTH / ys.shape[1]
    outlines = []
    for run in np.split(known, np.flatnonzero(np.diff(known) > 1) + 1):
        points = zip(np.r_[xs[run], xs[run[::-1]]], np.r_[ys[0, run], ys[1, run[::-1]]], strict=True)
        outlines.append("M" + " ".join(f"{x:.4g} {y:.3g}" for x, y in points) + "z")
    yield f'<path class="signal" d="{"".join(outlines)}"/>'


def _band(band: Band, labels: Sequence[str]) -> Iterator[str]:
    yield _title(band.title, _BAND_HEIGHT)
    for label, own in itertools.groupby(band.blocks, lambda block: block.label):
        if (name := labels[label]) == REST:
            continue
        blocks = list(own)
        outline = "".join(f"M{each.left} {each.top}h{each.width}v{each.height}h-{each.width}z" for each in blocks)
        yield f'<path class="l-{label}" d="{outline}"><title>{escape(name)}</title></path>'
        for each in blocks:
            if each.height == _BAND_HEIGHT and each.width > _LETTER_WIDTH * (len(name) + 1):
                yield f'<text class="label" x="{each.left + each.width // 2}" y="12">{escape(name)}</text>'


def _ticks(axis: Axis) -> Iterator[tuple[float, str]]:
    """Round rows or, if the rate is known, round times from the recording's start, with their shares of the width."""
    start, stop = (row / (axis.rate or 1) for row in (axis.start, axis.stop))
    least = (stop - start) / 9
    power = 10.0 ** math.floor(math.log10(least))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= least)
    if not axis.rate:
        step = max(1, step)
    elif least > 1:
        step = next((each for each in _CLOCK_STEPS if each >= least), 86400 * math.ceil(least / 86400))
    decimals = max(0, -math.floor(math.log10(step)))
    for number in range(math.ceil(start / step), math.floor(stop / step) + 1):
        value = round(number * step, decimals)
        text = _time(value, decimals, stop) if axis.rate else f"{value:,.0f}"
        yield (value - start) / (stop - start), text


def _time(seconds: float, decimals: int, latest: float) -> str:
    if latest < 120:
        return f"{seconds:.{decimals}f} s"
    minutes, rest = divmod(seconds, 60)
    return f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{rest:0{2 + decimals + bool(decimals)}.{decimals}f}"
