"""Parquet, through pyarrow, which holds a page of each column that it is reading."""

import itertools
import json
from collections import Counter
from collections.abc import Iterator
from typing import IO, TYPE_CHECKING

from longrnn.builtin import PARQUET
from longrnn.config import Reading
from longrnn.errors import LongRNNError, quote
from longrnn.files import extras, labelled_records
from longrnn.files.batches import BATCH_BYTES, OBJECT_BYTES, batch_rows
from longrnn.files.cells import IDS, LABEL, TEXT, key
from longrnn.files.input_file import File
from longrnn.files.labelled_records import find_key
from longrnn.files.layouts import Entry, layouts
from longrnn.files.parts import Opening, Part
from longrnn.files.span_json.long_records import LongList
from longrnn.files.span_json.records import SpanRecords

if TYPE_CHECKING:
    import pyarrow

_BUFFER_BYTES = 1 << 16
_PAGE_BYTES = 1 << 21
"""The usual size of a column's page and its dictionary."""
_READER_BYTES = 1 << 14
"""For an open column, apart from its pages."""
_PROBED_ROWS = 16
_NUMBER_BYTES = 8


def read(file: File, reading: Reading, *, labelled: bool) -> Iterator[Part]:
    """Read a file whose rows are records in a wing's layout, such as lists of tokens."""
    with file.seekable() as stream:
        if (parts := Parquet(stream, file.name).as_records(file, reading, labelled=labelled)) is None:
            raise LongRNNError(f"{file.name} has no column that holds documents. Save them as JSON Lines.")
        yield from parts


class Parquet:
    """An open file, with what its metadata says of each column's size."""

    def __init__(self, stream: IO[bytes], name: str) -> None:
        self.name = name
        parquet = extras.library("pyarrow.parquet", "parquet", name)
        self.types = extras.library("pyarrow.types", "parquet", name)
        with extras.refusing_damage(name, "Parquet"):
            self.file = parquet.ParquetFile(stream, buffer_size=_BUFFER_BYTES, pre_buffer=False)
            self.schema = self.file.schema_arrow
            described = json.loads((self.schema.metadata or {}).get(b"huggingface", b"{}"))
            self.about = described.get("info", {}).get("features")
            """Hugging Face's description of the columns, if the file has it."""
            self.row_names = (self.schema.pandas_metadata or {}).get("index_columns", ())
            """The columns that were the index of a data frame."""
            self._value_bytes = Counter[str]()
            """What a row takes in each column, in the group of rows where that is most."""
            self.page_bytes = Counter[str]()
            self._measure()
        for twice, count in Counter(self.schema.names).most_common(1):
            if count > 1:
                raise LongRNNError(f"{name} has {count} columns named {quote(twice)}. Rename all but one.")

    def as_records(self, file: File, reading: Reading, *, labelled: bool) -> Iterator[Part] | None:
        """Read the rows as documents, if they have one of the wings' layouts, or else a column of texts."""
        label = find_key(self.schema.names, reading.label_column, LABEL, "labels")
        group = find_key(self.schema.names, reading.group_column)
        for layout in () if reading.feature_columns else layouts(reading, labelled=labelled):
            if layout.suits(self._lists_of_text()):
                names = [name for name in self.schema.names if name in ("id", label, group) or layout.uses(name)]
                return labelled_records.read(layout, file, self._entries(names), self.about)
        text = find_key(self.schema.names, reading.text_column, TEXT)
        used = [name for name in self.schema.names if name in (text, label, group, "id", "spans")]
        others = [field for field in self.schema if field.name not in used and key(field.name) not in IDS]
        if text is None or reading.feature_columns:
            return None
        has_numbers = any(self.is_numeric(field.type) for field in others if field.name not in self.row_names)
        if has_numbers and not (reading.text_column or "spans" in used):
            return None
        as_text = map(
            labelled_records.with_text, self._entries(used), itertools.repeat(reading.replace(text_column=text))
        )
        records = labelled_records.read(SpanRecords(reading, labelled=labelled), file, as_text, self.about)
        return itertools.chain([Opening(file.name, PARQUET)], records)  # whose labels are spans, and not a table's

    def is_numeric(self, kind: "pyarrow.DataType") -> bool:
        """Say whether a column of this type holds numbers."""
        types = self.types
        tests = types.is_integer, types.is_floating, types.is_decimal, types.is_boolean, types.is_null
        return any(test(kind.value_type if types.is_dictionary(kind) else kind) for test in tests)

    def row_bytes(self, names: list[str]) -> int:
        """Estimate the memory that a row of some columns takes."""
        probed = (self._probed(name) for name in names if not self.is_numeric(self.schema.field(name).type))
        return sum(self._value_bytes[name] for name in names) + sum(probed)

    def _lists_of_text(self) -> dict[str, list[str]]:
        """Make up a record of the columns that have a list of strings in each row."""
        types = self.types
        items = {field.name: field.type.value_type for field in self.schema if self._is_list(field.type)}
        return {name: [""] for name, kind in items.items() if types.is_string(kind) or types.is_large_string(kind)}

    def _entries(self, names: list[str]) -> Iterator[Entry]:
        """Give the rows as records of some columns. The lists of a row that is a batch by itself go to disk."""
        row = 0
        with extras.refusing_damage(self.name, "Parquet"):
            size = batch_rows(self.row_bytes(names))
            for group in range(self.file.num_row_groups):
                for batch in self.file.iter_batches(size, [group], names, use_threads=False):
                    for record in self._records(batch):
                        yield Entry(record, f"{self.name}, row {row}", f"{self.name}:{row}")
                        row += 1

    def _measure(self) -> None:
        names = set(self.schema.names)
        for group in map(self.file.metadata.row_group, range(self.file.num_row_groups)):
            value_bytes = Counter[str]()
            page_bytes = Counter[str]()
            for chunk in map(group.column, range(group.num_columns)):
                path = chunk.path_in_schema
                name = path if path in names else path.partition(".")[0]
                is_object = chunk.physical_type == "BYTE_ARRAY" or name != path
                unpacked = chunk.num_values * (OBJECT_BYTES if is_object else _NUMBER_BYTES)
                value_bytes[name] += (unpacked + is_object * chunk.total_uncompressed_size) // max(1, group.num_rows)
                page_bytes[name] += _READER_BYTES + min(chunk.total_uncompressed_size, _PAGE_BYTES)
            self._value_bytes |= value_bytes
            self.page_bytes |= page_bytes

    def _probed(self, name: str) -> int:
        """The size of a column's first values. The metadata counts one that is repeated only once."""
        if self._value_bytes[name] * _PROBED_ROWS > BATCH_BYTES:
            return 0
        probe = next(self.file.iter_batches(_PROBED_ROWS, columns=[name], use_threads=False), None)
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
        return self.types.is_list(kind) or self.types.is_large_list(kind)
