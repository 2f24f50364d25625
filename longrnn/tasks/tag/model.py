"""A tagger in use: spans, files and scores."""

import contextlib
import functools
import itertools
import logging
from collections.abc import Generator, Iterable, Iterator, Sequence
from numbers import Integral
from pathlib import Path
from typing import ClassVar, cast

import numpy as np

from longrnn.config import Kernel, Reading, Stopping
from longrnn.data.corpus import Corpus, encode
from longrnn.data.encoders.alphabet import caseless
from longrnn.data.labels.tracks import Tracks
from longrnn.data.live_inputs import live_inputs
from longrnn.data.raw.corpus import RawCorpus
from longrnn.data.read import read_inputs, read_labelled
from longrnn.data.texts import as_document, read_documents
from longrnn.document import Document, Span
from longrnn.errors import LongRNNError, quote
from longrnn.files import live, output
from longrnn.files.cells import DOCUMENT, LABEL
from longrnn.files.folders import list_files
from longrnn.files.lists import require_texts
from longrnn.files.parts import FoundBatch, OutputInfo, Tagged
from longrnn.files.sources import Sources
from longrnn.files.span_json.json_writing import SpanObjects
from longrnn.model import LoadOptions, Scoring
from longrnn.nn.crf import crf_of
from longrnn.nn.heads import Classes, Head
from longrnn.own_code import Scores
from longrnn.runtime.budget import with_retained
from longrnn.runtime.engine import Group, groups_of
from longrnn.runtime.live import LiveNetwork, LiveProgram
from longrnn.runtime.searcher import Searcher
from longrnn.settings import Values
from longrnn.storage import model_folder
from longrnn.system.ahead import ahead
from longrnn.system.column import Column
from longrnn.system.files import StrPath, seal
from longrnn.system.units import counted
from longrnn.tasks.tag.decoder import Decoder
from longrnn.tasks.tag.journal import Journal, journal_for
from longrnn.tasks.tag.live_decoder import LiveDecoder
from longrnn.tasks.tag.positions import positions_of
from longrnn.tasks.tag.results import ROWS_AT_ONCE, documents_of, spans_in
from longrnn.tasks.tag.stream import LiveTagger, Stream
from longrnn.tasks.windowed import ClassModel, FileJob, FileModel, Input, Results
from longrnn.training.own_metrics import Pairs
from longrnn.wing import Writer

USUAL_LOOKAHEAD = 128
"""In steps, for the stream of a model that reads both ways."""

Decoded = Iterable[tuple[Group, Iterator[np.ndarray]]]
"""Each group of documents, with its spans in batches."""

log = logging.getLogger(__name__)


