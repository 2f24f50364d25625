"""CSV and TSV: a row of numbers for each position."""

import csv
import io
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from longrnn.config import Reading
from longrnn.errors import LongRNNError, quote
from longrnn.formats.input_file import File
from longrnn.formats.parts import Clock, OutputInfo, Part, Rows, Tagged
from longrnn.formats.table import columns, dialect, numerals, predictions, tables, times

_CELLS_IN_A_BLOCK = 1 << 15
_SUMMARY = re.compile(r"\s*((grand |sub)?totals?|sum|mean|average)\s*:?\s*", re.IGNORECASE)
_NOT_PLAIN = re.compile(r"[^0-9eE+.\-\0]")
_ROWS_AT_ONCE = 1024
_FEATURE_ADVICE = "Mend it, or leave the column out with --feature-columns."

Numbered = tuple[int, list[str]]


def read(file: File, reading: Reading, *, labelled: bool) -> Iterator[Part]:
    """Read a delimited table, whose first lines show its dialect."""
    lines = file.lines()
    rest = iter(lines)
    sample = list(itertools.islice(_bounded(rest), dialect.SAMPLE_LINES))
    delimiter = reading.delimiter or dialect.delimiter_of(sample)
    rows = rows_of(_without_bare_na(sample, rest, delimiter), delimiter, lines.name)
    head = list(itertools.islice(rows, max(2, len(sample))))
    if not head:
        raise LongRNNError(f"{lines.name} has no rows. Remove it, or fill it.")
    known = [reading.label_column or columns.LABEL, reading.document_column or columns.DOCUMENT]
    known += [*(reading.feature_columns or ()), *(reading.target_columns or ()), *(reading.label_columns or ())]
    first, named = dialect.header_index([row for _, row in head], [] if reading.header is False else known)
    named = named if reading.header is None else reading.header
    header = [tables.from_sheet(cell.strip()) for cell in head[first][1]] if named else None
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


def _bounded(lines: Iterator[str]) -> Iterator[str]:
    """About a megabyte of the lines, however wide they are."""
    size = 0
    for count, line in enumerate(lines):
        yield line
        if (size := size + len(line)) > 1 << 20 and count > 2:
            return


