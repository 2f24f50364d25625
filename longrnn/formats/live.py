"""A pipe's text or table in pieces, each as soon as it has come, and spans as lines of JSON."""

import contextlib
import dataclasses
import io
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import cast

from longrnn.config import Reading
from longrnn.errors import LongRNNError, quote
from longrnn.format_table import FORMATS
from longrnn.formats.charsets import CHUNK_BYTES, STDIN, display_name
from longrnn.formats.detection import open_file
from longrnn.formats.input_file import File
from longrnn.formats.lines import LIMIT, unix_newlines
from longrnn.formats.parts import Clock, FoundBatch, Rows
from longrnn.formats.span_json.json_writing import SpanObjects
from longrnn.formats.table import columns, delimited, dialect, numerals, tables

_LONGEST_MARK = 4
_STARTS_OF_MARKS = b"\xff\xfe\x00"
"""The first bytes of UTF-16's and UTF-32's byte-order marks."""
_MOST_TITLE_LINES = 50


def open_live(paths: Sequence[Path], reading: Reading, to: str | None) -> File:
    """Open the one input of a stream, which must be a table if `reading` has features, and otherwise plain text."""
    if len(paths) != 1:
        raise LongRNNError(f"--stream tags one document, and got {len(paths):,} files. Give one, or - for a pipe.")
    if to not in (None, "jsonl"):
        raise LongRNNError(f"--to is {quote(to)}, and --stream writes a line of JSON for each span. Drop --to.")
    (path,) = paths
    wanted, noun = ("csv", "a delimited table") if reading.feature_columns else ("text", "plain text")
    if path != STDIN and path.is_file():
        file = open_file(path, reading, labelled=False)
    else:
        named = FORMATS[wanted if reading.format == "auto" else reading.format]
        file = File(path, FORMATS[named.read_as or named.name], reading.encoding, empty=False, pipe=_as_they_come(path))
    if file.format.name != wanted:
        raise LongRNNError(
            f"{file.name} is {file.format.name}, and --stream reads {noun} for this model. Drop --stream, or pass "
            f"--format {wanted}."
        )
    return file


def pieces(file: File, reading: Reading) -> Iterator[str] | Iterator[Rows]:
    """Give what has come of a file that `open_live` opened, without waiting for more."""
    return _rows(file, reading) if reading.feature_columns else file.text()


def write_lines(batches: Iterable[FoundBatch], objects: SpanObjects) -> None:
    """Write a line for each span to standard output, and flush it."""
    for batch in batches:
        # Within a label, a quotation mark is escaped.
        text = objects.text(batch).replace('}, {"start": ', '}\n{"start": ') + "\n"
        sys.stdout.buffer.write(text.encode("utf-8", "backslashreplace"))
        sys.stdout.buffer.flush()


def _as_they_come(path: Path) -> Iterator[bytes]:
    """Chunks of a pipe, and then an empty one. The first has the whole of any byte-order mark."""
    with contextlib.ExitStack() as stack:
        try:
            pipe = cast(io.BufferedReader, sys.stdin.buffer if path == STDIN else stack.enter_context(path.open("rb")))
            chunk = pipe.read1(CHUNK_BYTES)
            if 0 < len(chunk) < _LONGEST_MARK and chunk[0] in _STARTS_OF_MARKS:
                chunk += pipe.read(_LONGEST_MARK - len(chunk))
            while chunk:
                yield chunk
                chunk = pipe.read1(CHUNK_BYTES)
        except OSError as error:
            raise LongRNNError(f"{display_name(path)} cannot be read: {error.strerror}.") from None
    yield b""


def _lines(file: File) -> Iterator[list[str]]:
    """The lines that each chunk of text completes."""
    tail = ""
    for chunk in unix_newlines(file.text()):
        *lines, tail = (tail + chunk).split("\n")
        if len(tail) > LIMIT:
            raise LongRNNError(f"{file.name} has a line of over {LIMIT:,} characters. Is it a table?")
        yield lines
    yield [tail]


def _rows(file: File, reading: Reading) -> Iterator[Rows]:
    table = None
    waiting: list[str] = []
    for lines in _lines(file):
        if table:
            yield from table.rows(table.numbered(lines))
            continue
        waiting += lines
        sample = waiting[: dialect.SAMPLE_LINES]
        delimiter = reading.delimiter or dialect.delimiter_of(sample)
        if any(numerals.is_number(cell) for row in dialect.cells_of(sample, delimiter) for cell in row):
            table = _LiveTable(file, reading, delimiter)
            yield from table.rows(table.without_header(table.numbered(waiting)))
        elif sum(map(bool, waiting)) > _MOST_TITLE_LINES:
            break
        else:
            del waiting[dialect.SAMPLE_LINES :]
    if not table and len(dialect.cells_of(waiting, reading.delimiter or ",")) > 1:
        raise LongRNNError(f"{file.name} has no numbers in its first lines. Give a table, or name its --delimiter.")


class _LiveTable:
    """A delimited table whose first row of numbers has to show its dialect."""

    def __init__(self, file: File, reading: Reading, delimiter: str) -> None:
        self._file = file
        self._reading = dataclasses.replace(reading, labels=None)
        self._delimiter = delimiter
        self._lines = 0
        self._names: list[str] = []
        self._sample: list[delimited.Numbered] = []
        self._table: delimited._Table | None = None
        self._document: str | None = None

    def numbered(self, lines: list[str]) -> list[delimited.Numbered]:
        """Parse the next lines."""
        before = self._lines
        self._lines += len(lines)
        return [(before + number, row) for number, row in delimited.rows_of(lines, self._delimiter, self._file.name)]

    def without_header(self, numbered: list[delimited.Numbered]) -> list[delimited.Numbered]:
        """Take the columns' names from the table's first rows, and give the others."""
        reading = self._reading
        rows = [row for _, row in numbered[: dialect.SAMPLE_LINES]]
        first, named = dialect.header_index(rows, [] if reading.header is False else reading.feature_columns or [])
        named = named if reading.header is None else reading.header
        header = [tables.from_sheet(cell.strip()) for cell in rows[first]] if named else None
        self._names = dialect.column_names(header, rows[first + named :] or rows, self._file.name, quoted=False)
        return numbered[first + named :]

    def rows(self, numbered: list[delimited.Numbered]) -> Iterator[Rows]:
        """Check and parse the next rows. Their times give a rate only once there are as many as a file would show."""
        if not numbered:
            return
        wanted = dialect.SAMPLE_LINES - len(self._sample)
        self._sample += numbered[:wanted]
        if self._table is None or 0 < wanted <= len(numbered):
            self._table = delimited._Table(self._file, self._names, self._sample, self._delimiter, self._reading, False)
        for block in self._table.blocks(iter(numbered)):
            self._require_one_document(block)
            yield block.rows if wanted <= len(numbered) else block.rows._replace(clock=Clock())

    def _require_one_document(self, block: tables.Block) -> None:
        for first, _, document in tables.runs(() if block.documents is None else block.documents):
            if self._document not in (None, document):
                raise LongRNNError(
                    f"{block.place(first)}: the document {quote(document)} begins, and a stream is one document. Give "
                    f"each its own stream, or pass --document-column {columns.NO_COLUMN}."
                )
            self._document = document
