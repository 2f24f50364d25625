"""Everything that training needs from the data."""

import dataclasses
from dataclasses import dataclass
from typing import Self

import numpy as np

from longrnn.config import Config
from longrnn.data import spacing, strands
from longrnn.data.alphabet import Fold, fit_alphabet
from longrnn.data.corpus import Corpus, Encoder, encode
from longrnn.data.scaler import fit_scaler
from longrnn.data.scheme import SCHEMES, Genes, Scheme, Tokens
from longrnn.data.split import split
from longrnn.data.spool import Spool
from longrnn.data.spooling import LABELS_HINT
from longrnn.data.summary import Counts, compare, count
from longrnn.errors import LongRNNError

_OBSERVATIONS_IN_A_GENE = 30
"""How many independent positions a feature of the mean length counts as in decoding."""


@dataclass(frozen=True)
class Dataset:
    encoder: Encoder
    noise: np.ndarray
    """For each id, how often training replaces it by the unknown id; or for each feature, how far it is shifted."""
    scheme: Scheme
    train: Corpus
    valid: Corpus | None
    counts: dict[str, Counts]
    """Of the data as `given`, and of its parts `train` and, if there is one, `valid`."""
    warnings: list[str]

    @classmethod
    def prepare(cls, data: Spool, valid: Spool | None, config: Config) -> Self:
        """Without `valid`, hold out a part of the data. The alphabet and labels come from the training part."""
        if not data.spans:
            hint = {"genes": "Check --gff-type.", "rows": "Check --label-column."}.get(data.scheme, LABELS_HINT)
            raise LongRNNError(f"{data.place} and on: no document has a span, so there are no labels. {hint}")
        train, fraction, warnings = data, config.data.valid_fraction, []
        if valid is None:
            train, valid = split(data, fraction, config.optimiser.seed)
        if valid is None or not valid.spans:
            if valid is not None or fraction != 0:
                warnings.append("Validation would hold no span, so there is none, and the last model is kept.")
            valid = None
        counts = {"given": count(data), "train": count(train)} | ({"valid": count(valid)} if valid else {})
        if data.scheme == "genes" and strands.is_nucleic(data):
            warnings += strands.misfits(data)
            train = strands.with_reverse_complements(train) if config.data.reverse_complement else train
        encoder, noise = _fit(train, config)
        labels = tuple(sorted(label for label, n in zip(train.labels, train.label_counts()[0], strict=True) if n))
        scheme = Tokens() if data.scheme == "tokens" else SCHEMES[data.scheme](labels)
        corpus, held = encode(train, encoder, scheme), encode(valid, encoder, scheme) if valid else None
        if isinstance(scheme, Tokens):
            scheme = dataclasses.replace(scheme, inner_blanks=_has_blanks_in_tokens(corpus, scheme))
        if isinstance(scheme, Genes):
            spans, positions = train.label_counts().sum(1).tolist()
            scheme = dataclasses.replace(scheme, evidence=min(1, _OBSERVATIONS_IN_A_GENE * spans / positions))
        if valid is not None:
            warnings += compare(train, valid, encoder)
        return cls(encoder, noise, scheme, corpus, held, counts, warnings)


def _fit(train: Spool, config: Config) -> tuple[Encoder, np.ndarray]:
    if train.features:
        if config.model.ngrams > 1:
            raise LongRNNError(f"--ngrams is {config.model.ngrams}, but the data is numbers, not text. Drop it.")
        return fit_scaler(train), np.full(len(train.features), config.data.jitter, np.float32)
    folds: dict[str, Fold] = {"tokens": "blanks", "genes": "none" if config.data.keep_case else "case"}
    return fit_alphabet(train, config.model.ngrams, folds.get(train.scheme, "none"), config.model.dropout)


def _has_blanks_in_tokens(corpus: Corpus, scheme: Scheme) -> bool:
    assert corpus.targets is not None and corpus.spacing is not None
    pairs = zip(corpus.targets.chunks(), corpus.spacing.chunks(), strict=True)
    return any((scheme.levels[0].labels[classes[kinds == spacing.BLANK]] >= 0).any() for classes, kinds in pairs)
