"""Files of intervals: tables of document, start, end and label, Audacity's label files, and EDF+ annotations."""

import itertools
import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from longrnn.config import Reading, Remembered
from longrnn.errors import LongRNNError, quote
from longrnn.files import numerals
from longrnn.files.batches import OBJECT_BYTES, SPAN_BYTES, batched
from longrnn.files.cells import for_sheet, from_sheet, key, label_of, line_writer
from longrnn.files.csv_rows import Numbered
from longrnn.files.input_file import File
from longrnn.files.parts import REST, OutputInfo, Tagged
from longrnn.files.spool import Spool
from longrnn.recordings.annotations.intervals import Interval, checked
from longrnn.recordings.settings import RecordingReading
from longrnn.recordings.tables import columns, delimited, dialect, times

_UNIT = r"(?: ?[(\[]?(time|seconds|secs?|s|ms|min|minutes|h|hours|row|sample|index)[)\]]?)*"
_NAMES = {
    "start": re.compile(f"(?:start|begin|from|onset){_UNIT}|tmin"),
    "end": re.compile(f"(?:end|stop|to|offset){_UNIT}|tmax"),
    "duration": re.compile(f"duration{_UNIT}"),
    "label": re.compile("label|class|event|stage|annotation|description|trial type|type"),
    "document": re.compile("document|doc|recording|record|file|file ?name"),
}
_ROW_UNITS = ("row", "sample", "index")
_GIVEN_UNITS: dict[str, Any] = {"rows": "index", "seconds": "seconds", "clock": "clock"}
_WRITTEN = ["document", "start", "end", "label", "score"]
"""How the header of `write` begins."""


def read(file: File, reading: Reading) -> Iterator[tuple[str | None, Interval | None]]:
    """Read each interval, with its document.

    A file that names no documents has None for those. It first gives no interval, so that even an empty one counts.
    """
    lines = Spool[str]()  # they are read several times, and may come through a pipe
    for line in file.lines():
        lines.add(line, OBJECT_BYTES + len(line))
    if all(_is_audacity(line) for line in lines if line.strip()):
        yield None, None
        yield from ((None, interval) for interval in _audacity(lines, file.name, reading))
        return
    delimiter = _delimiter(next(batched(lines, lambda line: SPAN_BYTES + len(line))), file.name)

    def rows() -> Iterator[Numbered]:
        """The header, and the rows below it."""
        return itertools.dropwhile(lambda row: not _is_header(row[1]), delimited.rows_of(lines, delimiter, file.name))

    table = _Table(file.name, rows, delimiter, reading)
    if not table.names_documents:
        yield None, None
    for number, row in itertools.islice(rows(), 1, None):
        yield table.interval(f"{file.name}, line {number}", row)


def _is_audacity(line: str) -> bool:
    """Whether a line is two times and a label, or the range of frequencies that may follow one."""
    cells = line.split("\t")
    return cells[0] == "\\" or (len(cells) in (2, 3) and all(map(numerals.is_number, cells[:2])))


def _audacity(lines: Iterable[str], name: str, reading: Reading) -> Iterator[Interval]:
    for number, line in enumerate(lines, 1):
        if line.strip() and not line.startswith("\\"):
            *cells, label = [*line.split("\t"), ""][:3]
            start, end = (float(numerals.plain(cell, "," if "," in cell else ".") or "nan") for cell in cells)
            yield checked(
                Interval(
                    f"{name}, line {number}",
                    start,
                    end,
                    label.strip(),
                    _GIVEN_UNITS.get(RecordingReading.within(reading).label_unit or "") or "seconds",
                )
            )


def _delimiter(lines: Sequence[str], name: str) -> str:
    for delimiter in dialect.DELIMITERS:
        if any(map(_is_header, dialect.cells_of(lines, delimiter)[:50])):
            return delimiter
    raise LongRNNError(
        f"{name} is no table of intervals. Give it the header document,start,end,label; or give Audacity's label file."
    )


def _is_header(row: Sequence[str]) -> bool:
    return len(row) > 1 and any(_NAMES["start"].fullmatch(key(cell)) for cell in row)


