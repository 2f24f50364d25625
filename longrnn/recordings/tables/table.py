"""What the reader of each format of tables provides: the columns' names, their first cells, and batches of rows."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from longrnn.errors import LongRNNError, quote
from longrnn.files.batches import OBJECT_BYTES, batch_rows
from longrnn.files.cells import NO_LABEL, Cells, label_of

NO_VALUE = frozenset(("", "na", "n/a", "nan", "null", "#n/a"))
"""In lower case, what stands for a missing value in a column of numbers."""
SAMPLE_ROWS = 1000
"""A table's first rows show its layout and the roles of its columns."""
VALUE_BYTES = 8
"""What a number is taken to need, however tightly its file packs it."""


class Batch(NamedTuple):
    """Consecutive rows of a table."""

    cells: dict[int, Cells]
    """By the index of their column."""
    place: Callable[[int], str]
    """Names one of the rows for a message."""


@dataclass
class Table(ABC):
    """A file of which any columns can be read."""

    name: str
    names: Sequence[str]
    numeric: Sequence[bool]
    row_names: Container[str] = ()
    """The columns that the file declares to be its index."""
    decimal: str | None = None
    """The decimal mark of numbers that are text, once that is known."""

    @abstractmethod
    def first(self, column: int) -> Sequence[str]:
        """Give a column's first `SAMPLE_ROWS` cells, or fewer if they are large."""

    @abstractmethod
    def batches(self, wanted: Sequence[int]) -> Iterator[Batch]:
        """Give all rows, with at least the `wanted` columns."""

    def numbers(self, batch: Batch, columns: Sequence[int]) -> np.ndarray:
        """Give some columns of a batch as `[row, column]`, with NaN for a gap."""
        if others := [self.names[column] for column in columns if not self.numeric[column]]:
            raise LongRNNError(
                f"{self.name}: the field {quote(others[0])} holds no numbers, so it cannot be a feature or a target."
            )
        return np.stack([np.asarray(batch.cells[column]) for column in columns], axis=1)

    def label(self, column: int, cell: str) -> str:
        """Read a cell as a label, which is empty for none. A word such as null is a label, except among numbers."""
        return label_of(cell, NO_VALUE if self.numeric[column] else NO_LABEL)


def numbered_from(row: int, name: str) -> Callable[[int], str]:
    """Make the `place` of a batch that begins at `row` of a file without lines."""
    return lambda index: f"{name}, row {row + index}"


def rows_in_a_batch(row_bytes: int) -> int:
    """Count the rows of a batch, each of which may also become a span by itself."""
    return batch_rows(row_bytes + OBJECT_BYTES)
