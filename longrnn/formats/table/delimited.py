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
from longrnn.formats.parts import OutputInfo, Part, Rows, Tagged
from longrnn.formats.table import dialect, numerals, tables

_CELLS_IN_A_BLOCK = 1 << 15
_SUMMARY = re.compile(r"\s*((grand |sub)?totals?|sum|mean|average)\s*:?\s*", re.IGNORECASE)
_NOT_PLAIN = re.compile(r"[^0-9eE+.\-\0]")
_FEATURE_ADVICE = "Mend it, or leave the column out with --feature-columns."

Numbered = tuple[int, list[str]]


def read(file: File, reading: Reading, *, labelled: bool) -> Iterator[Part]:
    """Read a delimited table, whose first lines show its dialect."""
    lines = file.lines()
    rest = iter(lines)
    sample = list(itertools.islice(_bounded(rest), dialect.SAMPLE_LINES))
    delimiter = dialect.delimiter_of(sample)
    rows = _rows(itertools.chain(sample, rest), delimiter, lines.name)
    head = list(itertools.islice(rows, max(2, len(sample))))
    if not head:
        raise LongRNNError(f"{lines.name} has no rows. Remove it, or fill it.")
    known = [reading.label_column or tables.LABEL, reading.document_column or tables.DOCUMENT]
    known += [*(reading.feature_columns or ()), *(reading.target_columns or ())]
    first, named = dialect.header_index([row for _, row in head], known)
    header = [cell.strip() for cell in head[first][1]] if named else None
    head = head[first + 1 :] if named else head[first:]
    if not head:
        raise LongRNNError(f"{lines.name} has a header and no rows. Remove it, or fill it.")
    body = [row for _, row in head]
    quoted = any(line.startswith('"') for line in sample[head[0][0] - 1 :])
    names = dialect.column_names(header, body, lines.name, quoted=quoted)
    table = _Table(lines.name, names, body, delimiter, reading, labelled)
    rows = itertools.chain(head, rows)
    size = max(1, _CELLS_IN_A_BLOCK // len(table.names))
    blocks = iter(lambda: list(itertools.islice(rows, size)), [])
    return tables.parts(map(table.block, blocks), lines.name)


def _bounded(lines: Iterator[str]) -> Iterator[str]:
    """About a megabyte of the lines, however wide they are."""
    size = 0
    for count, line in enumerate(lines):
        yield line
        if (size := size + len(line)) > 1 << 20 and count > 2:
            return


def _rows(lines: Iterable[str], delimiter: str, name: str) -> Iterator[Numbered]:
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
    """A table's columns and decimal mark, as its first rows show them."""

    def __init__(
        self, name: str, names: list[str], rows: list[list[str]], delimiter: str, reading: Reading, labelled: bool
    ) -> None:
        self._name = name
        self._labelled = labelled
        self.names = names
        width = dialect.usual_width(rows)
        columns = [*zip(*(row for row in rows if len(row) == len(self.names)), strict=True)]
        columns = columns or [()] * len(self.names)
        numeric = [_mostly_numbers(column) for column in columns]
        if not columns[0]:
            raise LongRNNError(
                f"{name}: the header has {len(self.names)} cells, and the rows have {width}. If numbers have decimal "
                "commas, save it with semicolons between cells."
            )
        self._roles = tables.choose(self.names, numeric, name, reading, labelled=labelled)
        numbers = [cell for index in (*self._roles.features, *self._roles.targets) for cell in columns[index]]
        self._mark = dialect.decimal_mark(numbers, delimiter, name)
        self._features = list(reading.feature_columns or (self.names[index] for index in self._roles.features))

    def block(self, numbered: list[Numbered]) -> tables.Block:
        """Check and parse consecutive rows."""
        numbers, rows = zip(*numbered, strict=True)

        def place(index: int) -> str:
            return f"{self._name}, line {numbers[index]}"

        if set(map(len, rows)) != {len(self.names)}:
            index = next(index for index, row in enumerate(rows) if len(row) != len(self.names))
            raise LongRNNError(
                f"{place(index)}: {quote(rows[index])} has {len(rows[index])} cells, and the table has "
                f"{len(self.names)} columns. Mend the row, or remove it if it is a note."
            )
        columns: list[Sequence[str]] = list(zip(*rows, strict=True))
        roles = self._roles
        values = np.empty((len(rows), len(self._features)))
        for index, column in enumerate(columns[:2]):
            if index not in (roles.label, roles.document, *roles.features) and _SUMMARY.fullmatch(column[-1]):
                raise LongRNNError(f"{place(-1)}: {quote(column[-1])} marks a summary, not a position. Remove the row.")
        for at, index in enumerate(roles.features):
            columns[index], values[:, at] = self._numbers(columns[index], self.names[index], place)
        names = dict(enumerate(self.names)) | dict(zip(roles.features, self._features, strict=True))
        cells = {name: columns[index] for index, name in names.items() if index != roles.label and name}
        return tables.Block(
            Rows(place(0), values, self._features, None if self._labelled else cells, self._targets(columns, place)),
            columns[roles.label] if self._labelled and roles.label is not None else None,
            None if roles.document is None else [tables.from_sheet(cell.strip()) for cell in columns[roles.document]],
            place,
        )

    def _targets(self, columns: list[Sequence[str]], place: tables.Place) -> np.ndarray | None:
        """The numbers to predict, with NaN for each cell that is empty or says that it has no value."""
        if not self._roles.targets:
            return None
        targets = np.empty((len(columns[0]), len(self._roles.targets)))
        for at, index in enumerate(self._roles.targets):
            gaps = [not tables.label_of(cell) for cell in columns[index]]
            cells = ["0" if gap else cell for cell, gap in zip(columns[index], gaps, strict=True)]
            _, values = self._numbers(cells, self.names[index], place, "Mend it, or leave the cell empty.")
            targets[:, at] = np.where(gaps, np.nan, values)
        return targets

    def _numbers(
        self, cells: Sequence[str], name: str, place: tables.Place, advice: str = _FEATURE_ADVICE
    ) -> tuple[Sequence[str], np.ndarray]:
        if self._mark == "." and not _NOT_PLAIN.search("\0".join(cells)):
            try:
                if np.isfinite(values := np.array(cells, np.float64)).all():
                    return cells, values
            except ValueError:
                pass
        texts = [numerals.plain(cell, self._mark) or "" for cell in cells]
        if "" in texts:
            cell = cells[texts.index("")]
            shown = quote(cell) if cell.strip() else "no value"
            like = f"1234{self._mark}5"
            raise LongRNNError(
                f"{place(texts.index(''))}: the column {quote(name)} has {shown}, "
                f"where a number like {like} is needed. {advice}"
            )
        return texts, np.array(texts, np.float64)


def _mostly_numbers(cells: Sequence[str]) -> bool:
    """Whether a column is of numbers. One with gaps or units is, to be refused later rather than quietly left out."""
    given = [cell for cell in cells[:200] if tables.label_of(cell)]
    return 2 * sum(numerals.is_number(re.sub(r"^[$€£]|\s*[%$€£]$", "", cell.strip())) for cell in given) > len(given)


def write(documents: Iterable[Tagged], info: OutputInfo, delimiter: str = ",") -> Iterator[str]:
    """Write the input's columns, with the predicted label in place of any given one, and the score."""
    blocks = iter(info.cells)
    first: dict[str, list[str]] = next(blocks, {name: [] for name in info.features or ()})
    names = [name for name in first if name != tables.SCORE or name in (info.features or ())]
    named = info.documents > 1
    names = [name for name in names if not (named and name.casefold() == info.document_column.casefold())]
    rows = (row for block in itertools.chain([first], blocks) for row in kept_cells(block, names, info.features or ()))
    label = tables.unused(info.label_column, names)
    header = [*names, label, tables.unused(tables.SCORE, [*names, label])]
    if named:
        header.insert(0, info.document_column)
    yield csv_text([list(map(tables.for_sheet, header))], delimiter)
    labels = {label: tables.for_sheet(label) for label in ("", *info.labels)}
    for document in documents:
        before = [tables.for_sheet(str(document.id))] if named else []
        lines = (
            [*before, *row, labels[label], f"{score:.6f}" if label else ""]
            for (label, score), row in zip(tables.predictions(document), rows, strict=False)
        )
        while batch := list(itertools.islice(lines, 1024)):
            yield csv_text(batch, delimiter)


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
