"""The encoders, from documents' content to a network's inputs."""

import dataclasses
from collections.abc import Iterator
from typing import TypeVar

import numpy as np

from longrnn import registry
from longrnn.config import Config
from longrnn.data.encoders.base import Encoder
from longrnn.data.encoders.side_scales import SideScales
from longrnn.data.raw.corpus import RawCorpus
from longrnn.errors import LongRNNError
from longrnn.system.team import ALONE, Team

E = TypeVar("E", bound=Encoder)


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
    if config.model.spectrum and not train.features:
        raise LongRNNError(f"--spectrum is {config.model.spectrum}, but the data is text, not numbers. Drop it.")
    for kind in encoder_kinds():
        if fitted := kind.fit(train, config, base if isinstance(base, kind) else None, team):
            return with_side_scales(fitted[0], train, config, base), fitted[1]
    raise LongRNNError(f"{train.place} and on: this is {train.kind}, which no encoder reads.")


def with_side_scales(encoder: E, train: RawCorpus, config: Config, base: Encoder | None) -> E:
    """Give an encoder the scales of the numbers beside the text: those of `base`, if that has any."""
    if base and base.side:
        return dataclasses.replace(encoder, side=base.side)
    if base and train.side and config.model.stride > 1 and not config.own.network:
        raise LongRNNError(
            "The model of --init-from has a stride and reads no features beside the text, so it cannot take these. "
            "Drop one of the two."
        )
    return dataclasses.replace(encoder, side=SideScales.fitted(train.side)) if train.side else encoder
