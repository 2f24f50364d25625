"""Parquet, through pyarrow, which holds a page of each column that it is reading."""

import json
import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import IO, Any

import numpy as np

from longrnn.config import Reading
from longrnn.files import batches, extras
from longrnn.files.batches import OBJECT_BYTES, batch_rows
from longrnn.files.input_file import File
from longrnn.files.layouts import Entry, class_names, layouts
from longrnn.files.parts import Part
from longrnn.files.span_json.long_records import LongList
from longrnn.files.spool import KeyedSpool
from longrnn.recordings.tables import arrays

_BUFFER_BYTES = 1 << 16
_PAGE_BYTES = 1 << 21
"""The usual size of a column's page and its dictionary."""
_OPEN_BYTES = 1 << 22
"""For the pages of the columns that are read together. Each is held as it was stored, unpacked and decoded."""
_READER_BYTES = 1 << 14
"""For an open column, apart from its pages."""
_PROBED_ROWS = 16


def read(file: File, reading: Reading, *, labelled: bool) -> Iterator[Part]:
    """Read a Parquet file as a table or, if it has lists of tokens, as texts."""
    with file.seekable() as stream:
        table = _Table(stream, file.name)
        others = () if reading.feature_columns else layouts(reading, labelled=labelled)
        if layout := next((each for each in others if each.suits(table.lists_of_text())), None):
            names = [name for name in table.names if name == "id" or layout.uses(name)]
            yield from layout.read(file, table.entries(names), table.about())
        else:
            yield from arrays.parts(file, table, reading, labelled=labelled)


