"""Tables whose columns are arrays of known types."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from longrnn.config import Reading
from longrnn.errors import LongRNNError, quote
from longrnn.formats.input_file import File
from longrnn.formats.parts import Clock, Part, Rows
from longrnn.formats.table import columns, tables, times

BLOCK_BYTES = 1 << 20
_SAMPLE_CELLS = 1 << 16
_SAMPLE_ROWS = 1000


def parts(
    file: File, names: Sequence[str], blocks: Iterator[list[np.ndarray]], reading: Reading, *, labelled: bool
) -> Iterator[Part]:
    """Read a table that comes as blocks of rows, with an array for each column."""
    if (first := next(blocks, None)) is None:
        raise LongRNNError(f"{file.name} has no rows. Remove it, or fill it.")
    numeric = [column.dtype.kind in "biuf" for column in first]
    size = min(_SAMPLE_ROWS, _SAMPLE_CELLS // len(names) + 1)
    sample = [list(map(tables.text_of, column[:size])) for column in first]
    roles = columns.choose(columns.Head(names, numeric, sample), file.name, reading, labelled=labelled)
    if others := [names[index] for index in (*roles.features, *roles.targets) if not numeric[index]]:
        raise LongRNNError(
            f"{file.name}: the field {quote(others[0])} holds no numbers, so it cannot be a feature or a target."
        )
    features = reading.feature_columns or [names[index] for index in roles.features]
    missing = tables.missing_labels(reading)
    prefixes = tables.label_prefixes(reading)
    label_columns = list(zip(roles.labels, prefixes, strict=True)) if labelled else []

    def block(row: int, arrays: list[np.ndarray]) -> tables.Block:
        def place(index: int) -> str:
            return f"{file.name}, row {row + index}"

        clock = Clock(roles.rate)
        if roles.time is not None and reading.labels:
            clock = Clock(roles.rate, *times.of_column(arrays[roles.time], names[roles.time], ".", place))
        values = np.stack([arrays[index] for index in roles.features], axis=1)
        targets = np.stack([arrays[index] for index in roles.targets], axis=1) if roles.targets else None
        return tables.Block(
            Rows(f"{file.name}, from row {row}", values, features, targets=targets, clock=clock),
            [tables.Labels(arrays[index], missing, prefix) for index, prefix in label_columns],
            None if roles.document is None else arrays[roles.document],
            place,
        )

    def numbered() -> Iterator[tables.Block]:
        row = 0
        for arrays in itertools.chain([first], blocks):
            yield block(row, arrays)
            row += len(arrays[0])

    yield from tables.parts(numbered(), file)
