"""A trained model, for documents of any length."""

import logging
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np

from longrnn import allocator
from longrnn.config import Format, Kernel, Machine, Overlaps, Reading
from longrnn.data.column import Column
from longrnn.data.corpus import Corpus, encode
from longrnn.data.packing import Shape
from longrnn.data.spool import Spool, spool_inputs, spool_labelled
from longrnn.device import Budget, allocation_failures, on_cpu, used_bytes
from longrnn.document import Document, Span
from longrnn.errors import DoesNotFitError, quote
from longrnn.formats import jsonl
from longrnn.formats.output import check_output, open_output
from longrnn.formats.parts import Tagged
from longrnn.formats.sources import Sources, list_files
from longrnn.inference import store
from longrnn.inference.decoder import Decoder
from longrnn.inference.engine import Engine, Group
from longrnn.inference.schedule import SHORTEST_WINDOW
from longrnn.nn.network import Network
from longrnn.sizes import MIB, format_size
from longrnn.stitch.parallel import Repairs

_COMPILER_BYTES, _STREAMING_BYTES = 120 * MIB, 48 * MIB
_ROWS_AT_ONCE = 4096

log = logging.getLogger(__name__)


class Model:
    """A trained tagger. `longrnn.train` and `longrnn.load` give one.

    Every method gives the result of one whole pass over each document, and keeps no state between calls. `window`, the
    positions of a lane on the device at once, changes memory and time but not the result.

    Long input is cut into windows that run side by side, and their seams are repaired until probabilities are right to
    1e-4. `sequential=True` takes plain sweeps, which are slower and exact.
    """

    def __init__(
        self, path: str | os.PathLike[str], *, memory: str | int | None = None, kernel: Kernel = "auto"
    ) -> None:
        allocator.share_one_heap()
        self._memory = Machine(memory=memory, kernel=kernel).memory
        self.path: Path = store.find(Path(path))
        """The model folder."""
        stored = store.load(self.path)
        self._alphabet, self._scheme = stored.alphabet, stored.scheme
        self.labels: list[str] = list(stored.scheme.labels)
        self.classes: list[str] = stored.scheme.classes
        """The names of the columns of `probabilities`."""
        network = Network(stored.architecture, stored.alphabet.size, len(self.classes), kernel)
        self.kernel: str = network.kernel
        try:
            self._params = jax.device_put(store.to_params(stored.tensors, network.shapes))
        except ValueError as error:
            raise store.damaged(self.path, error) from None
        self._classifier, self._reader = Engine(network, "log_probabilities"), Engine(network, "states")
        self._decoder = Decoder(stored.scheme)
        allocator.release()

    def __repr__(self) -> str:
        return f"<longrnn.Model {str(self.path)!r}, labels {self.labels}>"

    def tag(self, text: str | Document, *, window: int | None = None, sequential: bool = False) -> list[Span]:
        """The spans of the most probable legal labelling, in order."""
        return list(self.iter_spans(text, window=window, sequential=sequential))

    def iter_spans(
        self, text: str | Document, *, window: int | None = None, sequential: bool = False
    ) -> Iterator[Span]:
        """Like `tag`, for more spans than fit in memory."""
        for document in self._tagged(_spool_text(text), window, sequential):
            for spans in document.spans:
                yield from (Span(*span) for span in spans)

    def probabilities(self, text: str | Document, *, window: int | None = None, sequential: bool = False) -> np.ndarray:
        """float32 `[position, class]`."""
        rows = self._outputs(self._classifier, text, window, sequential).read()
        return np.exp(rows, out=rows)

    def hidden_states(self, text: str | Document, *, window: int | None = None, sequential: bool = False) -> np.ndarray:
        """float32 `[position, directions * hidden]`: the top layer at every position, forward half first."""
        return self._outputs(self._reader, text, window, sequential).read()

    def iter_hidden_states(
        self, text: str | Document, *, window: int | None = None, sequential: bool = False
    ) -> Iterator[np.ndarray]:
        """Like `hidden_states`, in consecutive blocks of rows, for more than fit in memory. They wait on disk."""
        return self._outputs(self._reader, text, window, sequential).chunks(size=_ROWS_AT_ONCE)

    def tag_files(
        self,
        inputs: Iterable[str | os.PathLike[str]] | str | os.PathLike[str],
        out: str | os.PathLike[str] | None = None,
        *,
        to: str | None = None,
        format: Format = "auto",
        encoding: str | None = None,
        window: int | None = None,
        sequential: bool = False,
    ) -> None:
        """Tag files and folders into span JSON Lines, on standard output or in `out`, which appears only when whole."""
        inputs = [inputs] if isinstance(inputs, str | os.PathLike) else list(inputs)
        path = None if out in (None, "-") else Path(out or "")
        reading, machine = Reading(format, encoding), Machine(window=window)
        check_output(path, to, [*self.path.iterdir(), *(file for source in inputs for file in list_files(source))])
        spool = spool_inputs(inputs, reading)
        with open_output(path) as file:
            jsonl.write(self._tagged(spool, machine.window, sequential), file)

    def evaluate(
        self,
        data: Sources,
        *,
        format: Format = "auto",
        encoding: str | None = None,
        overlaps: Overlaps = "error",
        window: int | None = None,
        sequential: bool = False,
    ) -> dict[str, Any]:
        """Score labelled files or documents. The result is what `longrnn eval --json` prints."""
        corpus = encode(spool_labelled(data, Reading(format, encoding, overlaps)), self._alphabet, self._scheme)
        if lacking := sorted(set(corpus.labels) - set(self.labels)):
            log.warning(f"Labels that the model lacks, which count as misses: {quote(lacking)}.")
        return self._decoder.scores(self._run(self._classifier, corpus, window, sequential), corpus)

    def _tagged(self, spool: Spool, window: int | None, sequential: bool) -> Iterator[Tagged]:
        ids = spool.document_ids()
        for group in self._run(self._classifier, encode(spool, self._alphabet), window, sequential):
            spans, start = _Spans(self._decoder.spans(group), self.labels), group.start
            for length in group.lengths.tolist():
                yield Tagged(next(ids), spool.text(start, start + length), spans.take(start, start + length))
                start += length

    def _outputs(self, engine: Engine, text: str | Document, window: int | None, sequential: bool) -> Column:
        (group,) = self._run(engine, encode(_spool_text(text), self._alphabet), window, sequential)
        return group.outputs

    def _run(self, engine: Engine, corpus: Corpus, window: int | None, sequential: bool) -> Iterator[Group]:
        window, budget = Machine(window=window).window, Budget.of(self._memory)
        if corpus.unknown > corpus.positions / 100:
            log.warning(
                f"{corpus.unknown / corpus.positions:.1%} of the positions are characters unknown to the model. "
                "Check the encoding, and that this is the kind of data it was trained on."
            )
        taken = used_bytes() + on_cpu() * (_STREAMING_BYTES + (0 if engine.compiled else _COMPILER_BYTES))
        schedule = engine.schedule(corpus, budget.limit - taken, window, sequential=sequential)
        if (needed := taken + schedule.bytes) > budget.limit:
            smaller = window and taken + engine.estimate(Shape(1, SHORTEST_WINDOW)) < budget.limit
            advice = "Leave --window out." if smaller else f"Try --memory {needed // MIB + 32}MiB."
            raise DoesNotFitError(f"{budget.shortfall(needed)} {advice}")
        repairs = []
        with allocation_failures(f"the plan was {format_size(needed)}", "Try a smaller --memory."):
            groups = engine.run(self._params, corpus, schedule)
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


class _Spans:
    """Hands out a group's spans document by document, reading ahead, since most documents have only a few."""

    def __init__(self, spans: Column, labels: list[str]) -> None:
        self._rows = (row for rows in spans.chunks(size=_ROWS_AT_ONCE) for row in rows.tolist())
        self._next, self._labels = next(self._rows, None), labels

    def take(self, origin: int, stop: int) -> Iterator[list[tuple[int, int, str, float]]]:
        batch = []
        while self._next and self._next[0] < stop:
            start, end, label, score = self._next
            batch.append((start - origin, end - origin, self._labels[label], score))
            self._next = next(self._rows, None)
            if len(batch) == _ROWS_AT_ONCE:
                yield batch
                batch = []
        yield batch


def _spool_text(text: str | Document) -> Spool:
    return spool_inputs(text if isinstance(text, Document) else Document(text), Reading())
