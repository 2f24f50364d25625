"""Text files of intervals: tables of document, start, end and label, and those of Audacity, RTTM and TIMIT."""

import itertools
import math
import re
from collections.abc import Iterable, Iterator, Sequence

from longrnn.config import Reading, Remembered
from longrnn.errors import LongRNNError, Unlabelled, quote
from longrnn.files import numerals
from longrnn.files.batches import OBJECT_BYTES, SPAN_BYTES, batched
from longrnn.files.cells import for_sheet, from_sheet, key, label_of, line_writer
from longrnn.files.csv_rows import Numbered
from longrnn.files.input_file import File, format_suffix
from longrnn.files.parts import REST, OutputInfo, Tagged
from longrnn.files.spool import Spool
from longrnn.recordings.annotations.intervals import Interval, Unit
from longrnn.recordings.settings import RecordingReading
from longrnn.recordings.tables import dialect, times
from longrnn.recordings.tables.columns import Finder

SUFFIXES = (".txt", ".csv", ".tsv", ".lab", ".rttm", ".phn", ".wrd", ".textgrid")

_UNIT = r"(?: ?[(\[]?(time|seconds|secs?|s|ms|min|minutes|h|hours|row|sample|index)[)\]]?)*"
START = re.compile(f"(?:start|begin|from|onset){_UNIT}|tmin")
_NAMES = {
    "start": START,
    "end": re.compile(f"(?:end|stop|to|offset){_UNIT}|tmax"),
    "duration": re.compile(f"duration{_UNIT}"),
    "label": re.compile("label|class|event|stage|annotation|description|trial type|type"),
    "document": re.compile("document|doc|recording|record|file|file ?name"),
}
_WRITTEN = ["document", "start", "end", "label", "score"]
"""How the header of `write` begins."""
_AUDACITY = ["start (s)", "end (s)", "label"]
_TIMIT = ["start (sample)", "end (sample)", "label"]
_RTTM = ["", "file", "", "onset", "duration", "", "", "label", "", ""]
_IMPLIED = (_AUDACITY, _TIMIT, _RTTM)


def read(file: File, reading: Reading) -> Iterator[tuple[str | None, Interval]]:
    """Read each interval, with its document if the file names those."""
    header, given = _header_and_rows(file)
    rows = Spool[Numbered]()  # they are read twice, and may come through a pipe
    for row in given:
        rows.add(row, sum(OBJECT_BYTES + len(cell) for cell in row[1]))
    table = _Table(file.name, header, rows, reading)
    for number, cells in rows:
        yield table.interval(f"{file.name}, line {number}", cells)


def _header_and_rows(file: File) -> tuple[list[str], Iterator[Numbered]]:
    """Give a table's header, or the one that a format implies, and the rows below it."""
    suffix = format_suffix(file.path)
    if suffix == ".textgrid":
        raise LongRNNError(
            f"{file.name} is Praat's TextGrid, which is not read. In Praat, extract one tier, choose Tabulate and Down "
            "to Table, and save that as a tab-separated file. Then pass it with --label-column text."
        )
    rest = iter(file.lines())
    sample = next(batched(rest, lambda line: SPAN_BYTES + len(line)), [])
    lines = itertools.chain(sample, rest)
    filled = ((number, line) for number, line in enumerate(lines, 1) if line.strip())
    if suffix == ".rttm":
        return _RTTM, ((number, line.split()) for number, line in filled if line.split()[0] == "SPEAKER")
    if suffix in (".phn", ".wrd"):
        return _TIMIT, ((number, line.split(maxsplit=2)) for number, line in filled)
    # In Audacity's file, a line that begins with a backslash has the frequencies of the label before it.
    if all(all(map(numerals.is_number, line.split("\t")[:2])) for line in sample if line.strip() and line[0] != "\\"):
        return _AUDACITY, ((number, line.split("\t")) for number, line in filled if line[0] != "\\")
    for delimiter in dialect.DELIMITERS:
        if any(map(_is_header, dialect.cells_of(sample, delimiter)[: dialect.MOST_TITLE_ROWS])):
            rows = dialect.rows_of(lines, delimiter, file.name)
            return next(row for _, row in rows if _is_header(row)), rows
    raise Unlabelled(
        f"{file.name} is no table of intervals. Give it the header document,start,end,label; or give Audacity's label "
        "file. For one label a recording, give it the header document,label."
    )


