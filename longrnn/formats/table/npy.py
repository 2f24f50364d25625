"""NumPy's .npy: `[position, column]`, whose columns are named by their numbers, or records with named fields."""

import math
import os
from collections.abc import Iterable, Iterator
from typing import IO, Any

import numpy as np

from longrnn.config import Reading
from longrnn.errors import LongRNNError
from longrnn.formats.input_file import File
from longrnn.formats.parts import OutputInfo, Part, Tagged
from longrnn.formats.table import arrays, columns, predictions

_LONGEST_HEADER = 1 << 20
_VALUES_AT_ONCE = 1 << 17


def read(file: File, reading: Reading, *, labelled: bool) -> Iterator[Part]:
    """Read an array as a table."""
    with file.seekable() as stream:  # columns may be stored one after the other
        array = _Array(stream, file.name)
        yield from arrays.parts(file, array.names, array.blocks(), reading, labelled=labelled)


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
        self._length = shape[0]
        self._width = math.prod(shape[1:])
        if self._width > columns.MOST_COLUMNS:
            raise LongRNNError(f"{name} has over {columns.MOST_COLUMNS:,} columns, the limit. Is it transposed?")
        if size - self._origin != self._length * self._width * self._dtype.itemsize:
            raise LongRNNError(f"{name} does not have the size that its header states. Is it cut short?")
        self.names = list(fields or map(str, range(self._width)))

    def blocks(self) -> Iterator[list[np.ndarray]]:
        """Give the columns of each block of rows."""
        size = max(1, arrays.BLOCK_BYTES // max(1, self._width * self._dtype.itemsize))
        for first in range(0, self._length, size):
            count = min(size, self._length - first)
            if self._dtype.names:
                records = self._read(first, count)
                yield [records[name] for name in self._dtype.names]
            elif self._by_column:
                yield [self._read(column * self._length + first, count) for column in range(self._width)]
            else:
                yield list(self._read(first * self._width, count * self._width).reshape(count, -1).T)

    def _read(self, start: int, count: int) -> np.ndarray:
        self._file.seek(self._origin + start * self._dtype.itemsize)
        return np.frombuffer(self._file.read(count * self._dtype.itemsize), self._dtype)


def write(documents: Iterable[Tagged], info: OutputInfo) -> Iterator[bytes]:
    """Write records of the features, label and score; or, for text, the probabilities `[position, class]`."""
    if info.features is None:
        yield header(np.dtype("<f4"), (info.positions, len(info.classes)))
        for document in documents:
            yield from (rows.astype("<f4").tobytes() for rows in document.probabilities())
        return
    cells = np.array(predictions.cells(info))
    added = predictions.headers(info, list(info.features))
    named = info.documents > 1
    fields: list[Any] = [(info.document_column, f"<U{max(len(str(id)) for id in info.ids)}")] if named else []
    fields += [(name, "<f8") for name in info.features]
    dtype = np.dtype([*fields, *zip(added, [cells.dtype, "<f4"] * len(added), strict=False)])
    yield header(dtype, (info.positions,))
    size = max(1, _VALUES_AT_ONCE // len(info.features))
    labels = predictions.RowLabels(info)
    for document in documents:
        for start, tracks in zip(range(0, document.length, size), labels.blocks(document, size), strict=True):
            values = np.concatenate(list(document.content(start, min(start + size, document.length))))
            predicted = [column for indices, scores in tracks for column in (cells[indices], scores)]
            records = np.empty(len(values), dtype)
            for name, column in zip([*info.features, *added], [*values.T, *predicted], strict=True):
                records[name] = column
            if named:
                records[info.document_column] = str(document.id)
            yield records.tobytes()


def header(dtype: np.dtype, shape: tuple[int, ...]) -> bytes:
    """Make a .npy header in ASCII, with escapes for other characters in the fields' names."""
    text = repr({"descr": np.lib.format.dtype_to_descr(dtype), "fortran_order": False, "shape": shape})
    text = text.encode("ascii", "backslashreplace").decode()
    padded = (text + " " * (-(len(text) + 13) % 64) + "\n").encode()
    return np.lib.format.magic(2, 0) + len(padded).to_bytes(4, "little") + padded
