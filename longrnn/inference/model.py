"""A trained model, for documents of any length."""

import contextlib
import dataclasses
import logging
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from longrnn import allocator
from longrnn.config import Format, Kernel, Machine, Reading
from longrnn.data.alphabet import Alphabet
from longrnn.data.column import Column
from longrnn.data.corpus import Corpus, encode
from longrnn.data.packing import Shape
from longrnn.data.scaler import FAR, Scaler
from longrnn.data.spool import Spool
from longrnn.data.spooling import spool_inputs, spool_labelled
from longrnn.device import Budget, allocation_failures, on_cpu, used_bytes
from longrnn.document import Document, Span
from longrnn.errors import DoesNotFitError, LongRNNError, quote
from longrnn.files import checksum, seal
from longrnn.formats import output, tables
from longrnn.formats.annotations import type_and_strand
from longrnn.formats.parts import Outline, Tagged
from longrnn.formats.sources import Sources, list_files
from longrnn.inference import store
from longrnn.inference.decoder import Decoder
from longrnn.inference.engine import Engine, Group, groups_of
from longrnn.inference.journal import Journal, journal_for
from longrnn.inference.results import ROWS_AT_ONCE, documents_of
from longrnn.inference.schedule import SHORTEST_WINDOW
from longrnn.nn.network import Network, sizes_of
from longrnn.nn.sharding import Devices
from longrnn.sizes import MIB, counted, format_size
from longrnn.stitch.parallel import Repairs

Content = str | np.ndarray | Document

_COMPILER_BYTES, _STREAMING_BYTES = 120 * MIB, 48 * MIB

log = logging.getLogger(__name__)


