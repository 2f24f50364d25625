"""Python values that wait on scratch disk, for a reader or a writer that needs them in another order than they come.

Up to a batch stays in memory, so small data never touches the disk.
"""

import pickle
from collections.abc import Hashable, Iterable, Iterator
from typing import Generic, TypeVar

import numpy as np

from longrnn.files import batches
from longrnn.system.column import Column

K = TypeVar("K", bound=Hashable)
T = TypeVar("T")
S = TypeVar("S", bound=tuple[int, int, str, *tuple[object, ...]])

_NO_BATCH = -1
_POSITIONS_SORTED_TOGETHER = 1 << 14


class KeyedSpool(Generic[K, T]):
    """A list for each key. Only the keys stay in memory, in the order in which they first came."""

    def __init__(self) -> None:
        self._latest: dict[K, int] = {}
        """The row of `_index` for each key's latest batch."""
        self._waiting: dict[K, list[T]] = {}
        self._waiting_bytes = 0
        self._bytes = Column(np.uint8)
        self._index = Column(np.int64, (3,))
        """Where each batch starts and stops in `_bytes`, and the row for the batch of the same key before it."""

    def __iter__(self) -> Iterator[K]:
        return iter(self._latest)

    def __contains__(self, key: object) -> bool:
        return key in self._latest

    def __len__(self) -> int:
        return len(self._latest)

    def add(self, key: K, item: T, size: int = batches.SPAN_BYTES) -> None:
        """Add an item that takes about `size` bytes to a key's list. It must not be changed afterwards."""
        if key not in self._waiting:
            self._waiting[key] = []
            self._latest.setdefault(key, _NO_BATCH)
        self._waiting[key].append(item)
        self._waiting_bytes += size
        if self._waiting_bytes >= batches.BATCH_BYTES:
            self._store()

    def of(self, key: K) -> Iterator[T]:
        """Give a key's items in the order in which they were added. A key that has none gives none."""
        places = []
        row = self._latest.get(key, _NO_BATCH)
        while row != _NO_BATCH:
            start, stop, row = self._index.read(row, row + 1)[0].tolist()
            places.append((start, stop))
        for start, stop in reversed(places):
            yield from pickle.loads(self._bytes.read(start, stop).data)
        yield from self._waiting.get(key, ())

    def discard(self, key: K) -> None:
        """Forget a key and its items, if it has any."""
        self._latest.pop(key, None)
        self._waiting.pop(key, None)

    def _store(self) -> None:
        for key, items in self._waiting.items():
            start = len(self._bytes)
            self._bytes.append(np.frombuffer(pickle.dumps(items), np.uint8))
            self._index.append((start, len(self._bytes), self._latest[key]))
            self._latest[key] = len(self._index) - 1
        self._waiting = {}
        self._waiting_bytes = 0


class Spool(Generic[T]):
    """One list, which can be read in order any number of times."""

    def __init__(self) -> None:
        self._items = KeyedSpool[None, T]()
        self._length = 0

    def __iter__(self) -> Iterator[T]:
        return self._items.of(None)

    def __len__(self) -> int:
        return self._length

    def add(self, item: T, size: int = batches.SPAN_BYTES) -> None:
        """Add an item that takes about `size` bytes. It must not be changed afterwards."""
        self._items.add(None, item, size)
        self._length += 1


def sorted_spans(spans: Iterable[S]) -> Iterator[S]:
    """Sort any number of tuples that begin with a start, an end and a label. All are taken before this returns."""
    stretches = KeyedSpool[int, S]()
    for span in spans:
        stretches.add(span[0] // _POSITIONS_SORTED_TOGETHER, span, batches.SPAN_BYTES + len(span[2]))
    return (span for stretch in sorted(stretches) for span in sorted(stretches.of(stretch)))
