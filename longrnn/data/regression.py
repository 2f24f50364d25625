"""Documents whose targets are numbers, for a user's own loss."""

import dataclasses
from collections.abc import Iterator

import numpy as np

from longrnn.config import Reading
from longrnn.data.corpus import Corpus, encode
from longrnn.data.read import read_inputs
from longrnn.document import Document
from longrnn.encoders.base import Encoder
from longrnn.errors import LongRNNError, quote
from longrnn.formats.sources import Sources, each_source, holds_no
from longrnn.labels.rows import Rows
from longrnn.raw.corpus import RawCorpus
from longrnn.system.column import Column


def read(data: Sources, reading: Reading) -> tuple[RawCorpus, Column]:
    """Read documents, and their targets as `[position, target]`."""
    columns: list[Column] = []

    def documents() -> Iterator[Document]:
        for number, document in each_source(data):
            target = np.asarray(getattr(document, "target", None))
            if not (isinstance(document, Document) and target.dtype.kind in "biuf" and target.ndim in (1, 2)):
                raise LongRNNError(f"Item {number} is {quote(document)}. Give a Document with numbers as its target.")
            target = target[:, None] if target.ndim == 1 else target
            if not columns:
                columns.append(Column(np.float32, target.shape[1:]))
            yield document
            if target.shape != (expected := (len(document.content), *columns[0].shape)):
                raise LongRNNError(
                    f"Document {number} has a target of the shape {target.shape}. It must be {expected}."
                )
            columns[0].append(target)

    raw = read_inputs(documents(), reading)
    if not raw.positions:
        raise holds_no("positions")
    return raw, columns[0]


def corpus_of(raw: RawCorpus, targets: Column, encoder: Encoder) -> Corpus:
    """Encode documents whose targets are numbers. A position with one that is not finite has no target."""
    gaps = sum(int(np.count_nonzero(~np.isfinite(rows).all(1))) for rows in targets.chunks())
    return dataclasses.replace(encode(raw, encoder, Rows(()), labelled=False), targets=targets, gaps=gaps)
