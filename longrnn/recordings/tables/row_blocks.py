"""The rows of a delimited table in blocks, by column."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from longrnn.errors import LongRNNError, quote
from longrnn.files.batches import OBJECT_BYTES, batch_rows, batched
from longrnn.files.csv_rows import Numbered
from longrnn.recordings.tables import dialect


class RowBlock(NamedTuple):
    """Consecutive rows."""

    numbers: Sequence[int]
    """Those of their first lines."""
    columns: Sequence[Sequence[str]]

    def last_rows(self, count: int) -> list[Numbered]:
        """Give up to so many of its last rows."""
        rows = zip(*(column[-count:] for column in self.columns), strict=True)
        return list(zip(self.numbers[-count:], map(list, rows), strict=True))


def by_column(rows: Sequence[Numbered], width: int, name: str) -> RowBlock:
    """Make a block of rows, and refuse any that has another width."""
    for number, row in rows:
        if len(row) != width:
            raise LongRNNError(
                f"{name}, line {number}: {quote(row)} has {len(row)} cells, and the table has "
                f"{width} columns. Mend the row, or remove it if it is a note."
            )
    return RowBlock([number for number, _ in rows], list(zip(*(row for _, row in rows), strict=True)))


class RowBlocks:
    """Parses blocks of lines: whole where each line is one row, and otherwise row by row."""

    def __init__(self, blocks: Iterator[list[str]], delimiter: str, name: str) -> None:
        self._blocks = blocks
        self._delimiter = delimiter
        self._name = name
        self._block: list[str] = []
        self._at = 0
        """The first line of that which has not been taken."""
        self._taken = 0

    def rows(self) -> Iterator[Numbered]:
        """Give the next rows, and take no more lines than they have."""
        return dialect.rows_of(self._lines(), self._delimiter, self._name, self._taken)

    def rest(self, width: int) -> Iterator[RowBlock]:
        """Give all the rows that are left, which must have so many cells."""
        most = batch_rows(OBJECT_BYTES * (width + 1))
        while self._fill():
            lines = self._block[self._at : self._at + most]
            stop = self._taken + len(lines)
            if columns := dialect.columns_of(lines, self._delimiter, width):
                yield RowBlock(range(self._taken + 1, stop + 1), columns)
                self._taken = stop
                self._at += len(lines)
                continue
            for rows in batched(self._rows_up_to(stop), lambda row: OBJECT_BYTES * len(row[1]) + len("".join(row[1]))):
                yield by_column(rows, width, self._name)

    def _rows_up_to(self, stop: int) -> Iterator[Numbered]:
        """Give rows until one has taken the line `stop`, or a later one."""
        for row in self.rows():
            yield row
            if self._taken >= stop:
                return

    def _lines(self) -> Iterator[str]:
        while self._fill():
            self._taken += 1
            self._at += 1
            yield self._block[self._at - 1]

    def _fill(self) -> bool:
        while self._at == len(self._block) and (block := next(self._blocks, None)) is not None:
            self._block = block
            self._at = 0
        return self._at < len(self._block)
