"""Classifying, and a number for each document, as tasks: how they are recognised, and their data."""

import dataclasses
import json
from abc import abstractmethod
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

import numpy as np

from longrnn.config import Config, Reading
from longrnn.data import far_targets
from longrnn.data.corpus import Corpus
from longrnn.data.dataset import Base, Dataset, unless_final
from longrnn.data.encoders.base import Encoder
from longrnn.data.encoders.targets import Targets
from longrnn.data.groups import folds_of
from longrnn.data.raw.corpus import RawCorpus
from longrnn.data.raw.excerpt import excerpt_of, shortened
from longrnn.data.raw.label_slips import require_no_slips
from longrnn.data.read import MAX_LABELS
from longrnn.data.summary import Counts, compare, count
from longrnn.data.warnings import TRAINING, VALIDATION, about
from longrnn.errors import LongRNNError, quote
from longrnn.files.cells import LABEL
from longrnn.files.sources import Sources
from longrnn.settings import Values
from longrnn.storage.model_folder import Stored
from longrnn.system.column import DerivedColumn
from longrnn.system.team import Team
from longrnn.tasks.base import RawData, Task
from longrnn.tasks.choice import Clues
from longrnn.tasks.classify import encoding, reading
from longrnn.tasks.classify.classes import DocumentClasses
from longrnn.tasks.classify.defaults import for_documents
from longrnn.tasks.classify.holdout import held_out
from longrnn.tasks.classify.labels import FEW_CLASSES, Cell, Label, as_floats, names_in, require_no_stray_text, shown
from longrnn.tasks.classify.reading import Labelled

_LEAST_OF_A_CLASS = 4
"""Over `FEW_CLASSES` whole numbers are measurements if they have fewer documents each, on average."""


