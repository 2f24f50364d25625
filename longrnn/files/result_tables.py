"""A file of results as an Arrow table."""

import json
from pathlib import Path
from typing import TYPE_CHECKING

from longrnn.files import extras
from longrnn.files.cells import LABEL, from_sheet

if TYPE_CHECKING:
    import pyarrow


def table_of(path: Path, label_column: str | None) -> "pyarrow.Table":
    """Read the JSON Lines or the CSV that `tag` has written."""
    arrow = extras.library("pyarrow", "parquet", "A table of results")
    if path.suffix == ".jsonl":
        with path.open(encoding="utf-8") as lines:
            records = list(map(json.loads, lines))
        if len({type(record["id"]) for record in records}) > 1:
            records = [record | {"id": str(record["id"])} for record in records]
        return arrow.Table.from_pylist(records)
    csv = extras.library("pyarrow.csv", "parquet", "A table of results")
    labels = dict.fromkeys((LABEL, label_column or LABEL), arrow.string())
    options = (csv.ParseOptions(newlines_in_values=True), csv.ConvertOptions(column_types=labels))
    table = csv.read_csv(path, None, *options)
    for index, field in enumerate(table.schema):
        if field.type == arrow.string():
            table = table.set_column(index, field, arrow.array(map(from_sheet, table[index].to_pylist()), field.type))
    return table
