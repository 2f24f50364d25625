"""Documents as a network's inputs, with a few targets for each document and not for each position."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from longrnn.config import Config
from longrnn.data.corpus import Corpus, encode
from longrnn.data.encoders import fit_encoder, with_side_scales
from longrnn.data.encoders.base import Encoder
from longrnn.data.encoders.forms import Forms
from longrnn.data.raw.corpus import RawCorpus
from longrnn.errors import LongRNNError
from longrnn.system.column import Column
from longrnn.system.team import ALONE, Team
from longrnn.tasks.classify.labels import names_in
from longrnn.tasks.classify.reading import Labelled

NO_CLASS = -1
"""The only target of a document to which no label applies."""


def fitted_encoder(train: RawCorpus, config: Config, base: Encoder | None, team: Team) -> tuple[Encoder, np.ndarray]:
    """Fit the encoder of words, of characters or of numbers, and give the amounts for its noise."""
    if config.data.unit != "word":
        return fit_encoder(train, config, base, team)
    if train.features:
        raise LongRNNError(f"{train.place} and on: this is numbers, and --unit word reads text.")
    forms, noise = Forms.fitted(train, config, base if isinstance(base, Forms) else None, team)
    return with_side_scales(forms, train, config, base), noise


def positions_of(raw: RawCorpus, encoder: Encoder) -> RawCorpus:
    """Give documents the positions that an encoder reads."""
    return encoder.coded(raw) if isinstance(encoder, Forms) and not raw.features else raw


def encoded(positions: RawCorpus, encoder: Encoder, team: Team = ALONE) -> Corpus:
    """Encode what `positions_of` gives."""
    return encode(positions, encoder, None, team=team)


def with_classes(corpus: Corpus, data: Labelled, classes: Sequence[str]) -> Corpus:
    """Give each document the indices of its classes. One that is not among `classes` is added after them."""
    indices = {name: index for index, name in enumerate(classes)}
    of_labels = [[indices.setdefault(name, len(indices)) for name in names_in(label)] for label in data.labels]
    rows = [of_labels[index] or [NO_CLASS] for index in data.which.tolist()]
    targets = _column(np.array([target for row in rows for target in row], np.int32))
    offsets = _column(np.cumsum([0, *map(len, rows)], dtype=np.int64))
    return dataclasses.replace(corpus, labels=list(indices), targets=targets, target_offsets=offsets)


def with_values(corpus: Corpus, values: np.ndarray) -> Corpus:
    """Give each document its one of `values`."""
    offsets = _column(np.arange(len(values) + 1, dtype=np.int64))
    return dataclasses.replace(corpus, targets=_column(values.astype(np.float32)[:, None]), target_offsets=offsets)


def gold_flags(corpus: Corpus, documents: range) -> np.ndarray:
    """Flag the classes of some documents: `[document, label]`, over all the corpus's `labels`."""
    assert corpus.targets is not None and corpus.target_offsets is not None
    offsets = corpus.target_offsets.read(documents.start, documents.stop + 1)
    targets = corpus.targets.read(int(offsets[0]), int(offsets[-1]))
    flags = np.zeros((len(documents), len(corpus.labels) + 1), bool)  # the last takes the lack of any
    flags[np.arange(len(documents)).repeat(np.diff(offsets)), targets] = True
    return flags[:, :-1]


def _column(rows: np.ndarray) -> Column:
    column = Column(rows.dtype, rows.shape[1:])
    column.append(rows)
    return column
