"""Transcripts and unlabelled ranges as rows on disk, with offsets that count from the start of the corpus.

Exons are in the order of their documents, and not sorted within one. So `Column.search` finds a document's edge in
them, and no other position.
"""

import itertools
from collections.abc import Iterator

import numpy as np

from longrnn.formats.parts import OPEN_3, OPEN_5, WRAPS
from longrnn.system.column import CHUNK, Column


def transcript_ordinals(exons: np.ndarray) -> np.ndarray:
    """Give each row the count of the transcripts before its own."""
    numbers = exons["transcript"]
    return np.cumsum(np.diff(numbers, prepend=numbers[:1]) != 0)


def whole_transcripts(exons: Column, first: int = 0, stop: int | None = None) -> list[tuple[int, int]]:
    """Part the rows `[first, stop)` into ranges that fit in memory and cut no transcript."""
    stop = len(exons) if stop is None else stop
    edges = [first]
    while edges[-1] < stop:
        edge = min(edges[-1] + CHUNK, stop)
        while edge < stop and len(set(exons.read(edge - 1, edge + 1)["transcript"])) == 1:
            edge += 1
        edges.append(edge)
    return list(itertools.pairwise(edges))


def clipped_exons(exons: np.ndarray, start: int, stop: int) -> np.ndarray:
    """Give what is left of whole transcripts in `[start, stop)`. They keep their frame, and are open where cut."""
    forward = exons["strand"] > 0
    left = exons.copy()
    left["start"] = np.maximum(exons["start"], start)
    left["end"] = np.minimum(exons["end"], stop)
    lost_left = left["start"] - exons["start"]
    lost_right = exons["end"] - left["end"]
    lost_5 = np.where(forward, lost_left, lost_right)
    lost_3 = np.where(forward, lost_right, lost_left)
    left["phase"] = (exons["phase"] - lost_5) % 3
    kept = left["start"] < left["end"]
    ordinals = transcript_ordinals(exons)
    for bit, lost, is_outermost in ((OPEN_5, lost_5, _is_first(ordinals)), (OPEN_3, lost_3, _is_last(ordinals))):
        left["partial"][np.isin(ordinals, ordinals[is_outermost & (~kept | (lost > 0))])] |= bit
    left = left[kept]
    ordinals = ordinals[kept]
    still_wraps = np.isin(ordinals, ordinals[_follows_origin(left)])
    left["partial"][~still_wraps] &= OPEN_5 | OPEN_3
    return left


def covered_stretches(exons: np.ndarray) -> np.ndarray:
    """Give the ranges `[stretch, 2]` that transcripts cover with their introns, sorted and with overlaps merged."""
    firsts = np.flatnonzero(_is_first(transcript_ordinals(exons)) | _follows_origin(exons))
    starts = np.minimum.reduceat(exons["start"], firsts)
    order = np.argsort(starts)
    starts = starts[order]
    reach = np.maximum.accumulate(np.maximum.reduceat(exons["end"], firsts)[order])
    apart = starts[1:] >= reach[:-1]
    return np.stack([starts[np.r_[True, apart]], reach[np.r_[apart, True]]], axis=1)


def mirrored_exons(exons: Column, total: int) -> Iterator[np.ndarray]:
    """Give chunks of the transcripts as they lie on the reverse complement that ends at `total`, with new numbers."""
    after_last = {
        name: 1 + max((int(rows[name].max()) for rows in exons.chunks()), default=0) for name in ("gene", "transcript")
    }
    for first, stop in reversed(whole_transcripts(exons)):
        rows = exons.read(first, stop)
        rows = rows[np.argsort(-transcript_ordinals(rows), kind="stable")]
        rows["start"], rows["end"] = total - rows["end"], total - rows["start"]
        rows["strand"] *= -1
        for name, shift in after_last.items():
            rows[name] += shift
        yield rows


def ranges_within(ranges: Column, start: int, stop: int) -> np.ndarray:
    """Give the parts of sorted, disjoint ranges that lie in `[start, stop)`, as `[range, 2]`."""
    rows = ranges.read(max(0, ranges.search(start) - 1), ranges.search(stop)).clip(start, stop)
    return rows[rows[:, 0] < rows[:, 1]]


def _is_first(ordinals: np.ndarray) -> np.ndarray:
    return np.diff(ordinals, prepend=-1) != 0


def _is_last(ordinals: np.ndarray) -> np.ndarray:
    return np.diff(ordinals, append=-1) != 0


def _follows_origin(exons: np.ndarray) -> np.ndarray:
    """Whether each row is the first of its transcript beyond the origin of a circular sequence."""
    goes_back = np.diff(exons["start"], prepend=0) * exons["strand"] < 0
    return goes_back & (exons["partial"] & WRAPS > 0) & ~_is_first(transcript_ordinals(exons))
