"""A model with one result for each document, in use: labels or numbers, files and scores."""

import functools
import logging
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, ClassVar, cast

import numpy as np

from longrnn import registry
from longrnn.config import Kernel
from longrnn.data.corpus import Corpus
from longrnn.data.encoders.alphabet import caseless
from longrnn.data.encoders.targets import Targets
from longrnn.data.raw.corpus import RawCorpus, new_offsets
from longrnn.data.read import read_inputs
from longrnn.data.texts import read_documents
from longrnn.document import Document
from longrnn.errors import quote
from longrnn.files import output
from longrnn.files.lists import require_texts
from longrnn.files.sources import Sources, holds_no
from longrnn.model import LoadOptions, Scoring
from longrnn.nn import heads
from longrnn.nn.classifier import pools_of
from longrnn.own_code import Scores
from longrnn.runtime.engine import Engine, Gives, Group
from longrnn.settings import Values
from longrnn.storage import model_folder
from longrnn.system.column import Column, DerivedColumn
from longrnn.tasks.classify import encoding, evidence, scores
from longrnn.tasks.classify.classes import DocumentClasses
from longrnn.tasks.classify.heads import SeveralLabels
from longrnn.tasks.classify.reading import Labelled, read
from longrnn.tasks.classify.task import Classification, Measurement
from longrnn.tasks.classify.writers import Result, Results
from longrnn.tasks.windowed import ClassModel, FileJob, FileModel, Input
from longrnn.training.own_metrics import Pairs

_DECIMALS = 6

log = logging.getLogger(__name__)


class _DocumentModel(FileModel):
    """What does not depend on whether the results are classes or numbers."""

    _gives: ClassVar[Gives] = "ends"
    _task: ClassVar[Classification | Measurement]
    _of_empty: np.ndarray
    """The outputs for an empty document, which are those of the training data as a whole."""

    def __init__(self, path: Path, stored: model_folder.Stored, options: LoadOptions) -> None:
        super().__init__(path, stored, options)
        self._usual_reading = self._reading({})

    @abstractmethod
    def _result(self, row: np.ndarray) -> tuple[Any, Any]:
        """Give the label for a document's outputs, and its score."""

    @abstractmethod
    def _direction(self, row: np.ndarray) -> np.ndarray:
        """Weigh the outputs so that their sum rises with whatever speaks for a document's result."""

    def _outputs_of(self, engine: Engine, corpus: Corpus, window: int | None, sequential: bool) -> Iterator[Column]:
        """The engine's rows for each document. That of results has one, without an axis of its own."""
        if engine is not self._classifier:
            return super()._outputs_of(engine, corpus, window, sequential)
        return map(DerivedColumn.of, self._rows(corpus, window))

    def _groups(self, corpus: Corpus, window: int | None) -> Iterable[Group]:
        return self._run_packed(self._classifier, corpus, window) or self._run(self._classifier, corpus, window, True)

    def _rows(self, corpus: Corpus, window: int | None) -> Iterator[np.ndarray]:
        for _, rows in scores.rows_of(self._groups(corpus, window), self._of_empty):
            yield from rows

    def _tag_files(self, job: FileJob) -> None:
        able = output.able_writers(["documents"], self._stored.encoder.spec.reads)
        writer = output.asked_writer(job.out, job.to, able) or able["jsonl"]
        raw = read_inputs(job.inputs, job.reading)
        if not raw.documents:
            raise holds_no("documents")
        corpus = self._encode(raw)

        def documents() -> Iterator[Result]:
            each = zip(raw.ids, raw.document_ranges(), self._rows(corpus, job.window), strict=True)
            for number, (id, extent, row) in enumerate(each):
                shares = functools.partial(self._evidence, corpus, number, row, job.window)
                yield Result(id, *self._result(row), extent, shares)

        results = Results(documents(), raw, self._stored.encoder.spec.unit == "word", self.task == "classify")
        output.write_text(job.out, registry.load(writer.write)(results))

    def _evidence(self, corpus: Corpus, number: int, row: np.ndarray, window: int | None) -> Column:
        """Run one document again, for what each of its positions added to the result in `row`."""
        start, stop = corpus.offsets.read(number, number + 2).tolist()
        if start == stop:
            return Column(np.float32)
        offsets = new_offsets()
        offsets.append(stop - start)
        document = Corpus(corpus.inputs.between(start, stop), offsets, (), [], 0)
        if self._stored.network:
            (outputs,) = self._outputs_of(self._by_position, document, window, True)
            return evidence.of_changes(outputs, self._direction(row))
        (states,) = self._outputs_of(self._reader, document, window, True)
        shape = self._stored.architecture
        pools = pools_of(str(shape.pooling))
        return evidence.of_pooling(states, pools, self._params, self._direction(row), shape.stride)

    @functools.cached_property
    def _by_position(self) -> Engine:
        return Engine(self._network, self._devices, "outputs")

    def _corpus_of(self, documents: Sequence[Document]) -> Corpus:
        return self._encode(read_documents(documents, self._usual_reading))

    def _encode(self, raw: RawCorpus) -> Corpus:
        encoder = self._stored.encoder
        if raw.only_format and raw.only_format.caseless and encoder.spec.unit == "char":
            encoder = caseless(encoder)
        corpus = encoding.encoded(encoding.positions_of(raw, encoder), encoder)
        self._warn_of_unknown(corpus, encoder.spec.unknown_warning)
        return corpus

    def _read_gold(self, data: Sources, reading: Values) -> Labelled:
        settings = self._reading({"literal_labels": True, **reading})
        return self._task.settled(read(data, settings), settings)

    def _with_targets(self, gold: Labelled) -> Corpus:
        return self._task.with_targets(self._encode(gold.inputs), gold, cast(Any, self._stored.scheme))


