"""Run a network over a corpus within a memory budget, with the result of one whole pass over each document."""

import dataclasses
import functools
import math
from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np
from jax import Array
from jax.stages import Lowered

from longrnn.data.corpus import Corpus
from longrnn.data.packing import Shape, spread
from longrnn.data.strip import Strip
from longrnn.data.windows import Batch, Window
from longrnn.hardware.platforms import Footprint
from longrnn.nn.heads import likelihoods
from longrnn.runtime import strip_windows
from longrnn.runtime.budget import program_bytes
from longrnn.runtime.engine_plan import Planner, Schedule
from longrnn.runtime.marginals import SHORT_INPUT, marginals_of
from longrnn.runtime.network import Network
from longrnn.runtime.outputs import (
    DeviceOutputs,
    EndOutputs,
    HostOutputs,
    MemoryOutputs,
    Outputs,
    RowPrograms,
    stretches,
)
from longrnn.runtime.packed import Packer, Packing
from longrnn.runtime.schedule import Loads, rounded
from longrnn.runtime.searcher import spare_room
from longrnn.runtime.sharding import Devices
from longrnn.runtime.structure import Params
from longrnn.stitch.parallel import Cuts, Parallel, Repairs, Stitching
from longrnn.stitch.seam import Seam
from longrnn.stitch.sweeps import Sweeps, one_ahead
from longrnn.system.ahead import stop_if_abandoned
from longrnn.system.column import Column
from longrnn.system.files import require_scratch
from longrnn.system.stages import stage

_GROUP_DOCUMENTS = 1 << 15
_GROUP_POSITIONS = 1 << 21
_MOST_BYTES_COPIED = 8 << 20
"""Fewer outputs of short documents are not worth the programs that would keep them on the device."""
_WARMED_LENGTHS = (1 << 13, 1 << 16, 1 << 21)
"""The steps of the documents whose cuts an engine that is warmed up keeps to."""

Gives = Literal["outputs", "states", "likelihoods", "ends"]
"""For `likelihoods`, the last column of the inputs holds the targets. `ends` are the outputs at the last position of
each document, so a group has a row for each document."""


class Group(NamedTuple):
    """Consecutive documents, from position `start` of the corpus, and a row of outputs for each of their positions."""

    start: int
    lengths: np.ndarray
    outputs: Column
    repairs: Repairs | None
    scores: Column | None = None
    """Of a CRF, whose outputs are the log marginals of these."""
    room: int = 0
    """The bytes on the device that are set aside for decoding it."""


