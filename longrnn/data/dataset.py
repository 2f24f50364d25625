"""Everything that training needs from the data."""

from dataclasses import dataclass, replace
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from longrnn.config import Config
from longrnn.data.corpus import Corpus, encode
from longrnn.data.encoders import fit_encoder
from longrnn.data.encoders.base import Encoder, Outputs
from longrnn.data.holdout import can_fail, split
from longrnn.data.labels import scheme_named
from longrnn.data.labels.codec import Codec
from longrnn.data.labels.layout import tracks_for
from longrnn.data.labels.tracks import Tracks
from longrnn.data.marks import count_forbidden
from longrnn.data.raw.corpus import RawCorpus
from longrnn.data.summary import Counts, compare, count
from longrnn.data.warnings import TRAINING, VALIDATION, about, merged
from longrnn.errors import LongRNNError
from longrnn.system.team import ALONE, Team

E = TypeVar("E")
S = TypeVar("S")
F = TypeVar("F", bound=Encoder)

_MANY_UNKNOWN = 0.01


class Base(NamedTuple, Generic[E, S]):
    """The encoder and the scheme or vocabulary of a model to start from, whose ids and labels stay."""

    encoder: E
    scheme: S
    """None if the model is of another task, whose outputs mean nothing here."""
    is_final: bool = False
    """Whether nothing may be added to them either, since a run goes on from that model's very weights."""


def unless_final(encoder: F, noise: np.ndarray, base: Base | None) -> tuple[F, np.ndarray]:
    """Give an encoder that was fitted from `base` with its noise or, if that is final, the base's own with its part."""
    if not (base and base.is_final):
        return encoder, noise
    rows = {key: row for row, key in enumerate(encoder.spec.keys)}
    is_by_id = len(noise) == len(rows)
    return base.encoder, noise[[rows[key] for key in base.encoder.spec.keys]] if is_by_id else noise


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
        codec: Codec | None = None,
    ) -> "Dataset[Encoder, Tracks]":
        """Prepare labelled data for a tagger. Without `valid` a part is held out, and the rest decides the ids.

        A `codec` takes the place of those that the data's scheme calls for.
        """
        kind = scheme_named(data.scheme)
        if not data.spans:
            raise LongRNNError(f"{data.place} and on: no document has a span, so there are no labels. {kind.hint}")
        data.require_side_rows(config.data.unit)
        train = data
        fraction = config.data.valid_fraction
        warnings = [VALIDATION + valid.overlap_note] if valid and valid.overlap_note else []
        if valid is None:
            train, valid = split(data, fraction, config.split_seed)
        else:
            warnings += compare(train, valid)
        if valid is None or not can_fail(train, int(np.count_nonzero(valid.label_counts()[0]))):
            if valid is not None or fraction != 0:
                lack = "only one label" if kind.by_row else "no span"
                warnings.append(f"Validation would hold {lack}, so there is none, and the last model is kept.")
            valid = None
        counts = {"given": count(data), "train": count(train)} | ({"valid": count(valid)} if valid else {})
        warnings += [TRAINING + warning for warning in kind.preparation.warnings(data, training=True)]
        warnings += [TRAINING + data.overlap_note] if data.overlap_note else []
        train = kind.preparation.augmented(train, data, config)
        encoder, noise = unless_final(*fit_encoder(train, config, base.encoder if base else None, team), base)
        final = base.scheme if base and base.is_final and isinstance(base.scheme, Tracks) else None
        scheme = final or (Tracks.of(codec) if codec else tracks_for(train, base and base.scheme, crf=config.model.crf))
        with about(TRAINING):
            corpus = encode(train, encoder, scheme, team=team)
        with about(VALIDATION):
            held = encode(valid, encoder, scheme, team=team) if valid else None
        assert corpus.targets is not None
        codecs = tuple(codec.fitted(train, corpus.targets, corpus.spacing) for codec in scheme.codecs)
        scheme = final or replace(scheme, codecs=codecs)
        if config.model.crf and (forbidden := count_forbidden(corpus, scheme.automata)):
            warnings.append(
                f"{TRAINING}Positions where the CRF ignores the blanks, which forbid their labels: {forbidden:,}."
            )
        if held and (share := held.unknown / held.positions) > _MANY_UNKNOWN:
            warnings.append(f"{VALIDATION}{share:.1%} of the positions {encoder.spec.unknown_warning}.")
        return Dataset(encoder, noise, scheme, corpus, held, counts, merged(warnings))
