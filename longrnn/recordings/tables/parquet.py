"""Parquet as a table."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from longrnn.config import Reading
from longrnn.errors import LongRNNError
from longrnn.files import extras
from longrnn.files.batches import OBJECT_BYTES, batch_rows
from longrnn.files.cells import Cells, text_of
from longrnn.files.input_file import File
from longrnn.files.layouts import class_names
from longrnn.files.parquet import Parquet
from longrnn.files.parts import Part
from longrnn.files.spool import KeyedSpool
from longrnn.recordings.tables import documents
from longrnn.recordings.tables.leaks import Doubts
from longrnn.recordings.tables.table import SAMPLE_ROWS, Batch, Table, numbered_from, rows_in_a_batch

if TYPE_CHECKING:
    import pyarrow

_OPEN_BYTES = 1 << 22
"""For the pages of the columns that are read together. Each is held as it was stored, unpacked and decoded."""


def read(file: File, reading: Reading, *, labelled: bool) -> Iterator[Part | Doubts]:
    """Read a Parquet file as a table, unless its rows are records of documents."""
    with file.seekable() as stream:
        parquet = Parquet(stream, file.name)
        records = parquet.as_records(file, reading, labelled=labelled)
        yield from records or documents.parts(_Table(parquet), file.stem, reading, labelled=labelled)


class _Table(Table):
    """A Parquet file's columns."""

    def __init__(self, parquet: Parquet) -> None:
        self._parquet = parquet
        schema = parquet.schema
        super().__init__(parquet.name, schema.names, list(map(parquet.is_numeric, schema.types)), parquet.row_names)
        self._indices = {name: index for index, name in enumerate(self.names)}
        self._classes = [class_names(parquet.about, name) for name in self.names]

    def label(self, column: int, cell: str) -> str:
        """Read a cell as a label. A number takes its name from Hugging Face's description, where -1 is no label."""
        label = super().label(column, cell)
        classes = self._classes[column]
        if not (classes and self.numeric[column]):
            return label
        if not label or label.startswith("-"):
            return ""
        if not label.isdecimal() or int(label) >= len(classes):
            raise LongRNNError(
                f"{self.name}: the label {label} has no name, since the file names only {len(classes)} classes, "
                "from 0. Mend its rows or the names."
            )
        return classes[int(label)]

    def first(self, column: int) -> Sequence[str]:
        """Give a column's first cells."""
        names = [self.names[column]]
        with extras.refusing_damage(self.name, "Parquet"):
            first = next(self._read(names, min(SAMPLE_ROWS, batch_rows(self._parquet.row_bytes(names)))), {})
        return list(map(text_of, first.get(column, ())))

    def batches(self, wanted: Sequence[int]) -> Iterator[Batch]:
        """Give all rows of the `wanted` columns."""
        row = 0
        for cells in self._blocks([self.names[column] for column in wanted]):
            yield Batch(cells, numbered_from(row, self.name))
            row += len(cells[wanted[0]])

    def _blocks(self, names: list[str]) -> Iterator[dict[int, Cells]]:
        """If the columns are many, a few are read at a time, and wait on disk."""
        passes = math.ceil(sum(self._parquet.page_bytes[name] for name in names) / _OPEN_BYTES)
        with extras.refusing_damage(self.name, "Parquet"):
            size = rows_in_a_batch(self._parquet.row_bytes(names))
            if passes <= 1:
                yield from self._read(names, size)
                return
            spool = KeyedSpool[int, tuple[int, Cells]]()
            for first in range(min(passes, len(names))):
                self._spool(names[first::passes], size, spool)
        for number in sorted(spool):
            pieces = defaultdict(list)
            for column, values in spool.of(number):
                pieces[column].append(values)
            yield {column: own[0] if len(own) == 1 else np.concatenate(own) for column, own in pieces.items()}

    def _spool(self, names: list[str], size: int, spool: KeyedSpool[int, tuple[int, Cells]]) -> None:
        """Put some columns' values under the numbers of their blocks, which have `size` rows."""
        row_bytes = self._parquet.row_bytes(names)
        row = 0
        for block in self._read(names, size * max(1, batch_rows(row_bytes) // size)):
            stop = row + len(next(iter(block.values())))
            for number in range(row // size, -(-stop // size)):
                own = slice(max(0, number * size - row), (number + 1) * size - row)
                for column, values in block.items():
                    spool.add(number, (column, values[own]), 2 * OBJECT_BYTES + size * row_bytes // len(block))
            row = stop

    def _read(self, names: list[str], size: int) -> Iterator[dict[int, Cells]]:
        for batch in self._parquet.file.iter_batches(size, columns=names, use_threads=False):
            yield {self._indices[name]: self._array(batch[name]) for name in names}

    def _array(self, column: "pyarrow.Array") -> np.ndarray:
        """A column for NumPy, in which a missing number is NaN and a time keeps its zone."""
        types = self._parquet.types
        if types.is_decimal(column.type) or types.is_null(column.type):
            column = column.cast("float64")
        elif types.is_timestamp(column.type) and column.type.tz:
            column = column.cast("string")
        elif types.is_boolean(column.type):
            column = column.cast("int8")
        return column.to_numpy(zero_copy_only=False)
