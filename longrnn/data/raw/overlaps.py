"""Spans that overlap: either some give way, or they are sorted into levels within which none do."""

import bisect
from array import array
from collections.abc import Callable, MutableSequence

import numpy as np

from longrnn.errors import LongRNNError, quote
from longrnn.files.batches import SPAN_BYTES, sliced

Clip = Callable[[np.ndarray, np.ndarray, np.ndarray, list[str]], np.ndarray]
"""Gives what is left of spans with these labels, each between its own edges."""


def resolve_overlaps(
    given: np.ndarray, rule: str, place: str, origin: int, labels: list[str], clip: Clip
) -> tuple[np.ndarray, dict[str, int]]:
    """One document's spans, sorted, with repeats merged and the rest resolved by `rule`; and how many met each fate."""
    spans, listed = np.unique(given, return_index=True)
    fates = {"merged": len(given) - len(spans)}
    clashes = np.flatnonzero(spans["start"][1:] < spans["end"][:-1])
    if not len(clashes):
        return spans, fates
    if rule == "error":
        pair = spans[clashes[0] : clashes[0] + 2].tolist()
        first, second = (f"{start - origin}-{end - origin} ({quote(labels[label])})" for start, end, label, _ in pair)
        raise LongRNNError(
            f"{place}: spans {first} and {second} overlap. Learn both with --overlaps keep, or choose one with "
            "--overlaps longest, shortest, first or trim."
        )
    lengths = spans["end"] - spans["start"]
    rank = {"shortest": lengths, "first": listed}.get(rule, -lengths)
    edges, cells = np.unique(np.stack([spans["start"], spans["end"]]), return_inverse=True)
    taken = np.zeros(len(edges), bool)
    kept = np.zeros_like(cells)
    # Trimming breaks ties by place, so that the order of a file's lines does not matter.
    for index in np.lexsort((np.arange(len(spans)) if rule == "trim" else listed, rank)):
        first_cell, stop_cell = cells[:, index]
        free = first_cell + np.flatnonzero(~taken[first_cell:stop_cell])
        # What longer spans leave of a shorter one is in one piece.
        if len(free) == stop_cell - first_cell or (rule == "trim" and len(free)):
            taken[free] = True
            kept[:, index] = (free[0], free[-1] + 1)
    left = clip(spans, edges[kept[0]], edges[kept[1]], labels)
    whole = int(np.count_nonzero(edges[kept[1]] - edges[kept[0]] == lengths))
    fates |= {"trimmed to what a longer one leaves": len(left) - whole, "dropped": len(spans) - len(left)}
    return np.sort(left, order="start"), fates


def joined(given: np.ndarray) -> np.ndarray:
    """Make one span of those with the same label that overlap or touch. The result is sorted by start."""
    if not len(given):
        return given
    spans = given[np.lexsort((given["start"], given["label"]))]
    apart = spans["label"].astype(np.int64) * (int(spans["end"].max()) + 1)  # so that no label reaches the next
    reach = np.maximum.accumulate(spans["end"] + apart)
    firsts = np.flatnonzero(np.r_[True, (spans["start"] + apart)[1:] > reach[:-1]])
    runs = spans[firsts]
    runs["end"] = np.maximum.reduceat(spans["end"], firsts)
    return np.sort(runs, order="start")


def in_levels(given: np.ndarray) -> dict[tuple[int, int], np.ndarray]:
    """Sort one document's distinct spans into levels, the shortest first.

    A level's key is its spans' depth among those of their own label, and its rank among the levels of that depth.
    """
    spans = np.unique(given)
    of_labels: dict[int, list[MutableSequence[int]]] = {}
    of_depths: dict[int, list[MutableSequence[int]]] = {}
    members: dict[tuple[int, int], array[int]] = {}
    for indices in sliced(np.argsort(spans["end"] - spans["start"], kind="stable"), SPAN_BYTES):
        for index, (start, end, label, _) in zip(indices.tolist(), spans[indices].tolist(), strict=True):
            depth = _first_fit(of_labels.setdefault(label, []), start, end)
            rank = _first_fit(of_depths.setdefault(depth, []), start, end)
            members.setdefault((depth, rank), array("q")).append(index)
    return {key: spans[np.sort(own)] for key, own in sorted(members.items())}


def take_range(edges: MutableSequence[int], start: int, stop: int) -> bool:
    """Add a range to the sorted `edges` of those that are taken, unless it overlaps one. Say whether it was added."""
    index = bisect.bisect_right(edges, start)
    if index % 2 or (index < len(edges) and edges[index] < stop):
        return False
    edges[index:index] = array("q", (start, stop))
    return True


def _first_fit(shelves: list[MutableSequence[int]], start: int, stop: int) -> int:
    """Put a range on the first shelf that has room for it, which may be a new one, and give that shelf's number."""
    for number, edges in enumerate(shelves):
        if take_range(edges, start, stop):
            return number
    shelves.append(array("q", (start, stop)))
    return len(shelves) - 1