class _ByDocument(Task[Labelled]):
    """What does not depend on whether the labels are classes or numbers."""

    has_classes: ClassVar[bool]

    def check(self, config: Config) -> None:
        """Refuse bytes, and a size of vocabulary for characters."""
        if config.data.unit == "byte":
            raise LongRNNError("--unit is 'byte', and a document is read as characters or words. Use --unit char.")
        if config.data.vocab_size and config.data.unit != "word":
            raise LongRNNError(f"--vocab-size is {config.data.vocab_size}, and counts words. Pass --unit word too.")

    def inherited(self, base: Stored) -> Values:
        """Keep the earlier model's unit or its features."""
        names = base.encoder.spec.feature_names
        return {"feature_columns": names} if names else {"unit": base.encoder.spec.unit}

    def read(self, data: Sources, config: Config, train: Labelled | None = None) -> Labelled:
        """Read documents with their labels. Those for validation get the training data's features."""
        return reading.read(data, config.reading.over({"feature_columns": train and train.inputs.features}))

    def excerpt(self, data: Labelled) -> str | None:
        """Show the beginning of the first document that has any, and its label."""
        text = excerpt_of(data.inputs)
        return text and f"{shortened(text)} -> {shown(data.labels[data.which[(data.lengths > 0).argmax()]])}"

    def folds(self, data: Labelled, config: Config, count: int) -> Iterator[tuple[Labelled, Labelled]]:
        """Give each fold its share of each class. Empty documents are in none."""
        data = self.settled(data, config.reading)
        folds = folds_of(data.inputs, count, config.split_seed, data.which * self.has_classes)
        return ((data.only(folds != fold), data.only(folds == fold)) for fold in range(count))

    def prepare(self, raw: RawData[Labelled], config: Config, base: Base | None, team: Team) -> Dataset[Encoder, Any]:
        """Hold out whole documents, fit the encoder and the classes to the rest, and encode."""
        data = self.settled(raw.train, config.reading)
        valid = raw.valid and self.settled(raw.valid, config.reading)
        warnings = list(compare(data.inputs, valid.inputs)) if valid else []
        train = data
        if valid is None:
            held = held_out(data, config.data.valid_fraction, config.split_seed, by_class=self.has_classes)
            train = data.only(~held)
            valid = data.only(held)
        fitted = encoding.fitted_encoder(train.inputs, config, base.encoder if base else None, team)
        encoder, noise = unless_final(*fitted, base)
        if data.inputs.side:
            encoding.positions_of(data.inputs, encoder).require_side_rows(config.data.unit)
        train = _in_positions(train, encoder)
        valid = _in_positions(valid, encoder)
        if not train.inputs.documents:
            raise LongRNNError(f"{data.inputs.place} and on: the labelled documents are all empty. Is the text there?")
        given = raw.train.inputs.documents + (raw.valid.inputs.documents if raw.valid else 0)
        if left_out := given - train.inputs.documents - valid.inputs.documents:
            warnings.append(f"Documents left out for being empty, or for having no finite label: {left_out:,}.")
        outputs = base.scheme if base and base.is_final else self._outputs(train, config, base.scheme if base else None)
        counts = {"given": self._counts(data), "train": self._counts(train)}
        with about(TRAINING):
            corpus = self.with_targets(encoding.encoded(train.inputs, encoder, team), train, outputs)
        if len(np.unique(valid.which)) < min(2, len(np.unique(train.which))):
            if config.data.valid_fraction != 0:
                warnings.append("Validation would not hold two labels, so there is none, and the last model is kept.")
            return Dataset(encoder, noise, outputs, corpus, None, counts, warnings)
        with about(VALIDATION):
            held_corpus = self.with_targets(encoding.encoded(valid.inputs, encoder, team), valid, outputs)
        counts["valid"] = self._counts(valid)
        if lacking := sorted(counts["valid"].labels.keys() - set(outputs.classes)):
            warnings.append(f"Labels only in validation, where they count as misses: {quote(lacking)}.")
        return Dataset(encoder, noise, outputs, corpus, held_corpus, counts, warnings)

    @abstractmethod
    def settled(self, data: Labelled, reading: Reading) -> Labelled:
        """Refuse labels that are plainly not what was meant, or leave them out as the settings say."""

    @abstractmethod
    def with_targets(self, corpus: Corpus, data: Labelled, outputs: Any) -> Corpus:
        """Give the encoded documents of `data` their targets."""

    @abstractmethod
    def _outputs(self, train: Labelled, config: Config, base: Any) -> Any:
        """Decide what the network's outputs stand for. Those of `base` stay."""

    def _counts(self, data: Labelled) -> Counts:
        """A class's `spans` are its documents."""
        documents = Counter[str]()
        positions = Counter[str]()
        sums = (np.bincount(data.which, weights, len(data.labels)).tolist() for weights in (None, data.lengths))
        for label, number, length in zip(data.labels if self.has_classes else (), *sums, strict=False):
            documents.update(dict.fromkeys(names_in(label), number))
            positions.update(dict.fromkeys(names_in(label), int(length)))
        labels = {name: {"spans": documents[name], "positions": positions[name]} for name in sorted(+documents)}
        return dataclasses.replace(count(data.inputs), labels=labels)


class Classification(_ByDocument):
    """One class for each document, or any number of them."""

    has_classes = True

    def defaults(self, config: Config, given: Values, data: Labelled | None) -> Values:
        """Choose by the macro F1, in which a rare class counts as much as a common one."""
        return {"metric": "macro_f1"} | for_documents(config, given, data)

    def settled(self, data: Labelled, reading: Reading) -> Labelled:
        """Refuse classes that look like slips, and too many."""
        if not reading.literal_labels:
            require_no_stray_text(data.labels, data.places)
        names = dict.fromkeys(name for label in data.labels for name in names_in(label))
        if len(names) > MAX_LABELS:
            raise LongRNNError(
                f"{data.inputs.place} and on: there are {len(names):,} classes, and the limit is {MAX_LABELS:,}. Is "
                "the label a text, a name or a measurement? To predict a measurement, pass --task regress."
            )
        if not reading.literal_labels:
            require_no_slips(names, data.inputs.place, of_cells=isinstance(data.labels[0], Cell))
        return data

    def with_targets(self, corpus: Corpus, data: Labelled, outputs: DocumentClasses) -> Corpus:
        """Give each document its classes, and refuse labels of another kind than the model's."""
        if isinstance(first := data.labels[0], tuple) != outputs.several:
            wanted = "a list of the labels that apply" if outputs.several else "one class for each document"
            raise LongRNNError(f"{data.places[0]}: the label is {quote(shown(first))}, and the model has {wanted}.")
        return encoding.with_classes(corpus, data, outputs.classes)

    def _outputs(self, train: Labelled, config: Config, base: DocumentClasses | None) -> DocumentClasses:
        counts = {name: each["spans"] for name, each in self._counts(train).labels.items()}
        first = train.labels[0]
        as_json = not isinstance(first, str | tuple) and (base is None or base.as_json)
        classes = list(
            dict.fromkeys([*(base.classes if base else ()), *sorted(counts, key=json.loads if as_json else str)])
        )
        several = base.several if base else isinstance(first, tuple)
        if len(classes) < (1 if several else 2):
            raise LongRNNError(
                f"{train.inputs.place} and on: every document has the label {quote(shown(first))}, so there is "
                "nothing to tell apart. Add documents of another class."
            )
        shares = np.array([counts.get(name, 0) for name in classes]) / train.inputs.documents
        return DocumentClasses(classes, shares, several, as_json)


