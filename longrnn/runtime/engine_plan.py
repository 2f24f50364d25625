"""How the engine shares out its memory: among the network's windows, the pages of seams, and the outputs."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from longrnn.data.packing import Shape
from longrnn.data.strip import StripRows
from longrnn.hardware.platforms import Footprint
from longrnn.runtime.budget import tree_bytes
from longrnn.runtime.network import Network
from longrnn.runtime.schedule import BLOCK, SHORTEST_WINDOW, Fits, Loads, Scheduler, rounded
from longrnn.runtime.sharding import Devices
from longrnn.stitch.parallel import Cuts
from longrnn.system.files import free_scratch_bytes
from longrnn.system.spool import MOST_IN_ONE
from longrnn.system.units import MIB

_LIVE_GROUPS = 4
"""One is computed and one is decoded, and a reader may still hold the two before, to join them."""
_LEAST_PAGES = 2
_SHARE_OF_PAGES = 3
_SHARE_OF_OUTPUTS = 2
"""Pages and outputs may each take the memory that is useful for windows, divided by these."""
_CAPACITY_BITS = 4
_CACHE_BYTES = 16 * MIB
"""Of recomputed outputs, so that a reader may look back a little."""


class Schedule(NamedTuple):
    """The shapes in which a corpus runs, and where its outputs wait."""

    sweeps: Shape
    cuts: Cuts | None
    """With these, windows run in parallel, and sweeps are only the fall-back, which is compiled if it is needed."""
    bytes: int
    """What running them takes beyond the weights."""
    pages: int = _LEAST_PAGES
    """How many pages the device holds."""
    kept_steps: int = 0
    """The outputs of a group of up to so many steps stay on the device."""
    cached_stretches: int = 0
    """If not 0, those of a larger group are computed again as they are read, and so many stretches are cached."""
    fall_back_bytes: float = math.inf
    """What the fall-back's programs may take."""
    search_bytes: int = 0
    """The part of its `bytes` that is set aside for decoding."""


class _WarmShapes(NamedTuple):
    """All that an engine has for long documents once it is warmed up, the smallest first."""

    sweeps: list[Shape]
    cuts: list[Cuts]