class _Table:
    """A table of intervals: its columns, and what its numbers count."""

    def __init__(self, name: str, rows: Callable[[], Iterator[Numbered]], delimiter: str, reading: Reading) -> None:
        _, header = next(rows())
        self._header = header
        self._columns = {role: index for role in _NAMES if (index := self._find(role)) is not None}
        if reading.label_column:
            advice = "" if isinstance(reading.label_column, Remembered) else "Check --label-column."
            named = columns.Finder(header, name).numbered(reading.label_column, advice)
            if named is not None and (advice or header[: len(_WRITTEN)] != _WRITTEN):
                self._columns["label"] = named
        self._last = "end" if "end" in self._columns else "duration"
        needed = ((self._last, "end or duration", "Rename one."), ("label", "label", "Name it with --label-column."))
        for role, shown, advice in needed:
            if role not in self._columns:
                raise LongRNNError(f"{name} has no column {shown}. It has {quote(header)}. {advice}")
        self.names_documents = "document" in self._columns
        edges = [self._columns["start"], self._columns[self._last]]

        def numbers() -> Iterator[str]:
            body = itertools.islice(rows(), 1, None)
            return filter(numerals.is_number, (row[index] for _, row in body for index in edges if index < len(row)))

        self._mark = RecordingReading.within(reading).decimal or dialect.decimal_mark(numbers(), delimiter, name) or "."
        self._given_unit = _GIVEN_UNITS.get(RecordingReading.within(reading).label_unit or "")
        self._unit: Any
        self._unit, self._stated = (self._given_unit, True) if self._given_unit else self._unit_of(numbers())

    def _find(self, role: str) -> int | None:
        """The column whose name is the role's own, or else the first with another name for it."""
        keys = list(map(key, self._header))
        fitting = (index for index, key in enumerate(keys) if _NAMES[role].fullmatch(key))
        return keys.index(role) if role in keys else next(fitting, None)

    def _unit_of(self, numbers: Iterable[str]) -> tuple[str, bool]:
        """The unit, and whether the header states it. If not, whole numbers suggest rows, and fractions seconds."""
        name = key(self._header[self._columns["start"]])
        named = (match := _NAMES["start"].fullmatch(name)) and match[1]
        if named or name == "tmin" or (name == "onset" and self._last == "duration"):
            return "index" if named in _ROW_UNITS else "seconds", named != "time"
        unit = "index"
        for text in (numerals.plain(cell, self._mark) or "0" for cell in numbers):
            if float(text) % 1:
                return "seconds", False
            if "." in text:
                unit = "index or seconds"
        return unit, self._header[: len(_WRITTEN)] == _WRITTEN

    def interval(self, place: str, row: list[str]) -> tuple[str | None, Interval]:
        """Read a row as its document and its interval."""
        if len(row) <= max(self._columns.values()) or any(cell.strip() for cell in row[len(self._header) :]):
            raise LongRNNError(f"{place}: {quote(row)} has {len(row)} cells, and the header has {len(self._header)}.")
        start, unit, stated = self._time(place, row, "start")
        last, last_unit, _ = self._time(place, row, self._last)
        if self._last == "end" and unit != last_unit:
            raise LongRNNError(f"{place}: the start and the end are different kinds of time. Write both alike.")
        label = label_of(row[self._columns["label"]], ("",))
        document = from_sheet(row[self._columns["document"]].strip()) if self.names_documents else None
        if document == "":
            raise LongRNNError(f"{place}: the document is not named. Name it in every row.")
        end = last if self._last == "end" else start + last
        return document, checked(Interval(place, start, end, label, unit, stated))

    def _time(self, place: str, row: list[str], role: str) -> tuple[float, Any, bool]:
        """A cell's value and unit, and whether that is stated."""
        cell = row[self._columns[role]]
        found = times.parse(cell, self._mark, times.unit_of(self._header[self._columns[role]]))
        if found is None or not math.isfinite(found[0]):
            raise LongRNNError(
                f"{place}: the {role} is {quote(cell)}, which is no row or time, or an ambiguous one. {times.ADVICE}"
            )
        value, kind = found
        if numerals.is_number(cell):
            return value, self._unit, self._stated
        if kind == "seconds" and self._given_unit != "seconds":  # such as 01:02:03
            return value, "clock", self._given_unit == "clock"
        return value, kind, True


def write(documents: Iterable[Tagged], info: OutputInfo) -> Iterator[str]:
    """Write a line for each span, in rows and, if the rate is known, in seconds from the first row.

    Spans of `none` are left out, unless a recording has no others.
    """
    seconds = ["start_seconds", "end_seconds"] if info.rate else []
    line = line_writer(",")
    yield line([*_WRITTEN, *seconds])
    for document, name in zip(documents, info.names, strict=True):
        cell = for_sheet(name)
        for start, end, label, _, score, *_ in document.found():
            if label != REST or end - start == document.length:
                timed = [f"{edge / info.rate:.6f}" for edge in (start, end)] if info.rate else []
                yield line([cell, str(start), str(end), for_sheet(label), f"{score:.6f}", *timed])
