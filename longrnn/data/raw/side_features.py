"""The numbers beside a corpus's text, as they were read. A document has a row for each character, or for each word."""

import itertools
import math
from collections.abc import Iterator
from typing import Self

import numpy as np

from longrnn.errors import LongRNNError
from longrnn.files.parts import SideRows
from longrnn.system.column import CHUNK, Column

HOW_MANY_ROWS = (
    "Give a row for each character or, with --unit word, for each word. To choose the words, give a list of tokens."
)


class SideFeatures:
    """The rows of all documents, end to end on disk."""

    def __init__(self, width: int, documents: int = 0) -> None:
        """So many `documents` have come before, without a row."""
        self.width = width
        self.rows = Column(np.float32, (width,))
        self.offsets = Column(np.int64)
        """Document i has the rows from `offsets[i]` to `offsets[i + 1]`."""
        self.offsets.append(np.zeros(documents + 1))

    def chunks(self, start: int = 0, stop: int | None = None) -> Iterator[np.ndarray]:
        """Give the rows from `start` up to `stop`, in chunks of bounded size."""
        return self.rows.chunks(start, stop, math.ceil(CHUNK / self.width))

    def reversed_chunks(self, start: int, stop: int) -> Iterator[np.ndarray]:
        """Give the same rows, with the last first."""
        size = math.ceil(CHUNK / self.width)
        return (self.rows.read(max(start, end - size), end)[::-1] for end in range(stop, start, -size))

    @property
    def open_rows(self) -> int:
        """The rows of the document that is being read."""
        return len(self.rows) - self._offset(len(self.offsets) - 1)

    def add(self, part: SideRows) -> None:
        """Check some rows, and add them to the document that is being read."""
        if part.values.shape[1] != self.width:
            raise LongRNNError(
                f"{part.place}: there are {part.values.shape[1]} features in a row, and the documents before have "
                f"{self.width}. Give all the same."
            )
        if not (is_sound := np.abs(part.values.astype(np.float64)) <= np.finfo(np.float32).max).all():
            row, column = np.argwhere(~is_sound)[0].tolist()
            raise LongRNNError(
                f"{part.place}: feature {column} of row {self.open_rows + row:,} is {part.values[row, column]}. The "
                "features beside a text must be finite in float32. Fill the gaps, and mark them in another feature."
            )
        self.rows.append(part.values)

    def first_misfit(self, offsets: Column) -> int | None:
        """Find the first document that has not a row for each position, given the `offsets` of those."""
        pairs = zip(itertools.count(0, CHUNK), self.offsets.chunks(), offsets.chunks())
        for first, own, wanted in pairs:
            if len(misfits := np.flatnonzero(own != wanted[: len(own)])):
                return first + int(misfits[0]) - 1
        return None

    def rows_of(self, document: int) -> int:
        """Count a document's rows."""
        return self._offset(document + 1) - self._offset(document)

    def copy_from(self, source: Self, offsets: Column, start: int, stop: int) -> None:
        """Add the rows for the positions `[start, stop)` of a corpus whose documents meet at `offsets`.

        A document is cut only if it has a row for each position.
        """
        first = offsets.search(start + 1) - 1
        last = offsets.search(stop)
        begin = source._offset(first) + start - int(offsets.read(first, first + 1)[0])
        end = source._offset(last) + stop - int(offsets.read(last, last + 1)[0])
        shift = len(self.rows) - begin
        for rows in source.chunks(begin, end):
            self.rows.append(rows)
        for edges in itertools.chain(source.offsets.chunks(first + 1, last), [np.array([end])]):
            self.offsets.append(edges + shift)

    def _offset(self, document: int) -> int:
        return int(self.offsets.read(document, document + 1)[0])
