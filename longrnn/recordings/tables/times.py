"""Times as tables have them: seconds, clock readings such as 1:02:03.5, and timestamps."""

import datetime
import re
from collections.abc import Callable, Sequence

import numpy as np

from longrnn.errors import LongRNNError, quote
from longrnn.files import numerals
from longrnn.files.cells import Cells
from longrnn.files.parts import TimeKind

_ELAPSED = re.compile(r"(\d+):([0-5]\d):([0-5]\d(?:[.,]\d+)?)", re.ASCII)
_YEAR_FIRST = re.compile(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)(?:[ T]+(\d\d?)(:.*))?", re.ASCII)
_YEAR_LAST = re.compile(r"(\d\d?)([-/. ])(\d\d?|[A-Za-z]{3,9})\2(\d{4})(?:,? +(\d\d?)(:.*))?", re.ASCII)
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_UNITS = {"ms": 1e-3, "msec": 1e-3, "millis": 1e-3, "milliseconds": 1e-3, "us": 1e-6, "ns": 1e-9}
_UNITS |= {"min": 60.0, "minutes": 60.0, "h": 3600.0, "hours": 3600.0, "days": 86400.0}
_REGULAR_SHARE = 0.9
_SERIAL_DATES = (29_000, 55_000)
"""The days from 1900 to about 1980 and 2050."""

ADVICE = "Write it in seconds, or like 2024-03-31 22:05:00."


def unit_of(column: str) -> float:
    """Give the seconds in the unit that ends a column's name, as in time_ms or Time (min). By default 1."""
    return _UNITS.get(["", *re.findall("[a-z]+", column.casefold())][-1], 1.0)


def parse(cell: str, mark: str = ".", unit: float = 1.0) -> tuple[float, TimeKind] | None:
    """Read a time as seconds, which for a timestamp count from 1970. An ambiguous date, as 01/02/2024, is None."""
    text = cell.strip()
    if (number := numerals.plain(text, mark)) is not None:
        return float(number) * unit, "seconds"
    if match := _ELAPSED.fullmatch(text):
        return 3600 * int(match[1]) + 60 * int(match[2]) + float(match[3].replace(",", ".")), "seconds"
    if match := _YEAR_FIRST.fullmatch(text):
        year, month, day, hour, rest = match.groups()
    elif match := _YEAR_LAST.fullmatch(text):
        day, separator, month, year, hour, rest = match.groups()
        if month[:3].lower() in _MONTHS:
            month = str(_MONTHS.index(month[:3].lower()) + 1)
        elif separator != "." and month.isdecimal():  # which countries order differently
            month, day = sorted((day, month), key=int)
            if int(month) < int(day) <= len(_MONTHS):
                return None
    else:
        return None
    rest = (rest or ":00").replace(" UTC", "Z")
    try:
        return of_datetime(datetime.datetime.fromisoformat(f"{year}-{month:0>2}-{day:0>2}T{hour or '':0>2}{rest}"))
    except ValueError:
        return None


def of_datetime(moment: datetime.datetime) -> tuple[float, TimeKind]:
    """Give a moment's seconds from 1970. One without a time zone is counted as if it were in UTC."""
    if moment.tzinfo:
        return moment.timestamp(), "zoned"
    return moment.replace(tzinfo=datetime.UTC).timestamp(), "local"


def of_column(cells: Cells, name: str, mark: str | None, place: Callable[[int], str]) -> tuple[np.ndarray, TimeKind]:
    """Read a column of times, which must all be of one kind. Without a decimal `mark`, the cells show it."""
    unit = unit_of(name)
    if isinstance(cells, np.ndarray) and cells.dtype.kind == "M" and not np.isnat(cells).any():
        return (cells - np.datetime64(0, "s")) / np.timedelta64(1, "s"), "local"
    if isinstance(cells, np.ndarray) and cells.dtype.kind == "m" and not np.isnat(cells).any():
        return cells / np.timedelta64(1, "s"), "seconds"
    if isinstance(cells, np.ndarray) and cells.dtype.kind in "iuf" and np.isfinite(cells).all():
        return cells * np.float64(unit), "seconds"
    texts = list(map(str, cells))
    mark = mark or numerals.likely_mark(numerals.evidence(texts))
    seconds = np.empty(len(cells))
    kind: TimeKind | None = None
    for index, cell in enumerate(texts):
        found = parse(cell, mark, unit)
        if found is None or found[1] != (kind or found[1]):
            problem = "which is no time, or an ambiguous one" if found is None else "unlike the times above"
            raise LongRNNError(f"{place(index)}: the column {quote(name)} has {quote(cell)}, {problem}. {ADVICE}")
        seconds[index], kind = found
    return seconds, kind or "seconds"


def of_sample(cells: Sequence[str], name: str) -> np.ndarray | None:
    """Read the first cells of a column as times, if they all are."""
    try:
        return of_column(cells, name, None, str)[0]
    except LongRNNError:
        return None


def may_be_serial_dates(cells: Sequence[str], name: str) -> bool:
    """Say whether a column without a unit has numbers that a spreadsheet would show as dates of recent decades."""
    if re.search(r"\b(s|secs?|seconds)\b", name.casefold().replace("_", " ")) or unit_of(name) != 1:
        return False
    values = of_sample(cells, name) if numerals.is_number(cells[0]) else None
    return values is not None and are_serial_dates(values.min(), values.max())


def are_serial_dates(least: float, most: float) -> bool:
    """Say whether a spreadsheet would show a range of numbers as dates of recent decades."""
    return bool(_SERIAL_DATES[0] < least and most < _SERIAL_DATES[1])


def rate_of(seconds: np.ndarray | None) -> float | None:
    """Give the rows in a second, if nearly all are about equally far apart."""
    if seconds is None or len(seconds) < 3:
        return None
    steps = np.diff(seconds)
    usual = np.median(steps)
    regular = steps[np.abs(steps - usual) < usual / 2]
    return float(f"{1 / regular.mean():.6g}") if len(regular) >= _REGULAR_SHARE * len(steps) else None