class Model:
    """A trained tagger. `longrnn.train` and `longrnn.load` give one.

    Every method gives the result of one whole pass over each document, and keeps no state between calls. `window`, the
    positions of a lane on the device at once, changes memory and time but not the result.

    Long input is cut into windows that run side by side, and their seams are repaired until probabilities are right to
    1e-4. `sequential=True` takes plain sweeps, which are slower and exact.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        memory: str | int | None = None,
        kernel: Kernel = "auto",
        devices: int | None = None,
    ) -> None:
        allocator.share_one_heap()
        machine = Machine(memory=memory, kernel=kernel, devices=devices)
        self._memory, shared = machine.memory, Devices(machine.devices)
        self.path: Path = store.find(Path(path))
        """The model folder."""
        stored = store.load(self.path)
        self._encoder, self._scheme, self._stored_reading = stored.encoder, stored.scheme, stored.reading
        self.labels: list[str] = list(stored.scheme.labels)
        self.classes: list[str] = stored.scheme.classes
        """The names of the columns of `probabilities`."""
        self.features: list[str] | None = stored.encoder.names if isinstance(stored.encoder, Scaler) else None
        """The names of the input's columns, if the model reads numbers and not text."""
        network = Network(stored.architecture, sizes_of(stored.encoder, stored.scheme), kernel)
        self.kernel: str = network.kernel
        try:
            self._params = shared.place(store.to_params(stored.tensors, network.shapes))
        except ValueError as error:
            raise store.damaged(self.path, error) from None
        self._classifier, self._reader = Engine(network, shared, "log_probabilities"), Engine(network, shared, "states")
        self._decoder, self._identity = Decoder(stored.scheme), checksum(self.path / "model.json")
        allocator.release()

    def __repr__(self) -> str:
        return f"<longrnn.Model {str(self.path)!r}, labels {self.labels}>"

    def tag(self, text: Content, *, window: int | None = None, sequential: bool = False) -> list[Span]:
        """The spans of the most probable legal labelling, in order. A sentence comes after its tokens."""
        return list(self.iter_spans(text, window=window, sequential=sequential))

    def iter_spans(self, text: Content, *, window: int | None = None, sequential: bool = False) -> Iterator[Span]:
        """Like `tag`, for more spans than fit in memory."""
        spool = self._spool(text)
        for document in self._tagged(spool, self._encode(spool), window, sequential):
            yield from (Span(span.start, span.end, span.label, span.score) for span in document.found())

    def probabilities(self, text: Content, *, window: int | None = None, sequential: bool = False) -> np.ndarray:
        """float32 `[position, class]`."""
        rows = self._outputs(self._classifier, text, window, sequential).read()
        return np.exp(rows, out=rows)

    def hidden_states(self, text: Content, *, window: int | None = None, sequential: bool = False) -> np.ndarray:
        """float32 `[position, directions * hidden]`: the top layer at every position, forward half first."""
        return self._outputs(self._reader, text, window, sequential).read()

    def iter_hidden_states(
        self, text: Content, *, window: int | None = None, sequential: bool = False
    ) -> Iterator[np.ndarray]:
        """Like `hidden_states`, in consecutive blocks of rows, for more than fit in memory. They wait on disk."""
        return self._outputs(self._reader, text, window, sequential).chunks(size=ROWS_AT_ONCE)

    def tag_files(
        self,
        inputs: Iterable[str | os.PathLike[str]] | str | os.PathLike[str],
        out: str | os.PathLike[str] | None = None,
        *,
        to: str | None = None,
        format: Format = "auto",
        window: int | None = None,
        sequential: bool = False,
        **reading: Any,
    ) -> None:
        """Tag files and folders, on standard output or in `out`, which appears only when whole.

        If the job is killed, the same call skips the documents that it had finished.

        The format is `to`, or else follows the suffix of `out`, or else the input. `reading` takes the flags of
        `longrnn tag` that say how files are read, such as `encoding`.
        """
        inputs = [inputs] if isinstance(inputs, str | os.PathLike) else list(inputs)
        path = None if out in (None, "-") else Path(out or "")
        settings, machine = self._reading(format, reading), Machine(window=window)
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
            journal = None
            # Probabilities are too large to keep twice.
            if (
                path
                and not output.is_stream(path)
                and (to != "npy" or self.features)
                and len(list(groups_of(corpus))) > 1
            ):
                job = {"model": self._identity, "input": spool.identity(), "how": [to, sequential, machine.window]}
                journal = stack.enter_context(journal_for(path, seal(job)))
            output.write(path, to, self._tagged(spool, corpus, machine.window, sequential, journal), outline)

    def evaluate(
        self,
        data: Sources,
        *,
        format: Format = "auto",
        window: int | None = None,
        sequential: bool = False,
        **reading: Any,
    ) -> dict[str, Any]:
        """Score labelled files or documents. The result is what `longrnn eval --json` prints.

        `reading` takes the flags of `longrnn eval` that say how files are read, such as `encoding` and `overlaps`.
        """
        corpus = self._encode(spool_labelled(data, self._reading(format, reading), self._scheme.name), labelled=True)
        if lacking := sorted(set(corpus.labels) - set(self.labels)):
            log.warning(f"Labels that the model lacks, which count as misses: {quote(lacking)}.")
        return self._decoder.scores(self._run(self._classifier, corpus, window, sequential), corpus)

    def _reading(self, format: Format, given: dict[str, Any]) -> Reading:
        """As in training, unless `given` says otherwise."""
        if unknown := given.keys() - {spec.name for spec in dataclasses.fields(Reading)} - {"feature_columns"}:
            raise LongRNNError(f"There is no setting {quote(min(unknown))} for reading files.")
        types = [type_and_strand(label)[0] for label in self.labels] if self._scheme.name == "genes" else self.labels
        usual: dict[str, Any] = {"format": format, "gff_type": types, "feature_columns": self.features}
        return dataclasses.replace(self._stored_reading, **usual | {k: v for k, v in given.items() if v is not None})

    def _outline(self, spool: Spool, reading: Reading) -> Outline:
        return Outline(
            scheme=self._scheme.name,
            labels=self.labels,
            classes=self.classes,
            features=self.features,
            label_column=reading.label_column or tables.LABEL,
            document_column=reading.document_column or tables.DOCUMENT,
            formats=spool.formats,
            documents=spool.documents,
            positions=spool.positions,
            ids=spool.ids,
            cells=spool.cells,
        )

    def _spool(self, content: Content) -> Spool:
        return spool_inputs(content if isinstance(content, Document) else Document(content), self._reading("auto", {}))

    def _encode(self, spool: Spool, *, labelled: bool = False, words: bool = False) -> Corpus:
        encoder = self._encoder
        # Soft-masked DNA must not be unknown to a model that met only capitals, whatever format it learned from.
        if isinstance(encoder, Alphabet) and spool.formats == ["fasta"] and encoder.codes.max() < ord("a"):
            encoder = dataclasses.replace(encoder, fold="case")
        corpus = encode(spool, encoder, self._scheme, labelled=labelled, words=words)
        if corpus.unknown > corpus.positions / 100:
            what = (
                f"have a feature over {FAR} standard deviations from its mean in training. Check the units"
                if self.features
                else "are characters unknown to the model. Check the encoding"
            )
            log.warning(
                f"{corpus.unknown / corpus.positions:.1%} of the positions {what}, and that this is the kind of data "
                "it was trained on."
            )
        return corpus

    def _tagged(
        self, spool: Spool, corpus: Corpus, window: int | None, sequential: bool, journal: Journal | None = None
    ) -> Iterator[Tagged]:
        ids, done, documents = iter(spool.ids), 0, 0
        for spans, (starts, lengths) in zip(journal.finished() if journal else (), groups_of(corpus), strict=False):
            yield from documents_of(
                Group(int(starts[0]), lengths, Column(np.float32), None), spans, spool, ids, self.labels
            )
            done, documents = done + 1, documents + len(lengths)
        if done:
            log.info(f"Resuming after {counted(documents, 'document')} that an earlier run finished.")
        for group in self._run(self._classifier, corpus, window, sequential, done):
            spans = self._decoder.spans(group, corpus)
            if journal:
                journal.add(spans)
            yield from documents_of(group, spans, spool, ids, self.labels)

    def _outputs(self, engine: Engine, text: Content, window: int | None, sequential: bool) -> Column:
        (group,) = self._run(engine, self._encode(self._spool(text)), window, sequential)
        return group.outputs

    def _run(
        self, engine: Engine, corpus: Corpus, window: int | None, sequential: bool, skip: int = 0
    ) -> Iterator[Group]:
        window, budget = Machine(window=window).window, Budget.of(self._memory)
        taken = used_bytes() + on_cpu() * (_STREAMING_BYTES + (0 if engine.compiled else _COMPILER_BYTES))
        schedule = engine.schedule(corpus, budget.limit - taken, window, sequential=sequential)
        if (needed := taken + schedule.bytes) > budget.limit:
            smaller = window and taken + engine.estimate(Shape(1, SHORTEST_WINDOW)) < budget.limit
            advice = "Leave --window out." if smaller else f"Try --memory {needed // MIB + 32}MiB."
            raise DoesNotFitError(f"{budget.shortfall(needed)} {advice}")
        repairs = []
        with allocation_failures(f"the plan was {format_size(needed)}", "Try a smaller --memory."):
            groups = engine.run(self._params, corpus, schedule, skip)
            while group := _next_group(groups):
                repairs += [group.repairs] if group.repairs else []
                yield group
        _report(repairs, corpus.positions)


def _next_group(groups: Iterator[Group]) -> Group | None:
    with allocator.keeping(8 * MIB):  # enough for repairs, and for short documents
        return next(groups, None)


def _report(repairs: list[Repairs], positions: int) -> None:
    if repairs:
        rounds, redone = max(r.rounds for r in repairs), sum(r.positions for r in repairs) / positions
        note = f"Seams repaired in {rounds} rounds, which redid {redone:.0%} of the positions."
        gave_up = "This model remembers too far for repair, so plain sweeps took over. --sequential starts with them."
        log.info(note if all(r.settled for r in repairs) else gave_up)
