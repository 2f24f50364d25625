"""CSV and TSV: a row of numbers for each position."""

import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

import numpy as np

from longrnn.config import Reading
from longrnn.errors import LongRNNError, quote
from longrnn.files import numerals
from longrnn.files.batches import OBJECT_BYTES, batch_rows, batched
from longrnn.files.cells import DOCUMENT, LABEL, MOST_COLUMNS, for_sheet, from_sheet, kept_cells, line_writer, too_wide
from longrnn.files.csv_rows import Numbered, numbered_rows
from longrnn.files.input_file import File
from longrnn.files.lines import LIMIT
from longrnn.files.parts import Clock, OutputInfo, Part, Rows, Tagged
from longrnn.recordings.settings import RecordingReading
from longrnn.recordings.tables import columns, dialect, predictions, tables, times

T = TypeVar("T")

_SUMMARY = re.compile(r"\s*((grand |sub)?totals?|sum|mean|average)\s*:?\s*", re.IGNORECASE)
_NOT_PLAIN = re.compile(r"[^0-9eE+.\-\0]")
_SAMPLED_CHARACTERS = 1 << 20
_FEATURE_ADVICE = "Mend it, or leave the column out with --feature-columns."


def read(file: File, reading: Reading, *, labelled: bool) -> Iterator[Part]:
    """Read a delimited table, whose first lines show its dialect."""
    lines = file.lines()
    rest = iter(lines)
    sample = list(itertools.islice(_bounded(rest, len), dialect.SAMPLE_LINES))
    delimiter = reading.delimiter or dialect.delimiter_of(sample)
    rows = rows_of(_without_bare_na(sample, rest, delimiter), delimiter, lines.name)
    head = list(itertools.islice(_bounded(_narrow(rows, lines.name), _characters), max(2, len(sample))))
    if not head:
        raise LongRNNError(f"{lines.name} has no rows. Remove it, or fill it.")
    known = [reading.label_column or LABEL, reading.document_column or DOCUMENT]
    known += [
        *(reading.feature_columns or ()),
        *(reading.target_columns or ()),
        *(RecordingReading.within(reading).label_columns or ()),
    ]
    first, named = dialect.header_index([row for _, row in head], [] if reading.header is False else known)
    named = named if reading.header is None else reading.header
    header = [from_sheet(cell.strip()) for cell in head[first][1]] if named else None
    head = head[first + 1 :] if named else head[first:]
    if not head:
        raise LongRNNError(f"{lines.name} has a header and no rows. Remove it, or fill it.")
    body = [row for _, row in head]
    quoted = any(line.startswith('"') for line in sample[head[0][0] - 1 :])
    names = dialect.column_names(header, body, lines.name, quoted=quoted)
    table = _Table(file, names, head, delimiter, reading, labelled)
    return tables.parts(table.blocks(itertools.chain(head, rows)), file)


def _without_bare_na(sample: list[str], rest: Iterator[str], delimiter: str) -> Iterator[str]:
    """Give all lines. R quotes its header and all text, so in such a file a bare NA is an empty cell."""
    lines = itertools.chain(sample, rest)
    mark = re.escape(delimiter)
    if not any(re.fullmatch(f'"[^"]*"({mark}"[^"]*")+', line.strip()) for line in sample[:50]):
        return lines
    bare = re.compile(f'("[^"]*")|(?<![^{mark}])NA(?![^{mark}])')
    return (bare.sub(lambda match: match[1] or '""', line) if "NA" in line else line for line in lines)


def _bounded(items: Iterator[T], characters: Callable[[T], int]) -> Iterator[T]:
    """The first lines or rows: about a million characters of them, but at least four."""
    size = 0
    for count, item in enumerate(items):
        yield item
        if (size := size + characters(item)) > _SAMPLED_CHARACTERS and count > 2:
            return


def _narrow(rows: Iterator[Numbered], name: str) -> Iterator[Numbered]:
    """Refuse a row that is too wide before any more are held."""
    for number, row in rows:
        if len(row) > MOST_COLUMNS:
            raise too_wide(name, len(row))
        yield number, row


def _characters(numbered: Numbered) -> int:
    return len("".join(numbered[1]))


def rows_of(lines: Iterable[str], delimiter: str, name: str) -> Iterator[Numbered]:
    """Parse lines into the rows that are not blank, each with the number of its first line."""
    ends = " " if delimiter == " " else ""
    whole = (line.strip(ends) + "\n" for line in lines)
    return numbered_rows(
        whole, name, LIMIT, "Is a quotation mark left open?", delimiter=delimiter, skipinitialspace=True
    )


