"""A position has one label, so spans that overlap must give way."""

import numpy as np

from longrnn.errors import LongRNNError, quote
from longrnn.raw.spans import clipped


def resolve_overlaps(
    given: np.ndarray, rule: str, place: str, origin: int, labels: list[str]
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
            f"{place}: spans {first} and {second} overlap, and a position can have only one label. "
            "Mend the data, or choose with --overlaps longest, shortest, first or trim."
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
    left = clipped(spans, edges[kept[0]], edges[kept[1]], labels)
    whole = int(np.count_nonzero(edges[kept[1]] - edges[kept[0]] == lengths))
    fates |= {"trimmed to what a longer one leaves": len(left) - whole, "dropped": len(spans) - len(left)}
    return np.sort(left, order="start"), fates
