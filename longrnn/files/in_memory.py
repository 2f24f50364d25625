"""Tables and dicts that a script holds, as the files that they would be saved as. So the same readers read both."""

import contextlib
import dataclasses
import functools
import itertools
import json
import math
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, overload

from longrnn.document import Span
from longrnn.errors import LongRNNError, quote
from longrnn.files import extras
from longrnn.files.cells import text_of
from longrnn.files.charsets import IN_MEMORY
from longrnn.files.sources import Sources
from longrnn.system.files import scratch_folder, writing_scratch

if TYPE_CHECKING:
    import pyarrow

_ROWS_AT_ONCE = 1000


class ArrowStream(Protocol):
    """A table of pandas, Polars, Arrow, or any other library that has Arrow's interface."""

    def __arrow_c_stream__(self, requested_schema: object = None) -> object: ...


Data = Sources | ArrowStream | Iterable[ArrowStream] | Iterable[Mapping[str, Any]]


@overload
def as_files(data: Data, role: str = "") -> contextlib.AbstractContextManager[Sources]: ...


@overload
def as_files(data: Data | None, role: str = "") -> contextlib.AbstractContextManager[Sources | None]: ...


@contextlib.contextmanager
def as_files(data: Any, role: str = "") -> Iterator[Any]:
    """Give the data with each table as a Parquet file, and dicts as one of JSON Lines. `role` is for messages."""
    with contextlib.ExitStack() as stack:

        @functools.cache
        def folder() -> Path:
            (own := stack.enter_context(scratch_folder()) / IN_MEMORY).mkdir()
            return own

        def saved(source: Any, number: int | None = None) -> Any:
            name = f"{role} table {number}".strip() if number else f"the {role} table".replace("  ", " ")
            return _as_parquet(source, folder() / f"{name}.parquet") if _is_table(source) else source

        if isinstance(data, Mapping) and data and all(map(_is_table, data.values())):
            raise LongRNNError(f"The data has the parts {quote(list(data))}. Give one of them, as in data['train'].")
        if _is_table(data) or not isinstance(data, Iterable) or isinstance(data, str | bytes | os.PathLike | Mapping):
            yield saved(data)
            return
        rest = iter(data)
        first = list(itertools.islice(rest, 1))
        items = itertools.chain(first, rest)
        if first and isinstance(first[0], Mapping):
            yield _as_json_lines(items, folder() / f"the {role} dicts.jsonl".replace("  ", " "))
        elif isinstance(data, list | tuple) or (first and _is_table(first[0])):
            yield list(map(saved, items, itertools.count(1)))
        else:
            yield items


def _is_table(source: object) -> bool:
    return hasattr(type(source), "__arrow_c_stream__") or _is_dataset(source)


def _is_dataset(source: object) -> bool:
    """Whether it is one of Hugging Face's, whose description has the names of its classes."""
    return hasattr(type(source), "with_format") and hasattr(type(source), "features")


def _as_parquet(table: Any, path: Path) -> Path:
    arrow = extras.library("pyarrow", "parquet", path.stem)
    parquet = extras.library("pyarrow.parquet", "parquet", path.stem)
    with extras.refusing_damage(path.stem, "a table"):
        schema, batches = (
            _of_dataset(table) if _is_dataset(table) else _of_stream(arrow.RecordBatchReader.from_stream(table))
        )
        schema = arrow.schema(map(_without_views, schema), schema.metadata)
        with writing_scratch(), parquet.ParquetWriter(path, schema) as writer:
            for batch in batches:
                writer.write(batch.cast(schema))
    return path


def _without_views(field: "pyarrow.Field") -> "pyarrow.Field":
    """Give a column plain strings in place of views, which Polars has, and which pyarrow cannot write within lists."""
    import pyarrow

    kind = field.type
    if pyarrow.types.is_string_view(kind):
        return field.with_type(pyarrow.large_string())
    if pyarrow.types.is_dictionary(kind):
        return field.with_type(
            pyarrow.dictionary(kind.index_type, _without_views(field.with_type(kind.value_type)).type)
        )
    if pyarrow.types.is_large_list(kind):
        return field.with_type(pyarrow.large_list(_without_views(kind.value_field)))
    return field.with_type(pyarrow.struct(map(_without_views, kind))) if pyarrow.types.is_struct(kind) else field


def _of_stream(reader: "pyarrow.RecordBatchReader") -> "tuple[pyarrow.Schema, Iterable[pyarrow.RecordBatch]]":
    return reader.schema, reader


def _of_dataset(dataset: Any) -> "tuple[pyarrow.Schema, Iterable[pyarrow.Table]]":
    batches = dataset.with_format("arrow").iter(_ROWS_AT_ONCE)
    if (first := next(batches, None)) is None:
        raise LongRNNError("The dataset has no rows. Give one that has.")
    described = dataset.features.arrow_schema.metadata if dataset.features else None
    return first.schema.with_metadata(described or {}), itertools.chain([first], batches)


def _as_json_lines(records: Iterable[object], path: Path) -> Path:
    with path.open("w", encoding="ascii") as file:
        for number, record in enumerate(records, 1):
            if not isinstance(record, Mapping):
                raise LongRNNError(
                    f"Item {number} of the data is {quote(record)}, and the first is a dict. Give all alike."
                )
            line = json.dumps(_plain(record))
            with writing_scratch():
                print(line, file=file, flush=True)
    return path


def _plain(value: Any) -> Any:
    """Give a value as JSON holds it, with None for whatever a data frame has in a gap."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, Span):
        value = dataclasses.asdict(value)
    if isinstance(value, Mapping):
        return {str(key): _plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple | set):
        return list(map(_plain, value))
    if isinstance(value, float):
        return None if math.isnan(value) else value
    return value if isinstance(value, str | int) else text_of(value) or None
