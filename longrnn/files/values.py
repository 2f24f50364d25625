"""A regression's predictions as a table."""

import itertools
from collections.abc import Iterator

import numpy as np

from longrnn.files import npy
from longrnn.files.batches import sliced
from longrnn.files.cells import InputColumns, for_sheet, key, line_writer, unused
from longrnn.files.parts import Predictions


def write_csv(predictions: Predictions, delimiter: str = ",") -> Iterator[str]:
    """Write the input's columns, or each position's number for a text, and a column for each target."""
    given = InputColumns(predictions.cells, predictions.features, predictions.document_column)
    header = given.header if given.names else [*given.header, "position"]
    taken = set(map(key, header))
    line = line_writer(delimiter)
    yield line(map(for_sheet, [*header, *(unused(f"predicted_{name}", taken) for name in predictions.names)]))
    for id, chunks in predictions.documents:
        for values, row in zip(itertools.chain.from_iterable(chunks), given.rows(id), strict=False):
            yield line([*row, *(f"{value:.9g}" for value in values.tolist())])


def write_tsv(predictions: Predictions) -> Iterator[str]:
    """Write TSV, with the columns that CSV would have."""
    return write_csv(predictions, "\t")


def write_npy(predictions: Predictions) -> Iterator[bytes]:
    """Write float64 `[position, target]`, with the documents end to end."""
    yield npy.header(np.dtype("<f8"), (predictions.positions, len(predictions.names)))
    for _, chunks in predictions.documents:
        for chunk in chunks:
            yield from (values.astype("<f8").tobytes() for values in sliced(chunk, 8 * len(predictions.names)))
