"""A regression model in use: predictions, files and scores."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, cast

import numpy as np

from longrnn.config import Kernel, Reading
from longrnn.data import regression
from longrnn.data.corpus import Corpus
from longrnn.data.encoders.targets import Targets
from longrnn.data.raw.corpus import RawCorpus
from longrnn.data.read import read_inputs
from longrnn.data.texts import read_documents
from longrnn.document import Content, Document
from longrnn.errors import LongRNNError
from longrnn.files import output
from longrnn.files.cells import DOCUMENT
from longrnn.files.folders import list_files
from longrnn.files.parts import Predictions
from longrnn.files.sources import Sources, holds_no
from longrnn.nn.heads import Head, Values
from longrnn.runtime.predictor import FilePredictor, LoadOptions, Results
from longrnn.storage import model_folder
from longrnn.system.files import StrPath
from longrnn.tasks.regress.scores import scores_of, sums_of

_ROWS_AT_ONCE = 1024


class RegressionPredictor(FilePredictor):
    """A stored regression model, loaded for use."""

    def __init__(self, path: Path, stored: model_folder.Stored, options: LoadOptions) -> None:
        super().__init__(path, stored, options)
        self._targets = cast(Targets, stored.scheme)
        self._usual_reading = self._reading({})

    def predict(self, content: Content | Document, window: int | None, sequential: bool) -> np.ndarray:
        """Predict one document's targets, in the shape that they had in training."""
        return self._predictions(self.outputs(self.classifier, content, window, sequential).read())

    def predict_many(self, contents: Iterable[Any], window: int | None, sequential: bool) -> Results[np.ndarray]:
        """Predict each document's targets."""
        return (self._predictions(rows) for rows in self.outputs_many(self.classifier, contents, window, sequential))

    def tag_files(
        self,
        inputs: list[StrPath],
        path: Path | None,
        to: str | None,
        reading: dict[str, Any],
        window: int | None,
        sequential: bool,
    ) -> None:
        """Write the predictions for files to `path`, or to standard output."""
        settings = self._reading(reading)
        able = output.able_writers(["values"], self._stored.encoder.reads)
        writer = output.asked_writer(path, to, able) or able["csv"]
        output.check_output(path, [*self.path.iterdir(), *(file for source in inputs for file in list_files(source))])
        raw = read_inputs(inputs, settings)
        if not raw.documents:
            raise holds_no("documents")
        predictions = Predictions(
            names=self._targets.classes,
            documents=self._documents(raw, window, sequential),
            positions=raw.positions,
            document_column=(settings.document_column or DOCUMENT) if raw.documents > 1 else None,
            features=raw.features or (),
            cells=raw.cells,
        )
        output.write_values(path, writer, predictions)

    def evaluate(self, data: Sources, reading: dict[str, Any], window: int | None, sequential: bool) -> dict[str, Any]:
        """Score the model on data with targets."""
        measured = regression.read(data, self._reading({"target_columns": self._targets.classes} | reading))
        if not measured.count_known():
            raise LongRNNError(f"{measured.inputs.place} and on: no position has a finite number for any target.")
        corpus = self._warned(measured.corpus(self._stored.encoder, self._targets.mean, self._targets.scale))
        sums = sums_of(self._run(self.classifier, corpus, window, sequential), corpus)
        return {"documents": corpus.documents, **scores_of([sums], self._targets)}

    def _head(self, stored: model_folder.Stored, kernel: Kernel) -> Head:
        return Values()

    def _predictions(self, rows: np.ndarray) -> np.ndarray:
        values = self._targets.values(rows)
        return values[:, 0] if self._targets.scalar else values

    def _documents(
        self, raw: RawCorpus, window: int | None, sequential: bool
    ) -> Iterator[tuple[object, Iterator[np.ndarray]]]:
        ids = iter(raw.ids)
        for group in self._run(self.classifier, self._encode(raw), window, sequential):
            start = 0
            for length in group.lengths.tolist():
                yield next(ids), map(self._targets.values, group.outputs.chunks(start, start + length, _ROWS_AT_ONCE))
                start += length

    def _reading(self, given: dict[str, Any]) -> Reading:
        """How files are read: as in training, unless `given` says otherwise."""
        return self._stored.reading.over({"feature_columns": self._stored.encoder.feature_names}).over(given)

    def _corpus_of(self, documents: Sequence[Document]) -> Corpus:
        return self._encode(read_documents(documents, self._usual_reading))

    def _encode(self, raw: RawCorpus) -> Corpus:
        return self._warned(regression.encode_inputs(raw, self._stored.encoder))

    def _warned(self, corpus: Corpus) -> Corpus:
        self._warn_of_unknown(corpus, self._stored.encoder.unknown_warning)
        return corpus
