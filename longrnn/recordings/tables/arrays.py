"""Tables whose columns are arrays of known types."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Protocol

import numpy as np

from longrnn.config import Reading
from longrnn.errors import LongRNNError, quote
from longrnn.files.batches import OBJECT_BYTES, batch_rows
from longrnn.files.cells import text_of
from longrnn.files.input_file import File
from longrnn.files.parts import Clock, Part, Rows
from longrnn.recordings.settings import RecordingReading
from longrnn.recordings.tables import columns, tables, times

VALUE_BYTES = 8
"""What a number is taken to need, however tightly its file packs it."""

_SAMPLE_CELLS = 1 << 16
_SAMPLE_ROWS = 1000
_SAMPLE_BYTES = 1 << 21


class Table(Protocol):
    """A file of which any columns can be read."""

    length: int
    names: list[str]
    numeric: list[bool]
    row_names: list[str]
    """The columns that the file declares to be its index."""

    def first(self, column: int, count: int) -> np.ndarray:
        """Give a column's first values, for a sample of `count` rows."""

    def classes(self, column: int) -> Sequence[str]:
        """Give the names of the labels that a column has as numbers from 0, if the file states them."""

    def blocks(self, wanted: Sequence[int]) -> Iterator[Mapping[int, np.ndarray]]:
        """Give the values of at least the `wanted` columns, for each block of rows."""


def block_rows(row_bytes: int) -> int:
    """Count the rows of a block. Each may also be a span by itself."""
    return batch_rows(row_bytes + OBJECT_BYTES)


def sample_rows(count: int, row_bytes: int) -> int:
    """Count the rows to read for a sample of `count`, which has fewer if they are large."""
    return min(count, _SAMPLE_BYTES // max(1, row_bytes) + 1)


def parts(file: File, table: Table, reading: Reading, *, labelled: bool) -> Iterator[Part]:
    """Read the columns of a table that have a role and, for a model to tag it, the others too."""
    names = table.names
    if not table.length or not names:
        raise LongRNNError(f"{file.name} has no rows. Remove it, or fill it.")

    @functools.cache
    def sample(column: int) -> list[str]:
        return list(map(text_of, table.first(column, min(_SAMPLE_ROWS, _SAMPLE_CELLS // len(names) + 1))))

    head = columns.Head(names, table.numeric, sample, table.row_names)
    roles = columns.choose(head, file.name, reading, labelled=labelled)
    if others := [names[index] for index in (*roles.features, *roles.targets) if not table.numeric[index]]:
        raise LongRNNError(
            f"{file.name}: the field {quote(others[0])} holds no numbers, so it cannot be a feature or a target."
        )
    features = reading.feature_columns or [names[index] for index in roles.features]
    missing = tables.missing_labels(among_numbers=False)
    prefixes = tables.label_prefixes(reading)
    label_columns = list(zip(roles.labels, prefixes, strict=True)) if labelled else []
    classes = {index: table.classes(index) for index, _ in label_columns}
    kept = columns.kept(names, roles, features) if reading.feature_columns and not labelled else {}
    time = roles.time if RecordingReading.within(reading).labels else None

    def block(row: int, arrays: Mapping[int, np.ndarray]) -> tables.Block:
        def place(index: int) -> str:
            return f"{file.name}, row {row + index}"

        clock = Clock(roles.rate)
        if time is not None:
            clock = Clock(roles.rate, *times.of_column(arrays[time], names[time], ".", place))
        values = np.stack([arrays[index] for index in roles.features], axis=1)
        targets = np.stack([arrays[index] for index in roles.targets], axis=1) if roles.targets else None
        cells = {name: arrays[index] for index, name in kept.items()}
        return tables.Block(
            Rows(f"{file.name}, from row {row}", values, features, cells, targets, clock),
            [
                tables.Labels(_named(arrays[index], classes[index], place), missing, prefix)
                for index, prefix in label_columns
            ],
            None if roles.document is None else arrays[roles.document],
            place,
        )

    def numbered() -> Iterator[tables.Block]:
        used = {*roles.features, *roles.targets, *(index for index, _ in label_columns), roles.document, time, *kept}
        row = 0
        for arrays in table.blocks(sorted(index for index in used if index is not None)):
            yield block(row, arrays)
            row += len(arrays[roles.features[0]])

    yield from tables.parts(numbered(), file)


def _named(labels: np.ndarray, classes: Sequence[str], place: tables.Place) -> np.ndarray:
    """Put the names of `classes`, if there are any, for their numbers. A negative number is no label."""
    if not classes:
        return labels
    if (unknown := np.flatnonzero(labels >= len(classes))).size:
        raise LongRNNError(
            f"{place(int(unknown[0]))}: the label {labels[unknown[0]]} has no name, since the file names only "
            f"{len(classes)} classes, from 0. Mend the row or the names."
        )
    return np.array([*classes, ""], object)[np.where(labels >= 0, labels, -1).astype(np.int64)]