class _Table:
    """A table's columns, as its first rows show them, and its decimal mark, as the first number with one does."""

    def __init__(
        self, file: File, names: list[str], head: list[Numbered], delimiter: str, reading: Reading, labelled: bool
    ) -> None:
        self._name = file.name
        self._names = names
        self._delimiter = delimiter
        self._reading = reading
        self._labelled = labelled
        self._mark: str | None = RecordingReading.within(reading).decimal
        self._seen_summary = False
        rows = [row for _, row in head]
        sample = [*zip(*(row for row in rows if len(row) == len(names)), strict=True)]
        if not sample:
            raise LongRNNError(
                f"{file.name}: the header has {len(names)} cells, and the rows have {dialect.usual_width(rows)}. "
                "If numbers have decimal commas, save it with semicolons between cells. Or name the --delimiter."
            )
        numeric = list(map(_mostly_numbers, sample))
        if not reading.feature_columns:
            for index in self._numeric_later(file, sample, head[-1][0]):
                numeric[index] = True
        beginning = columns.Head(names, numeric, sample.__getitem__)
        self._roles = columns.choose(beginning, file.name, reading, labelled=labelled)
        self._features = list(reading.feature_columns or (names[index] for index in self._roles.features))
        self._missing = [tables.missing_labels(among_numbers=numeric[index]) for index in self._roles.labels]
        self._kept = columns.kept(names, self._roles, self._features)
        self._find_mark(sample)

    def _numeric_later(self, file: File, sample: Sequence[Sequence[str]], last_line: int) -> Iterator[int]:
        """The named columns that begin with gaps, and whose first value is a number. A pipe cannot be searched."""
        empty = {index for index, cells in enumerate(sample) if self._names[index] and all(map(_is_gap, cells))}
        if file.pipe is not None:
            yield from empty
            return
        for number, row in rows_of(file.lines(), self._delimiter, file.name) if empty else ():
            if number > last_line and len(row) == len(self._names):
                filled = {index for index in empty if not _is_gap(row[index])}
                yield from (index for index in filled if numerals.is_number(row[index]))
                if not (empty := empty - filled):
                    return

    def _find_mark(self, cells: Sequence[Sequence[str]]) -> None:
        if self._mark is None:
            time = (
                [self._roles.time]
                if RecordingReading.within(self._reading).labels and self._roles.time is not None
                else []
            )
            indices = (*self._roles.features, *self._roles.targets, *time)
            marked = [cell for index in indices if re.search("[.,]", "".join(cells[index])) for cell in cells[index]]
            self._mark = dialect.decimal_mark(marked, self._delimiter, self._name)

    def blocks(self, rows: Iterator[Numbered]) -> Iterator[tables.Block]:
        """Check and parse all rows."""
        last = None
        for numbered in batched(rows, lambda row: OBJECT_BYTES * len(row[1]) + _characters(row)):
            earlier = [*([last] if last else []), *numbered[:-1]]
            last = numbered[-1]
            yield self._block(numbered)
            self._seen_summary = self._seen_summary or bool(self._summary_cell([row for _, row in earlier]))
        if last and not self._seen_summary and (cell := self._summary_cell([last[1]])):
            raise LongRNNError(
                f"{self._name}, line {last[0]}: {quote(cell)} marks a summary, not a position. Remove the row."
            )

    def _summary_cell(self, rows: list[list[str]]) -> str | None:
        """A word such as Total at the start of a row. It marks a summary if only the last row has one."""
        roles = self._roles
        free = set(range(len(self._names))[:2]) - {*roles.labels, roles.document, *roles.features}
        return next((cell for index in free for cell in {row[index] for row in rows} if _SUMMARY.fullmatch(cell)), None)

    def _block(self, numbered: list[Numbered]) -> tables.Block:
        numbers, rows = zip(*numbered, strict=True)

        def place(index: int) -> str:
            return f"{self._name}, line {numbers[index]}"

        if set(map(len, rows)) != {len(self._names)}:
            index = next(index for index, row in enumerate(rows) if len(row) != len(self._names))
            raise LongRNNError(
                f"{place(index)}: {quote(rows[index])} has {len(rows[index])} cells, and the table has "
                f"{len(self._names)} columns. Mend the row, or remove it if it is a note."
            )
        cells: list[Sequence[str]] = list(zip(*rows, strict=True))
        self._find_mark(cells)
        roles = self._roles
        values = self._plain_numbers([cell for index in roles.features for cell in cells[index]])
        if values is None:
            values = np.empty((len(self._features), len(rows)))
            for at, index in enumerate(roles.features):
                cells[index], values[at] = self._numbers(cells[index], self._names[index], place, _FEATURE_ADVICE)
        values = values.reshape(-1, len(rows)).T
        advice = "Mend it, or leave the cell empty."
        targets = [self._numbers(cells[index], self._names[index], place, advice)[1] for index in roles.targets]
        clock = Clock(roles.rate)
        if roles.time is not None and RecordingReading.within(self._reading).labels:
            clock = Clock(
                roles.rate, *times.of_column(cells[roles.time], self._names[roles.time], self._mark or ".", place)
            )
        kept = {name: cells[index] for index, name in self._kept.items()}
        labels = zip(roles.labels, self._missing, tables.label_prefixes(self._reading), strict=False)
        return tables.Block(
            Rows(place(0), values, self._features, kept, np.stack(targets, axis=1) if targets else None, clock),
            [tables.Labels(cells[index], missing, prefix) for index, missing, prefix in labels if self._labelled],
            None if roles.document is None else cells[roles.document],
            place,
        )

    def _plain_numbers(self, cells: Sequence[str]) -> np.ndarray | None:
        """The values of cells, if each is empty or is a finite number as Python writes it."""
        if self._mark == "," or _NOT_PLAIN.search("\0".join(cells)):
            return None
        try:
            values = np.array([cell or "nan" for cell in cells] if "" in cells else cells, np.float64)
        except ValueError:
            return None
        return None if np.isinf(values).any() else values

    def _numbers(
        self, cells: Sequence[str], name: str, place: tables.Place, advice: str
    ) -> tuple[Sequence[str], np.ndarray]:
        """A column's cells as Python writes numbers, and their values. A gap is an empty cell, and NaN."""
        if (values := self._plain_numbers(cells)) is not None:
            return cells, values
        mark = self._mark or "."
        texts = [numerals.plain(cell, mark) or "" for cell in cells]
        for index, text in enumerate(texts):
            if not text and not _is_gap(cells[index]):
                raise LongRNNError(
                    f"{place(index)}: the column {quote(name)} has {quote(cells[index])}, "
                    f"where a number like 1234{mark}5 is needed. {advice}"
                )
        return texts, np.array([text or "nan" for text in texts], np.float64)