class Classifier(_DocumentModel, ClassModel):
    """A model that gives each document one class, or the labels that apply. Its `probabilities` are `[class]`."""

    _task = Classification()

    def __init__(self, path: Path, stored: model_folder.Stored, options: LoadOptions) -> None:
        self._classes = cast(DocumentClasses, stored.scheme)
        super().__init__(path, stored, options)
        self._of_empty = scores.log_shares(self._classes)
        self._values = self._classes.values()
        self.labels = list(self._values)
        self.classes = list(self._values)

    def classify(self, content: Input, *, window: int | None = None) -> Any:
        """Give a document's likeliest class or, if the model learned from lists, the labels that likely apply."""
        return self._result(self._outputs(self._classifier, content, window, True).read())[0]

    def classify_many(self, contents: Iterable[Input], *, window: int | None = None) -> Iterator[Any]:
        """Yield what `classify` gives for each of any number of documents, in order, and far faster than a loop."""
        require_texts(contents, "classify", self.features)
        return (self._result(row)[0] for row in self._outputs_many(self._classifier, contents, window, True))

    def _result(self, row: np.ndarray) -> tuple[Any, Any]:
        probabilities = np.exp(row.astype(np.float64))
        chosen = np.flatnonzero(self._classes.chosen(probabilities[None]))
        labels = [self._values[index] for index in chosen]
        found = probabilities[chosen].round(_DECIMALS).tolist()
        return (labels, found) if self._classes.several else (labels[0], found[0])

    def _direction(self, row: np.ndarray) -> np.ndarray:
        """The chosen labels or, for one class, that against its strongest rival."""
        direction = self._classes.chosen(np.exp(row)[None])[0].astype(np.float32)
        if not self._classes.several:
            direction[np.where(direction, -np.inf, row).argmax()] = -1
        return direction

    def _evaluate(self, gold: Labelled, scoring: Scoring, pairs: Pairs) -> Scores:
        corpus = self._with_targets(gold)
        groups = pairs.noting(self._groups(corpus, scoring.window), corpus)
        if lacking := corpus.labels[len(self.labels) :]:
            log.warning(f"Labels that the model lacks, which count as misses: {quote(lacking)}.")
        counts = scores.counts_of(groups, corpus, self._classes)
        return scores.scores_of([counts], corpus.labels, several=self._classes.several)

    def _head(self, stored: model_folder.Stored, kernel: Kernel) -> heads.Head:
        return SeveralLabels() if self._classes.several else heads.Classes()


class DocumentRegressor(_DocumentModel):
    """A model that predicts one number for each document."""

    _task = Measurement()

    def __init__(self, path: Path, stored: model_folder.Stored, options: LoadOptions) -> None:
        super().__init__(path, stored, options)
        self._targets = cast(Targets, stored.scheme)
        self._of_empty = np.zeros(1)

    def predict(self, content: Input, *, window: int | None = None) -> float:
        """Give a document's number."""
        return self._result(self._outputs(self._classifier, content, window, True).read())[0]

    def predict_many(self, contents: Iterable[Input], *, window: int | None = None) -> Iterator[float]:
        """Yield what `predict` gives for each of any number of documents, in order, and far faster than a loop."""
        require_texts(contents, "predict", self.features)
        return (self._result(row)[0] for row in self._outputs_many(self._classifier, contents, window, True))

    def _result(self, row: np.ndarray) -> tuple[Any, Any]:
        return float(self._targets.values(row)[0]), None

    def _direction(self, row: np.ndarray) -> np.ndarray:
        """Away from the training data's mean."""
        return np.sign(row)

    def _evaluate(self, gold: Labelled, scoring: Scoring, pairs: Pairs) -> Scores:
        corpus = self._with_targets(gold)
        groups = pairs.noting(self._groups(corpus, scoring.window), corpus)
        return scores.errors_of([scores.sums_of(groups, corpus)], self._targets)

    def _head(self, stored: model_folder.Stored, kernel: Kernel) -> heads.Head:
        return heads.Values()
