"""One long sequence at the speed of a batch: its windows run as lanes from guessed seams, which are then repaired.

Every window starts from zeros and reports the carries of each of its blocks. A check finds the blocks that were given
something other than what their neighbours left, beyond their leeway. Those run again, as lanes, and so on in rounds,
so that a repair spreads from each cut until it rejoins the earlier trajectory. The result is not exact, but every seam
has been checked. A model that never forgets would spread its repairs everywhere, so the work is bounded.

All this happens on the device, for a page of blocks at a time. The host learns only how many blocks a round repairs,
and the carries that leave a page. A page is checked again whenever a neighbour leaves it other carries than before.
"""

import functools
import math
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.stages import Lowered
from jaxtyping import Array, Int

from longrnn.arrays import AnyArray, Jit, Tree
from longrnn.data.packing import Shape
from longrnn.data.strip import Strip, StripRows
from longrnn.data.windows import Window
from longrnn.stitch import seam_records
from longrnn.stitch.pages import Page, Pages
from longrnn.stitch.seam import BACKWARD, Seam
from longrnn.stitch.seam_records import SeamRecords

_UNUSED = -1
"""In place of the number of a block."""

WriteBlocks = Callable[[int, Array, Array], None]
"""`write(origin, blocks, rows)` keeps equal blocks of rows, numbered from row `origin`, and skips the negative."""


class Cuts(NamedTuple):
    """The shapes of the first pass and of a repair, whose window is one block."""

    first: Shape
    repair: Shape
    calls: int = 1
    """The calls of the first pass that make a page."""
    last_lanes: int = 0
    """If not 0, the lanes of a narrower repair, for the rounds that have few blocks left."""

    @property
    def shapes(self) -> list[Shape]:
        """Every shape in which the network runs. The last is the narrowest repair."""
        narrow = [Shape(self.last_lanes, self.repair.window)] if self.last_lanes else []
        return [self.first, self.repair, *narrow]

    @property
    def page(self) -> int:
        """The positions in a page."""
        return self.calls * math.prod(self.first)


class Repairs(NamedTuple):
    rounds: int
    """In the page that took the most."""
    positions: int
    settled: bool
    """If not, the outputs are wrong, and plain sweeps must replace them."""


class _Lanes(NamedTuple):
    """What a call of the network is given. Every array starts with the lane."""

    inputs: StripRows
    carries: list[Tree]
    """All of a direction's, as one array `[lane, unit]`."""

    @property
    def lane_axis(self) -> int:
        """The axis of its arrays along which devices share them out."""
        return 0


