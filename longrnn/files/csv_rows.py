"""Delimited text as rows of cells, with a limit on a row's length in place of Python's on a cell's."""

import functools
import importlib.util
from collections.abc import Iterable, Iterator
from types import ModuleType

from longrnn.errors import LongRNNError
from longrnn.files.cells import MOST_COLUMNS, too_wide

Numbered = tuple[int, list[str]]
"""A row, after the number of its first line."""


@functools.cache
def _parser() -> ModuleType:
    """An instance of Python's parser for longrnn alone, since that of `csv` shares its limit with the whole process."""
    spec = importlib.util.find_spec("_csv")
    assert spec is not None and spec.loader is not None
    parser = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(parser)
    parser.field_size_limit(2**31 - 1)
    return parser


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
