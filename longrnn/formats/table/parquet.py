"""Parquet, through pyarrow."""

import json
from collections.abc import Iterator
from typing import Any

import numpy as np

from longrnn.config import Reading
from longrnn.formats import extras, token_records
from longrnn.formats.input_file import File
from longrnn.formats.parts import Part
from longrnn.formats.table import arrays

_BYTES_A_VALUE = 16
"""The least that a value is taken to need in memory, however tightly the file packs it."""


def read(file: File, reading: Reading, *, labelled: bool) -> Iterator[Part]:
    """Read a Parquet file as a table or, if it has lists of tokens, as texts. It is read a few pages at a time."""
    parquet = extras.library("pyarrow.parquet", "parquet", file.name)
    types = extras.library("pyarrow.types", "parquet", file.name)
    with file.seekable() as stream:
        with extras.refusing_damage(file.name, "Parquet"):
            table = parquet.ParquetFile(stream, buffer_size=arrays.BLOCK_BYTES // 16, pre_buffer=False)
        names = table.schema_arrow.names
        if reading.reading_version > 1 and not reading.feature_columns and _has_tokens(table.schema_arrow, types):
            entries = _entries(file, table, reading)
            yield from token_records.read(file, entries, reading, labelled=labelled, features=_features(file, table))
            return

        def blocks() -> Iterator[list[np.ndarray]]:
            size = max(1, arrays.BLOCK_BYTES // (8 * max(1, len(names))))
            with extras.refusing_damage(file.name, "Parquet"):
                for batch in table.iter_batches(size, use_threads=False):
                    yield [_array(column, types) for column in batch.columns]

        yield from arrays.parts(file, names, blocks(), reading, labelled=labelled)


def _has_tokens(schema: Any, types: Any) -> bool:
    lists = [field.type for field in schema if field.name in token_records.TOKEN_KEYS]
    items = [kind.value_type for kind in lists if types.is_list(kind) or types.is_large_list(kind)]
    return any(types.is_string(kind) or types.is_large_string(kind) for kind in items)


def _features(file: File, table: Any) -> Any:
    """The description of the columns that Hugging Face keeps in a file's metadata, if it is there."""
    with extras.refusing_damage(file.name, "Parquet"):
        about = json.loads((table.schema_arrow.metadata or {}).get(b"huggingface", b"{}"))
        return about.get("info", {}).get("features")


def _entries(file: File, table: Any, reading: Reading) -> Iterator[token_records.Entry]:
    """The rows as records of their tokens, tags and ids, about `BLOCK_BYTES` of them at a time."""
    names = [name for name in table.schema_arrow.names if name == "id" or token_records.is_used(name, reading)]
    row = 0
    with extras.refusing_damage(file.name, "Parquet"):
        for index in range(table.num_row_groups):
            group = table.metadata.row_group(index)
            values = sum(group.column(column).num_values for column in range(group.num_columns))
            size = max(1, group.num_rows * arrays.BLOCK_BYTES // max(1, group.total_byte_size, _BYTES_A_VALUE * values))
            for batch in table.iter_batches(size, [index], names, use_threads=False):
                for record in batch.to_pylist():
                    yield token_records.Entry(record, f"{file.name}, row {row}", f"{file.name}:{row}")
                    row += 1


def _array(column: Any, types: Any) -> np.ndarray:
    """A column for NumPy, in which a missing number is NaN and a time keeps its zone."""
    if types.is_decimal(column.type) or types.is_null(column.type):
        column = column.cast("float64")
    elif types.is_timestamp(column.type) and column.type.tz:
        column = column.cast("string")
    elif types.is_boolean(column.type):
        column = column.cast("int8")
    return column.to_numpy(zero_copy_only=False)