class Parallel:
    """Holds compiled programs, so make it once. Those that run the network do not depend on the size of a page.

    `blocks_fn(params, seam, window, block)` gives the outputs, and a seam with `BlockCarries` for each carry.
    `seam_shapes(lanes)` describes its seams. `window_of(rows)` makes its window from a sequence's arrays
    `[lane, position, ...]`, which hold a `margin` of positions more on each side. The check `walks` from block to block
    on a device where a loop's step costs next to nothing.
    """

    def __init__(
        self,
        blocks_fn: Callable[..., tuple[Tree, Seam]],
        seam_shapes: Callable[[int], Seam],
        window_of: Callable[[StripRows], Window],
        margin: int,
        jit: Jit,
        *,
        walks: bool,
    ) -> None:
        self._blocks_fn = blocks_fn
        self._seam_shapes = seam_shapes
        self._window_of = window_of
        self.margin = margin
        self.blank = jit(self._blank, static_argnums=0)
        self.gather = jit(self._gathered, static_argnums=(0, 1, 2))
        self.run = jit(self._flattened, static_argnums=0)
        self.keep = jit(_kept, donate_argnums=0)
        self.check = jit(functools.partial(_checked, walks), donate_argnums=0)

    @functools.cached_property
    def units(self) -> list[int]:
        """The floats in a lane's carries, for each direction that there is."""
        return [sum(leaf.size for leaf in jax.tree.leaves(side)) for side in self._seam_shapes(1) if side]

    @property
    def block_bytes(self) -> int:
        """What a page's records take for each block."""
        return 4 * (seam_records.FIELDS + 1) * sum(self.units)

    def lower(self, params: Tree, row: StripRows, cuts: Cuts) -> Iterator[Lowered]:
        """Lower the programs that run the network, on a sequence whose arrays have rows of the shapes `row`."""
        for lanes, window in cuts.shapes:
            inputs = _with_axes(row, lanes, window + 2 * self.margin)
            carries = [_floats(lanes, units) for units in self.units]
            yield self.run.lower(cuts.repair.window, params, _Lanes(inputs, carries))

    def lower_bookkeeping(self, row: StripRows, cuts: Cuts) -> Iterator[Lowered]:
        """Lower the other programs."""
        block = cuts.repair.window
        count = cuts.page // block
        blank = self.blank.lower(count)
        records = jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype), blank.out_info)
        page = Page(_with_axes(row, cuts.page + 2 * self.margin), records)
        number = jax.ShapeDtypeStruct((), np.int32)
        yield blank
        yield self.check.lower(records, [_floats(units) for units in self.units], number)
        for lanes, window in cuts.shapes:
            yield self.gather.lower(lanes, window, block, page, _with_axes(number, count), number)
            passages = [_floats(lanes, window // block, seam_records.FIELDS, units) for units in self.units]
            yield self.keep.lower(records, _with_axes(number, lanes * window // block), passages)

    def _blank(self, blocks: int) -> list[SeamRecords]:
        return [seam_records.blank(blocks, units) for units in self.units]

    def _gathered(
        self, lanes: int, window: int, block: int, page: Page, queue: Int[Array, " block"], skip: Array
    ) -> tuple[_Lanes, Int[Array, " run"]]:
        """Windows from the blocks that follow the first `skip` of a `queue`, and the numbers of all their blocks."""
        firsts = queue.at[skip + jnp.arange(lanes, dtype=jnp.int32)].get(mode="fill", fill_value=_UNUSED)
        blocks = firsts.clip(0)[:, None] + jnp.arange(window // block, dtype=jnp.int32)
        positions = block * blocks[:, :1] + jnp.arange(window + 2 * self.margin, dtype=jnp.int32)
        inputs = jax.tree.map(lambda rows: rows[positions], page.inputs)
        entries = (blocks[:, 0], len(queue) - 1 - blocks[:, -1])
        carries = [records.wanted[entry] for records, entry in zip(page.records, entries, strict=False)]
        return _Lanes(inputs, carries), jnp.where(firsts[:, None] < 0, _UNUSED, blocks).ravel()

    def _flattened(self, block: int, params: Tree, lanes: _Lanes) -> list[Array]:
        """The outputs `[lane, position, ...]`, and each direction's passages `[lane, block, field, unit]`."""
        leaves, structure = jax.tree.flatten(self._seam_shapes(len(lanes.carries[0])))
        edges = np.cumsum([math.prod(leaf.shape[1:]) for leaf in leaves])[:-1]
        parts = jnp.split(jnp.concatenate(lanes.carries, axis=1), edges, axis=1)
        seam = jax.tree.unflatten(structure, [x.reshape(leaf.shape) for x, leaf in zip(parts, leaves, strict=True)])
        outputs, passages = self._blocks_fn(params, seam, self._window_of(lanes.inputs), block)

        def flat(carries: Tree) -> Array:
            return jnp.concatenate([jax.lax.collapse(leaf, 2) for leaf in jax.tree.leaves(carries)], axis=2)

        records = [jnp.stack([flat(field) for field in zip(*side, strict=True)], axis=2) for side in passages if side]
        return [array.swapaxes(0, 1) for array in (outputs, *records)]


class Stitching:
    """The seams of one sequence. `settle` repairs them and may `write` the outputs, which `rerun` can give again.

    The device holds `resident` pages, and any others wait in scratch space. `advanced` is told the share that is done.
    """

    def __init__(
        self,
        programs: Parallel,
        params: Tree,
        sequence: Strip,
        cuts: Cuts,
        *,
        resident: int,
        write: WriteBlocks | None,
        advanced: Callable[[float], None],
    ) -> None:
        self._programs = programs
        self._write = write
        self._advanced = advanced
        self._params = params
        self._cuts = cuts
        self._length = len(sequence)
        self._block = cuts.repair.window
        self._page = cuts.page
        self._count = -(-self._length // self._page)
        inputs = functools.partial(_inputs_of_page, sequence, self._page, programs.margin)
        self._pages = Pages(resident, inputs, functools.partial(programs.blank, self._page // self._block))
        self._entering = [[np.zeros(units, np.float32) for units in programs.units] for _ in range(self._count)]
        """For each page and direction, what its neighbour left last."""
        self._unchecked: set[int] = set()
        """The pages that have run, and have not been checked against that."""
        self._begun = 0
        self._calls_left = 0.0
        self._rounds = [0] * self._count
        self._repaired = 0
        self._lock = threading.Lock()

    def settle(self, most_calls: float) -> Repairs:
        """Run the sequence and repair its seams, unless the repairs would take more than `most_calls` calls."""
        self._calls_left = most_calls
        settled = True
        while settled and self._begun < self._count:
            self._first_pass(self._begun)
            settled = self._settle_among(range(max(0, self._begun - 2), self._begun))
        settled = settled and self._settle_among(range(self._count))
        return Repairs(max(self._rounds), self._repaired * self._block, settled)

    def stretch_at(self, position: int) -> range:
        """Give the positions that `rerun` computes together with this one."""
        size = math.prod(self._cuts.repair)
        origin = position - position % self._page
        start = position - (position - origin) % size
        return range(start, min(start + size, origin + self._page, self._length))

    def rerun(self, stretch: range) -> Array:
        """Give a stretch's outputs `[block, position, ...]`, and padding after them. Any thread may ask."""
        number, start = divmod(stretch.start, self._page)
        with self._lock:
            page = self._pages.read(number)
        return self._call(self._cuts.repair, page, self._in_order, start // self._block)[1]

    @functools.cached_property
    def _in_order(self) -> Array:
        return jax.device_put(np.arange(self._page // self._block, dtype=np.int32))

    def _blocks_in(self, number: int) -> int:
        """Count a page's blocks that are not all padding."""
        return -(-min(self._page, self._length - number * self._page) // self._block)

    def _call(self, shape: Shape, page: Page, queue: AnyArray, skip: int) -> tuple[Array, Array, list[Array]]:
        """Start the network on the blocks from `skip` on in a `queue`. Gives their numbers, outputs and passages."""
        lanes, blocks = self._programs.gather(*shape, self._block, page, queue, np.int32(skip))
        rows, *passages = self._programs.run(self._block, self._params, lanes)
        return blocks, rows, passages

    def _run_queue(self, shape: Shape, number: int, page: Page, queue: AnyArray, count: int) -> Page:
        """Run at least the first `count` windows of a `queue`, and keep their results. The host is one call ahead."""
        before = None
        for skip in range(0, count, shape.lanes):
            blocks, rows, passages = self._call(shape, page, queue, skip)
            page = Page(page.inputs, self._programs.keep(page.records, blocks, passages))
            if self._write:
                self._write(number * self._page, blocks, rows)
            if before is not None:
                before.block_until_ready()
            before = passages[0]
            del rows, passages
            if number == self._begun:
                self._advanced((number * self._page + skip * shape.window) / self._length)
        return page

    def _first_pass(self, number: int) -> None:
        shape = self._cuts.first
        firsts = np.arange(0, self._blocks_in(number), shape.window // self._block)
        queue = np.full(self._page // self._block, _UNUSED, np.int32)
        queue[: len(firsts)] = firsts
        self._pages.put(number, self._run_queue(shape, number, self._pages.take(number), queue, len(firsts)))
        self._unchecked.add(number)
        self._begun = number + 1

    def _settle_among(self, numbers: Sequence[int]) -> bool:
        """Go back and forth over these pages until none is unchecked. Gives False once the calls are used up."""
        while not self._unchecked.isdisjoint(numbers):
            for number in (*reversed(numbers), *numbers):
                if number in self._unchecked and not self._settle_page(number):
                    return False
        return True

    def _settle_page(self, number: int) -> bool:
        """Check and repair a page in rounds, until no block is wrong. Gives False once the calls are used up."""
        page = self._pages.take(number)
        blocks = np.int32(self._blocks_in(number))
        narrowest = self._cuts.shapes[-1]
        while True:
            records, queue, counts, leaving = self._programs.check(page.records, self._entering[number], blocks)
            page = Page(page.inputs, records)
            foremost, wrong = np.asarray(counts).tolist()
            if not wrong:
                break
            shape = narrowest if foremost <= narrowest.lanes else self._cuts.repair
            calls = math.ceil(foremost / shape.lanes)
            self._calls_left -= calls
            if self._calls_left < 0:
                return False
            page = self._run_queue(shape, number, page, queue, foremost)
            self._advanced(min(1, self._begun * self._page / self._length))
            self._rounds[number] += 1
            self._repaired += min(wrong, calls * shape.lanes)
        self._pages.put(number, page)
        self._unchecked.remove(number)
        self._pass_on(number, leaving)
        return True

    def _pass_on(self, number: int, leaving: list[Array]) -> None:
        """Give a page's neighbours the carries that leave it, and have them checked again if those are new."""
        for side, carry in enumerate(leaving):
            neighbour = number - 1 if side == BACKWARD else number + 1
            if 0 <= neighbour < self._count and not np.array_equal(carry, self._entering[neighbour][side], True):
                self._entering[neighbour][side] = np.asarray(carry)
                if neighbour < self._begun:
                    self._unchecked.add(neighbour)


def _inputs_of_page(sequence: Strip, page: int, margin: int, number: int) -> StripRows:
    return jax.device_put(sequence.read(number * page - margin, (number + 1) * page + margin))


def _kept(records: list[SeamRecords], blocks: Array, passages: list[Array]) -> list[SeamRecords]:
    """The records with the passages `[lane, block, field, unit]` of the `blocks` that a call ran."""
    count = len(records[0].wrong)
    beyond = count + jnp.arange(len(blocks), dtype=jnp.int32)
    places = [jnp.where(blocks < 0, beyond, place) for place in (blocks, count - 1 - blocks)]
    sides = zip(records, places, passages, strict=False)
    return [seam_records.recorded(own, place, jax.lax.collapse(new, 0, 2)) for own, place, new in sides]


def _checked(
    walks: bool, records: list[SeamRecords], entering: list[Array], blocks: Array
) -> tuple[list[SeamRecords], Array, Array, list[Array]]:
    """Check a page, of whose blocks only so many are not padding.

    Gives its records; the queue of wrong blocks, with the foremost first; how many are foremost, and how many wrong;
    and the carries that leave it.
    """
    records = [seam_records.checked(own, carry, walks=walks) for own, carry in zip(records, entering, strict=True)]
    count = len(records[0].wrong)
    numbers = jnp.arange(count, dtype=jnp.int32)
    wrong = jnp.zeros(count, bool)
    foremost = jnp.zeros(count, bool)
    for side, own in enumerate(records):
        along = slice(None, None, -1 if side == BACKWARD else 1)
        own_wrong = own.wrong & (numbers < blocks)[along]
        wrong |= own_wrong[along]
        foremost |= seam_records.foremost(own_wrong)[along]
    ranks = jnp.where(foremost, 0, jnp.where(wrong, 1, 2))
    keys = jnp.sort(ranks * count + numbers)
    queue = jnp.where(keys < 2 * count, keys % count, _UNUSED).astype(jnp.int32)
    return records, queue, jnp.stack([foremost.sum(), wrong.sum()]), [own.wanted[-1] for own in records]


def _with_axes(shapes: Tree, *axes: int) -> Tree:
    return jax.tree.map(lambda x: jax.ShapeDtypeStruct((*axes, *x.shape), x.dtype), shapes)


def _floats(*shape: int) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(shape, np.float32)
