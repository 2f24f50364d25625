"""A trained model, as its users see it. Each task has a subclass with what its models can do."""

import contextlib
import functools
import logging
import os
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from flax import nnx

from longrnn import registry
from longrnn.config import Inference, Machine, unused_settings
from longrnn.data.corpus import Corpus
from longrnn.errors import DoesNotFitError, LongRNNError, quote
from longrnn.export import write_onnx
from longrnn.files.in_memory import Data, as_files
from longrnn.files.sources import Sources
from longrnn.hardware.platforms import Footprint
from longrnn.own_code import Metrics, Row, Scores, checked_metrics, with_arguments
from longrnn.runtime.behaviour import behaves_alike, behaviour_of
from longrnn.runtime.budget import Budget, allocation_failures, in_use, warn_if_unenforced
from longrnn.runtime.sharding import Devices
from longrnn.runtime.structure import Params
from longrnn.settings import Values, flag
from longrnn.storage import model_folder, remote_model, remote_output
from longrnn.storage.history import History, whole_rows
from longrnn.system import allocator
from longrnn.system.files import StrPath
from longrnn.system.forks import require_unforked
from longrnn.system.remote import Remote, locate
from longrnn.system.units import MIB, format_size
from longrnn.training.own_metrics import Pairs, with_metrics
from longrnn.wing import TaskEntry

_COMPILER_BYTES = 120 * MIB
STREAMING_BYTES = 48 * MIB
_VERBS = {
    **{word: word for word in ("tag", "generate", "translate", "classify", "adapt")},
    "spans": "tag",
    "stream": "tag a stream",
    "words": "split words",
    "predict": "predict numbers",
    "probabilities": "give probabilities by position",
    "hidden": "give states by position",
}
"""What a model cannot do if it lacks a method, by the first word of that method's name."""

log = logging.getLogger(__name__)


class LoadOptions(NamedTuple):
    """How a stored model is to be used."""

    machine: Machine = Machine()
    inference: Inference = Inference()
    network: Callable[..., nnx.Module] | None = None
    """The user's own, if the model was trained with one."""
    allow_changed_network: bool = False


class Scoring(NamedTuple):
    """How a model is scored. Each kind of model takes only some of these."""

    window: int | None = None
    sequential: bool = False
    beam: int | None = None
    tolerance: int | None = None


class _Origin(NamedTuple):
    """What a model is pickled as."""

    place: str
    """A URL, or an absolute path."""
    options: LoadOptions
    checksums: tuple[str | None, ...]
    """Of what the files held when it was loaded."""


class _WrongTaskError(LongRNNError, AttributeError):
    """A model was asked for what only those of another task can do."""


