"""Parquet, through pyarrow."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from longrnn.config import Reading
from longrnn.formats import extras
from longrnn.formats.input_file import File
from longrnn.formats.parts import Part
from longrnn.formats.table import arrays


def read(file: File, reading: Reading, *, labelled: bool) -> Iterator[Part]:
    """Read a Parquet file as a table, a few pages at a time."""
    parquet = extras.library("pyarrow.parquet", "parquet", file.name)
    types = extras.library("pyarrow.types", "parquet", file.name)
    with file.seekable() as stream:
        with extras.refusing_damage(file.name, "Parquet"):
            table = parquet.ParquetFile(stream, buffer_size=arrays.BLOCK_BYTES // 16, pre_buffer=False)
        names = table.schema_arrow.names

        def blocks() -> Iterator[list[np.ndarray]]:
            size = max(1, arrays.BLOCK_BYTES // (8 * max(1, len(names))))
            with extras.refusing_damage(file.name, "Parquet"):
                for batch in table.iter_batches(size, use_threads=False):
                    yield [_array(column, types) for column in batch.columns]

        yield from arrays.parts(file, names, blocks(), reading, labelled=labelled)


def _array(column: Any, types: Any) -> np.ndarray:
    """A column for NumPy, in which a missing number is NaN and a time keeps its zone."""
    if types.is_decimal(column.type) or types.is_null(column.type):
        column = column.cast("float64")
    elif types.is_timestamp(column.type) and column.type.tz:
        column = column.cast("string")
    elif types.is_boolean(column.type):
        column = column.cast("int8")
    return column.to_numpy(zero_copy_only=False)
