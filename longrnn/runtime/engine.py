"""Run a network over a corpus within a memory budget, with the result of one whole pass over each document."""

import dataclasses
import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from longrnn.data.corpus import Corpus
from longrnn.data.packing import Shape, spread
from longrnn.data.strip import Strip
from longrnn.data.windows import Batch, Window
from longrnn.hardware.platforms import Footprint
from longrnn.nn.heads import likelihoods
from longrnn.runtime.budget import program_bytes
from longrnn.runtime.marginals import SHORT_INPUT, marginals_of
from longrnn.runtime.network import Network, Params
from longrnn.runtime.packed import Packer, Packing
from longrnn.runtime.schedule import SHORTEST_WINDOW, Loads, Scheduler
from longrnn.runtime.sharding import Devices
from longrnn.stitch.parallel import Cuts, Parallel, Repairs
from longrnn.stitch.seam import Seam
from longrnn.stitch.sweeps import Sweeps, one_ahead
from longrnn.system.ahead import stop_if_abandoned
from longrnn.system.column import Column, DerivedColumn
from longrnn.system.files import require_scratch
from longrnn.system.stages import stage

_GROUP_DOCUMENTS = 1 << 15
_GROUP_POSITIONS = 1 << 21
_WARMED_LENGTHS = (1 << 13, 1 << 16, 1 << 21)
"""The steps of the documents whose cuts an engine that is warmed up keeps to."""

Gives = Literal["outputs", "states", "likelihoods"]
"""For `likelihoods`, the last column of the inputs holds the targets."""


class Schedule(NamedTuple):
    """The shapes in which a corpus runs."""

    sweeps: Shape
    cuts: Cuts | None
    """With these, windows run in parallel, and sweeps are only the fall-back."""
    bytes: int
    """What running them takes beyond the weights."""


class Group(NamedTuple):
    """Consecutive documents, from position `start` of the corpus, and a row of outputs for each of their positions."""

    start: int
    lengths: np.ndarray
    outputs: Column
    repairs: Repairs | None
    scores: Column | None = None
    """Of a CRF, whose outputs are the log marginals of these."""


class _WarmShapes(NamedTuple):
    """All that an engine has for long documents once it is warmed up, the smallest first."""

    sweeps: list[Shape]
    cuts: list[Cuts]


