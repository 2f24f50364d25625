"""Tagging as a task: its defaults and its data."""

import dataclasses
from typing import TYPE_CHECKING, Any

from longrnn.config import Config
from longrnn.data.dataset import Base, Dataset
from longrnn.data.read import read_labelled
from longrnn.data_warnings import EITHER, TRAINING, VALIDATION, about
from longrnn.encoders.base import Encoder
from longrnn.errors import LongRNNError
from longrnn.formats.sources import Sources, require_named_labels
from longrnn.labels import scheme_named
from longrnn.labels.scheme import Scheme
from longrnn.raw.corpus import RawCorpus
from longrnn.storage.model_folder import Stored
from longrnn.system.team import Team
from longrnn.tasks.base import RawData, Settings, Task
from longrnn.tasks.tag.by_words import check_settings, division_digest, for_training
from longrnn.tasks.tag.recording_defaults import for_recordings
from longrnn.tasks.text_defaults import for_tagging

if TYPE_CHECKING:
    from longrnn.tasks.tag.predict import TagPredictor
    from longrnn.tasks.tag.train import TagLearner


class Tagging(Task):
    """A label for every position, learned from spans."""

    noun = "a tagger"
    command = "tag"
    unused = (
        *("target_unit", "vocab_size", "max_length", "tie_embeddings"),
        *("target_columns", "far_targets", "genetic_code"),
    )
    metrics = ("f1", "macro_f1", "accuracy", "loss", "position_macro_f1", "kappa", "event_f1", "edge_f1")
    vectors_unit = None

    def defaults(self, config: Config, given: Settings, data: RawCorpus | None) -> dict[str, Any]:
        """Choose settings by what is measured of the text or the recordings."""
        if data is None:
            return {}
        if data.features:
            return for_recordings(config, given, data)
        return scheme_named(data.scheme).defaults(for_tagging(config, given, data))

    def check(self, config: Config) -> None:
        """Refuse what belongs to a loss by position beside a CRF, and what does not go with the unit."""
        check_settings(config)
        require_plain_loss(config)

    def can_start_from(self, base: Stored) -> bool:
        """Allow a language model of characters."""
        return base.task == "lm" and base.encoder.unit == "char"

    def inherited(self, base: Stored) -> dict[str, Any]:
        """Keep the earlier model's features if it reads numbers, and otherwise its unit."""
        names = base.encoder.feature_names
        return {"feature_columns": names} if names else {"unit": base.encoder.unit}

    @about(TRAINING)
    def read(self, data: Sources, config: Config) -> RawCorpus:
        """Read the labelled documents."""
        return read_labelled(data, config.reading)

    @about(VALIDATION)
    def read_validation(self, valid: Sources, train: RawCorpus, config: Config) -> RawCorpus:
        """Read labelled documents with the training data's features and label scheme."""
        require_named_labels(config.reading)
        reading = dataclasses.replace(config.reading, feature_columns=tuple(train.features or ()) or None)
        return read_labelled(valid, reading, train.scheme)

    def identity(self, raw: RawData) -> dict[str, Any]:
        """Know a text by the words that its files give, and by its unlabelled stretches, too."""
        parts = {"division of the training data": raw.train, "division of the validation data": raw.valid}
        digests = {name: division_digest(part) for name, part in parts.items() if part}
        return raw.identity() | {name: {"sha256": digest} for name, digest in digests.items() if digest}

    def prepare(self, raw: RawData, config: Config, base: Base | None, team: Team) -> Dataset[Encoder, Scheme]:
        """Fit the encoder and the label scheme, and encode the documents."""
        with about(EITHER):
            train, valid = for_training(raw.train, raw.valid, config, base)
        return Dataset.prepare(train, valid, config, base, team)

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