def rows_of(lines: Iterable[str], delimiter: str, name: str) -> Iterator[Numbered]:
    """Parse lines into the rows that are not blank, each with the number of its first line."""
    ends = " " if delimiter == " " else ""
    reader = csv.reader((line.strip(ends) + "\n" for line in lines), delimiter=delimiter, skipinitialspace=True)
    before = 0
    try:
        for row in reader:
            if "".join(row).strip():
                yield before + 1, row
            before = reader.line_num
    except csv.Error as error:
        raise LongRNNError(f"{name}, line {before + 1}: {error}. Is a quotation mark left open?") from None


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
        self._mark: str | None = reading.decimal
        self._seen_summary = False
        rows = [row for _, row in head]
        sample = [*zip(*(row for row in rows if len(row) == len(names)), strict=True)]
        if not sample:
            raise LongRNNError(
                f"{file.name}: the header has {len(names)} cells, and the rows have {dialect.usual_width(rows)}. "
                "If numbers have decimal commas, save it with semicolons between cells. Or name the --delimiter."
            )
        numeric = list(map(_mostly_numbers, sample))
        if reading.reading_version > 1 and not reading.feature_columns:
            for index in self._numeric_later(file, sample, head[-1][0]):
                numeric[index] = True
        self._roles = columns.choose(columns.Head(names, numeric, sample), file.name, reading, labelled=labelled)
        self._features = list(reading.feature_columns or (names[index] for index in self._roles.features))
        self._missing = [tables.missing_labels(reading, among_numbers=numeric[index]) for index in self._roles.labels]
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
            time = [self._roles.time] if self._reading.labels and self._roles.time is not None else []
            indices = (*self._roles.features, *self._roles.targets, *time)
            marked = [cell for index in indices if re.search("[.,]", "".join(cells[index])) for cell in cells[index]]
            self._mark = dialect.decimal_mark(marked, self._delimiter, self._name)

    def blocks(self, rows: Iterator[Numbered]) -> Iterator[tables.Block]:
        """Check and parse all rows."""
        size = max(1, _CELLS_IN_A_BLOCK // len(self._names))
        last = None
        while numbered := list(itertools.islice(rows, size)):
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
        values = np.empty((len(rows), len(self._features)))
        for at, index in enumerate(roles.features):
            cells[index], values[:, at] = self._numbers(cells[index], self._names[index], place, _FEATURE_ADVICE)
        advice = "Mend it, or leave the cell empty."
        targets = [self._numbers(cells[index], self._names[index], place, advice)[1] for index in roles.targets]
        clock = Clock(roles.rate)
        if roles.time is not None and self._reading.labels:
            clock = Clock(
                roles.rate, *times.of_column(cells[roles.time], self._names[roles.time], self._mark or ".", place)
            )
        names = dict(enumerate(self._names)) | dict(zip(roles.features, self._features, strict=True))
        kept = {name: cells[index] for index, name in names.items() if index not in roles.labels and name}
        labels = zip(roles.labels, self._missing, tables.label_prefixes(self._reading), strict=False)
        return tables.Block(
            Rows(place(0), values, self._features, kept, np.stack(targets, axis=1) if targets else None, clock),
            [tables.Labels(cells[index], missing, prefix) for index, missing, prefix in labels if self._labelled],
            None if roles.document is None else cells[roles.document],
            place,
        )

    def _numbers(
        self, cells: Sequence[str], name: str, place: tables.Place, advice: str
    ) -> tuple[Sequence[str], np.ndarray]:
        """A column's cells as Python writes numbers, and their values. A gap is an empty cell, and NaN."""
        mark = self._mark or "."
        if mark == "." and not _NOT_PLAIN.search("\0".join(cells)):
            try:
                values = np.array([cell or "nan" for cell in cells] if "" in cells else cells, np.float64)
                if not np.isinf(values).any():
                    return cells, values
            except ValueError:
                pass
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
    stale = set(predictions.score_names(info)) - set(info.features or ())
    names = [name for name in first if name not in stale]
    named = info.documents > 1
    names = [name for name in names if not (named and name.casefold() == info.document_column.casefold())]
    rows = (row for block in itertools.chain([first], blocks) for row in kept_cells(block, names, info.features or ()))
    header = [*[info.document_column] * named, *names, *predictions.headers(info, names)]
    yield csv_text([list(map(tables.for_sheet, header))], delimiter)
    cells = np.array(list(map(tables.for_sheet, predictions.cells(info))), object)
    labels = predictions.RowLabels(info)
    for document in documents:
        before = [tables.for_sheet(str(document.id))] if named else []
        for tracks in labels.blocks(document, _ROWS_AT_ONCE):
            added = [column for indices, scores in tracks for column in (cells[indices], _score_cells(scores))]
            pairs = zip(zip(*added, strict=True), rows, strict=False)
            yield csv_text([[*before, *row, *predicted] for predicted, row in pairs], delimiter)


def _score_cells(scores: np.ndarray) -> np.ndarray:
    distinct, indices = np.unique(scores, return_inverse=True)
    return np.array(["" if np.isnan(score) else f"{score:.6f}" for score in distinct], object)[indices]


def write_tabs(documents: Iterable[Tagged], info: OutputInfo) -> Iterator[str]:
    """Write TSV, with the columns that CSV would have."""
    return write(documents, info, "\t")


def kept_cells(block: dict[str, list[str]], names: list[str], features: Sequence[str]) -> Iterator[tuple[str, ...]]:
    """Give the rows of the input's columns `names`, with all text escaped for a spreadsheet."""
    blank = [""] * len(next(iter(block.values())))
    columns = [block[name] if name in features else map(tables.for_sheet, block.get(name, blank)) for name in names]
    return zip(*columns, strict=True)


def csv_text(rows: list[list[str]], delimiter: str) -> str:
    """Write rows as delimited text."""
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, lineterminator="\n").writerows(rows)
    return text.getvalue()
