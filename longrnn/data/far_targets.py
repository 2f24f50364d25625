"""Targets that lie far from all the others, as a glitch does, or a code such as -9999.

One of them outweighs all the rest in a squared error. Only the user knows whether it is real.
"""

import logging
from collections.abc import Iterator

import numpy as np

from longrnn.config import FarTargets
from longrnn.data.raw.corpus import RawCorpus
from longrnn.errors import LongRNNError, quote
from longrnn.system.column import Column

_FAR = 10
"""A value is far if the gap before it is so many times the range of all that lie nearer."""
_EXTREMES = 256
"""How many of the distinct values at each end are looked at."""
_LEAST_DISTINCT = 5

log = logging.getLogger(__name__)


def settle(targets: RawCorpus, inputs: RawCorpus, rule: FarTargets, *, by_document: bool = False) -> None:
    """Refuse the far ones of the `targets` that belong to `inputs`, or turn them into gaps, as `rule` says."""
    if rule == "keep":
        return
    lowest, highest = np.transpose([_near_range(values) for values in _extremes(targets)])

    def marked() -> Iterator[tuple[np.ndarray, np.ndarray]]:
        chunks = targets.read(0, targets.positions)
        return ((rows, np.isfinite(rows) & ((rows < lowest) | (rows > highest))) for rows in chunks)

    count = 0
    at = 0
    first = ""
    for rows, far in marked():
        if not count and far.any():
            row, column = np.argwhere(far)[0].tolist()
            place = f"labelled document {at + row + 1:,}" if by_document else f"position {at + row:,}"
            place = inputs.row_place(at + row) if inputs.features and not by_document else place
            first = (
                f"{rows[row, column]:g}, in {quote((targets.features or [])[column])} at {place}, whose other values "
                f"lie from {lowest[column]:g} to {highest[column]:g}"
            )
        count += int(far.sum())
        at += len(rows)
    if not count:
        return
    if rule == "error":
        raise LongRNNError(
            f"{inputs.place} and on: targets far from all the others: {count:,}. The first is {first}. If they are "
            "glitches or codes for a gap, pass --far-targets skip. If they are real, pass --far-targets keep."
        )
    log.warning(f"Targets far from all the others, which are left out: {count:,}. The first is {first}.")
    cleaned = Column(targets.content.dtype, targets.content.shape)
    for rows, far in marked():
        cleaned.append(np.where(far, np.nan, rows))
    targets.content = cleaned


def _extremes(targets: RawCorpus) -> list[np.ndarray]:
    """Each target's lowest and highest distinct values, in order."""
    found = [np.zeros(0)] * targets.content.shape[0]
    for rows in targets.read(0, targets.positions):
        for column, values in enumerate(rows.T):
            distinct = np.union1d(found[column], values[np.isfinite(values)])
            found[column] = np.union1d(distinct[:_EXTREMES], distinct[-_EXTREMES:])
    return found


def _near_range(values: np.ndarray) -> tuple[float, float]:
    """Widen the middle half of sorted values until only far ones are left. 0, which often means none, is near."""
    if len(values) < _LEAST_DISTINCT:
        return -np.inf, np.inf
    low = values[len(values) // 4]
    high = values[-1 - len(values) // 4]
    while True:
        reach = _FAR * (high - low)
        near = values[((values >= low - reach) & (values <= high + reach)) | (values == 0)]
        if (near[0], near[-1]) == (low, high):
            return low, high
        low = near[0]
        high = near[-1]