class Model(ABC):
    """A trained model of any task. `longrnn.train` and `longrnn.load` give one. It keeps no state between calls.

    A tagger or a language model gives the result of one whole pass over each document. `window`, the positions of a
    lane on the device at once, changes memory and time but not the result. Long input is cut into windows that run
    side by side, and their seams are repaired until probabilities are right to 1e-4. `sequential=True` takes plain
    sweeps, which are slower and exact.

    In its methods, `**reading` takes the settings that say how files are read, such as `encoding`.

    Threads may share a model. It pickles as its path or URL and the keywords that it was loaded with, so a pool that
    spawns its workers can take it. The copy loads the files on its first use, and refuses them if they have changed.
    """

    _scoring: ClassVar[tuple[str, ...]]
    """The fields of `Scoring` that it takes."""
    _source: Path | Remote
    _history: History
    _origin: _Origin
    scores: Scores
    """This model's validation scores, and the `step` that it is from. Without validation it is empty. A model folder by
    itself has only the headline scores, and not details such as `labels`."""

    def __init__(self, path: Path, stored: model_folder.Stored, options: LoadOptions) -> None:
        self.path = path
        """The model folder. For a URL it is a local copy, which lasts as long as this object."""
        self.task = stored.task
        """What the model has learned, as `--task` names it."""
        self.labels = list(stored.scheme.labels)
        """The labels that it gives, such as `PER`, where `classes` has `B-PER` and `I-PER`."""
        self.features = stored.encoder.spec.feature_names
        """The names of the input's columns, if the model reads numbers and not text."""
        self.classes = list(stored.scheme.classes)
        """The names of the columns of `probabilities`. In a vocabulary, None is unknown or a document's edge."""
        self._stored = stored
        self._memory = options.machine.memory
        self._devices = Devices(options.machine.devices)
        model_folder.require_network(path, stored, options.network)
        self._network = self._network_of(options._replace(network=with_arguments(options.network, stored.network_args)))
        self.kernel: str = self._network.kernel
        if options.inference.dtype == "int8" and not self._network.backend.in_integers:
            log.warning(
                "--dtype int8 needs an LSTM or a GRU, native on a CPU with vector integers, so this runs in float32."
            )
        warn_if_unenforced(self._memory)
        params = model_folder.params_of(path, stored, self._network.shapes)
        if not options.allow_changed_network:
            self._require_same_behaviour()
        self._placed = self._devices.place(params)

    def __repr__(self) -> str:
        return f"<longrnn.Model {str(self._source)!r}, {f'labels {self.labels}' if self.labels else self.task}>"

    def __getstate__(self) -> dict[str, _Origin]:
        return {"_origin": self._origin}

    def __getattr__(self, name: str) -> Any:
        """Load a pickled copy on its first use, and refuse the methods of other tasks' models with the reason.

        An error while the copy is unpickled would leave a pool waiting for ever.
        """
        if vars(self).keys() == {"_origin"} and not name.startswith("__"):
            original = _loaded_again(self._origin)
            vars(self).update(vars(original), _original=original)  # whose local copy of a URL must last
            return getattr(self, name)
        if verb := _VERBS.get(name.removeprefix("iter_").partition("_")[0]):
            raise self._cannot(verb)
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}", name=name, obj=self)

    @functools.cached_property
    def history(self) -> list[Row]:
        """The rows of the run's metrics.jsonl when this model was loaded. A model folder by itself has none."""
        return whole_rows(self._history.metrics)

    def evaluate(
        self,
        data: Data,
        *,
        window: int | None = None,
        sequential: bool = False,
        beam: int | None = None,
        tolerance: int | None = None,
        metrics: Metrics | None = None,
        **reading: object,
    ) -> Scores:
        """Score files or documents of the kind that the model was trained on, as `longrnn eval --json` does.

        `tolerance` is the positions by which an event's onset and offset may be off. `metrics` are as for `train`.
        """
        scoring = Scoring(window, sequential, beam, tolerance)
        for name, value in scoring._asdict().items():
            if value is not None and value is not False and name not in self._scoring:
                raise self._cannot(f"take {flag(name)}")
        if metrics and not self._task_entry.pairing:
            raise self._cannot("take metrics")
        with as_files(data) as sources:
            gold = self._read_gold(sources, reading)
        return scores_on(self, gold, checked_metrics(metrics), scoring)

    @abstractmethod
    def warm_up(self) -> None:
        """Compile a fixed set of programs now, so that no later call waits for the compiler, whatever its input.

        A `window` of your own still compiles, as does the first stream of each look-ahead when it is opened.
        """

    def export(self, out: StrPath) -> None:
        """Write a tagger as an ONNX file, with its encoding and decoding inside. It needs `longrnn[onnx]`."""
        write_onnx(self.path, out)

    @abstractmethod
    def _network_of(self, options: LoadOptions) -> Any:
        """Build the `Structure` that the stored model describes."""

    @abstractmethod
    def _read_gold(self, data: Sources, reading: Values) -> Any:
        """Read data to be scored, in the form in which its task reads training data."""

    @abstractmethod
    def _evaluate(self, gold: Any, scoring: Scoring, pairs: Pairs) -> Scores:
        """Score what `_read_gold` has given. If the task has a `pairing`, its outputs must pass `pairs`."""

    @property
    def _task_entry(self) -> TaskEntry:
        return registry.task_entry(self.task, self._stored.architecture.pooling)

    @property
    def _params(self) -> Params:
        """The weights on the devices, which a forked process must not touch."""
        require_unforked()
        return self._placed

    def _cannot(self, verb: str) -> LongRNNError:
        task = self._task_entry
        return _WrongTaskError(
            f"{self._source} is {task.noun} (--task {self.task}), which cannot {verb}. Use {task.command} or eval."
        )

    def _output(self, out: StrPath | None) -> contextlib.AbstractContextManager[Path | None]:
        place = None if out is None or out == "-" else locate(out)
        if isinstance(place, Remote) and isinstance(self._source, Remote):
            own = [(self._source / name).path for name in (model_folder.DESCRIPTION, model_folder.WEIGHTS)]
            if place.system.protocol == self._source.system.protocol and place.path in own:
                raise LongRNNError(f"The output, {place}, is also a file of the model. Name another.")
        return remote_output.writing(place)

    def _require_same_behaviour(self) -> None:
        stored = self._stored
        if stored.behaviour and not behaves_alike(stored.behaviour, behaviour_of(self._network, training=False)):
            raise LongRNNError(
                f"The model in {self.path} was trained with {quote(stored.network)}, and this network gives other "
                "results for the same weights. Give it as it was in training or, to take the weights all the same, "
                "pass --allow-changed-network."
            )

    def _room(self, compiled: bool) -> tuple[Budget, int]:
        """The budget, and how much of it is taken or must be left."""
        require_unforked()
        wanted = Footprint(self._devices.platform.reserve_bytes, STREAMING_BYTES + (0 if compiled else _COMPILER_BYTES))
        budget = Budget.of(self._memory)
        if self._devices.charged(in_use()) + self._devices.charged(wanted) + STREAMING_BYTES > budget.limit:
            allocator.release()  # or what malloc has kept of the last call could get this one refused
        return budget, self._devices.charged(in_use()) + self._devices.charged(wanted)

    def _within(
        self, budget: Budget, needed: int, advice: str | None = None
    ) -> contextlib.AbstractContextManager[None]:
        if needed > budget.limit:
            raise DoesNotFitError(f"{budget.shortfall(needed)} {advice or f'Try --memory {needed // MIB + 32}MiB.'}")
        return planned_for(needed)

    def _warn_of_unknown(self, corpus: Corpus, what: str) -> None:
        if corpus.unknown > corpus.positions / 100:
            share = corpus.unknown / corpus.positions
            log.warning(f"{share:.1%} of the positions {what}, and that this is the kind of data it was trained on.")


