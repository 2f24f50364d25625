"""Tagging as a task: its defaults and its data."""

import hashlib
import itertools

from longrnn.config import Config
from longrnn.data.dataset import Base, Dataset
from longrnn.data.encoders.base import Encoder
from longrnn.data.labels.tracks import Tracks
from longrnn.data.raw.corpus import RawCorpus
from longrnn.data.raw.excerpt import excerpt_of
from longrnn.data.read import read_labelled
from longrnn.data.warnings import EITHER, about
from longrnn.errors import LongRNNError
from longrnn.files.sources import Sources
from longrnn.settings import Values, flag
from longrnn.storage.model_folder import Stored
from longrnn.system.team import Team
from longrnn.tasks.base import RawData, Task
from longrnn.tasks.tag.positions import defaults_for, positions_named


class Tagging(Task[RawCorpus]):
    """A label for every position, learned from spans."""

    def defaults(self, config: Config, given: Values, data: RawCorpus | None) -> Values:
        """Choose settings by what is measured of the text or the recordings."""
        return {} if data is None else defaults_for(config, given, data)

    def check(self, config: Config) -> None:
        """Refuse what belongs to a loss by position beside a CRF, and what does not go with the unit."""
        _check_unit(config)
        require_plain_loss(config)

    def inherited(self, base: Stored) -> Values:
        """Keep the earlier model's unit or, if it reads numbers, its features and its way of reading intervals."""
        if not (names := base.encoder.spec.feature_names):
            return {"unit": base.encoder.spec.unit}
        has_spans = isinstance(base.scheme, Tracks) and not base.scheme.scheme.by_row
        return {"feature_columns": names} | ({"overlaps": "keep"} if has_spans else {})

    def read(self, data: Sources, config: Config, train: RawCorpus | None = None) -> RawCorpus:
        """Read labelled documents. Those for validation get the training data's features and label scheme."""
        if train is None:
            return read_labelled(data, config.reading)
        positions = positions_named("char", numbers=bool(train.features))
        valid = read_labelled(data, positions.for_validation(config.reading, train), train.scheme)
        train.agree_on_labels(valid.labels_read_as, valid.place)
        return valid

    def identity(self, raw: RawData[RawCorpus]) -> dict[str, Values | None]:
        """Know a text by the words that its files give, and by its unlabelled stretches, too."""
        parts = {"division of the training data": raw.train, "division of the validation data": raw.valid}
        digests = {name: _division_digest(part) for name, part in parts.items() if part}
        return super().identity(raw) | {name: {"sha256": digest} for name, digest in digests.items() if digest}

    def excerpt(self, data: RawCorpus) -> str | None:
        """Show the first span with the text around it, or the first labelled row."""
        return excerpt_of(data)

    def prepare(
        self, raw: RawData[RawCorpus], config: Config, base: Base | None, team: Team
    ) -> Dataset[Encoder, Tracks]:
        """Fit the encoder and the label scheme, and encode the documents."""
        numbers = bool(raw.train.features) and config.data.unit != "word"
        positions = positions_named(config.data.unit, numbers=numbers, encoder=base.encoder if base else None)
        with about(EITHER):
            train = positions.labelled(raw.train, "training data")
            valid = raw.valid and positions.labelled(raw.valid, "validation data")
        codec = positions.codec(config, train, base.scheme.labels if base and base.scheme else ())
        return Dataset.prepare(train, valid, config, base, team, codec)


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
