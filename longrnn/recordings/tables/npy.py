"""NumPy's .npy: `[position, column]`, whose columns are named by their numbers, or records with named fields."""

import math
import os
from collections.abc import Iterator, Sequence
from typing import IO

import numpy as np

from longrnn.config import Reading
from longrnn.errors import LongRNNError
from longrnn.files import extras
from longrnn.files.cells import MOST_COLUMNS, Cells, text_of, too_wide
from longrnn.files.input_file import File
from longrnn.files.parts import Part
from longrnn.recordings.tables import documents
from longrnn.recordings.tables.leaks import Doubts
from longrnn.recordings.tables.table import SAMPLE_ROWS, VALUE_BYTES, Batch, Table, numbered_from, rows_in_a_batch

_LONGEST_HEADER = 1 << 20
_LONGEST_RECORD = 1 << 22


def read(file: File, reading: Reading, *, labelled: bool) -> Iterator[Part | Doubts]:
    """Read an array as a table."""
    with file.seekable() as stream:  # columns may be stored one after the other
        yield from documents.parts(_Array(stream, file.name), file.stem, reading, labelled=labelled)


class _Array(Table):
    """The array in a .npy file. It is not mapped, since mapped pages count as memory in use."""

    def __init__(self, file: IO[bytes], name: str) -> None:
        self._file = file
        with extras.refusing_damage(name, "a .npy file"):
            version, _ = np.lib.format.read_magic(file)
            read_header = np.lib.format.read_array_header_1_0 if version == 1 else np.lib.format.read_array_header_2_0
            shape, self._by_column, dtype = read_header(file, max_header_size=_LONGEST_HEADER)
            if version > 2 and dtype.names:  # its header is UTF-8, which that function takes for Latin-1
                dtype.names = tuple(field.encode("latin-1").decode() for field in dtype.names)
        self._dtype = dtype
        self._origin = file.tell()
        plain = len(shape) in (1, 2) and dtype.kind in "biuf"
        if not (plain or (dtype.names and len(shape) == 1)) or dtype.hasobject or min(shape) < 1:
            raise LongRNNError(
                f"{name} holds {dtype} in the shape {shape}. Save numbers as [position, column], or records "
                "without Python objects."
            )
        self._length = shape[0]
        self._width = math.prod(shape[1:])
        if self._width > MOST_COLUMNS:
            raise too_wide(name, self._width)
        if file.seek(0, os.SEEK_END) - self._origin != math.prod(shape) * dtype.itemsize:
            raise LongRNNError(f"{name} does not have the size that its header states. Is it cut short?")
        if dtype.itemsize > _LONGEST_RECORD:
            raise LongRNNError(
                f"{name} has records of {dtype.itemsize:,} bytes, and the limit is {_LONGEST_RECORD:,}. Save it "
                "without its longest fields."
            )
        names = list(dtype.names or map(str, range(self._width)))
        super().__init__(name, names, [plain or dtype[field].base.kind in "biuf" for field in names])
        self._batch_rows = rows_in_a_batch(max(self._width * dtype.itemsize, VALUE_BYTES * len(names)))

    def first(self, column: int) -> Sequence[str]:
        """Give a column's first cells."""
        return list(map(text_of, self._columns(0, [column])[column][:SAMPLE_ROWS]))

    def batches(self, wanted: Sequence[int]) -> Iterator[Batch]:
        """Give all rows of the `wanted` columns."""
        for first in range(0, self._length, self._batch_rows):
            yield Batch(self._columns(first, wanted), numbered_from(first, self.name))

    def _columns(self, first: int, wanted: Sequence[int]) -> dict[int, Cells]:
        count = min(self._batch_rows, self._length - first)
        if self._dtype.names:
            records = self._read(first, count)
            return {column: records[self.names[column]] for column in wanted}
        if self._by_column:
            return {column: self._read(column * self._length + first, count) for column in wanted}
        values = self._read(first * self._width, count * self._width).reshape(count, -1).T
        return {column: values[column] for column in wanted}

    def _read(self, start: int, count: int) -> np.ndarray:
        self._file.seek(self._origin + start * self._dtype.itemsize)
        return np.frombuffer(self._file.read(count * self._dtype.itemsize), self._dtype)