def _is_gap(cell: str) -> bool:
    return cell.strip().casefold() in tables.NO_VALUE


def _mostly_numbers(cells: Sequence[str]) -> bool:
    """Whether a column is of numbers. One with units is, to be refused later rather than quietly left out."""
    given = list(itertools.islice(itertools.filterfalse(_is_gap, cells), 200))
    return 2 * sum(numerals.is_number(re.sub(r"^[$€£]|\s*[%$€£]$", "", cell.strip())) for cell in given) > len(given)


def write(documents: Iterable[Tagged], info: OutputInfo, delimiter: str = ",") -> Iterator[str]:
    """Write the input's columns, with the predicted label in place of any given one, and the score."""
    blocks = iter(info.cells)
    first: dict[str, list[str]] = next(blocks, {name: [] for name in info.features or ()})
    features = set(info.features or ())
    stale = set(predictions.score_names(info)) - features
    names = [name for name in first if name not in stale]
    named = info.documents > 1
    names = [name for name in names if not (named and name.casefold() == info.document_column.casefold())]
    rows = (row for block in itertools.chain([first], blocks) for row in kept_cells(block, names, features))
    header = [*[info.document_column] * named, *names, *predictions.headers(info, names)]
    line = line_writer(delimiter)
    yield line(map(for_sheet, header))
    cells = np.array(list(map(for_sheet, predictions.cells(info))), object)
    labels = predictions.RowLabels(info)
    size = batch_rows(4 * OBJECT_BYTES * max(1, len(predictions.label_columns_of(info))))
    for document in documents:
        before = [for_sheet(str(document.id))] if named else []
        for tracks in labels.blocks(document, size):
            added = [column for indices, scores in tracks for column in (cells[indices], _score_cells(scores))]
            pairs = zip(zip(*added, strict=True), rows, strict=False)
            yield from (line([*before, *row, *predicted]) for predicted, row in pairs)


def _score_cells(scores: np.ndarray) -> np.ndarray:
    distinct, indices = np.unique(scores, return_inverse=True)
    return np.array(["" if np.isnan(score) else f"{score:.6f}" for score in distinct], object)[indices]


def write_tabs(documents: Iterable[Tagged], info: OutputInfo) -> Iterator[str]:
    """Write TSV, with the columns that CSV would have."""
    return write(documents, info, "\t")