class Engine:
    """Runs a network over corpora. It holds compiled programs, so make it once."""

    def __init__(self, network: Network, devices: Devices, gives: Gives) -> None:
        self._network = network
        self._devices = devices
        self._gives = gives
        self._stride = network.stride
        self.width = {"outputs": network.sizes.classes, "states": network.hidden_width, "likelihoods": 2}[gives]
        self.marginals = marginals_of(network, devices) if gives == "outputs" else None
        time = network.costs.time_model(devices.count, training=False)
        self._scheduler = Scheduler(time, network.costs.efficient_lanes, devices.count)
        window_fn = functools.partial(_window_fn, network, gives)
        self._sweeps, self._parallel = network.shared(
            ("inference", gives, devices),
            lambda: (
                Sweeps(devices.by_lane(window_fn), devices.jit),
                Parallel(devices.by_lane(window_fn, blocks=True), network.seam_shapes, devices.jit),
            ),
        )
        self._verified_bytes = functools.cache(self._program_bytes)
        self._warm: _WarmShapes | None = None

    @property
    def compiled(self) -> bool:
        return self._verified_bytes.cache_info().currsize > 0

    @functools.cached_property
    def packer(self) -> Packer:
        """What lays out short documents for `run_packed`."""
        return Packer(self._network, self._devices, self._sweeps, self.width, self.estimate)

    def estimate(self, shape: Shape) -> int:
        return self._devices.charged(self._footprint(shape))

    def schedule(self, corpus: Corpus, room: int, window: int | None, *, sequential: bool = False) -> Schedule:
        """The fastest shapes that take at most `room` bytes, by XLA's analysis; or the smallest, if none does."""
        steps = (self._stride.steps(lengths) for _, lengths in groups_of(corpus))
        loads = Loads(*np.array([(n.sum(), n.max()) for n in steps]).reshape(-1, 2).T)
        window = window and int(self._stride.steps(window))
        # One group is decoded while the next is computed.
        neighbours = np.r_[loads.positions, 0] + np.r_[0, loads.positions]
        copies = 2 if self.marginals else 1
        require_scratch(4 * copies * self._stride.length * self.width * int(neighbours.max()))
        if self._warm and not window:
            schedule = self._warm_schedule(self._warm, loads, room, sequential)
        else:
            schedule = self._fastest_schedule(loads, room, window, sequential)
        return schedule._replace(bytes=max(schedule.bytes, self._marginals_bytes))

    def warm_up(self, room: int) -> None:
        """Compile the packer's shapes and a few for long documents that fit in `room`, and then keep to those."""
        shapes = [shape for shape in self.packer.shapes if self.estimate(shape) <= room]
        shapes = [shape for shape in shapes if self._verified_bytes(shape, False) <= room]
        longest = {shape.lanes: shape for shape in shapes}
        sweeps = list(longest.values()) or [Shape(self._devices.count, SHORTEST_WINDOW)]
        for shape in sweeps:
            self._verified_bytes(shape, True)
        cuts = {self._fitting_cuts(Loads(np.array([steps]), np.array([steps])), room) for steps in _WARMED_LENGTHS}
        if self.marginals:
            self.marginals.warm_up()
        self._warm = _WarmShapes(sweeps, sorted(filter(None, cuts), key=lambda each: math.prod(each.first)))

    def packed_bytes(self, packing: Packing, room: float = math.inf) -> int | None:
        """Compile a packing's shapes, and give what running them takes; or None if that is more than `room`."""
        shapes = {shape for shape, _ in packing.windows}
        beside = self._devices.charged(Footprint(host=packing.host_bytes))
        if beside + max(map(self.estimate, shapes), default=0) > room:
            return None
        programs = [self._verified_bytes(shape, False) for shape in shapes]
        needed = beside + max([*programs, self._marginals_bytes if packing.lengths.sum() > SHORT_INPUT else 0])
        return needed if needed <= room else None

    def run_packed(self, params: Params, corpus: Corpus, packing: Packing) -> Group:
        """Run the whole of a corpus of short documents, in memory."""
        corpus = dataclasses.replace(corpus, targets=None) if corpus.targets is not None else corpus
        outputs = DerivedColumn.of(self.packer.run(params, corpus, packing))
        return self._group(corpus, 0, packing.lengths, outputs, None)

    def run(self, params: Params, corpus: Corpus, schedule: Schedule, skip: int = 0) -> Iterator[Group]:
        """The groups after the first `skip`."""
        stride = self._stride
        corpus = dataclasses.replace(corpus, targets=None)
        in_steps = stride.view(corpus, stride.step_offsets(corpus.offsets)) if stride.width > 1 else corpus
        steps_before = 0
        for number, (starts, lengths) in enumerate(groups_of(corpus)):
            steps = stride.steps(lengths)
            edges = steps_before + np.r_[0, np.cumsum(steps)]
            steps_before = int(edges[-1])
            if number < skip:
                continue
            start = int(starts[0])
            outputs, repairs = self._run_group(params, in_steps, edges, schedule)
            yield self._group(corpus, start, lengths, stride.unpadded(outputs, lengths), repairs)

    def _group(
        self, corpus: Corpus, start: int, lengths: np.ndarray, outputs: Column, repairs: Repairs | None
    ) -> Group:
        if self.marginals:
            return Group(start, lengths, self.marginals(outputs, corpus, start), repairs, outputs)
        return Group(start, lengths, outputs, repairs)

    @property
    def _marginals_bytes(self) -> int:
        return self._devices.charged(self.marginals.footprint) if self.marginals else 0

    def _fastest_schedule(self, loads: Loads, room: int, window: int | None, sequential: bool) -> Schedule:
        limit = room if window else min(room, self._devices.platform.useful_inference_bytes)
        while True:
            fits = self._fitting(limit)
            sweeps = self._scheduler.sweeps(loads, fits, window)
            cuts = None if sequential else self._cuts(loads, fits, window, sweeps)
            several = bool(loads.positions.max(initial=0) > sweeps.window)
            needed = max(self._verified_bytes(sweeps, several), self._verified_bytes(cuts) if cuts else 0)
            if needed <= room or not fits(sweeps):
                return Schedule(sweeps, cuts, needed)
            limit = int(max(map(self.estimate, (sweeps, *(cuts or ())))) * min(0.8, room / needed))

    def _fitting_cuts(self, loads: Loads, room: int) -> Cuts | None:
        """Compile the fastest cuts that take at most `room` bytes, if any do, and none of the sweeps."""
        limit = min(room, self._devices.platform.useful_inference_bytes)
        while True:
            fits = self._fitting(limit)
            cuts = self._cuts(loads, fits, None, self._scheduler.sweeps(loads, fits, None))
            if cuts is None or (needed := self._verified_bytes(cuts)) <= room:
                return cuts
            limit = int(self.estimate(cuts.first) * min(0.8, room / needed))

    def _warm_schedule(self, warm: _WarmShapes, loads: Loads, room: int, sequential: bool) -> Schedule:
        """The best of the shapes that are compiled. Cuts are no larger than the work, or padding would outweigh it."""
        fitting = [shape for shape in warm.sweeps if self._verified_bytes(shape, True) <= room] or warm.sweeps[:1]
        sweeps = min(fitting, key=functools.partial(self._scheduler.sweeps_cost, loads))
        needed = self._verified_bytes(sweeps, True)
        positions = loads.positions.max(initial=0)
        cuts = [each for each in warm.cuts if math.prod(each.first) <= positions and self._verified_bytes(each) <= room]
        if sequential or not cuts:
            return Schedule(sweeps, None, needed)
        return Schedule(sweeps, cuts[-1], max(needed, self._verified_bytes(cuts[-1])))

    def _cuts(self, loads: Loads, fits: Callable[[Shape], bool], window: int | None, sweeps: Shape) -> Cuts | None:
        return self._scheduler.cuts(loads, fits, window, sweeps) if self._network.runs_in_blocks else None

    def _fitting(self, limit: int) -> Callable[[Shape], bool]:
        """The test of whether a shape's estimate is within `limit`, and within what the host has to spare."""
        host_room = self._devices.platform.spare_host_bytes() / 2

        def fits(shape: Shape) -> bool:
            footprint = self._footprint(shape)
            return self._devices.charged(footprint) <= limit and footprint.host <= host_room

        return fits

    def _run_group(
        self, params: Params, corpus: Corpus, edges: np.ndarray, schedule: Schedule
    ) -> tuple[Column, Repairs | None]:
        """A row of outputs for each step of the documents that meet at `edges`."""
        lengths = np.diff(edges)
        outputs = Column(np.float32, (self._stride.length * self.width,))
        repairs = None
        advanced = functools.partial(_advanced, corpus, int(edges[0]), int(lengths.sum()))
        if schedule.cuts and lengths.any():
            loads = Loads(lengths.sum(keepdims=True), lengths.max(keepdims=True))
            most_calls = self._scheduler.most_calls(loads, schedule.cuts, schedule.sweeps)
            repairs = self._parallel(params, Strip(corpus.inputs, edges), outputs, schedule.cuts, most_calls, advanced)
        if lengths.any() and not (repairs and repairs.settled):
            for share_done in self._sweep(params, corpus, edges[:-1], lengths, schedule.sweeps, outputs):
                advanced(share_done)
        return outputs, repairs

    def lower(self, shapes: Shape | Cuts, several: bool = True) -> list[Any]:
        """The programs that these shapes take, lowered and not run. Sweeps take fewer for one window than `several`."""
        network = self._network
        window_shapes = functools.partial(network.window_shapes, training=False, more=self._gives == "likelihoods")
        if isinstance(shapes, Cuts):
            return list(self._parallel.lower(network.shapes, window_shapes, shapes))
        seam = network.seam_shapes(shapes.lanes)
        return self._sweeps.lower(network.shapes, seam, window_shapes(shapes), several=several)

    def _sweep(
        self, params: Params, corpus: Corpus, starts: np.ndarray, lengths: np.ndarray, shape: Shape, outputs: Column
    ) -> Iterator[float]:
        """Yields the share of the outputs that is written."""
        yield 0
        layout = spread(starts[lengths > 0], lengths[lengths > 0], shape.lanes, multiple=shape.window)
        windows = Batch.of(corpus, layout).windows(shape.window)
        results = self._sweeps(params, self._network.blank_seam(shape.lanes), _Stoppable(windows))
        for index, result in enumerate(one_ahead(results)):
            outputs.put((windows.part(index).positions() - starts[0]).clip(-1), result)
            yield (index + 1) / len(windows)

    def _footprint(self, shape: Shape) -> Footprint:
        costs = self._network.costs
        on_host = costs.host_bytes(shape, self._stride.length * self.width)
        return Footprint(costs.inference_bytes(shape.shared(self._devices.count)), on_host)

    def _program_bytes(self, shapes: Shape | Cuts, several: bool = True) -> int:
        estimate = self._footprint(shapes.first if isinstance(shapes, Cuts) else shapes)
        verified = program_bytes(self.lower(shapes, several), estimate.device)
        return self._devices.charged(estimate._replace(device=verified))


