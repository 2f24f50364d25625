"""How much a reader or a writer holds at once. It is counted in bytes, since an item may be of any size."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

import numpy as np

T = TypeVar("T")

BATCH_BYTES = 1 << 21
"""A batch is copied a few times on its way, and a character that counts as one byte may take four."""
OBJECT_BYTES = 64
"""About what Python needs for a number, or for a string or a tuple apart from its content."""
SPAN_BYTES = 8 * OBJECT_BYTES
"""For a span or an interval as a tuple, apart from its texts."""


def batch_rows(row_bytes: int) -> int:
    """Count the rows of one size that make a batch. A row that is larger is a batch by itself."""
    return max(1, BATCH_BYTES // max(1, row_bytes))


def batched(items: Iterable[T], bytes_of: Callable[[T], int]) -> Iterator[list[T]]:
    """Gather items into lists, each of which ends with the item that fills it."""
    batch = []
    room = BATCH_BYTES
    for item in items:
        batch.append(item)
        room -= bytes_of(item)
        if room <= 0:
            yield batch
            batch = []
            room = BATCH_BYTES
    if batch:
        yield batch


def sliced(rows: np.ndarray, row_bytes: int) -> Iterator[np.ndarray]:
    """Part an array into batches, given what each row is to become."""
    size = batch_rows(row_bytes)
    return (rows[start : start + size] for start in range(0, len(rows), size))
