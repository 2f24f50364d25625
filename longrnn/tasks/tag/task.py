"""Tagging as a task: its defaults and its data."""

import hashlib
import itertools
from typing import TYPE_CHECKING, Any

from longrnn.config import Config
from longrnn.data.dataset import Base, Dataset
from longrnn.data.encoders.base import Encoder
from longrnn.data.labels.scheme import Scheme
from longrnn.data.raw.corpus import RawCorpus
from longrnn.data.read import read_labelled
from longrnn.data.warnings import EITHER, TRAINING, VALIDATION, about
from longrnn.errors import LongRNNError
from longrnn.files.sources import Sources
from longrnn.settings import Values, flag
from longrnn.storage.model_folder import Stored
from longrnn.system.team import Team
from longrnn.tasks.base import RawData, Task
from longrnn.tasks.tag.positions import defaults_for, positions_named

if TYPE_CHECKING:
    from longrnn.tasks.tag.predict import TagPredictor
    from longrnn.tasks.tag.train import TagLearner


class Tagging(Task):
    """A label for every position, learned from spans."""

    noun = "a tagger"
    command = "tag"
    unused = ("vocab_size", "tie_embeddings", "target_columns", "far_targets")
    metrics = ("f1", "macro_f1", "accuracy", "loss", "position_macro_f1", "kappa", "event_f1", "edge_f1")
    vectors_unit = None

    def defaults(self, config: Config, given: Values, data: RawCorpus | None) -> dict[str, Any]:
        """Choose settings by what is measured of the text or the recordings."""
        return {} if data is None else dict(defaults_for(config, given, data))

    def check(self, config: Config) -> None:
        """Refuse what belongs to a loss by position beside a CRF, and what does not go with the unit."""
        _check_unit(config)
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
        positions = positions_named("char", numbers=bool(train.features))
        reading = positions.for_validation(config.reading, train)
        return read_labelled(valid, reading, train.scheme)

    def identity(self, raw: RawData) -> dict[str, Any]:
        """Know a text by the words that its files give, and by its unlabelled stretches, too."""
        parts = {"division of the training data": raw.train, "division of the validation data": raw.valid}
        digests = {name: _division_digest(part) for name, part in parts.items() if part}
        return raw.identity() | {name: {"sha256": digest} for name, digest in digests.items() if digest}

    def prepare(self, raw: RawData, config: Config, base: Base | None, team: Team) -> Dataset[Encoder, Scheme]:
        """Fit the encoder and the label scheme, and encode the documents."""
        numbers = bool(raw.train.features) and config.data.unit != "word"
        positions = positions_named(config.data.unit, numbers=numbers, encoder=base.encoder if base else None)
        with about(EITHER):
            train = positions.labelled(raw.train, "training data")
            valid = raw.valid and positions.labelled(raw.valid, "validation data")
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


def _check_unit(config: Config) -> None:
    """Refuse a unit that a tagger cannot have, and the settings that are for characters beside words."""
    unit = config.data.unit
    if unit == "byte":
        raise LongRNNError("--unit is 'byte', and a tagger reads characters or words. Use --unit char.")
    for name in ("ngrams", "stride"):
        if unit == "word" and (value := getattr(config.model, name)) > 1:
            raise LongRNNError(f"{flag(name)} is {value}, and is for characters, but this run tags words. Drop it.")


def _division_digest(text: RawCorpus) -> str | None:
    """Hash the words that a text's files give and its unlabelled stretches, if it has either."""
    if not (len(text.words) or len(text.unlabelled_ranges)):
        return None
    digest = hashlib.sha256(str(len(text.words)).encode())
    for ranges in itertools.chain(text.words.chunks(), text.unlabelled_ranges.chunks()):
        digest.update(ranges.data)
    return digest.hexdigest()