def load_model(path: StrPath, options: LoadOptions) -> Model:
    """Load the model of a run folder or a model folder, as its task's subclass."""
    require_unforked()
    place = locate(path)
    with contextlib.ExitStack() as resources:
        folder, source = resources.enter_context(remote_model.reading(place))
        history = History.read(place)
        checksums = model_folder.checksums(folder)
        stored = model_folder.load(folder)
        task = registry.task_entry(stored.task, stored.architecture.pooling)
        for name in unused_settings(stored.task, [Inference]):
            if (value := options.inference.values()[name]) is not None and value is not False:
                raise LongRNNError(f"{flag(name)} is {value}, but the model in {source} is {task.noun}. Drop it.")
        model: Model = registry.load(task.model)(folder, stored, options)
        model.scores = history.scores(stored.training)
        model._source = source
        model._history = history
        model._origin = _Origin(str(place.absolute() if isinstance(place, Path) else path), options, checksums)
        weakref.finalize(model, resources.pop_all().close)
    allocator.release()
    return model


def scores_on(model: Model, gold: object, metrics: Metrics, scoring: Scoring) -> Scores:
    """Score a model on data that has been read, as its task reads training data."""
    pairs = Pairs(model._task_entry, model._stored.scheme, metrics)
    return with_metrics(model._evaluate(gold, scoring, pairs), metrics, pairs.found)


def planned_for(needed: int) -> contextlib.AbstractContextManager[None]:
    """Report a failure to allocate, within work that was planned to take `needed` bytes."""
    return allocation_failures(f"the plan was {format_size(needed)}", "Try a smaller --memory.")


def listed(inputs: Iterable[StrPath] | StrPath) -> list[StrPath]:
    """Give one path or several as a list."""
    return [inputs] if isinstance(inputs, str | os.PathLike) else list(inputs)


@functools.lru_cache(maxsize=2)
def _loaded_again(origin: _Origin) -> Model:
    """A pool sends its function anew with every task, so a worker keeps what it has loaded."""
    model = load_model(origin.place, origin.options)
    if model._origin.checksums != origin.checksums:
        raise LongRNNError(
            f"The model in {model._source} has changed since this copy of it was loaded, perhaps by further training. "
            "Load it again, or keep a copy of the model folder for workers to use."
        )
    return model
