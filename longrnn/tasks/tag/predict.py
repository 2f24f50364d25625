"""A tagger in use: spans, files and scores."""

import contextlib
import dataclasses
import functools
import itertools
import logging
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any, cast

import numpy as np

from longrnn.config import Kernel, Machine, Reading
from longrnn.data.corpus import Corpus, encode
from longrnn.data.read import read_inputs, read_labelled
from longrnn.document import Content, Document, Span
from longrnn.errors import LongRNNError, quote
from longrnn.format_table import FORMATS
from longrnn.formats import output
from longrnn.formats.parts import OutputInfo, Tagged
from longrnn.formats.sources import Sources, label_files, list_files
from longrnn.formats.table import columns
from longrnn.labels.scheme import Scheme
from longrnn.nn.crf import crf_of
from longrnn.nn.heads import Classes, Head
from longrnn.raw.corpus import RawCorpus
from longrnn.raw.words import WordCorpus
from longrnn.runtime.engine import Group, groups_of
from longrnn.runtime.predictor import ClassPredictor, FilePredictor, LoadOptions
from longrnn.storage import model_folder
from longrnn.system.ahead import ahead
from longrnn.system.column import Column
from longrnn.system.files import StrPath, seal
from longrnn.system.units import counted
from longrnn.tasks.tag.by_words import in_text, known_words, labelled_words
from longrnn.tasks.tag.decoder import Decoder
from longrnn.tasks.tag.given_labels import given_labels
from longrnn.tasks.tag.journal import Journal, journal_for
from longrnn.tasks.tag.results import ROWS_AT_ONCE, documents_of
from longrnn.tasks.tag.tracks import TrackDecoder, decoder_of

log = logging.getLogger(__name__)


