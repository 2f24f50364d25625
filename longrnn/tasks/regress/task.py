"""Regression as a task: how it is recognised, its defaults and its data."""

from collections.abc import Iterator

import numpy as np

from longrnn.config import Config
from longrnn.data import regression
from longrnn.data.dataset import Base, Dataset, unless_final
from longrnn.data.encoders import fit_encoder
from longrnn.data.encoders.base import Encoder
from longrnn.data.encoders.targets import Targets
from longrnn.data.groups import folds_of
from longrnn.data.labels.rows import MOST_FRACTIONS
from longrnn.data.raw.excerpt import excerpt_of
from longrnn.data.raw.selection import edges_of
from longrnn.data.regression import Measured
from longrnn.data.summary import compare, count
from longrnn.data.warnings import TRAINING, VALIDATION, about
from longrnn.errors import LongRNNError, quote
from longrnn.files.sources import Sources
from longrnn.settings import Values
from longrnn.storage.model_folder import Stored
from longrnn.system.team import Team
from longrnn.tasks.base import RawData, Task
from longrnn.tasks.choice import Clues

_SAMPLED = 1 << 16


class Regression(Task[Measured]):
    """One or more numbers at every position."""

    def defaults(self, config: Config, given: Values, data: Measured | None) -> Values:
        """Leave out the jitter, since a target may well follow a feature's level."""
        numbers = {"hidden_size": 32, "jitter": 0.0} if data and data.inputs.features else {}
        return {"metric": "loss", "dropout": 0.0} | numbers

    def inherited(self, base: Stored) -> Values:
        """Keep the earlier model's features, if it reads numbers."""
        names = base.encoder.spec.feature_names
        return {"feature_columns": names} if names else {}

    def read(self, data: Sources, config: Config, train: Measured | None = None) -> Measured:
        """Read documents with their targets. Those for validation get the training data's features and targets."""
        like = {"feature_columns": train.inputs.features, "target_columns": train.names} if train else {}
        return regression.read(data, config.reading.replace(**like))

    def excerpt(self, data: Measured) -> str | None:
        """Show the first inputs, and the first position's targets."""
        inputs = excerpt_of(data.inputs)
        return inputs and f"{inputs} -> {excerpt_of(data.targets)}"

    def folds(self, data: Measured, config: Config, count: int) -> Iterator[tuple[Measured, Measured]]:
        """Part the targets with their documents."""
        folds = folds_of(data.inputs, count, config.split_seed)
        return (data.parted(edges_of(data.inputs, folds == fold)) for fold in range(count))

    def prepare(
        self, raw: RawData[Measured], config: Config, base: Base | None, team: Team
    ) -> Dataset[Encoder, Targets]:
        """Hold out a part, standardise the features and the targets, and encode."""
        data = raw.train
        _require_targets(data, config)
        data.inputs.require_side_rows(config.data.unit)
        train = data
        valid = raw.valid
        if valid is None:
            train, valid = data.split(config.data.valid_fraction, config.split_seed)
        warnings = []
        if gaps := data.inputs.positions - data.count_known():
            warnings.append(
                f"{TRAINING}Positions without a target, which are read but left out of loss and scores: {gaps:,}."
            )
        if valid is None or not valid.count_known():
            if valid is not None or config.data.valid_fraction != 0:
                warnings.append("Validation would hold no target, so there is none, and the last model is kept.")
            valid = None
        encoder, noise = unless_final(*fit_encoder(train.inputs, config, base.encoder if base else None, team), base)
        targets = _inherited_targets(base.scheme, train) if base else _measured(train, config)
        counts = {"given": count(data.inputs), "train": count(train.inputs)}
        with about(TRAINING):
            corpus = train.corpus(encoder, targets.mean, targets.scale, team)
        held = None
        if valid:
            counts["valid"] = count(valid.inputs)
            with about(VALIDATION):
                held = valid.corpus(encoder, targets.mean, targets.scale, team)
            warnings += compare(train.inputs, valid.inputs) if raw.valid else ()
        return Dataset(encoder, noise, targets, corpus, held, counts, warnings)


def claims(clues: Clues) -> bool:
    """Take tables with `--target-columns`, and documents whose targets cannot be labels."""
    if clues.given.get("target_columns"):
        return True
    targets = [target for document in clues.sample if (target := _floats(document.target)) is not None]
    if any(target.ndim == 2 for target in targets):
        return True
    values = np.concatenate([np.zeros(0), *(target[:_SAMPLED] for target in targets)])
    values = values[np.isfinite(values)]
    distinct = len(np.unique(values))
    return bool((values % 1).any()) and (distinct > MOST_FRACTIONS or clues.given.get("loss") is not None)


def _floats(target: object) -> np.ndarray | None:
    """A target as floats, if it is numbers for each position."""
    try:
        array = np.asarray(target)
        numeric = array.dtype.kind in "biufO" and array.ndim in (1, 2)
        return array[:_SAMPLED].astype(np.float64) if numeric else None
    except (ValueError, TypeError):
        return None


def _require_targets(data: Measured, config: Config) -> None:
    place = f"{data.inputs.place} and on"
    if not (counts := data.counts()).all():
        raise LongRNNError(f"{place}: no position has a finite number for {quote(data.names[counts.argmin()])}.")
    if config.own.loss and not any(np.isfinite(values).all(1).any() for values in data.values()):
        raise LongRNNError(f"{place}: no position has a finite number for every target, as a loss of your own needs.")


def _measured(train: Measured, config: Config) -> Targets:
    """Standardise by the training data. A user's own loss gets the targets as they are, since it knows their units."""
    mean = np.zeros(len(train.names))
    scale = np.ones(len(train.names))
    if not config.own.loss:
        known = train.counts()
        mean += sum(np.nansum(values, 0) for values in train.values()) / known
        deviation = np.sqrt(sum(np.nansum(np.square(values - mean), 0) for values in train.values()) / known)
        scale = np.where(deviation > 0, deviation, 1.0)
    return Targets(train.names, mean, scale, train.scalar)


def _inherited_targets(targets: Targets, train: Measured) -> Targets:
    if targets.classes != train.names:
        raise LongRNNError(
            f"The model of --init-from predicts {quote(targets.classes)}, and this data has {quote(train.names)}. "
            "Give it the same targets."
        )
    return targets
