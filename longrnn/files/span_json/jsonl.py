"""Span JSON: `{"id": "a", "text": "...", "spans": [{"start": 0, "end": 3, "label": "PER"}]}`, one a line.

Indented objects, and one list of them all, are read too.
"""

import itertools
import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from longrnn.config import Reading
from longrnn.errors import LongRNNError
from longrnn.files.batches import OBJECT_BYTES, sliced
from longrnn.files.head import Evidence, Head, Recognition
from longrnn.files.input_file import File
from longrnn.files.layouts import Entry, RecordLayout, layouts
from longrnn.files.parts import OutputInfo, Part, Rows, Tagged
from longrnn.files.span_json import exports, long_records
from longrnn.files.span_json.json_stream import Cursor, too_deep
from longrnn.files.span_json.json_writing import SpanObjects, inside_quotes, one_line
from longrnn.files.span_json.long_records import TOO_LONG
from longrnn.files.span_json.records import Records

_FREE_FORM = re.compile(r"\s*(\[\s*[\[{\]]|[\[{][ \t]*\r?\n)")
_PAIR = re.compile(r'\[\s*"')
"""How one of spaCy's training pairs begins."""


_JSON = re.compile(r'\s*(\[\s*)?(\{\s*"|\[\s*")')
_CONTENT_KEY = re.compile(r'"(text|features|entities)"\s*:')


def recognise(head: Head) -> Recognition | None:
    """Tell span JSON. A log of JSON lines is text to be tagged, unless its records have a text of their own."""
    records = head.text if head.labelled else head.text.lstrip().partition("\n")[0]
    return Recognition("jsonl", Evidence.CLEAR) if begins_as_json(head) and _CONTENT_KEY.search(records) else None


def begins_as_json(head: Head) -> bool:
    """Say whether a file begins with a JSON object, or with a list of them or of strings."""
    return bool(_JSON.match(head.text))


def read(file: File, reading: Reading, *, labelled: bool) -> Iterator[Part]:
    """Read span JSON in any of the layouts of `exports`, unless its first record has one of a wing's layouts."""
    others = layouts(reading, labelled=labelled)
    items = _entries(file, others)
    if (first := next(items, None)) is None:
        raise LongRNNError(f"{file.name} is empty. Remove it, or fill it with one JSON record a line.")
    layout = _layout_of(first, others)
    items = itertools.chain(iter([first]), items)  # an iterator lets go of its list, and a record may be large
    del first
    if layout:
        yield from layout.read(file, (item for item in items if isinstance(item, Entry)))
        return
    records = Records(file.name, reading, labelled=labelled)
    for item in items:
        if isinstance(item, Entry):
            yield from records.parts(item.value, item.place, item.default_id)
        else:
            yield item
        del item
    records.finish()


def _layout_of(first: Entry | Rows, others: list[RecordLayout]) -> RecordLayout | None:
    return next((each for each in others if isinstance(first, Entry) and each.suits(first.value)), None)


def _entries(file: File, others: list[RecordLayout]) -> Iterator[Entry | Rows]:
    """Each record, after the rows of numbers that were streamed out of it."""

    def is_used(key: str) -> bool:
        return exports.is_used(key) or any(layout.uses(key) for layout in others)

    cursor = Cursor(file.text(), file.name)
    values = _free_form(cursor) if cursor.begins_with(_FREE_FORM) else _by_line(cursor)
    count = itertools.count(1)
    for value in values:
        place = cursor.place
        if value is TOO_LONG:
            value = yield from long_records.read(cursor, is_used, exports.is_any_region)
        id = cursor.default_id(next(count))
        if exports.is_list_of_pairs(value):
            pairs = enumerate(value["annotations"], 1)
            yield from (Entry(pair, f"{place}, pair {n}", f"{id}.{n}") for n, pair in pairs if pair is not None)
        else:
            yield Entry(value, place, id)
        del value  # before the next is parsed


def _by_line(cursor: Cursor) -> Iterator[Any]:
    for line in cursor.lines():
        if line is None or not line.isspace():
            yield TOO_LONG if line is None else _parse(line, cursor.place)


def _free_form(cursor: Cursor) -> Iterator[Any]:
    cursor.cross_lines()
    while cursor.peek():
        is_list_of_records = cursor.peek() == "[" and not cursor.begins_with(_PAIR)
        for _ in cursor.members("[", "]") if is_list_of_records else [None]:
            cursor.mark()
            yield cursor.value(TOO_LONG) if cursor.peek() in ("{", "[") else cursor.value()


def _parse(line: str, place: str) -> Any:
    try:
        # Files that were joined with `cat` have a byte-order mark at each join.
        return json.loads(line.removeprefix("\ufeff"))
    except RecursionError:
        raise too_deep(place) from None
    except ValueError as error:
        why = f"{error.msg} at column {error.pos + 1}" if isinstance(error, json.JSONDecodeError) else "a huge number"
        hint = " Its lines end in a bare carriage return: save it with LF or CRLF." if "}\r{" in line else ""
        raise LongRNNError(f"{place}: broken JSON: {why}. Each line must be one JSON object.{hint}") from None


def write(documents: Iterable[Tagged], info: OutputInfo) -> Iterator[str]:
    """Write a line for each document, with its id, content and spans."""
    span_objects = SpanObjects(info.labels)
    for document in documents:
        chunks = document.content(0, document.length)
        if info.features is None:
            yield f'{{"id": {one_line(document.id)}, "text": "'
            yield from map(inside_quotes, chunks)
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
