"""The encoders, from documents' content to a network's inputs. A new one is a file of its own, and a line here."""

from collections.abc import Iterator

import numpy as np

from longrnn import registry
from longrnn.config import Config
from longrnn.encoders.base import Encoder
from longrnn.errors import LongRNNError
from longrnn.labels import scheme_named
from longrnn.raw.corpus import RawCorpus
from longrnn.system.team import ALONE, Team

ENCODERS = (
    "longrnn.encoders.bases:Bases",
    "longrnn.encoders.words:Words",
    "longrnn.encoders.vocabulary:Vocabulary",
    "longrnn.encoders.features:Scaler",
    "longrnn.encoders.alphabet:Alphabet",
)
"""Classes with the protocol `Encoder`. The first that suits the data, or a stored description, is taken."""


def encoder_kinds() -> Iterator[type[Encoder]]:
    """Import the encoders' classes, in the order in which they are tried."""
    return map(registry.load, ENCODERS)


def fit_encoder(
    train: RawCorpus, config: Config, base: Encoder | None, team: Team = ALONE
) -> tuple[Encoder, np.ndarray]:
    """Fit the encoder that suits a tagger's training data, and give the amounts for its noise."""
    if base and base.reads != train.kind:
        raise LongRNNError(
            f"{train.place} and on: this is {train.kind}, and the model of --init-from reads {base.reads}."
        )
    kind = next(kind for kind in encoder_kinds() if kind.suits(train))
    return kind.fit(train, config, scheme_named(train.scheme).fold(config), base, team)
