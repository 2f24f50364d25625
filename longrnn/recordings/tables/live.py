"""A delimited table that comes through a pipe, in rows as soon as they have come."""

from collections.abc import Iterator

from longrnn.config import Reading
from longrnn.errors import LongRNNError, quote
from longrnn.files import numerals
from longrnn.files.cells import from_sheet, runs
from longrnn.files.input_file import File
from longrnn.files.lines import LIMIT, unix_newlines
from longrnn.files.parts import Clock, Rows
from longrnn.recordings.tables import columns, delimited, dialect, tables

_MOST_TITLE_LINES = 50


def pieces(file: File, reading: Reading) -> Iterator[Rows]:
    """Give the rows that have come, without waiting for more."""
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


def _lines(file: File) -> Iterator[list[str]]:
    """The lines that each chunk of text completes."""
    tail = ""
    for chunk in unix_newlines(file.text()):
        *lines, tail = (tail + chunk).split("\n")
        if len(tail) > LIMIT:
            raise LongRNNError(f"{file.name} has a line of over {LIMIT:,} characters. Is it a table?")
        yield lines
    yield [tail]


class _LiveTable:
    """A delimited table whose first row of numbers has to show its dialect."""

    def __init__(self, file: File, reading: Reading, delimiter: str) -> None:
        self._file = file
        self._reading = reading.replace(labels=None)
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
        header = [from_sheet(cell.strip()) for cell in rows[first]] if named else None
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
        for first, _, document in runs(() if block.documents is None else block.documents):
            if self._document not in (None, document):
                raise LongRNNError(
                    f"{block.place(first)}: the document {quote(document)} begins, and a stream is one document. Give "
                    f"each its own stream, or pass --document-column {columns.NO_COLUMN}."
                )
            self._document = document
