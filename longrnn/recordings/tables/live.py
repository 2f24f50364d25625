"""A delimited table that comes through a pipe, in rows as soon as they have come."""

import functools
from collections.abc import Iterator

from longrnn.config import Reading
from longrnn.errors import LongRNNError, quote
from longrnn.files import numerals
from longrnn.files.csv_rows import Numbered
from longrnn.files.input_file import File
from longrnn.files.lines import LIMIT, unix_newlines
from longrnn.files.parts import Clock, Rows
from longrnn.recordings.tables import dialect, documents, times
from longrnn.recordings.tables.columns import NO_COLUMN, choose_roles
from longrnn.recordings.tables.delimited import Delimited
from longrnn.recordings.tables.row_blocks import RowBlock, by_column
from longrnn.recordings.tables.table import SAMPLE_ROWS


def pieces(file: File, reading: Reading) -> Iterator[Rows]:
    """Give the rows that have come, without waiting for more. Their times give a rate once a file's would."""
    reading = reading.replace(labels=None)
    if (table := _table(file, reading)) is None:
        return
    roles = choose_roles(table, reading, labelled=False)
    time = "" if roles.time is None else table.names[roles.time]
    first_times: list[str] = []
    clock = Clock()
    document = None
    for piece in documents.pieces(table, roles, reading, labelled=False):
        if document not in (None, piece.document):
            raise LongRNNError(
                f"{piece.rows.place}: the document {quote(piece.document)} begins, and a stream is one document. Give "
                f"each its own stream, or pass --document-column {NO_COLUMN}."
            )
        document = piece.document
        if piece.rows.cells and len(first_times) < SAMPLE_ROWS:
            first_times.extend(piece.rows.cells.get(time, ()))
            if len(first_times) >= SAMPLE_ROWS:
                clock = Clock(times.rate_of(times.of_sample(first_times, time)))
        yield piece.rows._replace(clock=clock)


def _table(file: File, reading: Reading) -> Delimited | None:
    """Wait for the first row of numbers, which has to show the dialect. A header alone gives None."""
    chunks = _lines(file)
    waiting: list[str] = []
    for _, lines in chunks:
        waiting += lines
        sample = waiting[:SAMPLE_ROWS]
        delimiter = reading.delimiter or dialect.delimiter_of(sample)
        rows = dialect.cells_of(sample, delimiter)
        if any(numerals.is_number(cell) for row in rows for cell in row):
            head = list(dialect.rows_of(waiting, delimiter, file.name))
            later = (list(dialect.rows_of(lines, delimiter, file.name, skipped)) for skipped, lines in chunks)
            return Delimited(file, reading, delimiter, sample, head, functools.partial(_blocks, later, file.name))
        if len(rows) > dialect.MOST_TITLE_ROWS or len(waiting) > SAMPLE_ROWS:
            break
    if len(dialect.cells_of(waiting, ",")) > 1:
        raise LongRNNError(f"{file.name} has no numbers in its first lines. Give a table, or name its --delimiter.")
    return None


def _blocks(chunks: Iterator[list[Numbered]], name: str, width: int) -> Iterator[RowBlock]:
    return (by_column(rows, width, name) for rows in chunks)


def _lines(file: File) -> Iterator[tuple[int, list[str]]]:
    """The lines that each chunk of text completes, after the count of those before them."""
    tail = ""
    count = 0
    for chunk in unix_newlines(file.text()):
        *lines, tail = (tail + chunk).split("\n")
        if len(tail) > LIMIT:
            raise LongRNNError(f"{file.name} has a line of over {LIMIT:,} characters. Is it a table?")
        yield count, lines
        count += len(lines)
    yield count, [tail]