class Engine:
    """Runs a network over corpora. It holds compiled programs, so make it once.

    Outputs stay on the device if they fit. Others wait in scratch space or, if it `recomputes`, are computed again
    from their seams as they are read.
    """

    def __init__(self, network: Network, devices: Devices, gives: Gives, *, recomputes: bool = False) -> None:
        self._network = network
        self._devices = devices
        self._gives = gives
        self._stride = stride = network.stride
        self.width = {"states": network.hidden_width, "likelihoods": 2}.get(gives, network.sizes.classes)
        self.marginals = marginals_of(network, devices) if gives == "outputs" else None
        window_fn = functools.partial(_window_fn, network, gives)
        window_of = functools.partial(strip_windows.window_of, stride)
        margin = strip_windows.margin_of(stride)
        blocks_fn = devices.by_lane(window_fn, blocks=True)
        walks = devices.platform.loops_are_cheap
        self._sweeps, self._parallel, self._row_programs = network.shared(
            ("inference", gives, devices),
            lambda: (
                Sweeps(devices.by_lane(window_fn), devices.jit),
                Parallel(blocks_fn, network.seam_shapes, window_of, margin, devices.jit, walks=walks),
                RowPrograms(devices, stride, self.width),
            ),
        )
        largest_id = max(network.sizes.ids, network.sizes.classes if gives == "likelihoods" else 0)
        ids = np.dtype(np.int32) if network.sizes.beside_ids else np.min_scalar_type(largest_id)
        self._row = strip_windows.row_of(stride, self._window_shapes(Shape(1, 1)).inputs, ids)
        self._planner = Planner(
            network,
            devices,
            self._compiled_bytes,
            width=self.width,
            row=self._row,
            block_bytes=self._parallel.block_bytes,
            recomputes=recomputes,
            keeps_all=gives != "ends",
        )
        self.estimate = self._planner.estimate
        self.warm_search_bytes: int | None = None
        """What is set aside for decoding once it is warmed up."""

    @property
    def compiled(self) -> bool:
        """Whether it has compiled any program."""
        return self._planner.verified_bytes.cache_info().currsize > 0

    @functools.cached_property
    def packer(self) -> Packer:
        """What lays out short documents for `run_packed`."""
        return Packer(self._network, self._devices, self._sweeps, self.width, self.estimate)

    def schedule(self, corpus: Corpus, room: int, window: int | None, *, sequential: bool = False) -> Schedule:
        """The fastest shapes that take at most `room` bytes, by XLA's analysis; or the smallest, if none does."""
        steps = (self._stride.steps(lengths) for _, lengths in groups_of(corpus))
        loads = Loads(*np.array([(n.sum(), n.max()) for n in steps], np.int64).reshape(-1, 2).T)
        window = window and int(self._stride.steps(window))
        search_bytes = self._search_bytes(room)
        beside = max(search_bytes, self._marginals_bytes)
        schedule = self._planner.schedule(loads, room - beside, window, sequential=sequential)
        if not schedule.cached_stretches and self._gives != "ends":
            # One group is decoded while the next is computed.
            spilled = np.where(loads.positions > schedule.kept_steps, loads.positions, 0)
            self._require_scratch(int((np.append(spilled, 0) + np.append(0, spilled)).max()))
        return schedule._replace(bytes=schedule.bytes + beside, search_bytes=search_bytes)

    def warm_up(self, room: int) -> None:
        """Compile the packer's shapes and a few for long documents that fit in `room`, and then keep to those."""
        self.warm_search_bytes = self._search_bytes(room)
        self._planner.warm_up(self.packer.shapes, _WARMED_LENGTHS, room - self.warm_search_bytes)
        if self.marginals:
            self.marginals.searcher.warm_up(self.warm_search_bytes)

    def packed_bytes(self, packing: Packing, room: float = math.inf) -> int | None:
        """Compile a packing's shapes, and give what running them takes; or None if that is more than `room`."""
        shapes = {shape for shape, _ in packing.windows}
        kept = 4 * self._stride.length * self.width * self._kept_steps(packing)
        beside = self._devices.charged(Footprint(kept, packing.host_bytes))
        if beside + max(map(self.estimate, shapes), default=0) > room:
            return None
        programs = [self._planner.verified_bytes(shape, False) for shape in shapes]
        needed = beside + max([*programs, self._marginals_bytes if packing.lengths.sum() > SHORT_INPUT else 0])
        return needed if needed <= room else None

    def run_packed(self, params: Params, corpus: Corpus, packing: Packing) -> Group:
        """Run the whole of a corpus of short documents, in memory."""
        corpus = dataclasses.replace(corpus, targets=None) if corpus.targets is not None else corpus
        outputs: DeviceOutputs | MemoryOutputs | EndOutputs
        if self._gives == "ends":
            outputs = EndOutputs(self._stride, self.width, packing.lengths)
        elif kept_steps := self._kept_steps(packing):
            outputs = DeviceOutputs(self._row_programs, kept_steps)
        else:
            outputs = MemoryOutputs(self._stride, self.width, packing.steps)
        for steps, rows in one_ahead(self.packer.run(params, corpus, packing)):
            outputs.put(steps, rows)
        return self._group(corpus, 0, packing.lengths, outputs.column(packing.lengths), None)

    def run(self, params: Params, corpus: Corpus, schedule: Schedule, skip: int = 0) -> Iterator[Group]:
        """The groups after the first `skip`."""
        stride = self._stride
        corpus = dataclasses.replace(corpus, targets=None)
        step_offsets = stride.step_offsets(corpus.offsets) if stride.width > 1 else corpus.offsets
        steps_before = 0
        for number, (starts, lengths) in enumerate(groups_of(corpus)):
            edges = steps_before + np.append(0, stride.steps(lengths).cumsum())
            steps_before = int(edges[-1])
            if number >= skip:
                results = self._run_group(params, corpus, step_offsets, edges, lengths, schedule)
                yield self._group(corpus, int(starts[0]), lengths, *results, schedule.search_bytes)
                del results

    def lower(self, shapes: Shape | Cuts, several: bool = True) -> list[Lowered]:
        """The network's programs for these shapes, lowered and not run. One window takes fewer than `several`."""
        network = self._network
        if isinstance(shapes, Cuts):
            return list(self._parallel.lower(network.shapes, self._row, shapes))
        seam = network.seam_shapes(shapes.lanes)
        return self._sweeps.lower(network.shapes, seam, self._window_shapes(shapes), several=several)

    def lower_bookkeeping(self, cuts: Cuts) -> list[Lowered]:
        """The programs that gather windows, and keep and check their seams, lowered and not run."""
        return list(self._parallel.lower_bookkeeping(self._row, cuts))

    def _kept_steps(self, packing: Packing) -> int:
        """The size of the array that keeps a packing's outputs on the device, or 0 if they go to the host."""
        many = 4 * self._stride.length * self.width * packing.steps > _MOST_BYTES_COPIED
        return int(rounded(packing.steps, 1)) if many and self._gives == "outputs" and not self._planner.is_warm else 0

    def _compiled_bytes(self, shapes: Shape | Cuts, several: bool, estimate: int) -> int:
        """Compile all the programs for these shapes, and give the most that one takes."""
        bookkeeping = self.lower_bookkeeping(shapes) if isinstance(shapes, Cuts) else []
        return program_bytes([*self.lower(shapes, several), *bookkeeping], estimate)

    def _window_shapes(self, shape: Shape) -> Window:
        return self._network.window_shapes(shape, training=False, more=self._gives == "likelihoods")

    def _group(
        self, corpus: Corpus, start: int, lengths: np.ndarray, outputs: Column, repairs: Repairs | None, room: int = 0
    ) -> Group:
        if self.marginals:
            return Group(start, lengths, self.marginals(outputs, corpus, start, room), repairs, outputs, room)
        return Group(start, lengths, outputs, repairs, room=room)

    def _search_bytes(self, room: int) -> int:
        """The part of `room` that is set aside for decoding. Once it is warmed up that stays the same, if it fits."""
        if self.warm_search_bytes is not None:
            return self.warm_search_bytes if self.warm_search_bytes <= room // 2 else 0
        return spare_room(self._devices.platform, room) if self._gives == "outputs" else 0

    @property
    def _marginals_bytes(self) -> int:
        return self._devices.charged(self.marginals.footprint) if self.marginals else 0

    def _require_scratch(self, steps: int) -> None:
        if steps:
            require_scratch(4 * self._stride.length * self.width * steps)

    def _run_group(
        self,
        params: Params,
        corpus: Corpus,
        step_offsets: Column,
        edges: np.ndarray,
        lengths: np.ndarray,
        schedule: Schedule,
    ) -> tuple[Column, Repairs | None]:
        """A row of outputs for each position of the documents that meet at the steps `edges`."""
        stride = self._stride
        steps = int(edges[-1] - edges[0])
        outputs: Outputs = HostOutputs(stride, self.width, steps)
        if self._gives == "ends":
            outputs = EndOutputs(stride, self.width, lengths)
        if not steps:
            return outputs.column(lengths), None
        if steps <= schedule.kept_steps:
            outputs = DeviceOutputs(self._row_programs, schedule.kept_steps)
        all_steps = int(step_offsets.read(corpus.documents)[0])
        advanced = functools.partial(_advanced, int(edges[0]) / all_steps, steps / all_steps)
        repairs = None
        shape = schedule.sweeps
        if cuts := schedule.cuts:
            recomputes = steps > schedule.kept_steps and schedule.cached_stretches > 0
            strip = Strip(stride._replace(halo=0).view(corpus, step_offsets).inputs, edges, self._row.values.dtype)
            stitching = Stitching(
                self._parallel,
                params,
                strip,
                cuts,
                resident=schedule.pages,
                write=None if recomputes else outputs.write_blocks,
                advanced=advanced,
            )
            repairs = stitching.settle(self._planner.most_calls(np.diff(edges), schedule))
            if repairs.settled and recomputes:
                rerun = functools.lru_cache(schedule.cached_stretches)(stitching.rerun)
                return stretches(self._row_programs, lengths, stitching.stretch_at, rerun), repairs
            if repairs.settled:
                return outputs.column(lengths), repairs
            del stitching
            self._require_scratch(steps if recomputes else 0)
            shape = self._planner.fall_back(schedule)
        advanced(0)
        for share_done in self._sweep(params, stride.view(corpus, step_offsets), edges, shape, outputs):
            advanced(share_done)
        return outputs.column(lengths), repairs

    def _sweep(
        self, params: Params, corpus: Corpus, edges: np.ndarray, shape: Shape, outputs: Outputs
    ) -> Iterator[float]:
        """Yields the share of the outputs that is written."""
        lengths = np.diff(edges)
        layout = spread(edges[:-1][lengths > 0], lengths[lengths > 0], shape.lanes, multiple=shape.window)
        windows = Batch.of(corpus, layout).windows(shape.window)
        results = self._sweeps(params, self._network.blank_seam(shape.lanes), windows)
        for index, result in enumerate(one_ahead(results)):
            positions, _, _ = layout.locate(index * shape.window, (index + 1) * shape.window, range(shape.lanes))
            outputs.put((positions - edges[0]).clip(-1), result)
            yield (index + 1) / len(windows)


def _window_fn(
    network: Network, gives: Gives, params: Params, seam: Seam, window: Window, block: int | None = None
) -> tuple[Array, Seam]:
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


def _advanced(share_before: float, share_of_corpus: float, share_of_group: float) -> None:
    stop_if_abandoned()
    stage("running the model", share_before + share_of_group * share_of_corpus)


def groups_of(corpus: Corpus) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Documents that run together, and whose outputs are kept together."""
    for starts, lengths in corpus.extents(_GROUP_DOCUMENTS):
        cuts = np.flatnonzero(np.diff((starts - starts[0]) // _GROUP_POSITIONS)) + 1
        yield from zip(np.split(starts, cuts), np.split(lengths, cuts), strict=True)
