"""A table with a document in each row: its text in one column, and perhaps its label in another."""

import functools
import re
from collections.abc import Iterator

from longrnn.config import Reading
from longrnn.errors import LongRNNError, Unlabelled, quote
from longrnn.files import named_table
from longrnn.files.cells import IDS, LABEL, TEXT, from_sheet, group_of, key
from longrnn.files.head import Evidence, Head, Recognition
from longrnn.files.input_file import File
from longrnn.files.labelled_records import find_key
from longrnn.files.parts import DocumentLabel, End, Part
from longrnn.files.span_json import jsonl

NAME = "text-table"
_SUFFIX = re.compile(r"\.[ct]sv(\.\w+)?$", re.IGNORECASE)


def recognise(head: Head) -> Recognition | None:
    """Tell the core's formats: span JSON, and a table of texts by `--text-column` or by having little else."""
    reading = head.reading
    if jsonl.JSON.match(head.text):
        keys = re.compile(rf'"({re.escape(reading.text_column or TEXT)}|text|features)"\s*:')
        return jsonl.recognise(head, keys)
    has_suffix = bool(_SUFFIX.search(head.name))
    if reading.feature_columns or not (has_suffix or reading.text_column):
        return None
    header = named_table.find_header(head.lines, reading, functools.partial(_has_text, reading))
    if reading.text_column and (has_suffix or (header and len(header.names) > 1)):
        return Recognition(NAME, Evidence.OVERRULING)
    named = {key(name) for name in (reading.label_column, reading.group_column) if name}
    if header and {*map(key, header.names)} <= {TEXT, LABEL, "labels", "", *named, *IDS}:
        return Recognition(NAME, Evidence.OF_HEADER)
    return None


def read(file: File, reading: Reading, *, labelled: bool) -> Iterator[Part]:
    """Read each row as a document."""
    if labelled:
        raise Unlabelled(
            f"{file.name} is a table of texts, and holds no spans. To learn a label for each text, name their column "
            "with --label-column."
        )
    if (table := named_table.read(file, reading, functools.partial(_has_text, reading))) is None:
        first = next(filter(str.strip, file.lines()), "") if file.pipe is None else ""
        raise LongRNNError(
            f"{file.name} has no column {quote(reading.text_column or TEXT)}. It begins {quote(first)}. Name the "
            "column of texts with --text-column."
        )
    names, rows = table
    text = find_key(names, reading.text_column, TEXT)
    others = [name for name in names if name != text]
    label = find_key(others, reading.label_column, LABEL, "labels")
    named_by = find_key(others, reading.document_column, *IDS[:-1])
    grouped_by = find_key(others, reading.group_column)
    for line, cells in rows:
        row = dict(zip(names, cells, strict=True))
        yield row[str(text)]
        if label is not None:
            yield DocumentLabel(row[label], is_cell=True)
        own_id = None if named_by is None else from_sheet(row[named_by].strip())
        group = None if grouped_by is None else group_of(row[grouped_by])
        yield End(f"{file.name}, line {line}", own_id or f"{file.name}:{line}", labelled=False, group=group)


def _has_text(reading: Reading, names: list[str]) -> bool:
    return find_key(names, reading.text_column, TEXT) is not None
