"""Everything that training needs from the data."""

import dataclasses
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from longrnn.config import Config
from longrnn.data.corpus import Corpus, Encoder, encode
from longrnn.data.holdout import split
from longrnn.data.read import LABELS_HINT
from longrnn.data.summary import Counts, compare, count
from longrnn.encoders.alphabet import Alphabet, Fold, fit_alphabet
from longrnn.encoders.features import Scaler, fit_scaler
from longrnn.encoders.vocabulary import Vocabulary
from longrnn.errors import LongRNNError
from longrnn.labels import spacing
from longrnn.labels.scheme import SCHEMES, Genes, Scheme, Tokens
from longrnn.raw import strands
from longrnn.raw.corpus import RawCorpus
from longrnn.system.team import ALONE, Team

_OBSERVATIONS_IN_A_GENE = 30
"""How many independent positions a feature of the mean length counts as in decoding."""


E = TypeVar("E")
S = TypeVar("S")


class Base(NamedTuple):
    """Those of a model to start from, whose ids and labels stay."""

    encoder: Any
    scheme: Any


@dataclass(frozen=True)
class Dataset(Generic[E, S]):
    encoder: E
    noise: np.ndarray
    """For each id, how often training replaces it by the unknown id; or for each feature, how far it is shifted."""
    scheme: S
    """What the outputs mean: a label scheme, or a vocabulary."""
    train: Corpus
    valid: Corpus | None
    counts: dict[str, Counts]
    """Of the data as `given`, and of its parts `train` and, if there is one, `valid`."""
    warnings: list[str]

    @staticmethod
    def prepare(
        data: RawCorpus, valid: RawCorpus | None, config: Config, base: Base | None = None, team: Team = ALONE
    ) -> "Dataset[Encoder, Scheme]":
        """For tagging. Without `valid`, hold out a part of the data. Ids and labels come from the rest."""
        if not data.spans:
            hint = {"genes": "Check --gff-type.", "rows": "Check --label-column."}.get(data.scheme, LABELS_HINT)
            raise LongRNNError(f"{data.place} and on: no document has a span, so there are no labels. {hint}")
        train, fraction, warnings = data, config.data.valid_fraction, []
        if valid is None:
            train, valid = split(data, fraction, config.split_seed)
        if valid is None or not valid.spans:
            if valid is not None or fraction != 0:
                warnings.append("Validation would hold no span, so there is none, and the last model is kept.")
            valid = None
        counts = {"given": count(data), "train": count(train)} | ({"valid": count(valid)} if valid else {})
        if data.scheme == "genes" and strands.is_nucleic(data):
            warnings += strands.misfits(data)
            train = strands.with_reverse_complements(train) if config.data.reverse_complement else train
        encoder, noise = fit_encoder(train, config, base and base.encoder, team)
        labels = tuple(sorted(label for label, n in zip(train.labels, train.label_counts()[0], strict=True) if n))
        if base and isinstance(base.scheme, SCHEMES[data.scheme]):
            labels = tuple(dict.fromkeys([*base.scheme.labels, *labels]))
        scheme = Tokens() if data.scheme == "tokens" else SCHEMES[data.scheme](labels)
        corpus = encode(train, encoder, scheme, team=team)
        held = encode(valid, encoder, scheme, team=team) if valid else None
        if isinstance(scheme, Tokens):
            scheme = dataclasses.replace(scheme, inner_blanks=_has_blanks_in_tokens(corpus, scheme))
        if isinstance(scheme, Genes):
            spans, positions = train.label_counts().sum(1).tolist()
            scheme = dataclasses.replace(scheme, evidence=min(1, _OBSERVATIONS_IN_A_GENE * spans / positions))
        if valid is not None:
            warnings += compare(train, valid, encoder)
        return Dataset(encoder, noise, scheme, corpus, held, counts, warnings)


def fit_encoder(
    train: RawCorpus, config: Config, base: Encoder | None, team: Team = ALONE
) -> tuple[Encoder, np.ndarray]:
    if base and bool(train.features) != isinstance(base, Scaler):
        kinds = ("numbers", "text") if train.features else ("text", "numbers")
        raise LongRNNError(f"{train.place} and on: this is {kinds[0]}, and the model of --init-from reads {kinds[1]}.")
    if train.features:
        if config.model.ngrams > 1:
            raise LongRNNError(f"--ngrams is {config.model.ngrams}, but the data is numbers, not text. Drop it.")
        return base or fit_scaler(train), np.full(len(train.features), config.data.jitter, np.float32)
    folds: dict[str, Fold] = {"tokens": "blanks", "genes": "none" if config.data.keep_case else "case"}
    if isinstance(base, Vocabulary):
        base = Alphabet(np.array(list(map(ord, base.known))))
    assert not isinstance(base, Scaler)
    return fit_alphabet(train, config.model.ngrams, folds.get(train.scheme, "none"), config.model.dropout, base, team)


def _has_blanks_in_tokens(corpus: Corpus, scheme: Scheme) -> bool:
    assert corpus.targets is not None and corpus.spacing is not None
    pairs = zip(corpus.targets.chunks(), corpus.spacing.chunks(), strict=True)
    return any((scheme.levels[0].labels[classes[kinds == spacing.BLANK]] >= 0).any() for classes, kinds in pairs)
