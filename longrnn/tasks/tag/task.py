"""Tagging as a task: its defaults and its data."""

import dataclasses
from typing import TYPE_CHECKING, Any

import numpy as np

from longrnn.config import Config
from longrnn.data.dataset import Base, Dataset
from longrnn.data.read import read_labelled
from longrnn.encoders.base import Encoder
from longrnn.errors import LongRNNError
from longrnn.formats.sources import Sources, require_named_labels
from longrnn.labels import scheme_named
from longrnn.labels.scheme import Scheme
from longrnn.raw.corpus import RawCorpus
from longrnn.storage.model_folder import Stored
from longrnn.system.team import Team
from longrnn.tasks.base import RawData, Settings, Task
from longrnn.tasks.tag.recording_defaults import for_recordings

if TYPE_CHECKING:
    from longrnn.tasks.tag.predict import TagPredictor
    from longrnn.tasks.tag.train import TagLearner

_LARGE_ALPHABET = 1000
"""With so many characters, each is nearly a word, and pairs of them are the vocabulary."""


class Tagging(Task):
    """A label for every position, learned from spans."""

    noun = "a tagger"
    command = "tag"
    unused = ("unit", "target_unit", "vocab_size", "max_length", "tie_embeddings", "target_columns", "genetic_code")
    metrics = ("f1", "macro_f1", "accuracy", "loss", "position_macro_f1", "kappa", "event_f1", "edge_f1")
    vectors_unit = "char"

    def defaults(self, config: Config, given: Settings, data: RawCorpus | None) -> dict[str, Any]:
        """Choose settings by the kind of content, the size of the alphabet and the label scheme."""
        if data is None:
            return {}
        if data.features:
            return for_recordings(config, given, data)
        return scheme_named(data.scheme).defaults(_for_alphabet(data))

    def check(self, config: Config) -> None:
        """Refuse what belongs to a loss by position beside a CRF."""
        require_plain_loss(config)

    def can_start_from(self, base: Stored) -> bool:
        """Allow a language model of characters."""
        return base.task == "lm" and base.encoder.unit == "char"

    def inherited(self, base: Stored) -> dict[str, Any]:
        """Keep the earlier model's features, if it reads numbers."""
        names = base.encoder.feature_names
        return {"feature_columns": names} if names else {}

    def read(self, data: Sources, config: Config) -> RawCorpus:
        """Read the labelled documents."""
        return read_labelled(data, config.reading)

    def read_validation(self, valid: Sources, train: RawCorpus, config: Config) -> RawCorpus:
        """Read labelled documents with the training data's features and label scheme."""
        require_named_labels(config.reading)
        reading = dataclasses.replace(config.reading, feature_columns=tuple(train.features or ()) or None)
        return read_labelled(valid, reading, train.scheme)

    def prepare(self, raw: RawData, config: Config, base: Base | None, team: Team) -> Dataset[Encoder, Scheme]:
        """Fit the encoder and the label scheme, and encode the documents."""
        return Dataset.prepare(raw.train, raw.valid, config, base, team)

    def learner(self) -> "type[TagLearner]":
        """Import the class that trains a tagger."""
        from longrnn.tasks.tag.train import TagLearner

        return TagLearner

    def predictor(self) -> "type[TagPredictor]":
        """Import the class that tags."""
        from longrnn.tasks.tag.predict import TagPredictor

        return TagPredictor


def require_plain_loss(config: Config) -> None:
    """Refuse the settings that change each position's own loss, if there is a CRF and so no such loss."""
    given = {
        "a loss of your own": config.own.loss,
        "--label-smoothing": config.model.label_smoothing,
        "--class-weights": config.data.class_weights != "none",
    }
    for name, is_given in given.items():
        if config.model.crf and is_given:
            raise LongRNNError(f"--crf scores whole paths, and {name} works on single positions. Drop one.")


def _for_alphabet(data: RawCorpus) -> dict[str, Any]:
    """The settings that the size of a text's alphabet calls for."""
    if len(np.unique(data.content.read(0, 1 << 20))) <= _LARGE_ALPHABET:
        return {}
    shape = {"hidden_size": 96, "ngrams": 2, "embed_size": 64, "batch_size": 16}
    return shape | {"dropout": 0.5, "weight_dropout": 0.3, "weight_decay": 0.1, "label_smoothing": 0.05}
