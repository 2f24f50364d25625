"""A stored model on the device, and the memory that its work may take."""

import contextlib
import itertools
import logging
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, TypeVar

import numpy as np

from longrnn.config import Inference, Kernel, Machine
from longrnn.data.corpus import Corpus
from longrnn.data.packing import Shape
from longrnn.data.texts import as_document
from longrnn.document import Document
from longrnn.errors import DoesNotFitError, LongRNNError, quote
from longrnn.files import lists
from longrnn.files.documents import Item
from longrnn.files.sources import Sources
from longrnn.hardware.platforms import Footprint
from longrnn.nn.heads import Classes, Head
from longrnn.runtime.behaviour import behaves_alike, behaviour_of
from longrnn.runtime.budget import Budget, allocation_failures, in_use, warn_if_unenforced, with_retained
from longrnn.runtime.engine import Engine, Group
from longrnn.runtime.network import Network
from longrnn.runtime.schedule import SHORTEST_WINDOW
from longrnn.runtime.sharding import Devices
from longrnn.stitch.parallel import Repairs
from longrnn.storage import model_folder
from longrnn.system import allocator
from longrnn.system.column import Column
from longrnn.system.files import StrPath
from longrnn.system.units import MIB, counted, format_size

_COMPILER_BYTES = 120 * MIB
_STREAMING_BYTES = 48 * MIB
_UNPLANNED_BYTES = _STREAMING_BYTES // 2
"""Work of this size whose programs have run before needs no look at the memory, which would take longer than it."""

BEAM = 4
"""The hypotheses that a search keeps by default."""

T = TypeVar("T")
Results = Generator[T, None, None]
"""A result for each of some documents, in order."""

log = logging.getLogger(__name__)


class LoadOptions(NamedTuple):
    """How a stored model is to be used."""

    machine: Machine
    network: Callable[..., Any] | None
    """The user's own, if the model was trained with one."""
    inference: Inference = Inference()
    allow_changed_network: bool = False


class Predictor:
    """A stored model on the devices. Each task has a subclass, with what its models can do."""

    def __init__(self, path: Path, stored: model_folder.Stored, options: LoadOptions) -> None:
        machine = options.machine
        self.path = path
        self._stored = stored
        self._memory = machine.memory
        self._devices = Devices(machine.devices)
        model_folder.require_network(path, stored, options.network)
        self.network = self._network_of(stored, options)
        if options.inference.dtype == "int8" and not self.network.backend.in_integers:
            log.warning("--dtype int8 needs the native kernel on a CPU with vector integers, so this runs in float32.")
        warn_if_unenforced(machine.memory)
        params = model_folder.params_of(path, stored, self.network.shapes)
        if not options.allow_changed_network:
            self._require_same_behaviour()
        self._params = self._devices.place(params)

    @property
    def classes(self) -> list[Any]:
        """The names of the columns of its outputs."""
        return list(self._stored.scheme.classes)

    def _require_same_behaviour(self) -> None:
        stored = self._stored
        if stored.behaviour and not behaves_alike(stored.behaviour, behaviour_of(self.network, training=False)):
            raise LongRNNError(
                f"The model in {self.path} was trained with {quote(stored.network)}, and this network gives other "
                "results for the same weights. Give it as it was in training or, to take the weights all the same, "
                "pass --allow-changed-network."
            )

    def _network_of(self, stored: model_folder.Stored, options: LoadOptions) -> Any:
        """Build the `Structure` that the model describes."""
        raise NotImplementedError

    def evaluate(self, data: Sources, reading: dict[str, Any], window: int | None, sequential: bool) -> dict[str, Any]:
        """Score the model on data of the kind that it was trained on."""
        raise NotImplementedError

    def warm_up(self) -> None:
        """Compile a fixed set of programs that serve input of every length."""
        raise NotImplementedError

    def _room(self, compiled: bool) -> tuple[Budget, int]:
        """The budget, and how much of it is taken or must be left."""
        wanted = Footprint(
            self._devices.platform.reserve_bytes, _STREAMING_BYTES + (0 if compiled else _COMPILER_BYTES)
        )
        budget = Budget.of(self._memory)
        if self._devices.charged(in_use()) + self._devices.charged(wanted) + _STREAMING_BYTES > budget.limit:
            allocator.release()  # or what malloc has kept of the last call could get this one refused
        return budget, self._devices.charged(in_use()) + self._devices.charged(wanted)

    def _within(
        self, budget: Budget, needed: int, advice: str | None = None
    ) -> contextlib.AbstractContextManager[None]:
        if needed > budget.limit:
            raise DoesNotFitError(f"{budget.shortfall(needed)} {advice or f'Try --memory {needed // MIB + 32}MiB.'}")
        return _planned_for(needed)

    def _warn_of_unknown(self, corpus: Corpus, what: str) -> None:
        if corpus.unknown > corpus.positions / 100:
            share = corpus.unknown / corpus.positions
            log.warning(f"{share:.1%} of the positions {what}, and that this is the kind of data it was trained on.")