def _window_fn(
    network: Network, gives: Gives, params: Params, seam: Seam, window: Window, block: int | None = None
) -> tuple[Any, Seam]:
    targets = window.inputs[..., -1]
    if gives == "likelihoods":
        window = window._replace(inputs=window.inputs[..., :-1])
    scores, hidden_states, leaving = network.run(params, seam, window, block=block)
    if gives == "states":
        return network.rows_of_steps(hidden_states, len(window.inputs)), leaving
    outputs = network.outputs(scores)
    if gives == "likelihoods":
        return likelihoods(outputs, targets), leaving
    return network.rows_of_steps(outputs, len(window.inputs)), leaving


class _Stoppable(Sequence[Window]):
    """Windows whose reading ends abandoned work, since the sweeps that only settle seams report no progress."""

    def __init__(self, windows: Sequence[Window]) -> None:
        self._windows = windows

    def __len__(self) -> int:
        return len(self._windows)

    def __getitem__(self, index: int) -> Window:  # type: ignore[override]
        stop_if_abandoned()
        return self._windows[index]


def _advanced(corpus: Corpus, start: int, length: int, share_of_group: float) -> None:
    stop_if_abandoned()
    stage("running the model", (start + share_of_group * length) / corpus.positions)


def groups_of(corpus: Corpus) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Documents that run together, and whose outputs are on disk together."""
    for starts, lengths in corpus.extents(_GROUP_DOCUMENTS):
        cuts = np.flatnonzero(np.diff((starts - starts[0]) // _GROUP_POSITIONS)) + 1
        yield from zip(np.split(starts, cuts), np.split(lengths, cuts), strict=True)