def _is_header(row: Sequence[str]) -> bool:
    return len(row) > 1 and any(_NAMES["start"].fullmatch(key(cell)) for cell in row)


class _Table:
    """A table of intervals: its columns, and what its numbers count."""

    def __init__(self, name: str, header: list[str], rows: Iterable[Numbered], reading: Reading) -> None:
        self._header = header
        keys = list(map(key, header))
        self._columns = {}
        """For each role, the column that has its very name, or else the first with another name for it."""
        for role, pattern in _NAMES.items():
            if fitting := [index for index, text in enumerate(keys) if pattern.fullmatch(text)]:
                self._columns[role] = keys.index(role) if role in keys else fitting[0]
        is_written = header[: len(_WRITTEN)] == _WRITTEN
        find = Finder(header, name)
        if (column := reading.label_column) and not isinstance(column, Remembered):
            self._columns["label"] = find.required(column, "Check --label-column.")
        elif column and not is_written and header not in _IMPLIED and (named := find.optional(column)) is not None:
            self._columns["label"] = named
        self._last = "end" if "end" in self._columns else "duration"
        needed = ((self._last, "end or duration", "Rename one."), ("label", "label", "Name it with --label-column."))
        for role, shown, advice in needed:
            if role not in self._columns:
                raise LongRNNError(f"{name} has no column {shown}. It has {quote(header)}. {advice}")

        def edges() -> Iterator[str]:
            columns = self._columns["start"], self._columns[self._last]
            return (row[column] for _, row in rows for column in columns if column < len(row))

        own = RecordingReading.within(reading)
        self._mark = own.decimal or dialect.decimal_mark(edges(), "", name) or "."
        self._given_unit = own.label_unit
        start = keys[self._columns["start"]]
        suffix = (match := _NAMES["start"].fullmatch(start)) and match[1]
        in_seconds = suffix or start == "tmin" or (start == "onset" and self._last == "duration")
        self._stated = bool(own.label_unit or is_written or (in_seconds and suffix != "time"))
        is_whole = not in_seconds and not any(float(numerals.plain(cell, self._mark) or 0) % 1 for cell in edges())
        self._unit: Unit = own.label_unit or ("rows" if is_whole or suffix in ("row", "sample", "index") else "seconds")

    def interval(self, place: str, row: list[str]) -> tuple[str | None, Interval]:
        """Read a row as its document and its interval."""
        if len(row) <= max(self._columns.values()) or any(cell.strip() for cell in row[len(self._header) :]):
            raise LongRNNError(f"{place}: {quote(row)} does not have the cells {quote(self._header)}. Mend the row.")
        start, unit, stated = self._time(place, row, "start")
        last, last_unit, _ = self._time(place, row, self._last)
        if self._last == "end" and unit != last_unit:
            raise LongRNNError(f"{place}: the start and the end are different kinds of time. Write both alike.")
        if not (label := label_of(row[self._columns["label"]], ("",))):
            raise LongRNNError(f"{place}: the interval has no label. Give it one, or remove it.")
        document = from_sheet(row[self._columns["document"]].strip()) if "document" in self._columns else None
        if document == "":
            raise LongRNNError(f"{place}: the document is not named. Name it in every row.")
        return document, Interval(place, start, last if self._last == "end" else start + last, label, unit, stated)

    def _time(self, place: str, row: list[str], role: str) -> tuple[float, Unit, bool]:
        """A cell's value and unit, and whether that is stated."""
        cell = row[self._columns[role]]
        if role == "duration" and cell == "n/a":  # as BIDS has it for a moment
            cell = "0"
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
