"""Documents whose targets are numbers, for a user's own loss."""

import dataclasses
from collections.abc import Iterator

import numpy as np

from longrnn.config import Reading
from longrnn.data.corpus import Corpus, Encoder, encode
from longrnn.data.read import spool_inputs
from longrnn.document import Document
from longrnn.errors import LongRNNError, quote
from longrnn.formats.sources import Sources, each_source, holds_no
from longrnn.labels.scheme import Rows
from longrnn.raw.corpus import RawCorpus
from longrnn.system.column import Column


def read(data: Sources, reading: Reading) -> tuple[RawCorpus, Column]:
    columns: list[Column] = []

    def documents() -> Iterator[Document]:
        for number, document in each_source(data):
            target = np.asarray(getattr(document, "target", None))
            if not (isinstance(document, Document) and target.dtype.kind in "biuf" and target.ndim in (1, 2)):
                raise LongRNNError(f"Item {number} is {quote(document)}. Give a Document with numbers as its target.")
            target = target[:, None] if target.ndim == 1 else target
            columns[:] = columns or [Column(np.float32, target.shape[1:])]
            yield document
            if target.shape != (expected := (len(document.content), *columns[0].shape)):
                raise LongRNNError(
                    f"Document {number} has a target of the shape {target.shape}. It must be {expected}."
                )
            columns[0].append(target)

    spool = spool_inputs(documents(), reading)
    if not spool.positions:
        raise holds_no("positions")
    return spool, columns[0]


def corpus_of(spool: RawCorpus, targets: Column, encoder: Encoder) -> Corpus:
    gaps = sum(int(np.count_nonzero(~np.isfinite(rows).all(1))) for rows in targets.chunks())
    return dataclasses.replace(encode(spool, encoder, Rows(()), labelled=False), targets=targets, gaps=gaps)
