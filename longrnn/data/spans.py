"""Spans as sorted rows on disk, with offsets that count from the start of the corpus."""

from collections.abc import Iterator

import numpy as np

from longrnn.data.column import Column
from longrnn.errors import LongRNNError, quote

SPAN = np.dtype([("start", "<i8"), ("end", "<i8"), ("label", "<i8")])
SCORED_SPAN = np.dtype([*SPAN.descr, ("score", "<f8")])


def overlapping(spans: Column, start: int, stop: int) -> np.ndarray:
    """The spans that have a position in `[start, stop)`."""
    return spans.read(spans.search(start + 1, "end"), spans.search(stop, "start"))


def starting_in(spans: Column, start: int, stop: int) -> Iterator[np.ndarray]:
    """Chunks of the spans that start in `[start, stop)`."""
    return spans.chunks(spans.search(start, "start"), spans.search(stop, "start"))


def tally(spans: np.ndarray, labels: int) -> np.ndarray:
    """Each label's number of spans, and of positions: `[2, label]`."""
    positions = np.bincount(spans["label"], spans["end"] - spans["start"], labels)
    return np.stack([np.bincount(spans["label"], minlength=labels), positions.astype(np.int64)])


def resolve_overlaps(spans: np.ndarray, rule: str, place: str, origin: int, labels: list[str]) -> np.ndarray:
    """One document's spans, sorted, with repeats merged and without those that `rule` drops."""
    spans, listed = np.unique(spans, return_index=True)
    clashes = np.flatnonzero(spans["start"][1:] < spans["end"][:-1])
    if not len(clashes):
        return spans
    if rule == "error":
        pair = spans[clashes[0] : clashes[0] + 2].tolist()
        first, second = (f"{start - origin}-{end - origin} ({quote(labels[label])})" for start, end, label in pair)
        raise LongRNNError(
            f"{place}: spans {first} and {second} overlap, and a position can have only one label. "
            "Mend the data, or choose one of them with --overlaps longest, shortest or first."
        )
    lengths = spans["end"] - spans["start"]
    rank = {"longest": -lengths, "shortest": lengths, "first": listed}[rule]
    edges, cells = np.unique(np.stack([spans["start"], spans["end"]]), return_inverse=True)
    taken, keep = np.zeros(len(edges), bool), np.zeros(len(spans), bool)
    for index in np.lexsort((listed, rank)):
        covered = taken[cells[0, index] : cells[1, index]]
        if not covered.any():
            covered[:] = keep[index] = True
    return spans[keep]
