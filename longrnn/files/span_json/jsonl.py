"""Span JSON: `{"id": "a", "text": "...", "spans": [{"start": 0, "end": 3, "label": "PER"}]}`, one a line.

Indented objects, and one list of them all, are read too.
"""

import itertools
import re
from collections.abc import Iterable, Iterator

import numpy as np

from longrnn.config import Reading
from longrnn.errors import LongRNNError
from longrnn.files import labelled_records
from longrnn.files.batches import OBJECT_BYTES, sliced
from longrnn.files.head import Evidence, Head, Recognition
from longrnn.files.input_file import File
from longrnn.files.layouts import layouts
from longrnn.files.parts import OutputInfo, Part, Tagged
from longrnn.files.span_json.json_stream import JsonStream
from longrnn.files.span_json.json_writing import SpanObjects, one_line
from longrnn.files.span_json.records import SpanRecords

JSON = re.compile(r'\s*(\[\s*)?(\{\s*"|\[\s*")')
"""How a file of records begins."""


def recognise(head: Head, key: re.Pattern[str]) -> Recognition | None:
    """Tell records that have a `key`. A log of JSON lines is text to be tagged, unless its first line has one."""
    records = head.text if head.labelled else head.text.lstrip().partition("\n")[0]
    return Recognition("jsonl", Evidence.CLEAR) if JSON.match(head.text) and key.search(records) else None


def read(file: File, reading: Reading, *, labelled: bool) -> Iterator[Part]:
    """Read the records in the first of the wings' layouts that suits the first of them, or else as span JSON."""
    entries = map(labelled_records.with_text, JsonStream(file.text(), file.name), itertools.repeat(reading))
    if (first := next(entries, None)) is None:
        raise LongRNNError(f"{file.name} is empty. Remove it, or fill it with one JSON record a line.")
    suiting = (layout for layout in layouts(reading, labelled=labelled) if layout.suits(first.value))
    layout = next(suiting, SpanRecords(reading, labelled=labelled))
    every = itertools.chain(iter([first]), entries)  # an iterator lets go of its list
    return labelled_records.read(layout, file, every)


def write(documents: Iterable[Tagged], info: OutputInfo) -> Iterator[str]:
    """Write a line for each document, with its id, content and spans."""
    span_objects = SpanObjects(info.labels)
    for document in documents:
        chunks = document.content(0, document.length)
        if info.features is None:
            yield f'{{"id": {one_line(document.id)}, "text": "'
            yield from (one_line(chunk)[1:-1] for chunk in chunks)
            yield '", "spans": ['
        else:
            yield f'{{"id": {one_line(document.id)}, "features": ['
            blocks = (rows for chunk in chunks for rows in sliced(chunk, OBJECT_BYTES * (1 + len(info.features))))
            yield from ((", " if index else "") + _json_rows(rows) for index, rows in enumerate(blocks))
            yield '], "spans": ['
        for index, batch in enumerate(document.batches(span_objects.span_bytes)):
            yield (", " if index else "") + span_objects.text(batch)
        yield "]}\n"


def _json_rows(rows: np.ndarray) -> str:
    """JSON has no NaN, so a gap is null."""
    return one_line(rows.tolist())[1:-1].replace("NaN", "null")
