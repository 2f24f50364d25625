"""Delimited text as rows of cells, with a limit on a row's length in place of Python's on a cell's."""

import functools
import importlib.util
from collections.abc import Iterable, Iterator
from types import ModuleType

from longrnn.errors import LongRNNError
from longrnn.files.cells import MOST_COLUMNS, too_wide

Numbered = tuple[int, list[str]]
"""A row, after the number of its first line."""
_END = "\x1e"


@functools.cache
def _parser() -> ModuleType:
    """An instance of Python's parser for longrnn alone, since that of `csv` shares its limit with the whole process."""
    spec = importlib.util.find_spec("_csv")
    assert spec is not None and spec.loader is not None
    parser = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(parser)
    parser.field_size_limit(2**31 - 1)
    return parser


def even_cells(lines: list[str], width: int, delimiter: str) -> list[list[str]] | None:
    """Parse lines without their ends into columns, if each is a row of `width` cells that is not blank.

    All lines are parsed as one row, with a mark after each. A list for each row would keep Python's garbage collector
    busy for several times as long as the parser.
    """
    text = f"{delimiter}{_END}{delimiter}".join([*lines, ""])[:-1]
    if text.count(_END) != len(lines):
        return None
    try:
        cells = next(_parser().reader([text], delimiter=delimiter, skipinitialspace=True))
    except _parser().Error:
        return None
    if len(cells) != len(lines) * (width + 1) or set(cells[width :: width + 1]) != {_END}:
        return None
    columns = [cells[column :: width + 1] for column in range(width)]
    is_filled = all(map(str.strip, columns[0])) or all(map(str.strip, map("".join, zip(*columns, strict=True))))
    return columns if is_filled else None


def numbered_rows(
    lines: Iterable[str], name: str, limit: int, advice: str, *, skipped: int = 0, **dialect: str | bool | None
) -> Iterator[Numbered]:
    """Parse lines with their ends into the rows that are not blank. The first `skipped` lines of the file are gone.

    A row may have `limit` characters over all its lines. `advice` ends the message about one that cannot be read.
    """
    first = skipped + 1
    room = limit
    ended = False

    def error(problem: object) -> LongRNNError:
        return LongRNNError(f"{name}, line {first}: {problem}. {advice}")

    def counted() -> Iterator[str]:
        nonlocal room, ended
        for line in lines:
            room -= len(line)
            if room < -len("\n"):
                raise error(f"the row has over {limit:,} characters, the limit")
            yield line
        ended = True

    reader = _parser().reader(counted(), **dialect)
    try:
        for row in reader:
            last = skipped + reader.line_num
            if ended and last > first:
                raise error("a cell goes on from here to the end of the file")
            if len(row) > MOST_COLUMNS:
                raise too_wide(name, len(row))
            if "".join(row).strip():
                yield first, row
            first = last + 1
            room = limit
    except _parser().Error as problem:
        raise error(problem) from None
