"""Span JSON Lines: `{"id": "a", "text": "...", "spans": [{"start": 0, "end": 3, "label": "PER"}]}`, one a line."""

import functools
import itertools
import json
from collections.abc import Iterable, Iterator
from typing import IO, Any

from longrnn.errors import LongRNNError, quote
from longrnn.formats.json_stream import Cursor
from longrnn.formats.parts import End, Marks, Part, Tagged

_SPANS_IN_A_PART = 4096
_ENCODER = json.JSONEncoder(ensure_ascii=False)


def read(chunks: Iterator[str], name: str, *, with_spans: bool) -> Iterator[Part]:
    cursor, empty = Cursor(chunks, name), True
    for number, line in enumerate(cursor.lines(), 1):
        place = cursor.place
        if line is None:
            record: dict[str, Any] = {}
            yield from _stream(cursor, record, with_spans)
        elif line.isspace():
            continue
        else:
            record = _parse(line, place)
        text, spans = record.get("text"), record.get("spans")
        if not isinstance(text, str):
            found = f'"text" is {quote(text)}' if "text" in record else f"the keys are {quote(list(record))}"
            raise LongRNNError(f'{place}: {found}. Each record needs a "text" that is a string.')
        yield text
        # Prodigy keeps the spans of annotations that were turned down.
        labelled = with_spans and spans is not None and record.get("answer") not in ("reject", "ignore")
        if labelled:
            yield _marks(place, spans, text if line else None)
        yield End(place, record["id"] if record.get("id") is not None else f"{name}:{number}", labelled)
        empty = False
    if empty:
        raise LongRNNError(f"{name} is empty. Remove it, or fill it with one JSON record a line.")


def _parse(line: str, place: str) -> dict[str, Any]:
    try:
        # Files that were joined with `cat` have a byte-order mark at each join.
        record = json.loads(line.removeprefix("\ufeff"))
    except (ValueError, RecursionError) as error:
        why = (
            f"{error.msg} at column {error.pos + 1}" if isinstance(error, json.JSONDecodeError) else "too deep or long"
        )
        hint = " Its lines end in a bare carriage return: save it with LF or CRLF." if "}\r{" in line else ""
        raise LongRNNError(f"{place}: broken JSON: {why}. Each line must be one JSON object.{hint}") from None
    if not isinstance(record, dict):
        raise LongRNNError(f'{place}: {quote(record)} is not a JSON object. Write one {{"text": ...}} a line.')
    return record


def _stream(cursor: Cursor, record: dict[str, Any], with_spans: bool) -> Iterator[Part]:
    """Yield a long record's text and spans as they come. `record` gets the other keys, and those two as empty."""
    for key in cursor.keys():  # noqa: SIM118, as a cursor is not a dict
        if key in record:
            raise LongRNNError(f"{cursor.place}: the key {quote(key)} stands twice. Keep one.")
        if key == "text" and cursor.peek() == '"':
            record[key] = ""
            yield from cursor.string()
        elif cursor.peek() == "[":
            record[key], items = [], cursor.items()
            while batch := list(itertools.islice(items, _SPANS_IN_A_PART)):
                if key == "spans" and with_spans:
                    yield _marks(cursor.place, batch, None)
        else:
            record[key] = cursor.value()


def _marks(place: str, spans: Any, text: str | None) -> Marks:
    if not isinstance(spans, list):
        raise LongRNNError(f'{place}: "spans" is {quote(spans)}. It must be a list.')
    found = []
    for span in spans:
        try:
            start, end, label = span["start"], span["end"], span["label"]
        except (KeyError, TypeError):
            raise LongRNNError(f'{place}: the span {quote(span)} needs the keys "start", "end" and "label".') from None
        # Where a span quotes its text, offsets counted in other units cannot pass unnoticed.
        if "text" in span and text and type(start) is type(end) is int and text[start:end] != span["text"]:
            raise LongRNNError(
                f"{place}: span {start}-{end} covers {quote(text[start:end])} but says {quote(span['text'])}. "
                "Were the offsets counted in bytes or UTF-16 units? They must count code points."
            )
        found.append((start, end, label))
    return Marks(place, found)


def write(documents: Iterable[Tagged], file: IO[bytes]) -> None:
    def put(text: str) -> None:
        # A lone surrogate has no UTF-8 form, and its backslash form is a JSON escape.
        file.write(text.encode("utf-8", "backslashreplace"))

    label_json = functools.cache(_json)
    for document in documents:
        put(f'{{"id": {_json(document.id)}, "text": "')
        for chunk in document.text:
            put(_json(chunk)[1:-1])
        put('", "spans": [')
        for index, spans in enumerate(filter(None, document.spans)):
            objects = (
                f'{{"start": {start}, "end": {end}, "label": {label_json(label)}, "score": {score:.6f}}}'
                for start, end, label, score in spans
            )
            put((", " if index else "") + ", ".join(objects))
        put("]}\n")


def _json(value: Any) -> str:
    """JSON that stays on one line even for `str.splitlines`, which also breaks at these three."""
    text = _ENCODER.encode(value)
    return text.replace("\x85", r"\u0085").replace("\u2028", r"\u2028").replace("\u2029", r"\u2029")