class _Table:
    """An open file, with what its metadata says of each column's size."""

    def __init__(self, stream: IO[bytes], name: str) -> None:
        parquet = extras.library("pyarrow.parquet", "parquet", name)
        self._types = extras.library("pyarrow.types", "parquet", name)
        self._name = name
        with extras.refusing_damage(name, "Parquet"):
            self._file = parquet.ParquetFile(stream, buffer_size=_BUFFER_BYTES, pre_buffer=False)
            self._schema = self._file.schema_arrow
            self.length: int = self._file.metadata.num_rows
            self.names: list[str] = self._schema.names
            index = (self._schema.pandas_metadata or {}).get("index_columns", ())
            self.row_names = [name for name in index if isinstance(name, str)]
            empty = self._schema.empty_table().columns
            self.numeric = [self._array(column.combine_chunks()).dtype.kind in "biuf" for column in empty]
            self._value_bytes = Counter[str]()
            """What a row takes in each column, in the group of rows where that is most."""
            self._page_bytes = Counter[str]()
            self._measure()
        self._numbers = {name for name, numeric in zip(self.names, self.numeric, strict=True) if numeric}
        self._indices = defaultdict[str, list[int]](list)
        for index, each in enumerate(self.names):
            self._indices[each].append(index)

    def lists_of_text(self) -> dict[str, list[str]]:
        """Make up a record of the columns that have a list of strings in each row."""
        types = self._types
        items = {field.name: field.type.value_type for field in self._schema if self._is_list(field.type)}
        return {name: [""] for name, kind in items.items() if types.is_string(kind) or types.is_large_string(kind)}

    def about(self) -> Any:
        """Give the description of the columns that Hugging Face keeps in a file's metadata, if it is there."""
        with extras.refusing_damage(self._name, "Parquet"):
            about = json.loads((self._schema.metadata or {}).get(b"huggingface", b"{}"))
            return about.get("info", {}).get("features")

    def classes(self, column: int) -> Sequence[str]:
        """Give the names that Hugging Face's description has for a column's numbers."""
        return class_names(self.about(), self.names[column]) if self.numeric[column] else ()

    def entries(self, names: list[str]) -> Iterator[Entry]:
        """Give the rows as records of some columns. The lists of a row that is a batch by itself go to disk."""
        row = 0
        with extras.refusing_damage(self._name, "Parquet"):
            size = batch_rows(self._row_bytes(names))
            for group in range(self._file.num_row_groups):
                for batch in self._file.iter_batches(size, [group], names, use_threads=False):
                    for record in self._records(batch):
                        yield Entry(record, f"{self._name}, row {row}", f"{self._name}:{row}")
                        row += 1

    def first(self, column: int, count: int) -> np.ndarray:
        """Give a column's first values, for a sample of `count` rows."""
        names = [self.names[column]]
        with extras.refusing_damage(self._name, "Parquet"):
            return next(self._read(names, arrays.sample_rows(count, self._row_bytes(names))))[column]

    def blocks(self, wanted: Sequence[int]) -> Iterator[dict[int, np.ndarray]]:
        """Give the values of the `wanted` columns. If they are many, a few are read at a time, and wait on disk."""
        names = list(dict.fromkeys(self.names[column] for column in wanted))
        passes = math.ceil(sum(self._page_bytes[name] for name in names) / _OPEN_BYTES)
        with extras.refusing_damage(self._name, "Parquet"):
            size = arrays.block_rows(self._row_bytes(names))
            if passes <= 1:
                yield from self._read(names, size)
                return
            spool = KeyedSpool[int, tuple[int, np.ndarray]]()
            for first in range(min(passes, len(names))):
                self._spool(names[first::passes], size, spool)
        for number in sorted(spool):
            pieces = defaultdict(list)
            for column, values in spool.of(number):
                pieces[column].append(values)
            yield {column: own[0] if len(own) == 1 else np.concatenate(own) for column, own in pieces.items()}

    def _spool(self, names: list[str], size: int, spool: KeyedSpool[int, tuple[int, np.ndarray]]) -> None:
        """Put some columns' values under the numbers of their blocks, which have `size` rows."""
        row_bytes = self._row_bytes(names)
        row = 0
        for block in self._read(names, size * max(1, batch_rows(row_bytes) // size)):
            stop = row + len(next(iter(block.values())))
            for number in range(row // size, -(-stop // size)):
                own = slice(max(0, number * size - row), (number + 1) * size - row)
                for column, values in block.items():
                    spool.add(number, (column, values[own]), 2 * OBJECT_BYTES + size * row_bytes // len(block))
            row = stop

    def _read(self, names: list[str], size: int) -> Iterator[dict[int, np.ndarray]]:
        for batch in self._file.iter_batches(size, columns=names, use_threads=False):
            columns = {name: iter(self._indices[name]) for name in names}  # a name may stand twice
            pairs = zip(batch.schema.names, batch.columns, strict=True)
            yield {next(columns[name]): self._array(values) for name, values in pairs if name in columns}

    def _measure(self) -> None:
        names = set(self.names)
        for group in map(self._file.metadata.row_group, range(self._file.num_row_groups)):
            value_bytes = Counter[str]()
            page_bytes = Counter[str]()
            for chunk in map(group.column, range(group.num_columns)):
                path = chunk.path_in_schema
                name = path if path in names else path.partition(".")[0]
                is_object = chunk.physical_type == "BYTE_ARRAY" or name != path
                unpacked = chunk.num_values * (OBJECT_BYTES if is_object else arrays.VALUE_BYTES)
                value_bytes[name] += (unpacked + is_object * chunk.total_uncompressed_size) // max(1, group.num_rows)
                page_bytes[name] += _READER_BYTES + min(chunk.total_uncompressed_size, _PAGE_BYTES)
            self._value_bytes |= value_bytes
            self._page_bytes |= page_bytes

    def _row_bytes(self, names: list[str]) -> int:
        return sum(self._value_bytes[name] + (0 if name in self._numbers else self._probed(name)) for name in names)

    def _probed(self, name: str) -> int:
        """The size of a column's first values. The metadata counts one that is repeated only once."""
        if self._value_bytes[name] * _PROBED_ROWS > batches.BATCH_BYTES:
            return 0
        probe = next(self._file.iter_batches(_PROBED_ROWS, columns=[name], use_threads=False), None)
        return probe.nbytes // len(probe) if probe else 0

    def _records(self, batch: Any) -> Iterator[dict[str, Any]]:
        if len(batch) > 1 and batch.nbytes > batches.BATCH_BYTES // 2:  # these rows are longer than most
            yield from self._records(batch[: len(batch) // 2])
            yield from self._records(batch[len(batch) // 2 :])
        elif batch.nbytes > batches.BATCH_BYTES // 2:
            yield {
                name: self._first_cell(column) for name, column in zip(batch.schema.names, batch.columns, strict=True)
            }
        else:
            yield from batch.to_pylist()

    def _first_cell(self, column: Any) -> Any:
        """A column's first value, which is on disk if it is a list."""
        cell = column[0]
        if not (cell.is_valid and self._is_list(column.type)):
            return cell.as_py()
        items = cell.values
        size = batch_rows(OBJECT_BYTES + items.nbytes // max(1, len(items)))
        return LongList(items[start : start + size].to_pylist() for start in range(0, len(items), size))

    def _is_list(self, kind: Any) -> bool:
        return self._types.is_list(kind) or self._types.is_large_list(kind)

    def _array(self, column: Any) -> np.ndarray:
        """A column for NumPy, in which a missing number is NaN and a time keeps its zone."""
        types = self._types
        if types.is_decimal(column.type) or types.is_null(column.type):
            column = column.cast("float64")
        elif types.is_timestamp(column.type) and column.type.tz:
            column = column.cast("string")
        elif types.is_boolean(column.type):
            column = column.cast("int8")
        return column.to_numpy(zero_copy_only=False)
