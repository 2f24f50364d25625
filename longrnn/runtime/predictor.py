"""A stored model on the device, and the memory that its work may take."""

import contextlib
import logging
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np

from longrnn.config import InferenceDtype, Kernel, Machine
from longrnn.data.corpus import Corpus
from longrnn.data.packing import Shape
from longrnn.errors import DoesNotFitError, LongRNNError
from longrnn.formats.sources import Sources
from longrnn.hardware.platforms import Footprint
from longrnn.nn.heads import Classes, Head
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

log = logging.getLogger(__name__)


class LoadOptions(NamedTuple):
    """How a stored model is to be used."""

    machine: Machine
    network: Callable[..., Any] | None
    """The user's own, if the model was trained with one."""
    genetic_code: int | None = None
    """For a gene finder, another than training's."""
    dtype: InferenceDtype = "float32"


class Predictor:
    """A stored model on the devices. Each task has a subclass, with what its models can do."""

    def __init__(self, path: Path, stored: model_folder.Stored, options: LoadOptions) -> None:
        machine = options.machine
        self.path = path
        self._stored = stored = self._with_code(stored, options.genetic_code) if options.genetic_code else stored
        self._memory = machine.memory
        self._devices = Devices(machine.devices)
        model_folder.require_network(path, stored, options.network)
        self.network = self._network_of(stored, options)
        warn_if_unenforced(machine.memory)
        self._params = self._devices.place(model_folder.params_of(path, stored, self.network.shapes))

    @property
    def classes(self) -> list[Any]:
        """The names of the columns of its outputs."""
        return list(self._stored.scheme.classes)

    def _with_code(self, stored: model_folder.Stored, genetic_code: int) -> model_folder.Stored:
        """Give the model as it is under another genetic code."""
        raise LongRNNError(f"--genetic-code is {genetic_code}, but the model in {self.path} finds no genes. Drop it.")

    def _network_of(self, stored: model_folder.Stored, options: LoadOptions) -> Any:
        """Build the `Structure` that the model describes."""
        raise NotImplementedError

    def evaluate(self, data: Sources, reading: dict[str, Any], window: int | None, sequential: bool) -> dict[str, Any]:
        """Score the model on data of the kind that it was trained on."""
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
        return allocation_failures(f"the plan was {format_size(needed)}", "Try a smaller --memory.")

    def _warn_of_unknown(self, corpus: Corpus, what: str) -> None:
        if corpus.unknown > corpus.positions / 100:
            share = corpus.unknown / corpus.positions
            log.warning(f"{share:.1%} of the positions {what}, and that this is the kind of data it was trained on.")


class WindowedPredictor(Predictor):
    """A model with an output at each position."""

    network_class: ClassVar[type[Network]] = Network

    def __init__(self, path: Path, stored: model_folder.Stored, options: LoadOptions) -> None:
        super().__init__(path, stored, options)
        self.classifier = Engine(self.network, self._devices, "outputs")
        self.reader = Engine(self.network, self._devices, "states")

    def outputs(self, engine: Engine, content: Any, window: int | None, sequential: bool) -> Column:
        """Run one document, and give the engine's row for each position."""
        (group,) = self._run(engine, self._corpus_of(content), window, sequential)
        return group.outputs

    def hidden_states(self, content: Any, window: int | None, sequential: bool) -> Column:
        """Give one document's states of the top layer, `[position, unit]`."""
        return self.outputs(self.reader, content, window, sequential)

    def _network_of(self, stored: model_folder.Stored, options: LoadOptions) -> Network:
        kernel = options.machine.kernel
        return self.network_class.of_stored(stored, kernel, options.network, self._head(stored, kernel), options.dtype)

    def _head(self, stored: model_folder.Stored, kernel: Kernel) -> Head:
        """What the network's scores mean."""
        return Classes()

    def _corpus_of(self, content: Any) -> Corpus:
        raise NotImplementedError

    def _run(
        self, engine: Engine, corpus: Corpus, window: int | None, sequential: bool, skip: int = 0
    ) -> Iterator[Group]:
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
