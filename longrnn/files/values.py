"""A regression's predictions as a table."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from longrnn.files import npy
from longrnn.files.batches import sliced
from longrnn.files.cells import for_sheet, kept_cells, key, line_writer, unused
from longrnn.files.parts import Predictions


def write_csv(predictions: Predictions, delimiter: str = ",") -> Iterator[str]:
    """Write the input's columns, or each position's number for a text, and a column for each target."""
    blocks = iter(predictions.cells)
    first: dict[str, list[str]] = next(blocks, {name: [] for name in predictions.features})
    before = [predictions.document_column] if predictions.document_column else []
    names = [name for name in first if name.casefold() not in map(str.casefold, before)]
    blocks = itertools.chain([first], blocks)
    features = set(predictions.features)
    cells = (row for block in blocks for row in kept_cells(block, names, features))
    header = [*before, *(names or ["position"])]
    taken = set(map(key, header))
    header += [unused(f"predicted_{name}", taken) for name in predictions.names]
    line = line_writer(delimiter)
    yield line(map(for_sheet, header))
    for id, chunks in predictions.documents:
        document = [for_sheet(str(id))] if before else []
        inputs: Iterator[Sequence[str]] = cells if names else ([str(position)] for position in itertools.count())
        for row, given in zip(itertools.chain.from_iterable(chunks), inputs, strict=False):
            yield line([*document, *given, *(f"{value:.9g}" for value in row.tolist())])


def write_tsv(predictions: Predictions) -> Iterator[str]:
    """Write TSV, with the columns that CSV would have."""
    return write_csv(predictions, "\t")


def write_npy(predictions: Predictions) -> Iterator[bytes]:
    """Write float64 `[position, target]`, with the documents end to end."""
    yield npy.header(np.dtype("<f8"), (predictions.positions, len(predictions.names)))
    for _, chunks in predictions.documents:
        for chunk in chunks:
            yield from (values.astype("<f8").tobytes() for values in sliced(chunk, 8 * len(predictions.names)))
