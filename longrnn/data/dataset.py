"""Everything that training needs from the data."""

from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from longrnn.config import Config
from longrnn.data.corpus import Corpus, encode
from longrnn.data.encoders import fit_encoder
from longrnn.data.encoders.base import Encoder, Outputs
from longrnn.data.holdout import split
from longrnn.data.labels import scheme_named
from longrnn.data.labels.scheme import Scheme
from longrnn.data.labels.tracks import Tracks, layers_of
from longrnn.data.marks import count_forbidden
from longrnn.data.raw.corpus import RawCorpus
from longrnn.data.summary import Counts, compare, count
from longrnn.data.warnings import TRAINING, VALIDATION, about, merged
from longrnn.errors import LongRNNError
from longrnn.system.team import ALONE, Team

E = TypeVar("E")
S = TypeVar("S")


class Base(NamedTuple, Generic[E, S]):
    """The encoder and the scheme or vocabulary of a model to start from, whose ids and labels stay."""

    encoder: E
    scheme: S


@dataclass(frozen=True)
class Dataset(Generic[E, S]):
    """The encoded training and validation data, with what their inputs and targets stand for."""

    encoder: E
    noise: np.ndarray
    """The amounts for the encoder's noise: each id's rate of word dropout, or each feature's jitter."""
    scheme: S
    """What the outputs mean: a label scheme, or a vocabulary."""
    train: Corpus
    valid: Corpus | None
    counts: dict[str, Counts]
    """Of the data as `given`, and of its parts `train` and, if there is one, `valid`."""
    warnings: list[str]

    @staticmethod
    def prepare(
        data: RawCorpus,
        valid: RawCorpus | None,
        config: Config,
        base: Base[Encoder, Outputs] | None = None,
        team: Team = ALONE,
    ) -> "Dataset[Encoder, Scheme]":
        """Prepare labelled data for a tagger. Without `valid` a part is held out, and the rest decides the ids."""
        kind = scheme_named(data.scheme)
        if config.model.crf:
            kind = kind.for_crf()
        if not data.spans:
            raise LongRNNError(f"{data.place} and on: no document has a span, so there are no labels. {kind.hint}")
        train = data
        fraction = config.data.valid_fraction
        warnings = [VALIDATION + warning for warning in kind.scoring_warnings(valid)] if valid else []
        if valid is None:
            train, valid = split(data, fraction, config.split_seed)
        if valid is None or not valid.spans:
            if valid is not None or fraction != 0:
                warnings.append("Validation would hold no span, so there is none, and the last model is kept.")
            valid = None
        counts = {"given": count(data), "train": count(train)} | ({"valid": count(valid)} if valid else {})
        warnings += [TRAINING + warning for warning in kind.training_warnings(data)]
        train = kind.augmented(train, data, config)
        encoder, noise = fit_encoder(train, config, base.encoder if base else None, team)
        labels = tuple(sorted(label for label, n in zip(train.labels, train.label_counts()[0], strict=True) if n))
        earlier = base.scheme if base else None
        if (train.has_overlaps or len(layers_of(earlier, kind)) > 1) and not kind.has_tracks:
            scheme: Scheme = Tracks.fitting(kind, train, earlier)
        else:
            scheme = kind.for_labels(labels, earlier)
        with about(TRAINING):
            corpus = encode(train, encoder, scheme, team=team)
        with about(VALIDATION):
            held = encode(valid, encoder, scheme, team=team) if valid else None
        assert corpus.targets is not None
        scheme = scheme.fitted(train, corpus.targets, corpus.spacing)
        if config.model.crf and (forbidden := count_forbidden(corpus, scheme.automata)):
            warnings.append(
                f"{TRAINING}Positions where the CRF ignores the blanks, which forbid their labels: {forbidden:,}."
            )
        if valid is not None:
            warnings += compare(train, valid, encoder)
        return Dataset(encoder, noise, scheme, corpus, held, counts, merged(warnings))
