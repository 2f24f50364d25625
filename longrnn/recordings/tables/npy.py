"""NumPy's .npy: `[position, column]`, whose columns are named by their numbers, or records with named fields."""

import math
import os
from collections.abc import Iterable, Iterator, Sequence
from typing import IO, Any

import numpy as np

from longrnn.config import Reading
from longrnn.errors import LongRNNError
from longrnn.files.batches import OBJECT_BYTES, batch_rows
from longrnn.files.cells import MOST_COLUMNS, too_wide
from longrnn.files.input_file import File
from longrnn.files.npy import header
from longrnn.files.parts import OutputInfo, Part, Tagged
from longrnn.recordings.tables import arrays, predictions

_LONGEST_HEADER = 1 << 20
_LONGEST_RECORD = 1 << 22


def read(file: File, reading: Reading, *, labelled: bool) -> Iterator[Part]:
    """Read an array as a table."""
    with file.seekable() as stream:  # columns may be stored one after the other
        yield from arrays.parts(file, _Array(stream, file.name), reading, labelled=labelled)


class _Array:
    """The array in a .npy file, of which only the header is in memory."""

    def __init__(self, file: IO[bytes], name: str) -> None:
        size = file.seek(0, os.SEEK_END)
        self._file = file
        file.seek(0)
        try:
            version, _ = np.lib.format.read_magic(file)
            read_header = np.lib.format.read_array_header_1_0 if version == 1 else np.lib.format.read_array_header_2_0
            shape, self._by_column, self._dtype = read_header(file, max_header_size=_LONGEST_HEADER)
            if version > 2 and self._dtype.names:  # its header is UTF-8, which that function takes for Latin-1
                self._dtype.names = tuple(field.encode("latin-1").decode() for field in self._dtype.names)
        except Exception as error:  # the header is Python source, whose parser has exceptions of its own
            raise LongRNNError(f"{name} is not a whole .npy file ({str(error)[:80]}). Save it again.") from None
        fields = self._dtype.names
        self._origin = file.tell()
        plain = len(shape) in (1, 2) and self._dtype.kind in "biuf"
        if not (plain or (fields and len(shape) == 1)) or self._dtype.hasobject or min(shape[1:], default=1) < 1:
            raise LongRNNError(
                f"{name} holds {self._dtype} in the shape {shape}. Save numbers as [position, column], or records "
                "without Python objects."
            )
        self.length = shape[0]
        self._width = math.prod(shape[1:])
        if self._width > MOST_COLUMNS:
            raise too_wide(name, self._width)
        if size - self._origin != self.length * self._width * self._dtype.itemsize:
            raise LongRNNError(f"{name} does not have the size that its header states. Is it cut short?")
        if self._dtype.itemsize > _LONGEST_RECORD:
            raise LongRNNError(
                f"{name} has records of {self._dtype.itemsize:,} bytes, and the limit is {_LONGEST_RECORD:,}. Save it "
                "without its longest fields."
            )
        self.names = list(fields or map(str, range(self._width)))
        self.row_names: list[str] = []
        self.numeric = [not fields or self._dtype[name].base.kind in "biuf" for name in self.names]
        self._row_bytes = max(self._width * self._dtype.itemsize, arrays.VALUE_BYTES * len(self.names))

    def first(self, column: int, count: int) -> np.ndarray:
        """Give a column's first values, for a sample of `count` rows."""
        return self._columns(0, arrays.sample_rows(count, self._row_bytes), [column])[column]

    def classes(self, column: int) -> Sequence[str]:
        """Give no names, since the file has no place for them."""
        return ()

    def blocks(self, wanted: Sequence[int]) -> Iterator[dict[int, np.ndarray]]:
        """Give the values of the `wanted` columns, for each block of rows."""
        size = arrays.block_rows(self._row_bytes)
        return (self._columns(first, size, wanted) for first in range(0, self.length, size))

    def _columns(self, first: int, most: int, wanted: Sequence[int]) -> dict[int, np.ndarray]:
        count = min(most, self.length - first)
        if self._dtype.names:
            records = self._read(first, count)
            return {column: records[self.names[column]] for column in wanted}
        if self._by_column:
            return {column: self._read(column * self.length + first, count) for column in wanted}
        values = self._read(first * self._width, count * self._width).reshape(count, -1).T
        return {column: values[column] for column in wanted}

    def _read(self, start: int, count: int) -> np.ndarray:
        self._file.seek(self._origin + start * self._dtype.itemsize)
        return np.frombuffer(self._file.read(count * self._dtype.itemsize), self._dtype)


def write(documents: Iterable[Tagged], info: OutputInfo) -> Iterator[bytes]:
    """Write records of the features, label and score."""
    assert info.features is not None
    cells = np.array(predictions.cells(info), object)
    added = predictions.headers(info, list(info.features))
    named = info.documents > 1
    before: list[Any] = [(info.document_column, f"<U{max(len(str(id)) for id in info.ids)}")] if named else []
    after = list(zip(added, [f"<U{max(1, *map(len, cells))}", "<f4"] * len(added), strict=False))
    dtype = np.dtype([*before, *((name, "<f8") for name in info.features), *after])
    yield header(dtype, (info.positions,))
    features = info.features[0]
    packed = np.dtype([*before, (features, "<f8", (len(info.features),)), *after])  # with the features as one field
    size = batch_rows(dtype.itemsize + OBJECT_BYTES * len(added))
    labels = predictions.RowLabels(info)
    for document in documents:
        for start, tracks in zip(range(0, document.length, size), labels.blocks(document, size), strict=True):
            records = np.empty(min(size, document.length - start), packed)
            records[features] = np.concatenate(list(document.content(start, start + len(records))))
            for (indices, scores), label, score in zip(tracks, added[::2], added[1::2], strict=True):
                used, ranks = np.unique(indices, return_inverse=True)
                records[label] = cells[used].astype(packed[label])[ranks]
                records[score] = scores
            if named:
                records[info.document_column] = str(document.id)
            yield records.tobytes()
