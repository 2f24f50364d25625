"""A regression model in use: predictions, files and scores."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import cast

import numpy as np

from longrnn.config import Kernel
from longrnn.data import regression
from longrnn.data.corpus import Corpus
from longrnn.data.encoders.targets import Targets
from longrnn.data.raw.corpus import RawCorpus
from longrnn.data.read import read_inputs
from longrnn.data.texts import read_documents
from longrnn.document import Document
from longrnn.errors import LongRNNError
from longrnn.files import output
from longrnn.files.cells import DOCUMENT
from longrnn.files.lists import require_texts
from longrnn.files.parts import Predictions
from longrnn.files.sources import Sources, holds_no
from longrnn.model import LoadOptions, Scoring
from longrnn.nn import heads
from longrnn.own_code import Scores
from longrnn.settings import Values
from longrnn.storage import model_folder
from longrnn.tasks.regress.scores import scores_of, sums_of
from longrnn.tasks.windowed import FileJob, FileModel, Input
from longrnn.training.own_metrics import Pairs

_ROWS_AT_ONCE = 1024


class Regressor(FileModel):
    """A model that predicts numbers at each position."""

    def __init__(self, path: Path, stored: model_folder.Stored, options: LoadOptions) -> None:
        super().__init__(path, stored, options)
        self._targets = cast(Targets, stored.scheme)
        self._usual_reading = self._reading({})

    def predict(self, content: Input, *, window: int | None = None, sequential: bool = False) -> np.ndarray:
        """Give a regression's float64 predictions: `[position]` or `[position, target]`, like its training targets."""
        return self._predictions(self._outputs(self._classifier, content, window, sequential).read())

    def predict_many(
        self, contents: Iterable[Input], *, window: int | None = None, sequential: bool = False
    ) -> Iterator[np.ndarray]:
        """Yield what `predict` gives for each of any number of documents, as `tag_many` does."""
        require_texts(contents, "predict", self.features)
        return (self._predictions(rows) for rows in self._outputs_many(self._classifier, contents, window, sequential))

    def _tag_files(self, job: FileJob) -> None:
        inputs, settings, path, to, window, sequential = job
        able = output.able_writers(["values"], self._stored.encoder.spec.reads)
        writer = output.asked_writer(path, to, able) or able["csv"]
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

    def _read_gold(self, data: Sources, reading: Values) -> regression.Measured:
        return regression.read(data, self._reading({"target_columns": self._targets.classes, **reading}))

    def _evaluate(self, gold: regression.Measured, scoring: Scoring, pairs: Pairs) -> Scores:
        if not gold.count_known():
            raise LongRNNError(f"{gold.inputs.place} and on: no position has a finite number for any target.")
        corpus = self._warned(gold.corpus(self._stored.encoder, self._targets.mean, self._targets.scale))
        groups = self._run(self._classifier, corpus, scoring.window, scoring.sequential)
        sums = sums_of(pairs.noting(groups, corpus), corpus)
        return {"documents": corpus.documents, **scores_of([sums], self._targets)}

    def _head(self, stored: model_folder.Stored, kernel: Kernel) -> heads.Head:
        return heads.Values()

    def _predictions(self, rows: np.ndarray) -> np.ndarray:
        values = self._targets.values(rows)
        return values[:, 0] if self._targets.scalar else values

    def _documents(
        self, raw: RawCorpus, window: int | None, sequential: bool
    ) -> Iterator[tuple[object, Iterator[np.ndarray]]]:
        ids = iter(raw.ids)
        for group in self._run(self._classifier, self._encode(raw), window, sequential):
            start = 0
            for length in group.lengths.tolist():
                yield next(ids), map(self._targets.values, group.outputs.chunks(start, start + length, _ROWS_AT_ONCE))
                start += length

    def _corpus_of(self, documents: Sequence[Document]) -> Corpus:
        return self._encode(read_documents(documents, self._usual_reading))

    def _encode(self, raw: RawCorpus) -> Corpus:
        return self._warned(regression.encode_inputs(raw, self._stored.encoder))

    def _warned(self, corpus: Corpus) -> Corpus:
        self._warn_of_unknown(corpus, self._stored.encoder.spec.unknown_warning)
        return corpus
