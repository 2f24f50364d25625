"""Parquet, through pyarrow, which holds a page of each column that it is reading."""

import json
import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import IO, TYPE_CHECKING

import numpy as np

from longrnn.config import Reading
from longrnn.errors import LongRNNError, quote
from longrnn.files import extras
from longrnn.files.batches import BATCH_BYTES, OBJECT_BYTES, batch_rows
from longrnn.files.cells import Cells, text_of
from longrnn.files.input_file import File
from longrnn.files.layouts import Entry, class_names, layouts
from longrnn.files.parts import Part
from longrnn.files.span_json.long_records import LongList
from longrnn.files.spool import KeyedSpool
from longrnn.recordings.tables import documents
from longrnn.recordings.tables.table import SAMPLE_ROWS, VALUE_BYTES, Batch, Table, numbered_from, rows_in_a_batch

if TYPE_CHECKING:
    import pyarrow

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
            yield from layout.read(file, table.entries(names), table.about)
        else:
            yield from documents.parts(table, file.stem, reading, labelled=labelled)


class _Table(Table):
    """An open file, with what its metadata says of each column's size."""

    def __init__(self, stream: IO[bytes], name: str) -> None:
        parquet = extras.library("pyarrow.parquet", "parquet", name)
        self._types = extras.library("pyarrow.types", "parquet", name)
        with extras.refusing_damage(name, "Parquet"):
            self._file = parquet.ParquetFile(stream, buffer_size=_BUFFER_BYTES, pre_buffer=False)
            self._schema = schema = self._file.schema_arrow
            empty = schema.empty_table().columns
            numeric = [self._array(column.combine_chunks()).dtype.kind in "biuf" for column in empty]
            super().__init__(name, schema.names, numeric, (schema.pandas_metadata or {}).get("index_columns", ()))
            self.about = json.loads((schema.metadata or {}).get(b"huggingface", b"{}")).get("info", {}).get("features")
            """Hugging Face's description of the columns, if the file has it."""
            self._value_bytes = Counter[str]()
            """What a row takes in each column, in the group of rows where that is most."""
            self._page_bytes = Counter[str]()
            self._measure()
        self._indices = {name: index for index, name in enumerate(self.names)}
        if len(self._indices) < len(self.names):
            [(twice, count)] = Counter(self.names).most_common(1)
            raise LongRNNError(f"{name} has {count} columns named {quote(twice)}. Rename all but one.")
        self._classes = [class_names(self.about, name) for name in self.names]

    def lists_of_text(self) -> dict[str, list[str]]:
        """Make up a record of the columns that have a list of strings in each row."""
        types = self._types
        items = {field.name: field.type.value_type for field in self._schema if self._is_list(field.type)}
        return {name: [""] for name, kind in items.items() if types.is_string(kind) or types.is_large_string(kind)}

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

    def entries(self, names: list[str]) -> Iterator[Entry]:
        """Give the rows as records of some columns. The lists of a row that is a batch by itself go to disk."""
        row = 0
        with extras.refusing_damage(self.name, "Parquet"):
            size = batch_rows(self._row_bytes(names))
            for group in range(self._file.num_row_groups):
                for batch in self._file.iter_batches(size, [group], names, use_threads=False):
                    for record in self._records(batch):
                        yield Entry(record, f"{self.name}, row {row}", f"{self.name}:{row}")
                        row += 1

    def first(self, column: int) -> Sequence[str]:
        """Give a column's first cells."""
        names = [self.names[column]]
        with extras.refusing_damage(self.name, "Parquet"):
            first = next(self._read(names, min(SAMPLE_ROWS, batch_rows(self._row_bytes(names)))), {})
        return list(map(text_of, first.get(column, ())))

    def batches(self, wanted: Sequence[int]) -> Iterator[Batch]:
        """Give all rows of the `wanted` columns."""
        row = 0
        for cells in self._blocks([self.names[column] for column in wanted]):
            yield Batch(cells, numbered_from(row, self.name))
            row += len(cells[wanted[0]])

    def _blocks(self, names: list[str]) -> Iterator[dict[int, Cells]]:
        """If the columns are many, a few are read at a time, and wait on disk."""
        passes = math.ceil(sum(self._page_bytes[name] for name in names) / _OPEN_BYTES)
        with extras.refusing_damage(self.name, "Parquet"):
            size = rows_in_a_batch(self._row_bytes(names))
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
        row_bytes = self._row_bytes(names)
        row = 0
        for block in self._read(names, size * max(1, batch_rows(row_bytes) // size)):
            stop = row + len(next(iter(block.values())))
            for number in range(row // size, -(-stop // size)):
                own = slice(max(0, number * size - row), (number + 1) * size - row)
                for column, values in block.items():
                    spool.add(number, (column, values[own]), 2 * OBJECT_BYTES + size * row_bytes // len(block))
            row = stop

    def _read(self, names: list[str], size: int) -> Iterator[dict[int, Cells]]:
        for batch in self._file.iter_batches(size, columns=names, use_threads=False):
            yield {self._indices[name]: self._array(batch[name]) for name in names}

    def _measure(self) -> None:
        names = set(self.names)
        for group in map(self._file.metadata.row_group, range(self._file.num_row_groups)):
            value_bytes = Counter[str]()
            page_bytes = Counter[str]()
            for chunk in map(group.column, range(group.num_columns)):
                path = chunk.path_in_schema
                name = path if path in names else path.partition(".")[0]
                is_object = chunk.physical_type == "BYTE_ARRAY" or name != path
                unpacked = chunk.num_values * (OBJECT_BYTES if is_object else VALUE_BYTES)
                value_bytes[name] += (unpacked + is_object * chunk.total_uncompressed_size) // max(1, group.num_rows)
                page_bytes[name] += _READER_BYTES + min(chunk.total_uncompressed_size, _PAGE_BYTES)
            self._value_bytes |= value_bytes
            self._page_bytes |= page_bytes

    def _row_bytes(self, names: list[str]) -> int:
        probed = (self._probed(name) for name in names if not self.numeric[self._indices[name]])
        return sum(self._value_bytes[name] for name in names) + sum(probed)

    def _probed(self, name: str) -> int:
        """The size of a column's first values. The metadata counts one that is repeated only once."""
        if self._value_bytes[name] * _PROBED_ROWS > BATCH_BYTES:
            return 0
        probe = next(self._file.iter_batches(_PROBED_ROWS, columns=[name], use_threads=False), None)
        return probe.nbytes // len(probe) if probe else 0

    def _records(self, batch: "pyarrow.RecordBatch") -> Iterator[dict[str, object]]:
        if len(batch) > 1 and batch.nbytes > BATCH_BYTES // 2:  # these rows are longer than most
            yield from self._records(batch[: len(batch) // 2])
            yield from self._records(batch[len(batch) // 2 :])
        elif batch.nbytes > BATCH_BYTES // 2:
            yield {
                name: self._first_cell(column) for name, column in zip(batch.schema.names, batch.columns, strict=True)
            }
        else:
            yield from batch.to_pylist()

    def _first_cell(self, column: "pyarrow.Array") -> object:
        """A column's first value, which is on disk if it is a list."""
        cell = column[0]
        if not (cell.is_valid and self._is_list(column.type)):
            return cell.as_py()
        items = cell.values
        size = batch_rows(OBJECT_BYTES + items.nbytes // max(1, len(items)))
        return LongList(items[start : start + size].to_pylist() for start in range(0, len(items), size))

    def _is_list(self, kind: "pyarrow.DataType") -> bool:
        return self._types.is_list(kind) or self._types.is_large_list(kind)

    def _array(self, column: "pyarrow.Array") -> np.ndarray:
        """A column for NumPy, in which a missing number is NaN and a time keeps its zone."""
        types = self._types
        if types.is_decimal(column.type) or types.is_null(column.type):
            column = column.cast("float64")
        elif types.is_timestamp(column.type) and column.type.tz:
            column = column.cast("string")
        elif types.is_boolean(column.type):
            column = column.cast("int8")
        return column.to_numpy(zero_copy_only=False)
