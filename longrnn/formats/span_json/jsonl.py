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
from longrnn.formats import token_records
from longrnn.formats.batches import OBJECT_BYTES, sliced
from longrnn.formats.input_file import File
from longrnn.formats.parts import OutputInfo, Part, Rows, Tagged
from longrnn.formats.span_json import exports, long_records
from longrnn.formats.span_json.json_stream import Cursor, too_deep
from longrnn.formats.span_json.json_writing import SpanObjects, inside_quotes, one_line
from longrnn.formats.span_json.long_records import TOO_LONG
from longrnn.formats.span_json.records import Records
from longrnn.formats.token_records import Entry

_FREE_FORM = re.compile(r"\s*(\[\s*[\[{\]]|[\[{][ \t]*\r?\n)")
_PAIR = re.compile(r'\[\s*"')
"""How one of spaCy's training pairs begins."""


def read(file: File, reading: Reading, *, labelled: bool) -> Iterator[Part]:
    """Read span JSON in any of the layouts of `exports` or, if its first record has them, tokens with tags."""
    items = _entries(file, reading)
    if (first := next(items, None)) is None:
        raise LongRNNError(f"{file.name} is empty. Remove it, or fill it with one JSON record a line.")
    has_tokens = isinstance(first, Entry) and _has_tokens(first.value, reading, labelled)
    items = itertools.chain(iter([first]), items)  # an iterator lets go of its list, and a record may be large
    del first
    if has_tokens:
        entries = (item for item in items if isinstance(item, Entry))
        yield from token_records.read(file, entries, reading, labelled=labelled)
        return
    records = Records(file.name, reading, labelled=labelled)
    for item in items:
        if isinstance(item, Entry):
            yield from records.parts(item.value, item.place, item.default_id, streamed=item.streamed)
        else:
            yield item
        del item
    records.finish()


def _has_tokens(value: Any, reading: Reading, labelled: bool) -> bool:
    """Whether a record is to be read by its tokens. If it has a text too, only their tags are a reason."""
    if not (key := token_records.token_key(value)):
        return False
    if not any(key in value for key in exports.CONTENT_KEYS):
        return True
    has_tags = any(len(value[tags]) == len(value[key]) > 0 for tags in token_records.tag_keys(value, reading))
    is_asked_for = reading.label_column in value or not exports.has_spans(value)
    return labelled and has_tags and is_asked_for and reading.reading_version > 1


def _entries(file: File, reading: Reading) -> Iterator[Entry | Rows]:
    """Each record, after the rows of numbers that were streamed out of it."""

    def is_used(key: str) -> bool:
        return exports.is_used(key) or token_records.is_used(key, reading)

    cursor = Cursor(file.text(), file.name)
    values = _free_form(cursor) if cursor.begins_with(_FREE_FORM) else _by_line(cursor)
    count = itertools.count(1)
    for value in values:
        place = cursor.place
        streamed = value is TOO_LONG
        if streamed:
            value = yield from long_records.read(cursor, is_used, exports.is_any_region)
        id = cursor.default_id(next(count))
        if exports.is_list_of_pairs(value):
            pairs = enumerate(value["annotations"], 1)
            yield from (
                Entry(pair, f"{place}, pair {n}", f"{id}.{n}", streamed) for n, pair in pairs if pair is not None
            )
        else:
            yield Entry(value, place, id, streamed)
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
