"""A delimited table whose header is known by a column that it must have. That also shows the delimiter."""

import csv
import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from longrnn.config import Reading
from longrnn.errors import LongRNNError, quote
from longrnn.files.csv_rows import Numbered, numbered_rows
from longrnn.files.input_file import File

_DELIMITERS = "\t,;|"
_SAMPLED_LINES = 200
_MOST_TITLE_LINES = 20
_LONGEST_HEADER = 1 << 16
_LONGEST_ROW = 1 << 24
_QUOTED = re.compile(r'"([^"]|"")*+"', re.DOTALL)
_ADVICE = "Put such a cell in quotes, and double the quotes inside it. Or save the documents as JSON Lines."

IsHeader = Callable[[list[str]], bool]


class Header(NamedTuple):
    """The row that names a table's columns."""

    line: int
    """Counted from 0."""
    delimiter: str
    names: list[str]


def find_header(lines: Sequence[str], reading: Reading, is_header: IsHeader) -> Header | None:
    """Find the first line whose cells pass a test, under some delimiter. Any title may stand above it."""
    for number, line in enumerate(lines[:_MOST_TITLE_LINES]):
        for delimiter in (reading.delimiter or _DELIMITERS) if len(line) < _LONGEST_HEADER else ():
            names = [name.strip() for name in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])]
            if is_header(names):
                return Header(number, delimiter, names)
    return None


def read(file: File, reading: Reading, is_header: IsHeader) -> tuple[list[str], Iterator[Numbered]] | None:
    """Give the columns' names and the rows, each with a cell for each name; or None if no line is such a header."""
    rest = iter(file.lines())
    sample = list(itertools.islice(rest, _MOST_TITLE_LINES))
    if (header := find_header(sample, reading, is_header)) is None:
        return None
    below = itertools.chain(sample[header.line + 1 :], rest)
    sample = _first_lines(below)
    lines = (line + "\n" for line in itertools.chain(sample, below))
    dialect: dict[str, str | bool | None] = {"delimiter": header.delimiter, "strict": True, "skipinitialspace": True}
    if len(header.names) == 1:  # so that a comma is text
        dialect["delimiter"] = "\t"
    if dialect["delimiter"] == "\t" and _has_bare_quotes(sample, len(header.names)):
        dialect["quotechar"] = None
    rows = numbered_rows(lines, file.name, _LONGEST_ROW, _ADVICE, skipped=header.line + 1, **dialect)
    return header.names, (_as_wide(row, header.names, file.name) for row in rows)


def _first_lines(lines: Iterator[str]) -> list[str]:
    """Take some lines, of bounded size in all."""
    sample = []
    size = 0
    for line in itertools.islice(lines, _SAMPLED_LINES):
        sample.append(line)
        size += len(line)
        if size > _LONGEST_ROW // 16:
            break
    return sample


def _has_bare_quotes(lines: list[str], width: int) -> bool:
    """Whether each line is a row, and its quotes are only text. Many files with tabs are written so."""
    rows = [line.split("\t") for line in lines if line.strip()]
    with_quotes = [cell for row in rows for cell in row if '"' in cell]
    is_quoted = bool(with_quotes) and all(map(_QUOTED.fullmatch, with_quotes))
    return all(len(row) == width for row in rows) and not is_quoted


def _as_wide(row: Numbered, names: list[str], name: str) -> Numbered:
    line, cells = row
    if len(cells) < len(names) - 1 or any(cell.strip() for cell in cells[len(names) :]):
        raise LongRNNError(
            f"{name}, line {line}: the row {quote(cells)} has {len(cells)} cells, and the header has {len(names)}. "
            f"Does a cell hold a separator or a line end? {_ADVICE}"
        )
    return line, [*cells, ""][: len(names)]
