"""A tagger in use: spans, files and scores."""

import contextlib
import dataclasses
import logging
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from longrnn.config import Machine, Reading
from longrnn.data.corpus import Corpus, encode
from longrnn.data.read import spool_inputs, spool_labelled
from longrnn.document import Document, Span
from longrnn.encoders.alphabet import Alphabet
from longrnn.encoders.features import FAR, Scaler
from longrnn.errors import LongRNNError, quote
from longrnn.formats import output
from longrnn.formats.genome.annotations import type_and_strand
from longrnn.formats.parts import OutputInfo, Tagged
from longrnn.formats.sources import Sources, list_files
from longrnn.formats.table import tables
from longrnn.labels.scheme import Scheme
from longrnn.raw.corpus import RawCorpus
from longrnn.runtime.engine import Group, groups_of
from longrnn.runtime.predictor import LoadOptions, WindowedPredictor
from longrnn.storage import model_folder
from longrnn.system.ahead import ahead
from longrnn.system.column import Column
from longrnn.system.files import seal
from longrnn.system.units import counted
from longrnn.tasks.tag.decoder import Decoder
from longrnn.tasks.tag.journal import Journal, journal_for
from longrnn.tasks.tag.results import documents_of

log = logging.getLogger(__name__)


class TagPredictor(WindowedPredictor):
    def __init__(self, path: Path, stored: model_folder.Stored, options: LoadOptions) -> None:
        super().__init__(path, stored, options)
        assert isinstance(stored.scheme, Scheme)
        self._scheme, self._decoder, self._identity = stored.scheme, Decoder(stored.scheme), model_folder.identity(path)
        self.labels = list(stored.scheme.labels)
        self.features = stored.encoder.names if isinstance(stored.encoder, Scaler) else None

    def spans(self, content: Any, window: int | None, sequential: bool) -> Iterator[Span]:
        spool = self._spool(content)
        for document in self._tagged(spool, self._encode(spool), window, sequential):
            yield from (Span(span.start, span.end, span.label, span.score) for span in document.found())

    def tag_files(
        self,
        inputs: list[Any],
        path: Path | None,
        to: str | None,
        reading: dict[str, Any],
        window: int | None,
        sequential: bool,
    ) -> None:
        settings, machine = self._reading(reading), Machine(window=window)
        able = output.able_formats(self._scheme.name, features=bool(self.features))
        to = output.asked_format(path, to, able)
        output.check_output(path, [*self.path.iterdir(), *(file for source in inputs for file in list_files(source))])
        spool = spool_inputs(inputs, settings)
        if not spool.documents:
            raise LongRNNError("The input holds nothing to tag. Give the FASTA files, not only their annotations.")
        to, outline = to or output.usual_format(spool.formats, able), self._outline(spool, settings)
        output.check_ids(to, outline)
        corpus = self._encode(spool, words=to == "conll")
        with contextlib.ExitStack() as stack:
            journal, several = None, _count_groups(corpus) > 1
            # Probabilities are too large to keep twice.
            if path and several and not output.is_stream(path) and (to != "npy" or self.features):
                job = {"model": self._identity, "input": spool.identity(), "how": [to, sequential, machine.window]}
                journal = stack.enter_context(journal_for(path, seal(job)))
            documents = self._tagged(spool, corpus, machine.window, sequential, journal)
            output.write(path, to, stack.enter_context(contextlib.closing(documents)), outline)

    def evaluate(self, data: Sources, reading: dict[str, Any], window: int | None, sequential: bool) -> dict[str, Any]:
        corpus = self._encode(spool_labelled(data, self._reading(reading), self._scheme.name), labelled=True)
        if lacking := sorted(set(corpus.labels) - set(self.labels)):
            log.warning(f"Labels that the model lacks, which count as misses: {quote(lacking)}.")
        with self._groups(corpus, window, sequential) as groups:
            return self._decoder.score(groups, corpus).result()

    def _groups(
        self, corpus: Corpus, window: int | None, sequential: bool, skip: int = 0
    ) -> contextlib.AbstractContextManager[Iterator[Group]]:
        """The model's outputs. While one group is decoded and written, the device works on the next."""
        groups = self._run(self.classifier, corpus, window, sequential, skip)
        return contextlib.closing(ahead(groups)) if _count_groups(corpus) > skip + 1 else contextlib.nullcontext(groups)

    def _reading(self, given: dict[str, Any]) -> Reading:
        """As in training, unless `given` says otherwise."""
        types = [type_and_strand(label)[0] for label in self.labels] if self._scheme.name == "genes" else self.labels
        return self._stored.reading.over({"gff_type": types, "feature_columns": self.features}).over(given)

    def _outline(self, spool: RawCorpus, reading: Reading) -> OutputInfo:
        return OutputInfo(
            scheme=self._scheme.name,
            labels=self.labels,
            classes=self._scheme.classes,
            features=self.features,
            label_column=reading.label_column or tables.LABEL,
            document_column=reading.document_column or tables.DOCUMENT,
            formats=spool.formats,
            documents=spool.documents,
            positions=spool.positions,
            ids=spool.ids,
            cells=spool.cells,
        )

    def _corpus_of(self, content: Any) -> Corpus:
        return self._encode(self._spool(content))

    def _spool(self, content: Any) -> RawCorpus:
        return spool_inputs(content if isinstance(content, Document) else Document(content), self._reading({}))

    def _encode(self, spool: RawCorpus, *, labelled: bool = False, words: bool = False) -> Corpus:
        encoder = self._stored.encoder
        # Soft-masked DNA must not be unknown to a model that met only capitals, whatever format it learned from.
        if isinstance(encoder, Alphabet) and spool.formats == ["fasta"] and encoder.codes.max() < ord("a"):
            encoder = dataclasses.replace(encoder, fold="case")
        corpus = encode(spool, encoder, self._scheme, labelled=labelled, words=words)
        far = f"have a feature over {FAR} standard deviations from its mean in training. Check the units"
        self._warn_of_unknown(
            corpus, far if self.features else "are characters unknown to the model. Check the encoding"
        )
        return corpus

    def _tagged(
        self, spool: RawCorpus, corpus: Corpus, window: int | None, sequential: bool, journal: Journal | None = None
    ) -> Generator[Tagged, None, None]:
        ids, done, documents = iter(spool.ids), 0, 0
        for spans, (starts, lengths) in zip(journal.finished() if journal else (), groups_of(corpus), strict=False):
            yield from documents_of(
                Group(int(starts[0]), lengths, Column(np.float32), None), spans, spool, ids, self.labels
            )
            done, documents = done + 1, documents + len(lengths)
        if done:
            log.info(f"Resuming after {counted(documents, 'document')} that an earlier run finished.")
        with self._groups(corpus, window, sequential, done) as groups:
            for group in groups:
                with contextlib.closing(self._decoder.span_batches(group, corpus)) as batches:
                    found = journal.recording(batches) if journal else batches
                    yield from documents_of(group, found, spool, ids, self.labels)


def _count_groups(corpus: Corpus) -> int:
    return sum(1 for _ in groups_of(corpus))
