"""Spans as sorted rows on disk, with offsets that count from the start of the corpus."""

from collections.abc import Iterator

import numpy as np

from longrnn.system.column import Column

SPAN = np.dtype([("start", "<i8"), ("end", "<i8"), ("label", "<i4"), ("phase", "<i4")])
SCORED_SPAN = np.dtype([*SPAN.descr, ("score", "<f8"), ("group", "<i4"), ("partial", "<i4")])


def no_spans() -> tuple[Column, Column]:
    """Make the two levels of a corpus's spans, both empty."""
    return Column(SPAN), Column(SPAN)


def overlapping(spans: Column, start: int, stop: int) -> np.ndarray:
    """The spans that have a position in `[start, stop)`."""
    return spans.read(spans.search(start + 1, "end"), spans.search(stop, "start"))


def starting_in(spans: Column, start: int, stop: int) -> Iterator[np.ndarray]:
    """Chunks of the spans that start in `[start, stop)`."""
    return spans.chunks(spans.search(start, "start"), spans.search(stop, "start"))


def uncovered(spans: np.ndarray, start: int, stop: int) -> np.ndarray:
    """The stretches of `[start, stop)` between sorted spans that do not overlap, as spans of label 0."""
    gaps = np.zeros(len(spans) + 1, SPAN)
    gaps["start"] = np.r_[start, spans["end"]]
    gaps["end"] = np.r_[spans["start"], stop]
    return gaps[gaps["start"] < gaps["end"]]


def tally(spans: np.ndarray, labels: int) -> np.ndarray:
    """Each label's number of spans, and of positions: `[2, label]`."""
    positions = np.bincount(spans["label"], spans["end"] - spans["start"], labels)
    return np.stack([np.bincount(spans["label"], minlength=labels), positions.astype(np.int64)])


def clipped(spans: np.ndarray, start: int | np.ndarray, stop: int | np.ndarray) -> np.ndarray:
    """What is left of each span in `[start, stop)`."""
    left = spans.copy()
    left["start"] = np.maximum(spans["start"], start)
    left["end"] = np.minimum(spans["end"], stop)
    return left[left["start"] < left["end"]]


def ranges_within(ranges: Column, start: int, stop: int) -> np.ndarray:
    """Give the parts of sorted, disjoint ranges that lie in `[start, stop)`, as `[range, 2]`."""
    rows = ranges.read(max(0, ranges.search(start) - 1), ranges.search(stop)).clip(start, stop)
    return rows[rows[:, 0] < rows[:, 1]]
