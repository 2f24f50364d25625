"""How a delimited table is laid out: its delimiter, its header below any title, and its decimal mark."""

import logging
import re
from collections import Counter
from collections.abc import Iterable, Sequence

from longrnn.errors import LongRNNError, quote
from longrnn.files import csv_rows, numerals
from longrnn.files.cells import MOST_COLUMNS
from longrnn.recordings.tables.tables import NO_VALUE

SAMPLE_LINES = 1000
DELIMITERS = "\t;,| "

log = logging.getLogger(__name__)


def cells_of(lines: Sequence[str], delimiter: str) -> list[list[str]]:
    """Parse a sample of lines into the rows that are not blank. One that is too wide keeps just enough to show it."""
    return [row[: MOST_COLUMNS + 1] for row in csv_rows.rows(lines, delimiter)]


def delimiter_of(lines: Sequence[str]) -> str:
    """Find the delimiter that parts the most lines evenly. On a tie the comma loses: it may be a decimal one."""
    if declared := re.fullmatch(r"sep=([^\"\s]|\t)", next(iter(lines), ""), re.IGNORECASE):
        return declared[1]

    def merit(delimiter: str) -> tuple[bool, float]:
        rows = cells_of(lines[:100], delimiter)
        width = usual_width(rows)
        even = [row for row in rows if len(row) == width]
        numeric = width > 1 and any(numerals.is_number(cell) for row in even[-5:] for cell in row)
        return numeric and delimiter != " ", round(len(even) / max(1, len(rows)), 1) if numeric else 0

    best = max(DELIMITERS, key=merit)
    return best if merit(best)[1] else max(",;\t", key="".join(lines).count)


def usual_width(rows: Sequence[Sequence[str]]) -> int:
    """Find the commonest number of cells in a row."""
    return _commonest(map(len, rows))


def _commonest(values: Iterable[int]) -> int:
    """The greatest of the commonest values, or 0 if there are none."""
    counts = Counter(values)
    return max(counts, key=lambda value: (counts[value], value), default=0)


def looks_like_table(lines: Sequence[str], *, asked: bool) -> bool:
    """Say whether most lines have equally many cells, and numbers among them: many, unless a table was `asked` for."""
    delimiter = delimiter_of(lines)
    rows = cells_of(lines, delimiter)
    width = usual_width(rows)
    numbers = [sum(map(numerals.is_number, row)) for row in rows if len(row) == width]
    if asked:
        return any(numbers)
    return delimiter != " " and len(rows) > 3 and sum(count > 1 for count in numbers) >= 0.7 * len(rows)


def header_index(rows: Sequence[Sequence[str]], known: Sequence[str]) -> tuple[int, bool]:
    """The first row of the table, and whether it names the columns. A `known` name in it settles both."""
    width = usual_width(rows)
    names = {name.casefold() for name in known if not numerals.is_number(name)}
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    least = min(2, _commonest(filled))
    most = max(filled)
    wide = [index for index, row in enumerate(rows[:50]) if len(row) >= width - 1 and filled[index] >= least]
    for index in wide:
        if any(cell.strip().casefold() in names for cell in rows[index]):
            return index, True
    first = next((index for index in wide if 2 * filled[index] > most), 0)
    if any(map(numerals.is_number, rows[first])):  # rows that are mostly gaps may come before it
        while first and len(rows[first - 1]) == width and all(map(_is_number_or_gap, rows[first - 1])):
            first -= 1
    numeric = [any(map(numerals.is_number, cells)) for cells in zip(*rows[first + 1 : first + 20], strict=False)]
    names_numbers = any(own and not _is_number_or_gap(cell) for cell, own in zip(rows[first], numeric, strict=False))
    return first, names_numbers or not any(map(numerals.is_number, rows[first]))


def _is_number_or_gap(cell: str) -> bool:
    return numerals.is_number(cell) or cell.strip().casefold() in NO_VALUE


def column_names(header: list[str] | None, rows: Sequence[Sequence[str]], name: str, *, quoted: bool) -> list[str]:
    """Name each cell of a row. `quoted` says whether rows begin with a quotation mark.

    If the header is a cell short, then either R has left its row names unnamed, or each row ends in a delimiter.
    """
    width = usual_width(rows)
    names = list(map(str, range(width))) if header is None else header
    rows = [row for row in rows if len(row) == width]
    if len(names) == width - 1:
        trailing = bool(names[-1]) and not any(row[-1].strip() for row in rows)
        if trailing and all(row[0].isdecimal() for row in rows) and len({row[0] for row in rows}) == len(rows):
            trailing = not quoted
            taken = f"the column {quote(names[0])}" if trailing else "row names"
            log.warning(
                f"{name}: rows have one more cell than the header, and the last is empty. The first is taken as "
                f"{taken}. If that is wrong, give the header a name for every cell."
            )
        names = [*names, ""] if trailing else ["", *names]
    named = max((number for number, text in enumerate(names, 1) if text), default=0)
    return names[: max(width, named)]


def decimal_mark(cells: Iterable[str], delimiter: str, name: str) -> str | None:
    """Find a table's decimal mark, and refuse cells that leave it in doubt. Whole numbers show none."""
    if not (found := numerals.evidence(cells)):
        return None
    if "." in found and "," in found:
        raise LongRNNError(
            f"{name} has both {quote(found['.'])} and {quote(found[','])}. Save it with one kind of decimal mark."
        )
    if found.keys() == {"?"} and ("," in found["?"]) != (delimiter == ";"):
        raise LongRNNError(
            f"{name}: {quote(found['?'])} could be a fraction or over a thousand, and no other number tells which. "
            "Name the decimal mark with --decimal."
        )
    return "," if "," in found or ("." not in found and "," in found.get("?", "")) else "."
