"""Models with an output at each position, which run in windows within the memory that they may take."""

import itertools
import logging
from abc import abstractmethod
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, TypeVar, cast

import numpy as np

from longrnn.config import Kernel, Machine, Reading
from longrnn.data.corpus import Corpus
from longrnn.data.packing import Shape
from longrnn.data.texts import as_document
from longrnn.document import Content, Document
from longrnn.errors import LongRNNError
from longrnn.files import lists, output
from longrnn.files.documents import Item
from longrnn.files.folders import list_files
from longrnn.files.in_memory import Data, as_files
from longrnn.files.result_tables import table_of
from longrnn.files.side_files import side_paths
from longrnn.files.sources import label_files
from longrnn.model import STREAMING_BYTES, LoadOptions, Model, listed, planned_for
from longrnn.nn.heads import Classes, Head
from longrnn.runtime.budget import with_retained
from longrnn.runtime.engine import Engine, Gives, Group
from longrnn.runtime.network import Network
from longrnn.runtime.schedule import SHORTEST_WINDOW
from longrnn.settings import Values
from longrnn.stitch.parallel import Repairs
from longrnn.storage import model_folder
from longrnn.system import allocator
from longrnn.system.column import Column
from longrnn.system.files import StrPath, scratch_folder
from longrnn.system.units import MIB, counted

if TYPE_CHECKING:
    import pyarrow

_UNPLANNED_BYTES = STREAMING_BYTES // 2
"""Work of this size whose programs have run before needs no look at the memory, which would take longer than it."""

_ROWS_AT_ONCE = 4096

Input = Content | Document
"""One document, as a caller may give it."""
T = TypeVar("T")
Results = Generator[T, None, None]
"""A result for each of some documents, in order."""

log = logging.getLogger(__name__)


class FileJob(NamedTuple):
    """What `tag_files` was asked for. The output has been checked against the inputs."""

    inputs: list[StrPath]
    reading: Reading
    out: Path | None
    """None is standard output."""
    to: str | None
    window: int | None
    sequential: bool


class WindowedModel(Model):
    """A model with an output at each position."""

    _scoring: ClassVar[tuple[str, ...]] = ("window", "sequential")
    _gives: ClassVar[Gives] = "outputs"
    _recomputes: ClassVar[bool] = False
    """Whether outputs that do not fit on the device are computed again, and take no scratch space."""

    def __init__(self, path: Path, stored: model_folder.Stored, options: LoadOptions) -> None:
        super().__init__(path, stored, options)
        self._classifier = Engine(self._network, self._devices, self._gives, recomputes=self._recomputes)
        self._reader = Engine(self._network, self._devices, "states")
        self._planned: set[tuple[Engine, Shape]] = set()
        """The packed shapes that have been found to fit."""

    def hidden_states(self, text: Input, *, window: int | None = None, sequential: bool = False) -> np.ndarray:
        """Give the top layer's states, as float32 `[position, directions * hidden]` with the forward half first."""
        return self._outputs(self._reader, text, window, sequential).read()

    def hidden_states_many(
        self, texts: Iterable[Input], *, window: int | None = None, sequential: bool = False
    ) -> Iterator[np.ndarray]:
        """Yield what `hidden_states` gives for each of any number of texts, as `tag_many` does."""
        lists.require_texts(texts, "hidden_states", self.features)
        return self._outputs_many(self._reader, texts, window, sequential)

    def iter_hidden_states(
        self, text: Input, *, window: int | None = None, sequential: bool = False
    ) -> Iterator[np.ndarray]:
        """Yield the hidden states in consecutive blocks of rows, for more than fit in memory. They wait on disk."""
        return self._outputs(self._reader, text, window, sequential).chunks(size=_ROWS_AT_ONCE)

    def warm_up(self) -> None:
        """Compile a fixed set of programs that serve input of every length, and run the host's part once."""
        features = self._stored.encoder.spec.feature_names
        sample = np.empty((0, len(features))) if features else ""
        for engine in (self._classifier, self._reader):
            budget, taken = self._room(compiled=False)
            with self._within(budget, taken):
                engine.warm_up(budget.room(taken))
            self._outputs(engine, sample, None, False)
        allocator.release()

    def _outputs(self, engine: Engine, content: Input, window: int | None, sequential: bool) -> Column:
        """Run one document, and give the engine's row for each position."""
        (outputs,) = self._outputs_of(engine, self._corpus_of([as_document(content)]), window, sequential)
        return outputs

    def _outputs_many(
        self, engine: Engine, texts: Iterable[Input], window: int | None, sequential: bool
    ) -> Results[np.ndarray]:
        """Run any number of documents, and give the engine's rows for each."""

        def start(documents: Sequence[Document]) -> Results[np.ndarray]:
            columns = self._outputs_of(engine, self._corpus_of(documents), window, sequential)
            return (column.read() for column in columns)

        return self._in_batches(engine, texts, start)

    def _network_of(self, options: LoadOptions) -> Network:
        stored = self._stored
        kernel = options.machine.kernel
        return self._network_class().of_stored(
            stored, kernel, options.network, self._head(stored, kernel), options.inference.dtype
        )

    def _network_class(self) -> type[Network]:
        return Network

    def _head(self, stored: model_folder.Stored, kernel: Kernel) -> Head:
        """What the network's scores mean."""
        return Classes()

    @abstractmethod
    def _corpus_of(self, documents: Sequence[Document]) -> Corpus:
        """Read and encode documents that are all texts, all lists of tokens, or all numbers."""

    def _outputs_of(self, engine: Engine, corpus: Corpus, window: int | None, sequential: bool) -> Iterator[Column]:
        """The engine's rows for each document."""
        groups = self._run_packed(engine, corpus, window) or self._run(engine, corpus, window, sequential)
        for group in groups:
            for start, stop in itertools.pairwise([0, *np.cumsum(group.lengths).tolist()]):
                yield group.outputs.between(start, stop)

    def _in_batches(
        self, engine: Engine, texts: Iterable[Input], start: Callable[[Sequence[Item]], Results[T]]
    ) -> Results[T]:
        """Give each text's result. `start(items)` reads some of one kind, and runs them as its results are taken."""
        packer = engine.packer
        # Texts are measured in characters, of which a word has several.
        size = packer.most_positions if self._stored.encoder.spec.unit == "word" else packer.most_positions // 3
        for batch in lists.batches(texts, packer.longest, size):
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
        with planned_for(needed):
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