class Tagger(ClassModel, FileModel):
    """A model that finds labelled spans."""

    _scoring: ClassVar[tuple[str, ...]] = ("window", "sequential", "tolerance")
    _document_noun = "document"

    def __init__(self, path: Path, stored: model_folder.Stored, options: LoadOptions) -> None:
        super().__init__(path, stored, options)
        self._tracks = cast(Tracks, self._stored.scheme)
        self._scheme = self._tracks.scheme
        self._kernel = options.machine.kernel
        self._identity = [model_folder.identity(path), options.inference.values()]
        self._positions = positions_of(stored.encoder)
        self._usual_reading = self._reading({})
        self._live_programs: dict[int, LiveProgram] = {}

    def tag(self, text: Input, *, window: int | None = None, sequential: bool = False) -> list[Span]:
        """Find the spans of the most probable legal labelling, in order. A sentence comes after its tokens.

        Spans that make up a larger whole come one whole after another, and each has that whole's number.
        """
        return list(itertools.chain.from_iterable(self._span_lists(text, window, sequential)))

    def iter_spans(self, text: Input, *, window: int | None = None, sequential: bool = False) -> Iterator[Span]:
        """Yield the spans that `tag` finds, for more of them than fit in memory."""
        return itertools.chain.from_iterable(self._span_lists(text, window, sequential))

    def tag_many(
        self, texts: Iterable[Input], *, window: int | None = None, sequential: bool = False
    ) -> Iterator[list[Span]]:
        """Yield what `tag` gives for each of any number of texts, in order, and far faster than a loop would.

        They are taken a batch at a time, so a generator may be endless. An error names the index of its text, and
        comes after the results of those before it.
        """
        require_texts(texts, "tag", self.features)

        def start(documents: Sequence[Document]) -> Results[list[Span]]:
            found = self._spans_of(documents, window, sequential)
            return ([span for batch in batches for span in spans_in(batch)] for batches in found)

        return self._in_batches(self._classifier, texts, start)

    def stream(self, *, lookahead: int | None = None) -> Stream:
        """Begin a document that comes in pieces. `feed(text)` and `close()` give the spans that have become final.

        A model that reads only forwards gives exactly the spans of `tag`, and needs no `lookahead`. One that reads
        both ways is approximate: each position waits for that many later ones, by default 128 times its stride.
        """
        program = self._live_program(lookahead)
        return Stream(self._live_tagger(program, self._usual_reading), program.ahead * program.stride.length)

    def warm_up(self) -> None:
        """Also compile the decoder."""
        super().warm_up()
        self._searcher().warm_up(self._classifier.warm_search_bytes or 0)

    def words(self, text: Input) -> list[tuple[int, int]]:
        """For a tagger of words, give each word's start and end. Probabilities and states have a row for each word."""
        if (edges := self._units_of([as_document(text)]).extents_in_source()) is None:
            raise LongRNNError(f"The model in {self.path} was trained without --unit word, so it has no words.")
        return [(start, end) for start, end in edges.read().tolist()]

    def _span_lists(self, content: Input, window: int | None, sequential: bool) -> Iterator[list[Span]]:
        """Tag one document, and give its spans some thousands at a time."""
        for batches in self._spans_of([as_document(content)], window, sequential):
            yield from map(spans_in, batches)

    def _tag_live(self, job: FileJob, lookahead: int | None) -> None:
        """Tag one pipe or file as a stream, and write each span to standard output as soon as it is final."""
        file = live.open_live([path for source in job.inputs for path in list_files(source)], job.reading, job.to)
        tagger = self._live_tagger(self._live_program(lookahead), job.reading)
        log.info(f"Reading {file.name} as one document of {'rows' if self.features else 'plain text'}.")
        objects = SpanObjects(self.labels)
        for piece in live.pieces(file, job.reading):
            live.write_lines(tagger.feed(piece), objects)
        live.write_lines(tagger.close(), objects)

    def _tag_files(self, job: FileJob) -> None:
        inputs, settings, path, to, _, _ = job
        able = output.able_writers(self._scheme.results, self._stored.encoder.spec.reads)
        writer = output.asked_writer(path, to, able)
        raw = read_inputs(inputs, settings)
        if not raw.documents:
            raise LongRNNError("The input holds nothing to tag. Give the documents, not only their annotations.")
        writer = writer or output.usual_writer(raw.formats, able)
        info = self._output_info(raw, inputs, settings)
        output.check_ids(writer, info)
        units = self._positions.of(raw)
        info = info._replace(positions=units.positions)
        self._suited_to(units)._write(units, job, writer, info)

    def _suited_to(self, raw: RawCorpus) -> "Tagger":
        """The model that tags or scores a whole input, which a task may make for it."""
        return self

    def _write(self, units: RawCorpus, job: FileJob, writer: Writer, info: OutputInfo) -> None:
        """Tag what has been read, and write the results."""
        _, _, path, _, window, sequential = job
        corpus = self._encode(units)
        with contextlib.ExitStack() as stack:
            journal = None
            several = _count_groups(corpus) > 1
            too_large_to_keep_twice = writer.holds == "probabilities"
            if path and several and not output.is_stream(path) and not too_large_to_keep_twice:
                how = [writer.name, sequential, window]
                known = {"model": self._identity, "input": units.identity(), "how": how}
                journal = stack.enter_context(journal_for(path, seal(known)))
            groups = stack.enter_context(contextlib.closing(self._found(corpus, window, sequential, journal)))
            output.write(path, writer, self._tagged(units, units.ids, groups), info)

    def _read_gold(self, data: Sources, reading: Values) -> RawCorpus:
        settings = self._reading({**reading, "spans_cut_words": True})  # as those that a model has found may
        return read_labelled(data, self._with_overlaps(settings), self._scheme.name)

    def _evaluate(self, gold: RawCorpus, scoring: Scoring, pairs: Pairs) -> Scores:
        """With a tolerance, as recordings always have, spans are scored as events too."""
        window, sequential, _, tolerance = scoring
        if tolerance is not None or self.features:
            tolerance = Stopping(tolerance=self._tracks.tolerance if tolerance is None else tolerance).tolerance
        if gold.overlap_note:
            log.warning(gold.overlap_note)
        corpus = self._encode(self._positions.labelled(gold, "gold data", for_scoring=True), labelled=True)
        if lacking := sorted(set(corpus.labels) - set(self.labels)):
            log.warning(f"Labels that the model lacks, which count as misses: {quote(lacking)}.")
        with self._groups(corpus, window, sequential) as groups:
            return self._decoder.score(pairs.noting(groups, corpus), corpus, tolerance=tolerance).result()

    @functools.cached_property
    def _decoder(self) -> Decoder:
        return Decoder(self._tracks, self._kernel)

    def _searcher(self) -> Searcher:
        """What decodes the documents that come from Python."""
        constrained = self._tracks.blanks(words=False) is not None
        return self._decoder.searcher(crf=bool(self._classifier.marginals), constrained=constrained)

    def _why_no_stream(self) -> str | None:
        """What keeps the model from tagging a document before it has all come, if anything does."""
        if self._stored.encoder.spec.unit == "word":
            return "tags words, and where a word ends depends on the text after it"
        if self._stored.encoder.side:
            return "reads features beside the text"
        if self._network.reads_ahead and not self._network.runs_in_blocks:
            return "reads ahead, and has a layer of your own that gives its carries only at a window's end"
        return None

    def _live_program(self, lookahead: int | None) -> LiveProgram:
        """Check that the model can stream with this look-ahead, and compile that if it is new."""
        if reason := self._why_no_stream():
            raise LongRNNError(
                f"The model in {self.path} cannot tag a stream, since it {reason}. Tag whole documents, such as lines."
            )
        ahead = self._steps_ahead(lookahead)
        if ahead not in self._live_programs:
            program = LiveProgram(self._network, self._devices, self._params, ahead)
            budget, taken = self._room(compiled=False)
            needed = taken + with_retained(self._classifier.estimate(program.largest))
            with self._within(budget, needed, "Try a smaller --lookahead." if ahead else None):
                program.compile()
                LiveDecoder(self._tracks, self._classifier.marginals).warm_up()
            self._live_programs[ahead] = program
            if ahead and lookahead is None:
                log.warning(
                    f"This model reads both ways, so its stream is approximate. Each position waits for "
                    f"{ahead * program.stride.length:,} more. Choose that number with --lookahead."
                )
        return self._live_programs[ahead]

    def _steps_ahead(self, lookahead: int | None) -> int:
        is_whole = isinstance(lookahead, Integral) and not isinstance(lookahead, bool)
        if lookahead is not None and not (is_whole and 0 <= lookahead < 1 << 31):
            raise LongRNNError(f"--lookahead is {quote(lookahead)}. It must be a count of positions, from 0.")
        if not self._network.reads_ahead:
            return 0
        return USUAL_LOOKAHEAD if lookahead is None else int(self._network.stride.steps(lookahead))

    def _live_tagger(self, program: LiveProgram, reading: Reading) -> LiveTagger:
        inputs = live_inputs(self._stored.encoder, self._tracks, reading)
        decoder = LiveDecoder(self._tracks, self._classifier.marginals)
        return LiveTagger(inputs, LiveNetwork(program), decoder, self.labels)

    def _head(self, stored: model_folder.Stored, kernel: Kernel) -> Head:
        scheme = cast(Tracks, stored.scheme)
        return crf_of(scheme.automata, kernel) if stored.architecture.crf else Classes(track_starts=scheme.track_starts)

    def _groups(
        self, corpus: Corpus, window: int | None, sequential: bool, skip: int = 0
    ) -> contextlib.AbstractContextManager[Iterator[Group]]:
        """The model's outputs. While one group is decoded and written, the device works on the next."""
        groups = self._run(self._classifier, corpus, window, sequential, skip)
        return contextlib.closing(ahead(groups)) if _count_groups(corpus) > skip + 1 else contextlib.nullcontext(groups)

    def _reading(self, given: Values) -> Reading:
        """How files are read: as in training, unless `given` says otherwise."""
        stored = self._stored.reading
        if self._scheme.outer_label:  # its training ignored the column, which would now be read in place of tokens
            stored = stored.replace(label_column=None)
        for kind in Reading.wing_classes():
            stored = stored.replace(**kind.for_model(self.labels, self._scheme.name, given))
        return stored.over({"feature_columns": self.features}).over(given)

    def _with_overlaps(self, reading: Reading) -> Reading:
        """Gold spans may overlap as the model's may, unless `reading` says otherwise."""
        own = None if self._scheme.overlaps == "error" else self._scheme.overlaps
        return reading.over({"overlaps": reading.overlaps or own})

    def _output_info(self, raw: RawCorpus, inputs: list[StrPath], reading: Reading) -> OutputInfo:
        return OutputInfo(
            labels=self.labels,
            outer_label=self._scheme.outer_label,
            scheme=self._tracks.describe_outputs(),
            read_as=self._scheme.name,
            classes=list(map(str, self.classes)),
            features=self.features,
            label_column=reading.label_column or LABEL,
            document_column=reading.document_column or DOCUMENT,
            formats=raw.formats,
            documents=raw.documents,
            positions=raw.positions,
            ids=raw.ids,
            cells=raw.cells,
            overlapping=bool(self._tracks.track_starts),
            trained=self._stored.reading,
            inputs=inputs,
            gold_reading=self._with_overlaps(reading),
            names=raw.recordings,
            rate=raw.rate,
            source_lines=raw.source_lines,
            plain_tags=self._scheme.plain_tags,
        )

    def _corpus_of(self, documents: Sequence[Document]) -> Corpus:
        return self._encode(self._units_of(documents))

    def _spans_of(
        self, documents: Sequence[Document], window: int | None, sequential: bool
    ) -> Iterator[Iterable[FoundBatch]]:
        """Read documents at once, and tag them as their spans are taken."""
        units = self._units_of(documents)
        corpus = self._encode(units)

        def tagged() -> Iterator[Iterable[FoundBatch]]:
            packed = self._run_packed(self._classifier, corpus, window)
            found = self._decoded(packed, corpus) if packed else self._found(corpus, window, sequential)
            with contextlib.closing(found) as groups:
                for document in self._tagged(units, range(units.documents), groups):
                    yield document.spans

        return tagged()

    def _units_of(self, documents: Sequence[Document]) -> RawCorpus:
        return self._positions.of(read_documents(documents, self._usual_reading))

    def _encode(self, raw: RawCorpus, *, labelled: bool = False) -> Corpus:
        encoder = self._stored.encoder
        if raw.only_format and raw.only_format.caseless:  # whatever format the model learned from
            encoder = caseless(encoder)
        corpus = encode(raw, encoder, self._tracks, labelled=labelled)
        self._warn_of_unknown(corpus, encoder.spec.unknown_warning)
        return corpus

    def _tagged(self, raw: RawCorpus, ids: Iterable[object], groups: Decoded) -> Iterator[Tagged]:
        """Share the groups' spans out among the documents of `raw`, which have these `ids`."""
        each_id = iter(ids)
        by_group = (documents_of(group, batches, raw, each_id, self.labels) for group, batches in groups)
        documents = itertools.chain.from_iterable(by_group)
        return self._positions.restored(documents, raw)

    def _found(
        self, corpus: Corpus, window: int | None, sequential: bool, journal: Journal | None = None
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
            yield from self._decoded(groups, corpus, journal)

    def _decoded(
        self, groups: Iterable[Group], corpus: Corpus, journal: Journal | None = None
    ) -> Generator[tuple[Group, Iterator[np.ndarray]], None, None]:
        for group in groups:
            with contextlib.closing(self._span_batches(group, corpus)) as batches:
                yield group, journal.recording(batches) if journal else batches

    def _span_batches(self, group: Group, corpus: Corpus) -> Generator[np.ndarray, None, None]:
        return self._decoder.span_batches(group, corpus)


def _count_groups(corpus: Corpus) -> int:
    return sum(1 for _ in groups_of(corpus))