class Planner:
    """Makes an engine's schedules. Formulas choose the shapes, and XLA's analysis of their programs verifies them.

    `compiled_bytes(shapes, several, estimate)` compiles those. A position has `width` outputs. A page has a `row` of
    inputs for each step, and `block_bytes` of records for each block. Unless the engine `keeps_all` outputs, it runs
    by sweeps, and they need no room.
    """

    def __init__(
        self,
        network: Network,
        devices: Devices,
        compiled_bytes: Callable[[Shape | Cuts, bool, int], int],
        *,
        width: int,
        row: StripRows,
        block_bytes: int,
        recomputes: bool,
        keeps_all: bool = True,
    ) -> None:
        self._costs = network.costs
        self._in_blocks = network.is_repairable and keeps_all
        self._keeps_all = keeps_all
        self._devices = devices
        self._compiled_bytes = compiled_bytes
        self._step_floats = network.stride.length * width
        self._row_bytes = tree_bytes(row)
        self._block_bytes = block_bytes
        self._recomputes = recomputes
        self._useful = devices.platform.useful_inference_bytes
        time = network.costs.time_model(devices.count, training=False)
        self._scheduler = Scheduler(time, network.costs.efficient_lanes, devices.count)
        self.verified_bytes = functools.cache(self._verified_bytes)
        """Compile the programs of sweeps over one window or `several`, or of cuts, and give what they take."""
        self._warm: _WarmShapes | None = None

    @property
    def is_warm(self) -> bool:
        """Whether it keeps to the programs that `warm_up` compiled. Outputs then go to the host, which takes none."""
        return self._warm is not None

    def estimate(self, shape: Shape) -> int:
        """Give what a window takes, by formula."""
        return self._devices.charged(self._footprint(shape))

    def schedule(self, loads: Loads, room: int, window: int | None, *, sequential: bool) -> Schedule:
        """Give the fastest schedule that takes at most `room` bytes; or the smallest, if none does."""
        if self._warm and not window:
            return self._warm_schedule(self._warm, loads, room, sequential)
        assumed = room - min(room // 4, 2 * _LIVE_GROUPS * _CACHE_BYTES) if self._recomputes else room
        while True:
            fits = self._fitting(assumed, window, self._footprint)
            sweeps = self._scheduler.sweeps(loads, fits, window)
            # Sweeps leave no seams from which to compute outputs again, so they are no rival where that is needed.
            rival = None if self._must_recompute(loads, room) else sweeps
            cuts = None if sequential else self._cuts(loads, assumed, window, rival)
            if cuts:
                schedule = self._with_cuts(loads, sweeps, cuts, room)
            else:
                several = bool(loads.positions.max(initial=0) > sweeps.window)
                schedule = Schedule(sweeps, None, self.verified_bytes(sweeps, several))
            schedule = self._with_outputs(schedule, loads, room)
            if schedule.bytes <= room or not fits(sweeps):
                return schedule
            planned = max(self.estimate(sweeps), self._planned_bytes(cuts) if cuts else 0)
            assumed = int(min(assumed, planned) * min(0.8, room / schedule.bytes))

    def warm_up(self, packed: Sequence[Shape], lengths: Sequence[int], room: int) -> None:
        """Compile those of the `packed` shapes that fit in `room`, and cuts for these `lengths`, and keep to them."""
        shapes = [shape for shape in packed if self.estimate(shape) <= room]
        shapes = [shape for shape in shapes if self.verified_bytes(shape, False) <= room]
        longest = {shape.lanes: shape for shape in shapes}
        sweeps = list(longest.values()) or [Shape(self._devices.count, SHORTEST_WINDOW)]
        for shape in sweeps:
            self.verified_bytes(shape, True)
        cuts = {self._fitting_cuts(Loads(np.array([steps]), np.array([steps])), room) for steps in lengths}
        self._warm = _WarmShapes(sweeps, sorted(filter(None, cuts), key=lambda each: math.prod(each.first)))

    def most_calls(self, lengths: np.ndarray, schedule: Schedule) -> float:
        """Give the calls after which the repairs of documents of so many steps are given up."""
        assert schedule.cuts
        loads = Loads(lengths.sum(keepdims=True), lengths.max(keepdims=True))
        return self._scheduler.most_calls(loads, schedule.cuts, schedule.sweeps)

    def fall_back(self, schedule: Schedule) -> Shape:
        """Compile the sweeps that replace repairs, with shorter windows if they take more than their estimate."""
        lanes, window = schedule.sweeps
        while window > SHORTEST_WINDOW and self.verified_bytes(Shape(lanes, window), True) > schedule.fall_back_bytes:
            window //= 2
        return Shape(lanes, window)

    def _with_cuts(self, loads: Loads, sweeps: Shape, cuts: Cuts, room: int) -> Schedule:
        """Compile the cuts, and hold as many of their pages on the device as are useful and fit."""
        page_bytes = self._page_bytes(cuts.page, cuts.repair.window)
        programs = self.verified_bytes(cuts, True)
        calls = cuts.calls * (room - programs) // (_LEAST_PAGES * page_bytes)
        if not self._warm and cuts.calls / 2 < calls < cuts.calls:  # which spares compiling the network again
            return self._with_cuts(loads, sweeps, cuts._replace(calls=calls), room)
        spare = min(room - programs, self._useful // _SHARE_OF_PAGES) // page_bytes
        pages = min(max(_LEAST_PAGES, spare), -(-int(loads.positions.max()) // cuts.page))
        needed = max(programs + pages * page_bytes, self.estimate(sweeps))
        return Schedule(sweeps, cuts, needed, pages, fall_back_bytes=needed)

    def _with_outputs(self, schedule: Schedule, loads: Loads, room: int) -> Schedule:
        """Keep the outputs of as many groups on the device as fit. A few are not worth the programs that this takes."""
        if not self._keeps_all:
            return schedule
        if schedule.cuts and self._must_recompute(loads, room - schedule.bytes):
            return self._recomputing(schedule, schedule.cuts, _live_groups(loads))
        block = schedule.cuts.repair.window if schedule.cuts else 1
        capacities = block * rounded(loads.positions / block, _CAPACITY_BITS)
        step_bytes = self._on_each_device(4 * self._step_floats)
        most = self._most_kept_steps(loads, room - schedule.bytes)
        kept = int(capacities[loads.positions <= most].max(initial=0))
        if step_bytes * kept <= MOST_IN_ONE:
            return schedule
        return schedule._replace(bytes=schedule.bytes + _live_groups(loads) * step_bytes * kept, kept_steps=kept)

    def _most_kept_steps(self, loads: Loads, room: int) -> float:
        """The steps of the largest group whose outputs can stay on the device, once they are rounded up."""
        spare = min(room, self._useful // _SHARE_OF_OUTPUTS) / max(1, _live_groups(loads))
        return spare / self._on_each_device(4 * self._step_floats) / (1 + 2 / 2**_CAPACITY_BITS) - BLOCK

    def _must_recompute(self, loads: Loads, room: int) -> bool:
        """Whether some outputs fit neither on the device nor in the host's memory, and are not to go to the disk."""
        steps = int(loads.positions.max(initial=0))
        size = 4 * self._step_floats * steps
        if not self._recomputes or steps <= self._most_kept_steps(loads, room) or size <= MOST_IN_ONE:
            return False
        return size > self._devices.platform.cheap_spill_bytes or 2 * _LIVE_GROUPS * size > free_scratch_bytes()

    def _recomputing(self, schedule: Schedule, cuts: Cuts, copies: int) -> Schedule:
        """The schedule with outputs that are computed again, while the next group runs."""
        stretch_bytes = self._on_each_device(4 * self._step_floats * math.prod(cuts.repair))
        cached = max(2, _CACHE_BYTES // stretch_bytes)
        pages = schedule.pages * self._page_bytes(cuts.page, cuts.repair.window)
        needed = schedule.bytes + self.estimate(cuts.repair) + copies * (cached + 1) * stretch_bytes
        needed += (copies - 1) * pages
        return schedule._replace(bytes=needed, cached_stretches=cached)

    def _fitting_cuts(self, loads: Loads, room: int) -> Cuts | None:
        """Compile the fastest cuts that take at most `room` bytes, if any do."""
        assumed = room
        while True:
            sweeps = self._scheduler.sweeps(loads, self._fitting(assumed, None, self._footprint), None)
            cuts = self._cuts(loads, assumed, None, sweeps)
            if cuts is None or (needed := self._warm_bytes(cuts)) <= room:
                return cuts
            assumed = int(min(assumed, self._planned_bytes(cuts)) * min(0.8, room / needed))

    def _warm_schedule(self, warm: _WarmShapes, loads: Loads, room: int, sequential: bool) -> Schedule:
        """The best of the shapes that are compiled. Cuts are no larger than the work, or padding would outweigh it."""
        fitting = [shape for shape in warm.sweeps if self.verified_bytes(shape, True) <= room] or warm.sweeps[:1]
        sweeps = min(fitting, key=lambda shape: self._scheduler.sweeps_cost(loads, shape).item())
        needed = self.verified_bytes(sweeps, True)
        positions = loads.positions.max(initial=0)
        cuts = [each for each in warm.cuts if math.prod(each.first) <= positions and self._warm_bytes(each) <= room]
        if sequential or not cuts:
            return Schedule(sweeps, None, needed)
        schedule = self._with_cuts(loads, sweeps, cuts[-1], room)
        return schedule._replace(bytes=max(needed, schedule.bytes), fall_back_bytes=math.inf)

    def _cuts(self, loads: Loads, room: int, window: int | None, sweeps: Shape | None) -> Cuts | None:
        def page_room(first: Shape, block: int) -> np.ndarray:
            step_bytes = _LEAST_PAGES * self._page_bytes(block, block) / block
            useful = np.maximum(self._useful // _SHARE_OF_PAGES // step_bytes, first.lanes * first.window)
            return np.minimum((room - self._first_pass_bytes(first)) // step_bytes, useful)

        if not self._in_blocks:
            return None
        fits = self._fitting(room, window, self._first_pass_footprint)
        return self._scheduler.cuts(loads, fits, page_room, window, sweeps)

    def _fitting(self, room: int, window: int | None, footprint_of: Callable[[Shape], Footprint]) -> Fits:
        """The test of whether a shape fits in `room` and on the host. Unless a `window` is given, it must be of use."""
        limit = room if window else min(room, self._useful)
        host_room = self._devices.platform.spare_host_bytes() / 2

        def fits(shapes: Shape) -> np.ndarray | bool:
            footprint = footprint_of(shapes)
            return (self._devices.charged(footprint) <= limit) & (footprint.host <= host_room)

        return fits

    def _planned_bytes(self, cuts: Cuts) -> int:
        return self._first_pass_bytes(cuts.first) + _LEAST_PAGES * self._page_bytes(cuts.page, cuts.repair.window)

    def _warm_bytes(self, cuts: Cuts) -> int:
        return self.verified_bytes(cuts, True) + _LEAST_PAGES * self._page_bytes(cuts.page, cuts.repair.window)

    def _page_bytes(self, steps: int, block: int) -> int:
        inputs = steps * self._row_bytes
        return self._devices.charged(Footprint(inputs + steps // block * self._block_bytes, inputs))

    def _on_each_device(self, size: int) -> int:
        return self._devices.charged(Footprint(device=size))

    def _footprint(self, shape: Shape) -> Footprint:
        on_host = self._costs.host_bytes(shape, self._step_floats)
        return Footprint(self._costs.inference_bytes(shape.shared(self._devices.count)), on_host)

    def _first_pass_bytes(self, shape: Shape) -> int:
        return self._devices.charged(self._first_pass_footprint(shape))

    def _first_pass_footprint(self, shape: Shape) -> Footprint:
        """It also gives records. The host reads no window for it, and may hold the outputs of the call before."""
        steps = shape.lanes * shape.window
        return Footprint(
            self._footprint(shape).device + steps // BLOCK * self._block_bytes, 4 * self._step_floats * steps
        )

    def _verified_bytes(self, shapes: Shape | Cuts, several: bool) -> int:
        estimate = self._first_pass_footprint(shapes.first) if isinstance(shapes, Cuts) else self._footprint(shapes)
        return self._devices.charged(estimate._replace(device=self._compiled_bytes(shapes, several, estimate.device)))


def _live_groups(loads: Loads) -> int:
    return min(len(loads.positions), _LIVE_GROUPS)
