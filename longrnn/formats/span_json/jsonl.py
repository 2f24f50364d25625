"""Span JSON: `{"id": "a", "text": "...", "spans": [{"start": 0, "end": 3, "label": "PER"}]}`, one a line.

Indented objects, and one list of them all, are read too.
"""

import itertools
import json
import logging
import re
from collections.abc import Generator, Iterable, Iterator
from typing import Any

import numpy as np

from longrnn.config import Reading
from longrnn.errors import LongRNNError, quote
from longrnn.formats.genome.span_genes import SpanGenes
from longrnn.formats.input_file import File
from longrnn.formats.parts import SPANS_IN_A_PART, End, OutputInfo, Part, Rows, Tagged
from longrnn.formats.span_json import exports
from longrnn.formats.span_json.json_stream import Cursor
from longrnn.formats.span_json.json_writing import SpanObjects, one_line

_FREE_FORM = re.compile(r"\s*(\[\s*[\[{\]]|[\[{][ \t]*\r?\n)")
_LONG = object()
"""Stands for a record that is too long to parse at once."""

log = logging.getLogger(__name__)


def read(file: File, reading: Reading, *, labelled: bool) -> Iterator[Part]:
    """Read span JSON, in any of the layouts of `exports`."""
    name = file.name
    cursor = Cursor(file.text(), name)
    count = 0
    predicted = 0
    for value in _free_form(cursor) if cursor.begins_with(_FREE_FORM) else _by_line(cursor):
        place = cursor.place
        count += 1
        genes = SpanGenes()
        streamed = value is _LONG
        if streamed:
            value = yield from _stream(cursor, labelled, genes)
        record = exports.interpret(value, place, with_spans=labelled)
        is_text = isinstance(record.content, str)
        yield record.content if is_text else _rows(place, record.content)
        if record.spans is not None:
            yield exports.raw_spans(place, record.spans, record.content if is_text else None, genes)
            yield from genes.parts(place)
        yield End(place, record.id if record.id is not None else cursor.default_id(count), record.spans is not None)
        predicted += record.predicted
    if not count:
        raise LongRNNError(f"{name} is empty. Remove it, or fill it with one JSON record a line.")
    if predicted:
        log.warning(f"{name}: tasks that have only predictions, which are taken as their labels: {predicted:,}.")


def _by_line(cursor: Cursor) -> Iterator[Any]:
    for line in cursor.lines():
        if line is None or not line.isspace():
            yield _LONG if line is None else _parse(line, cursor.place)


def _free_form(cursor: Cursor) -> Iterator[Any]:
    cursor.cross_lines()
    while cursor.peek():
        for _ in cursor.members("[", "]") if cursor.peek() == "[" else [None]:
            cursor.mark()
            yield cursor.value(_LONG) if cursor.peek() == "{" else cursor.value()


def _parse(line: str, place: str) -> Any:
    try:
        # Files that were joined with `cat` have a byte-order mark at each join.
        return json.loads(line.removeprefix("\ufeff"))
    except (ValueError, RecursionError) as error:
        why = (
            f"{error.msg} at column {error.pos + 1}" if isinstance(error, json.JSONDecodeError) else "too deep or long"
        )
        hint = " Its lines end in a bare carriage return: save it with LF or CRLF." if "}\r{" in line else ""
        raise LongRNNError(f"{place}: broken JSON: {why}. Each line must be one JSON object.{hint}") from None


def _stream(cursor: Cursor, with_spans: bool, genes: SpanGenes) -> Generator[Part, None, dict[str, Any]]:
    """Yield a long record's content and spans as they come. Gives the record, with those two empty."""
    record: dict[str, Any] = {}
    for key in cursor.keys():  # noqa: SIM118, as a cursor is not a dict
        if key in record:
            raise LongRNNError(f"{cursor.place}: the key {quote(key)} stands twice. Keep one.")
        if key == "text" and cursor.peek() == '"':
            record[key] = ""
            yield from cursor.string()
        elif cursor.peek() == "[":
            record[key] = []
            items = cursor.items()
            while batch := list(itertools.islice(items, SPANS_IN_A_PART)):
                if key == "features" and "text" not in record:
                    yield _rows(cursor.place, batch)
                elif key in exports.SPAN_KEYS and with_spans and (key == "spans" or "spans" not in record):
                    if key != "spans" and not exports.is_span(batch[0]):
                        record[key] = None
                    elif isinstance(batch[0], dict) and "result" in batch[0]:  # a task of Label Studio's
                        record[key] += batch
                    else:
                        yield exports.raw_spans(cursor.place, batch, None, genes)
        else:
            record[key] = cursor.value()
    return record


def _rows(place: str, rows: list[Any]) -> Rows:
    try:
        values = np.array(rows)
        if values.dtype.kind == "O" and not any(isinstance(value, str) for value in values.flat):
            values = values.astype(np.float64)  # null is a gap
    except (ValueError, TypeError, OverflowError):
        values = np.array(None)
    if values.dtype.kind not in "biuf" or (values.ndim != 2 and len(values)):
        raise LongRNNError(f'{place}: "features" is {quote(rows)}. It must be rows of equally many numbers.')
    return Rows(place, values)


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
            yield from ((", " if index else "") + _json_rows(rows) for index, rows in enumerate(chunks))
            yield '], "spans": ['
        for index, batch in enumerate(document.spans):
            yield (", " if index else "") + span_objects.text(batch)
        yield "]}\n"


def _json_rows(rows: np.ndarray) -> str:
    """JSON has no NaN, so a gap is null."""
    return one_line(rows.tolist())[1:-1].replace("NaN", "null")
