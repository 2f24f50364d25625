"""CSV and TSV: a row of numbers for each position."""

import functools
import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from longrnn.config import Reading
from longrnn.errors import LongRNNError, quote
from longrnn.files import numerals
from longrnn.files.cells import DOCUMENT, LABEL, Cells
from longrnn.files.csv_rows import Numbered
from longrnn.files.input_file import File
from longrnn.files.parts import Part
from longrnn.recordings.settings import RecordingReading
from longrnn.recordings.tables import dialect, documents
from longrnn.recordings.tables.leaks import Doubts
from longrnn.recordings.tables.row_blocks import RowBlock, RowBlocks, by_column
from longrnn.recordings.tables.table import SAMPLE_ROWS, Batch, Table

_SUMMARY = re.compile(r"\s*((grand |sub)?totals?|sum|mean|average)\s*:?\s*", re.IGNORECASE)
_NOT_PLAIN = re.compile(r"[^0-9eE+.\-\0]")
_SAMPLED_CHARACTERS = 1 << 20


def read(file: File, reading: Reading, *, labelled: bool) -> Iterator[Part | Doubts]:
    """Read a delimited table, whose first lines show its dialect."""
    lines = file.lines()
    sample = []
    size = 0
    for line in itertools.islice(lines, SAMPLE_ROWS):
        sample.append(line)
        size += len(line)
        if size > _SAMPLED_CHARACTERS and len(sample) > 3:
            break
    delimiter = reading.delimiter or dialect.delimiter_of(sample)
    blocks = dialect.without_bare_na(sample, itertools.chain([sample], lines.blocks()), delimiter)
    body = RowBlocks(blocks, delimiter, file.name)
    head = []
    for row in body.rows():
        head.append(row)
        if row[0] >= len(sample) and len(head) > 1:
            break
    table = Delimited(file, reading, delimiter, sample, head, body.rest)
    return documents.parts(table, file.stem, reading, labelled=labelled)


class Delimited(Table):
    """A table of text. Its first rows show its columns, and the first number with a decimal mark shows that."""

    def __init__(
        self,
        file: File,
        reading: Reading,
        delimiter: str,
        sample: Sequence[str],
        head: list[Numbered],
        later: Callable[[int], Iterable[RowBlock]],
    ) -> None:
        """Take the first lines as `sample`, their rows as `head`, and what gives the `later` rows, of a width."""
        own = RecordingReading.within(reading)
        known = [reading.label_column or LABEL, reading.document_column or DOCUMENT]
        known += [*(reading.feature_columns or ()), *(reading.target_columns or ()), *(own.label_columns or ())]
        names, self._head = dialect.header_and_body(head, sample, file.name, known, named=reading.header)
        self._first = [*zip(*(row for _, row in self._head if len(row) == len(names)), strict=True)]
        self._later = later
        self._delimiter = delimiter
        numeric = list(map(_mostly_numbers, self._first))
        super().__init__(file.name, names, numeric, decimal=own.decimal)
        for column in () if reading.feature_columns else self._numeric_later(file):
            numeric[column] = True

    def first(self, column: int) -> Sequence[str]:
        """Give a column's first cells."""
        return self._first[column]

    def batches(self, wanted: Sequence[int]) -> Iterator[Batch]:
        """Give all rows with all their columns, and refuse a last row that sums up the others."""
        width = len(self.names)
        tail: list[Numbered] = []
        for block in itertools.chain([by_column(self._head, width, self.name)], self._later(width)):
            if block.numbers:
                yield Batch(dict(enumerate(block.columns)), functools.partial(self._place, block.numbers))
                tail = [*tail[-1:], *block.last_rows(2)]
        number, last = tail[-1]
        earlier = [row for before, row in (*self._head, *tail) if before < number]
        for column, cell in enumerate(last[:2]):
            if _SUMMARY.fullmatch(cell) and all(row[column] != cell for row in earlier):
                raise LongRNNError(
                    f"{self.name}, line {number}: {quote(cell)} marks a summary, not a position. Remove the row."
                )

    def numbers(self, batch: Batch, columns: Sequence[int]) -> np.ndarray:
        """Parse some columns. Their cells in the batch become numbers as Python writes them, or empty for a gap."""
        cells = list(itertools.chain.from_iterable(batch.cells[column] for column in columns))
        if not self.decimal and re.search("[.,]", "".join(cells)):
            self.decimal = dialect.decimal_mark(cells, self._delimiter, self.name)
        values = self._plain_numbers(cells)
        if values is None:
            values = np.array([self._column(batch, column) for column in columns])
        return values.reshape(len(columns), -1).T

    def _place(self, numbers: Sequence[int], index: int) -> str:
        return f"{self.name}, line {numbers[index]}"

    def _plain_numbers(self, cells: Cells) -> np.ndarray | None:
        """The values of cells, if each is empty or is a finite number as Python writes it."""
        if self.decimal == "," or _NOT_PLAIN.search("\0".join(cells)):
            return None
        try:
            values = np.array([cell or "nan" for cell in cells] if "" in cells else cells, np.float64)
        except ValueError:
            return None
        return None if np.isinf(values).any() else values

    def _column(self, batch: Batch, column: int) -> np.ndarray:
        cells = batch.cells[column]
        if (values := self._plain_numbers(cells)) is not None:
            return values
        mark = self.decimal or "."
        texts = batch.cells[column] = [numerals.plain(cell, mark) or "" for cell in cells]
        for index, text in enumerate(texts):
            if not text and not dialect.is_gap(cells[index]):
                raise LongRNNError(
                    f"{batch.place(index)}: the column {quote(self.names[column])} has {quote(cells[index])}, where "
                    f"a number like 1234{mark}5 is needed. Mend it, leave the cell empty, or choose other columns."
                )
        return np.array([text or "nan" for text in texts], np.float64)

    def _numeric_later(self, file: File) -> Iterator[int]:
        """The named columns that begin with gaps, and whose first value is a number. A pipe cannot be searched."""
        named = (column for column, name in enumerate(self.names) if name)
        empty = {column for column in named if all(map(dialect.is_gap, self._first[column]))}
        if file.pipe is not None or not empty:
            yield from empty
            return
        for number, row in dialect.rows_of(file.lines(), self._delimiter, file.name):
            if number > self._head[-1][0] and len(row) == len(self.names):
                filled = {column for column in empty if not dialect.is_gap(row[column])}
                yield from (column for column in filled if numerals.is_number(row[column]))
                if not (empty := empty - filled):
                    return


def _mostly_numbers(cells: Sequence[str]) -> bool:
    """Whether a column is of numbers. One with 5% or (1.5) is, to be refused rather than quietly left out."""
    given = list(itertools.islice(itertools.filterfalse(dialect.is_gap, cells), 200))
    return 2 * sum(numerals.is_number(cell.strip().strip("$€£%()").rstrip("-")) for cell in given) > len(given)