class ClassModel(WindowedModel):
    """A model whose outputs are the probabilities of classes."""

    def probabilities(self, text: Input, *, window: int | None = None, sequential: bool = False) -> np.ndarray:
        """Give the probability of each class at each position, as float32 `[position, class]`.

        A language model's row is its forecast of that position, from those before. A classifier gives `[class]`.
        """
        rows = self._outputs(self._classifier, text, window, sequential).read()
        return np.exp(rows, out=rows)

    def probabilities_many(
        self, texts: Iterable[Input], *, window: int | None = None, sequential: bool = False
    ) -> Iterator[np.ndarray]:
        """Yield what `probabilities` gives for each of any number of texts, as `tag_many` does."""
        lists.require_texts(texts, "probabilities", self.features)
        return (np.exp(rows, out=rows) for rows in self._outputs_many(self._classifier, texts, window, sequential))


class FileModel(WindowedModel):
    """A model whose results for whole files `longrnn tag` writes."""

    def tag_files(
        self,
        inputs: Data,
        out: StrPath | None = None,
        *,
        to: str | None = None,
        window: int | None = None,
        sequential: bool = False,
        stream: bool = False,
        lookahead: int | None = None,
        **reading: object,
    ) -> None:
        """Tag files, folders, tables or dicts, on standard output or in `out`, which appears only when whole.

        The format is `to`, or else follows the suffix of `out`, or else the input. If the job is killed, the same
        call skips the documents that it had finished, unless `out` is a URL.

        With `stream`, one pipe or file is tagged as by `Model.stream`, and each span goes to standard output as a line
        of JSON as soon as it is final.
        """
        if stream and (out not in (None, "-") or window):
            flag, reason = ("--window", "has its own") if window else ("--out", "writes to standard output")
            raise LongRNNError(f"{flag} is given, and --stream {reason}. Drop one of them.")
        if lookahead is not None and not stream:
            raise LongRNNError("--lookahead is for --stream. Without that, every position sees its whole document.")
        settings = self._reading(reading)
        with as_files(inputs) as given, self._output(out) as path:
            sources = listed(cast(Iterable[StrPath], given))
            files = (file for source in sources for file in list_files(source))
            output.check_output(path, [*self.path.iterdir(), *files, *label_files(settings), *side_paths(settings)])
            job = FileJob(sources, settings, path, to, Machine(window=window).window, sequential)
            if stream:
                self._tag_live(job, lookahead)
            else:
                self._tag_files(job)

    def tag_table(self, inputs: Data, *, intervals: bool = False, **options: Any) -> "pyarrow.Table":
        """Give what `tag_files` would write as an Arrow table, which has `to_pandas()`. It needs `longrnn[parquet]`.

        It has a row for each text or classified document, and otherwise for each position. With `intervals`, it has a
        row for each event in recordings.
        """
        by_position = self._gives != "ends" and (self.features or self.task == "regress")
        to = "intervals" if intervals else "csv" if by_position else "jsonl"
        with scratch_folder() as folder:
            path = folder / ("results.jsonl" if to == "jsonl" else "results.csv")
            self.tag_files(inputs, path, to=to, **options)
            return table_of(path, self._stored.reading.label_column)

    def _reading(self, given: Values) -> Reading:
        """How files are read: as in training, unless `given` says otherwise."""
        return self._stored.reading.over({"feature_columns": self.features}).over(given)

    @abstractmethod
    def _tag_files(self, job: FileJob) -> None: ...

    def _tag_live(self, job: FileJob, lookahead: int | None) -> None:
        raise self._cannot("tag a stream")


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
