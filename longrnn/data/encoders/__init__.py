"""The encoders, from documents' content to a network's inputs."""

from collections.abc import Iterator

import numpy as np

from longrnn import registry
from longrnn.config import Config
from longrnn.data.encoders.base import Encoder
from longrnn.data.raw.corpus import RawCorpus
from longrnn.errors import LongRNNError
from longrnn.system.team import ALONE, Team


def encoder_kinds() -> Iterator[type[Encoder]]:
    """Import the encoders' classes, in the order in which they are tried."""
    return (registry.load(each) for wing in registry.wings() for each in wing.encoders)


def fit_encoder(
    train: RawCorpus, config: Config, base: Encoder | None, team: Team = ALONE
) -> tuple[Encoder, np.ndarray]:
    """Fit the encoder that suits a tagger's training data, and give the amounts for its noise."""
    if base and base.spec.reads != train.kind:
        raise LongRNNError(
            f"{train.place} and on: this is {train.kind}, and the model of --init-from reads {base.spec.reads}."
        )
    for kind in encoder_kinds():
        if fitted := kind.fit(train, config, base if isinstance(base, kind) else None, team):
            return fitted
    raise LongRNNError(f"{train.place} and on: this is {train.kind}, which no encoder reads.")
