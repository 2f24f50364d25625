"""NumPy's .npy: `[position, column]`, whose columns are named by their numbers, or records with named fields."""

import io
import itertools
import math
from collections.abc import Iterable, Iterator
from typing import IO, Any

import numpy as np

from longrnn.config import Reading
from longrnn.errors import LongRNNError, quote
from longrnn.formats.input_file import File
from longrnn.formats.parts import OutputInfo, Part, Rows, Tagged
from longrnn.formats.table import tables
from longrnn.system.files import scratch_file

_BLOCK_BYTES = 1 << 20


def read(file: File, reading: Reading, *, labelled: bool) -> Iterator[Part]:
    """Read an array as a table."""
    name = file.name
    with io.BufferedRandom(scratch_file()) as copy:  # type: ignore[arg-type]
        copy.writelines(file.bytes())  # columns may be stored one after the other, and a pipe cannot be read that way
        array = _Array(copy, name)
        roles = tables.choose(array.names, array.numeric, name, reading, labelled=labelled)
        if others := [array.names[index] for index in (*roles.features, *roles.targets) if not array.numeric[index]]:
            raise LongRNNError(
                f"{name}: the field {quote(others[0])} holds no numbers, so it cannot be a feature or a target."
            )
        names = reading.feature_columns or [array.names[index] for index in roles.features]

        def block(first: int, columns: list[np.ndarray]) -> tables.Block:
            values = np.stack([columns[index] for index in roles.features], axis=1, dtype=np.float64)
            labels = None if roles.label is None else _texts(columns[roles.label])
            documents = None if roles.document is None else _texts(columns[roles.document])
            targets = np.stack([columns[index] for index in roles.targets], axis=1) if roles.targets else None
            rows = Rows(f"{name}, from row {first}", values, names, targets=targets)
            return tables.Block(rows, labels if labelled else None, documents, lambda n: f"{name}, row {first + n}")

        yield from tables.parts(itertools.starmap(block, array.blocks()), name)


class _Array:
    """The array in a .npy file, of which only the header is in memory."""

    def __init__(self, file: IO[bytes], name: str) -> None:
        size = file.tell()
        self._file = file
        file.seek(0)
        try:
            old = np.lib.format.read_magic(file) == (1, 0)
            read_header = np.lib.format.read_array_header_1_0 if old else np.lib.format.read_array_header_2_0
            shape, self._by_column, self._dtype = read_header(file)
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
        if self._width > tables.MOST_COLUMNS:
            raise LongRNNError(f"{name} has over {tables.MOST_COLUMNS:,} columns, the limit. Is it transposed?")
        if size - self._origin != self._length * self._width * self._dtype.itemsize:
            raise LongRNNError(f"{name} does not have the size that its header states. Is it cut short?")
        self.names = list(fields or map(str, range(self._width)))
        self.numeric = [self._dtype[field].kind in "biuf" for field in fields] if fields else [True] * self._width

    def blocks(self) -> Iterator[tuple[int, list[np.ndarray]]]:
        """Give each block's first row number, and its columns."""
        size = max(1, _BLOCK_BYTES // max(1, self._width * self._dtype.itemsize))
        for first in range(0, self._length, size):
            count = min(size, self._length - first)
            if self._dtype.names:
                records = self._read(first, count)
                yield first, [records[name] for name in self._dtype.names]
            elif self._by_column:
                yield first, [self._read(column * self._length + first, count) for column in range(self._width)]
            else:
                yield first, list(self._read(first * self._width, count * self._width).reshape(count, -1).T)

    def _read(self, start: int, count: int) -> np.ndarray:
        self._file.seek(self._origin + start * self._dtype.itemsize)
        return np.frombuffer(self._file.read(count * self._dtype.itemsize), self._dtype)


def _texts(column: np.ndarray) -> list[str]:
    values, indices = np.unique(column, return_inverse=True)
    texts = [value.decode(errors="replace") if isinstance(value, bytes) else str(value) for value in values.tolist()]
    return np.array(texts, object)[indices.ravel()[: len(column)]].tolist()


def write(documents: Iterable[Tagged], info: OutputInfo) -> Iterator[bytes]:
    """Write records of the features, label and score; or, for text, the probabilities `[position, class]`."""
    if info.features is None:
        yield header(np.dtype("<f4"), (info.positions, len(info.classes)))
        for document in documents:
            yield from (rows.astype("<f4").tobytes() for rows in document.probabilities())
        return
    label = tables.unused(info.label_column, info.features)
    score = tables.unused(tables.SCORE, [*info.features, label])
    named = info.documents > 1
    fields: list[Any] = [(info.document_column, f"<U{max(len(str(id)) for id in info.ids)}")] if named else []
    fields += [*((name, "<f8") for name in info.features), (label, f"<U{max(map(len, info.labels))}")]
    dtype = np.dtype([*fields, (score, "<f4")])
    yield header(dtype, (info.positions,))
    for document in documents:
        predictions = tables.predictions(document)
        for values in document.content(0, document.length):
            records = np.empty(len(values), dtype)
            records[label], records[score] = zip(*itertools.islice(predictions, len(values)), strict=True)
            for name, column in zip(info.features, values.T, strict=True):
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
