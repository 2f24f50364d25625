"""How a delimited table is laid out: its delimiter, its header below any title, and its decimal mark.

The sniffers of Python and of DuckDB misread decimal commas, R's row names and ragged rows without a word.
"""

import contextlib
import itertools
import re
import statistics
from collections.abc import Iterable, Iterator, Sequence

from longrnn.errors import LongRNNError, quote
from longrnn.files import numerals
from longrnn.files.cells import from_sheet
from longrnn.files.csv_rows import Numbered, even_cells, numbered_rows
from longrnn.files.lines import LIMIT
from longrnn.recordings.tables.table import NO_VALUE

DELIMITERS = "\t;,| "
MOST_TITLE_ROWS = 50


def rows_of(lines: Iterable[str], delimiter: str, name: str, skipped: int = 0) -> Iterator[Numbered]:
    """Parse lines, after the first `skipped` of a file, into the rows that are not blank."""
    ends = " " if delimiter == " " else ""
    whole = (line.strip(ends) + "\n" for line in lines)
    advice = "Is a quotation mark left open?"
    return numbered_rows(whole, name, LIMIT, advice, skipped=skipped, delimiter=delimiter, skipinitialspace=True)


def columns_of(lines: list[str], delimiter: str, width: int) -> list[list[str]] | None:
    """Parse lines into the columns that `rows_of` would give, if each is a whole row of this width."""
    return even_cells([line.strip(" ") for line in lines] if delimiter == " " else lines, width, delimiter)


def cells_of(lines: Sequence[str], delimiter: str) -> list[list[str]]:
    """Parse a sample of lines into the rows that are not blank, up to the first that cannot be read."""
    rows = []
    with contextlib.suppress(LongRNNError):
        for _, row in rows_of(lines, delimiter, ""):
            rows.append(row)
    return rows


def is_gap(cell: str) -> bool:
    """Say whether a cell stands for a missing number."""
    return cell.strip().casefold() in NO_VALUE


def delimiter_of(lines: Sequence[str]) -> str:
    """Find the delimiter that parts the most lines evenly. On a tie the comma loses: it may be a decimal one."""
    if declared := re.fullmatch(r"sep=([^\"\s]|\t)", next(iter(lines), ""), re.IGNORECASE):
        return declared[1]

    def merit(delimiter: str) -> tuple[bool, float]:
        rows = cells_of(lines[:100], delimiter)
        even = _of_usual_width(rows)
        numeric = any(len(row) > 1 and any(map(numerals.is_number, row)) for row in even[-5:])
        return numeric and delimiter != " ", round(len(even) / len(rows), 1) if numeric else 0

    best = max(DELIMITERS, key=merit)
    return best if merit(best)[1] else max(",;\t", key="".join(lines).count)


def looks_like_table(lines: Sequence[str], *, asked: bool) -> bool:
    """Say whether most lines have equally many cells, and numbers among them: many, unless a table was `asked` for."""
    delimiter = delimiter_of(lines)
    rows = cells_of(lines, delimiter)
    numbers = [sum(map(numerals.is_number, row)) for row in _of_usual_width(rows)]
    if asked:
        return any(numbers)
    return delimiter != " " and len(rows) > 3 and sum(count > 1 for count in numbers) >= 0.7 * len(rows)


def without_bare_na(sample: list[str], blocks: Iterator[list[str]], delimiter: str) -> Iterator[list[str]]:
    """Give all lines in blocks. R quotes its header and all text, so in such a file a bare NA is an empty cell."""
    mark = re.escape(delimiter)
    if not any(re.fullmatch(f'"[^"]*"({mark}"[^"]*")+', line.strip()) for line in sample[:MOST_TITLE_ROWS]):
        return blocks
    bare = re.compile(f'("[^"]*")|(?<![^{mark}])NA(?![^{mark}])')
    return (
        [bare.sub(lambda match: match[1] or '""', line) if "NA" in line else line for line in lines] for lines in blocks
    )


def header_and_body(
    head: list[Numbered], lines: Sequence[str], name: str, known: Sequence[str], *, named: bool | None
) -> tuple[list[str], list[Numbered]]:
    """Part the first rows, which `lines` spell, into a name for each column and the rows below the header.

    A `known` name shows the header, unless `named` says that there is none. Without one, columns are numbered.
    """
    if not head:
        raise LongRNNError(f"{name} has no rows. Remove it, or fill it.")
    first, seems_named = _first_row([row for _, row in head], [] if named is False else known)
    named = seems_named if named is None else named
    if not (body := head[first + named :]):
        raise LongRNNError(f"{name} has a header and no rows. Remove it, or fill it.")
    rows = _of_usual_width([row for _, row in body])
    width = len(rows[0])
    names = [from_sheet(cell.strip()) for cell in head[first][1]] if named else list(map(str, range(width)))
    if len(names) == width - 1:  # R has left its row names unnamed, or each row ends in a delimiter
        is_of_r = any(re.match(r'"\d+"([^"\d]|"[^"]*")+\d', line) for line in lines[body[0][0] - 1 :])
        trailing = names[-1] and not is_of_r and not any(row[-1].strip() for row in rows)
        names = [*names, ""] if trailing else ["", *names]
    while len(names) > width and not names[-1]:
        names.pop()
    if all(len(row) != len(names) for _, row in body):
        raise LongRNNError(
            f"{name}: the header has {len(names)} cells, and the rows have {width}. If numbers have decimal commas, "
            "save it with semicolons between cells. Or name the --delimiter."
        )
    return names, body


def _first_row(rows: list[list[str]], known: Sequence[str]) -> tuple[int, bool]:
    """The table's first row below any title, and whether it names the columns. A `known` name settles both."""
    width = _commonest(map(len, rows))
    names = {name.casefold() for name in known if not numerals.is_number(name)}
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    least = min(2, _commonest(filled))
    wide = [n for n, row in enumerate(rows[:MOST_TITLE_ROWS]) if len(row) >= width - 1 and filled[n] >= least]
    for index in wide:
        if any(cell.strip().casefold() in names for cell in rows[index]):
            return index, True
    first = next((index for index in wide if 2 * filled[index] > max(filled)), 0)
    if not any(map(numerals.is_number, rows[first])):
        return first, True
    while first and len(rows[first - 1]) == width and not any(map(_is_word, rows[first - 1])):
        first -= 1  # rows that are mostly gaps may come before it
    numeric = [any(map(numerals.is_number, cells)) for cells in zip(*rows[first + 1 : first + 20], strict=False)]
    return first, any(map(_is_word, itertools.compress(rows[first], numeric)))


def _is_word(cell: str) -> bool:
    return not (numerals.is_number(cell) or is_gap(cell))


def _of_usual_width(rows: list[list[str]]) -> list[list[str]]:
    width = _commonest(map(len, rows))
    return [row for row in rows if len(row) == width]


def _commonest(values: Iterable[int]) -> int:
    return max(statistics.multimode(values), default=0)


def decimal_mark(cells: Iterable[str], delimiter: str, name: str) -> str | None:
    """Find a table's decimal mark, and refuse cells that leave it in doubt. Whole numbers show none."""
    found = numerals.evidence(cells)
    if "." in found and "," in found:
        raise LongRNNError(
            f"{name} has both {quote(found['.'])} and {quote(found[','])}. Save it with one kind of decimal mark."
        )
    if found.keys() == {"?"} and ("," in found["?"]) != (delimiter == ";"):
        raise LongRNNError(
            f"{name}: {quote(found['?'])} could be a fraction or over a thousand, and no other number tells which. "
            "Name the decimal mark with --decimal."
        )
    return numerals.likely_mark(found) if found else None
