"""The values of a parsed record. In a long one, a string may be a `LongText`, and an array a `LongList`."""

import marshal
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from longrnn.system.column import Column

Parsed = Any
"""Whatever a user's record holds, before it has been checked."""


class LongList:
    """An array on scratch disk, which can be read in order any number of times."""

    def __init__(self, batches: Iterable[list[Parsed]]) -> None:
        self._bytes = Column(np.uint8)
        self._batches: list[range | list[Parsed]] = []
        """Where each is on disk, or the batch itself if it has an item that is on disk already."""
        self._length = 0
        for batch in batches:
            self._length += len(batch)
            try:
                stored = marshal.dumps(batch, 2)  # later versions look for shared objects, which is slow
            except ValueError:
                self._batches.append(batch)
            else:
                self._batches.append(range(len(self._bytes), len(self._bytes) + len(stored)))
                self._bytes.append(np.frombuffer(stored, np.uint8))

    def __len__(self) -> int:
        return self._length

    def __repr__(self) -> str:
        return f"a list of {self._length:,} items"

    def __iter__(self) -> Iterator[Parsed]:
        return (item for batch in self.batches() for item in batch)

    def batches(self) -> Iterator[list[Parsed]]:
        """Give the items in the batches in which they came."""
        for batch in self._batches:
            yield marshal.loads(self._bytes.read(batch.start, batch.stop).data) if isinstance(batch, range) else batch


List = list | LongList