class WindowedPredictor(Predictor):
    """A model with an output at each position."""

    network_class: ClassVar[type[Network]] = Network
    recomputes: ClassVar[bool] = False
    """Whether outputs that do not fit on the device are computed again, and take no scratch space."""

    def __init__(self, path: Path, stored: model_folder.Stored, options: LoadOptions) -> None:
        super().__init__(path, stored, options)
        self.classifier = Engine(self.network, self._devices, "outputs", recomputes=self.recomputes)
        self.reader = Engine(self.network, self._devices, "states")
        self._planned: set[tuple[Engine, Shape]] = set()
        """The packed shapes that have been found to fit."""

    def outputs(self, engine: Engine, content: Any, window: int | None, sequential: bool) -> Column:
        """Run one document, and give the engine's row for each position."""
        (outputs,) = self._outputs_of(engine, self._corpus_of([as_document(content)]), window, sequential)
        return outputs

    def outputs_many(
        self, engine: Engine, texts: Iterable[Any], window: int | None, sequential: bool
    ) -> Results[np.ndarray]:
        """Run any number of documents, and give the engine's rows for each."""

        def start(documents: Sequence[Document]) -> Results[np.ndarray]:
            columns = self._outputs_of(engine, self._corpus_of(documents), window, sequential)
            return (column.read() for column in columns)

        return self._in_batches(engine, texts, start)

    def hidden_states(self, content: Any, window: int | None, sequential: bool) -> Column:
        """Give one document's states of the top layer, `[position, unit]`."""
        return self.outputs(self.reader, content, window, sequential)

    def warm_up(self) -> None:
        """Compile a fixed set of programs that serve input of every length, and run the host's part once."""
        features = self._stored.encoder.feature_names
        sample = np.empty((0, len(features))) if features else ""
        for engine in (self.classifier, self.reader):
            budget, taken = self._room(compiled=False)
            with self._within(budget, taken):
                engine.warm_up(budget.room(taken))
            self.outputs(engine, sample, None, False)
        allocator.release()

    def _network_of(self, stored: model_folder.Stored, options: LoadOptions) -> Network:
        kernel = options.machine.kernel
        return self.network_class.of_stored(
            stored, kernel, options.network, self._head(stored, kernel), options.inference.dtype
        )

    def _head(self, stored: model_folder.Stored, kernel: Kernel) -> Head:
        """What the network's scores mean."""
        return Classes()

    def _corpus_of(self, documents: Sequence[Document]) -> Corpus:
        """Read and encode documents that are all texts, all lists of tokens, or all numbers."""
        raise NotImplementedError

    def _outputs_of(self, engine: Engine, corpus: Corpus, window: int | None, sequential: bool) -> Iterator[Column]:
        """The engine's rows for each document."""
        groups = self._run_packed(engine, corpus, window) or self._run(engine, corpus, window, sequential)
        for group in groups:
            for start, stop in itertools.pairwise([0, *np.cumsum(group.lengths).tolist()]):
                yield group.outputs.between(start, stop)

    def _in_batches(
        self, engine: Engine, texts: Iterable[Any], start: Callable[[Sequence[Item]], Results[T]]
    ) -> Results[T]:
        """Give each text's result. `start(items)` reads some of one kind, and runs them as its results are taken."""
        packer = engine.packer
        for batch in lists.batches(texts, packer.longest, packer.most_positions // 3):
            yield from _results_of(batch, start)

    def _run_packed(self, engine: Engine, corpus: Corpus, window: int | None) -> list[Group] | None:
        """Run a few short documents in memory. Gives None for others, and if they do not fit."""
        packing = engine.packer.packing(corpus) if window is None else None
        if packing is None:
            return None
        shapes = {(engine, shape) for shape, _ in packing.windows}
        is_compiled = shapes <= self._planned
        needed = engine.packed_bytes(packing, _UNPLANNED_BYTES) if is_compiled else None
        if needed is None:
            budget, taken = self._room(is_compiled or engine.compiled)
            needed = engine.packed_bytes(packing, budget.room(taken))
        if needed is None:
            return None
        self._planned |= shapes
        with _planned_for(needed):
            return [engine.run_packed(self._params, corpus, packing)]

    def _run(
        self, engine: Engine, corpus: Corpus, window: int | None, sequential: bool, skip: int = 0
    ) -> Iterator[Group]:
        if window is not None:
            window = Machine(window=window).window
        budget, taken = self._room(engine.compiled)
        schedule = engine.schedule(corpus, budget.room(taken), window, sequential=sequential)
        smaller = window and engine.estimate(Shape(1, SHORTEST_WINDOW)) < budget.room(taken)
        repairs = []
        with self._within(budget, taken + with_retained(schedule.bytes), "Leave --window out." if smaller else None):
            groups = engine.run(self._params, corpus, schedule, skip)
            while group := _next_group(groups):
                repairs += [group.repairs] if group.repairs else []
                yield group
        _report(repairs, corpus.positions)


class ClassPredictor(WindowedPredictor):
    """A model whose outputs are the probabilities of classes."""

    def probabilities(self, content: Any, window: int | None, sequential: bool) -> np.ndarray:
        """Give one document's probabilities, `[position, class]`."""
        rows = self.outputs(self.classifier, content, window, sequential).read()
        return np.exp(rows, out=rows)

    def probabilities_many(self, texts: Iterable[Any], window: int | None, sequential: bool) -> Results[np.ndarray]:
        """Give each document's probabilities."""
        return (np.exp(rows, out=rows) for rows in self.outputs_many(self.classifier, texts, window, sequential))


class FilePredictor(WindowedPredictor):
    """A model whose results for whole files `longrnn tag` writes."""

    def tag_files(
        self,
        inputs: list[StrPath],
        path: Path | None,
        to: str | None,
        reading: dict[str, Any],
        window: int | None,
        sequential: bool,
    ) -> None:
        """Write the results for files to `path`, or to standard output, in the format `to`."""
        raise NotImplementedError


def _results_of(batch: list[tuple[lists.Kind, Item]], start: Callable[[Sequence[Item]], Results[T]]) -> Results[T]:
    """Run a batch's items of each kind together, and give their results in the batch's order."""
    by_kind: dict[lists.Kind, list[Item]] = {}
    for kind, item in batch:
        by_kind.setdefault(kind, []).append(item)
    try:
        results = {kind: start(items) for kind, items in by_kind.items()}
    except LongRNNError:
        results = {}
    if not results:  # one by one, so that the error names its item, and all before that get their results
        yield from (result for _, item in batch for result in start([item]))
        return
    try:
        yield from (next(results[kind]) for kind, _ in batch)
    finally:
        for each in results.values():
            each.close()


def _planned_for(needed: int) -> contextlib.AbstractContextManager[None]:
    return allocation_failures(f"the plan was {format_size(needed)}", "Try a smaller --memory.")


def _next_group(groups: Iterator[Group]) -> Group | None:
    with allocator.keeping(8 * MIB):  # enough for repairs, and for short documents
        return next(groups, None)


def _report(repairs: list[Repairs], positions: int) -> None:
    if repairs:
        rounds = max(r.rounds for r in repairs)
        redone = sum(r.positions for r in repairs) / positions
        note = f"Seams repaired in {counted(rounds, 'round')}, which redid {redone:.0%} of the positions."
        gave_up = "This model remembers too far for repair, so plain sweeps took over. --sequential starts with them."
        log.info(note if all(r.settled for r in repairs) else gave_up)


class Translating(Predictor):
    """A model that gives a whole target for each source."""

    def translate(self, data: Sources, beam: int, reading: dict[str, Any]) -> Iterator[str]:
        """Translate each source."""
        raise NotImplementedError

    def translate_files(self, inputs: list[StrPath], out: Path | None, beam: int, reading: dict[str, Any]) -> None:
        """Translate each line of some files."""
        raise NotImplementedError

    def evaluate_with_beam(self, data: Sources, reading: dict[str, Any], beam: int) -> dict[str, Any]:
        """Score the translations that a search with this beam finds."""
        raise NotImplementedError