class TagPredictor(ClassPredictor, FilePredictor):
    """A stored tagger, loaded for use."""

    _document_noun = "document"

    def __init__(self, path: Path, stored: model_folder.Stored, options: LoadOptions) -> None:
        super().__init__(path, stored, options)
        self._scheme = cast(Scheme, self._stored.scheme)
        self._identity = [model_folder.identity(path), options.genetic_code, options.dtype]
        self.labels = list(stored.scheme.labels)
        self.features = stored.encoder.feature_names
        self._known_words = known_words(stored.encoder) if stored.encoder.unit == "word" else None

    def spans(self, content: Content | Document, window: int | None, sequential: bool) -> Iterator[Span]:
        """Tag one document."""
        raw = self._raw_of(content)
        units = self._units(raw)
        for document in self._tagged(units, self._encode(units), window, sequential):
            for span in document.found():
                yield Span(span.start, span.end, span.label, span.score, span.gene or None)

    def words(self, content: Content | Document) -> list[tuple[int, int]]:
        """Give the `[start, end)` of each word that is a position of one document."""
        units = self._units(self._raw_of(content))
        if not isinstance(units, WordCorpus):
            raise LongRNNError(f"The model in {self.path} was trained without --unit word, so it has no words.")
        return [(start, end) for start, end in units.edges.read().tolist()]

    def tag_files(
        self,
        inputs: list[StrPath],
        path: Path | None,
        to: str | None,
        reading: dict[str, Any],
        window: int | None,
        sequential: bool,
    ) -> None:
        """Tag files, and write the results to `path` or to standard output."""
        settings = self._reading(reading)
        machine = Machine(window=window)
        numbers = bool(self.features)
        able = output.able_formats(self._scheme.results, numbers=numbers)
        to = output.asked_format(path, to, able)
        files = [file for source in inputs for file in list_files(source)]
        output.check_output(path, [*self.path.iterdir(), *files, *label_files(settings)])
        raw = read_inputs(inputs, settings)
        if not raw.documents:
            raise LongRNNError("The input holds nothing to tag. Give the FASTA files, not only their annotations.")
        to = to or output.usual_format(raw.formats, able)
        info = self._output_info(raw, settings)
        output.check_ids(to, info)
        if numbers and FORMATS[to].plot:
            info = info._replace(gold=given_labels(inputs, self._with_overlaps(settings), self._scheme.read_as))
        units = self._units(raw, at_blanks=FORMATS[to].has_words and not self._scheme.plain_tags)
        info = info._replace(positions=units.positions)
        corpus = self._encode(units, words=FORMATS[to].has_words and units is raw)
        with contextlib.ExitStack() as stack:
            journal = None
            several = _count_groups(corpus) > 1
            too_large_to_keep_twice = FORMATS[to].holds(numbers=numbers) == "probabilities"
            if path and several and not output.is_stream(path) and not too_large_to_keep_twice:
                job = {"model": self._identity, "input": units.identity(), "how": [to, sequential, machine.window]}
                journal = stack.enter_context(journal_for(path, seal(job)))
            documents = self._tagged(units, corpus, machine.window, sequential, journal)
            output.write(path, to, stack.enter_context(contextlib.closing(documents)), info)

    def evaluate(self, data: Sources, reading: dict[str, Any], window: int | None, sequential: bool) -> dict[str, Any]:
        """Score the model on labelled data."""
        return self.evaluate_within(data, reading, window, sequential, 0 if self.features else None)

    def evaluate_within(
        self, data: Sources, reading: dict[str, Any], window: int | None, sequential: bool, tolerance: int | None
    ) -> dict[str, Any]:
        """Score the model on labelled data and, with a `tolerance`, its spans as events too."""
        raw = read_labelled(data, self._with_overlaps(self._reading(reading)), self._scheme.read_as)
        for warning in self._scheme.scoring_warnings(raw):
            log.warning(warning)
        if self._known_words is not None:
            raw = labelled_words(raw, "gold data", self._known_words, for_scoring=True)
        corpus = self._encode(raw, labelled=True)
        if lacking := sorted(set(corpus.labels) - set(self.labels)):
            log.warning(f"Labels that the model lacks, which count as misses: {quote(lacking)}.")
        with self._groups(corpus, window, sequential) as groups:
            return self._decoder.score(groups, corpus, tolerance=tolerance).result()

    @functools.cached_property
    def _decoder(self) -> Decoder | TrackDecoder:
        return decoder_of(self._scheme)

    def _head(self, stored: model_folder.Stored, kernel: Kernel) -> Head:
        scheme = cast(Scheme, stored.scheme)
        return crf_of(scheme.automata, kernel) if stored.architecture.crf else Classes(track_starts=scheme.track_starts)

    def _groups(
        self, corpus: Corpus, window: int | None, sequential: bool, skip: int = 0
    ) -> contextlib.AbstractContextManager[Iterator[Group]]:
        """The model's outputs. While one group is decoded and written, the device works on the next."""
        groups = self._run(self.classifier, corpus, window, sequential, skip)
        return contextlib.closing(ahead(groups)) if _count_groups(corpus) > skip + 1 else contextlib.nullcontext(groups)

    def _reading(self, given: dict[str, Any]) -> Reading:
        """How files are read: as in training, unless `given` says otherwise."""
        types = [kind for kind, _ in self._scheme.types_and_strands().values()]
        stored = self._stored.reading
        if self._scheme.outer_label:  # its training ignored the column, which would now be read in place of tokens
            stored = dataclasses.replace(stored, label_column=None)
        if given.get("labels"):
            stored = dataclasses.replace(stored, label_columns=None)
        return stored.over({"gff_type": types, "feature_columns": self.features}).over(given)

    def _with_overlaps(self, reading: Reading) -> Reading:
        """Gold spans may overlap as the model's may, unless `reading` says otherwise."""
        own = None if self._scheme.overlaps == "error" else self._scheme.overlaps
        return reading.over({"overlaps": reading.overlaps or own})

    def _output_info(self, raw: RawCorpus, reading: Reading) -> OutputInfo:
        return OutputInfo(
            labels=self.labels,
            outer_label=self._scheme.outer_label,
            types_and_strands=self._scheme.types_and_strands(),
            classes=self.classes,
            features=self.features,
            label_column=reading.label_column or columns.LABEL,
            document_column=reading.document_column or columns.DOCUMENT,
            formats=raw.formats,
            documents=raw.documents,
            positions=raw.positions,
            ids=raw.ids,
            cells=raw.cells,
            overlapping=bool(self._scheme.track_starts),
            label_columns=self._stored.reading.label_columns or (),
            names=raw.recordings,
            rate=raw.rate,
            source_lines=raw.source_lines,
            plain_tags=self._scheme.plain_tags,
        )

    def _corpus_of(self, content: Content | Document) -> Corpus:
        return self._encode(self._units(self._raw_of(content)))

    def _units(self, raw: RawCorpus, *, at_blanks: bool = False) -> RawCorpus:
        """The corpus with the positions that the model reads: as it is, or with one for each word."""
        if self._known_words is None or raw.features:
            return raw
        return WordCorpus.of(raw, self._known_words, at_blanks=at_blanks)

    def _raw_of(self, content: Content | Document) -> RawCorpus:
        return read_inputs(content if isinstance(content, Document) else Document(content), self._reading({}))

    def _encode(self, raw: RawCorpus, *, labelled: bool = False, words: bool = False) -> Corpus:
        encoder = self._stored.encoder
        if raw.only_format and raw.only_format.caseless:  # whatever format the model learned from
            encoder = encoder.caseless()
        corpus = encode(raw, encoder, self._scheme, labelled=labelled, words=words)
        self._warn_of_unknown(corpus, encoder.unknown_warning)
        return corpus

    def _tagged(
        self, raw: RawCorpus, corpus: Corpus, window: int | None, sequential: bool, journal: Journal | None = None
    ) -> Generator[Tagged, None, None]:
        ids = iter(raw.ids)
        with contextlib.closing(self._found(corpus, window, sequential, journal)) as groups:
            by_group = (documents_of(group, batches, raw, ids, self.labels) for group, batches in groups)
            documents = itertools.chain.from_iterable(by_group)
            yield from in_text(documents, raw) if isinstance(raw, WordCorpus) else documents

    def _found(
        self, corpus: Corpus, window: int | None, sequential: bool, journal: Journal | None
    ) -> Generator[tuple[Group, Iterator[np.ndarray]], None, None]:
        """Each group with its spans in batches: first those that the `journal` has, which have no outputs."""
        done = 0
        documents = 0
        for spans, (starts, lengths) in zip(journal.finished() if journal else (), groups_of(corpus), strict=False):
            yield Group(int(starts[0]), lengths, Column(np.float32), None), spans.chunks(size=ROWS_AT_ONCE)
            done += 1
            documents += len(lengths)
        if done:
            log.info(f"Resuming after {counted(documents, self._document_noun)} that an earlier run finished.")
        with self._groups(corpus, window, sequential, done) as groups:
            for group in groups:
                with contextlib.closing(self._span_batches(group, corpus)) as batches:
                    yield group, journal.recording(batches) if journal else batches

    def _span_batches(self, group: Group, corpus: Corpus) -> Generator[np.ndarray, None, None]:
        return self._decoder.span_batches(group, corpus)


def _count_groups(corpus: Corpus) -> int:
    return sum(1 for _ in groups_of(corpus))