class Measurement(_ByDocument):
    """One number for each document."""

    has_classes = False

    def defaults(self, config: Config, given: Values, data: Labelled | None) -> Values:
        """Choose by the loss."""
        return {"metric": "loss"} | for_documents(config, given, data)

    def settled(self, data: Labelled, reading: Reading) -> Labelled:
        """Refuse labels that are no numbers, and treat far ones as `--far-targets` says."""
        values = RawCorpus(DerivedColumn.of(as_floats(data.labels, data.places)[data.which, None]))
        values.features = [LABEL]
        far_targets.settle(values, data.inputs, reading.far_targets, by_document=True)
        is_near = np.isfinite(values.content.read()[:, 0])
        return data if is_near.all() else data.only(is_near)

    def with_targets(self, corpus: Corpus, data: Labelled, outputs: Targets) -> Corpus:
        """Give each document its number, less the mean and divided by the scale."""
        values = as_floats(data.labels, data.places)[data.which]
        return encoding.with_values(corpus, (values - outputs.mean) / outputs.scale)

    def _outputs(self, train: Labelled, config: Config, base: Targets | None) -> Targets:
        """A user's own loss gets the numbers as they are, since it knows their unit."""
        values = as_floats(train.labels, train.places)[train.which]
        mean, scale = (0.0, 1.0) if config.own.loss else (values.mean(), values.std() or 1.0)
        return base or Targets([LABEL], np.array([mean]), np.array([scale]), scalar=True)


def claims_classes(clues: Clues) -> bool:
    """Take whatever has a label a document."""
    return clues.by_document


def claims_numbers(clues: Clues) -> bool:
    """Take labels that are measurements, and any others if the run is for `regress` and has no other targets."""
    given = clues.given
    if given.get("target_columns"):
        return False
    if given.get("task") == "regress":
        return clues.by_document or not (clues.sample or clues.base)
    if clues.base and clues.base.architecture.pooling:
        return clues.base.task == "regress"
    if isinstance(data := clues.data, Labelled):
        return _are_measurements(data.labels, data.inputs.documents, data.inputs.place)
    return any(isinstance(each.label, float | np.floating) and each.label % 1 > 0 for each in clues.sample)


def _are_measurements(labels: Sequence[Label], documents: int, place: str) -> bool:
    """Numbers with fractions are, and so are many whole ones that seldom recur. Others must number the classes."""
    numbers = {label for label in labels if isinstance(label, int | float) and not isinstance(label, bool)}
    if any(number % 1 for number in numbers):
        return True
    if len(numbers) <= FEW_CLASSES:
        return False
    if _LEAST_OF_A_CLASS * len(numbers) > documents:
        return True
    if min(numbers) in (0, 1) and max(numbers) - min(numbers) == len(numbers) - 1:
        return False
    raise LongRNNError(
        f"{place} and on: the labels are {len(numbers):,} whole numbers from {min(numbers):,} to {max(numbers):,}. "
        "If they are measurements, pass --task regress. If they stand for classes, pass --task classify."
    )


def _in_positions(data: Labelled, encoder: Encoder) -> Labelled:
    """The documents with the positions that the encoder reads, and without those that then have none."""
    coded = dataclasses.replace(data, inputs=encoding.positions_of(data.inputs, encoder))
    return coded.only(np.ones(len(coded.which), bool))
