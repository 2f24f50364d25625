"""One long sequence at the speed of a batch: its windows run as lanes from guessed seams, which are then repaired.

Every window starts from zeros and reports the carries of each of its blocks. The ledgers find the blocks that were
given something other than what their neighbours left, beyond their leeway. Those run again, as lanes, and so on in
rounds, so that a repair spreads from each cut until it rejoins the earlier trajectory. The result is not exact, but
every seam has been checked. A model that never forgets would spread its repairs everywhere, so the work is bounded.
"""

import collections
import functools
import itertools
import math
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple, Protocol, Self

import jax
import jax.numpy as jnp
import numpy as np

from longrnn.data.packing import Shape
from longrnn.stitch.seam import Seam
from longrnn.stitch.seam_records import SeamRecords
from longrnn.system.column import Column

_BLOCKS_CHECKED_IN_A_CALL = 1000
"""Checking this many takes about as long as one call that repairs."""


class Readable(Protocol):
    def __len__(self) -> int: ...

    def read(self, firsts: np.ndarray, length: int) -> Any: ...


class Cuts(NamedTuple):
    """The shapes of the first pass and of a repair, whose window is one block."""

    first: Shape
    repair: Shape


class Repairs(NamedTuple):
    rounds: int
    positions: int
    settled: bool
    """If not, the outputs are wrong, and plain sweeps must replace them."""


class Parallel:
    """Holds compiled programs, so make it once.

    `blocks_fn(params, seam, window, block)` gives the outputs, and a seam with `BlockCarries` for each carry.
    `seam_shapes(lanes)` describes its seams.
    """

    def __init__(
        self, blocks_fn: Callable[..., tuple[Any, Seam]], seam_shapes: Callable[[int], Seam], jit: Callable[..., Any]
    ) -> None:
        self._blocks_fn = blocks_fn
        self._seam_shapes = seam_shapes
        self._run = jit(self._flattened, static_argnums=0)

    def __call__(
        self,
        params: Any,
        sequence: Readable,
        outputs: Column,
        cuts: Cuts,
        most_calls: float,
        advanced: Callable[[float], None] = lambda share_done: None,
    ) -> Repairs:
        """Fill `outputs`, unless the repairs would take more than `most_calls` windows of their shape."""
        length = len(sequence)
        lanes, block = cuts.repair
        blocks = -(-length // block)
        ledgers = [SeamRecords(blocks, units, reverse=side == 1) for side, units in enumerate(self._units)]
        room = 2 * math.prod(cuts.first)  # the positions whose outputs may be in memory at once

        def start(shape: Shape, firsts: np.ndarray, guess: bool) -> Any:
            entering = [np.zeros((shape.lanes, units), np.float32) for units in self._units]
            for carries, ledger in zip(entering, () if guess else ledgers, strict=False):
                carries[: len(firsts)] = ledger.wanted(firsts // block)
            window = sequence.read(np.r_[firsts, [length] * (shape.lanes - len(firsts))].astype(int), shape.window)
            return self._run(block, params, _as_seam(entering), window)

        def run(shape: Shape, firsts: np.ndarray, *, guess: bool) -> None:
            parts = [firsts[at : at + shape.lanes] for at in range(0, len(firsts), shape.lanes)]
            size = math.prod(shape)
            writer.wait(leaving=room - size)
            running = start(shape, parts[0], guess)
            for part, following in itertools.zip_longest(parts, parts[1:]):
                results = running
                running = None
                if following is not None:  # the device works on that while the host keeps these results
                    writer.wait(leaving=room - 2 * size)
                    running = start(shape, following, guess)
                keep(part, results)
                del results
                advanced(min(1, (int(part[-1]) + shape.window) / length) if guess else 1)

        def keep(firsts: np.ndarray, results: list[Any]) -> None:
            rows, *passages = map(np.asarray, results)
            writer.start(firsts, rows)
            for ledger, records in zip(ledgers, passages, strict=True):
                ledger.record(firsts // block, records)

        with _RowWriter(outputs, length) as writer, ThreadPoolExecutor(len(ledgers), "longrnn-seams") as checkers:
            run(cuts.first, np.arange(0, length, cuts.first.window), guess=True)
            calls = 0.0
            positions = 0
            rounds = 0
            while True:
                visited = sum(checkers.map(SeamRecords.check, ledgers))
                calls += visited / _BLOCKS_CHECKED_IN_A_CALL * bool(rounds)
                wrong = _next_blocks(ledgers, lanes)
                calls += math.ceil(len(wrong) / lanes)
                if not len(wrong) or calls > most_calls:
                    return Repairs(rounds, positions, settled=not len(wrong))
                run(cuts.repair, wrong * block, guess=False)
                positions = positions + len(wrong) * block
                rounds = rounds + 1

    def lower(self, params: Any, window_shapes: Callable[[Shape], Any], cuts: Cuts) -> Iterable[Any]:
        """The programs that a call runs: lowered, and not run."""
        for shape in cuts:
            entering = [jax.ShapeDtypeStruct((shape.lanes, units), np.float32) for units in self._units]
            yield self._run.lower(cuts.repair.window, params, _as_seam(entering), window_shapes(shape))

    @functools.cached_property
    def _units(self) -> list[int]:
        """The floats in a lane's carries, for each direction that there is."""
        return [sum(leaf.size for leaf in jax.tree.leaves(side)) for side in self._seam_shapes(1) if side]

    def _flattened(self, block: int, params: Any, flat_seam: Seam, window: Any) -> list[Any]:
        """The outputs `[lane, position, ...]`, and each direction's passages `[lane, block, field, unit]`."""
        entering = jax.tree.leaves(flat_seam)
        leaves, structure = jax.tree.flatten(self._seam_shapes(len(entering[0])))
        edges = np.cumsum([math.prod(leaf.shape[1:]) for leaf in leaves])[:-1]
        parts = jnp.split(jnp.concatenate(entering, axis=1), edges, axis=1)
        seam = jax.tree.unflatten(structure, [x.reshape(leaf.shape) for x, leaf in zip(parts, leaves, strict=True)])
        outputs, passages = self._blocks_fn(params, seam, window, block)

        def flat(carries: Any) -> Any:
            return jnp.concatenate([jax.lax.collapse(leaf, 2) for leaf in jax.tree.leaves(carries)], axis=2)

        records = [jnp.stack([flat(field) for field in zip(*side, strict=True)], axis=2) for side in passages if side]
        return [array.swapaxes(0, 1) for array in (outputs, *records)]


class _RowWriter:
    """Writes outputs in order, in a thread, since neither the check of the seams nor the next call needs them."""

    def __init__(self, outputs: Column, length: int) -> None:
        self._outputs = outputs
        self._length = length
        self._thread = ThreadPoolExecutor(1, "longrnn-rows")
        self._writes = collections.deque[tuple[Future[None], int]]()
        """Each with the positions that it holds in memory."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        try:
            if failure is None:
                self.wait(leaving=0)
        finally:
            self._thread.shutdown(cancel_futures=True)

    def start(self, firsts: np.ndarray, rows: np.ndarray) -> None:
        write = self._thread.submit(self._outputs.write_lanes, firsts, rows, self._length)
        self._writes.append((write, math.prod(rows.shape[:2])))

    def wait(self, leaving: int) -> None:
        """Return once at most so many positions are left to write, or raise what the writing raised."""
        while sum(positions for _, positions in self._writes) > max(0, leaving):
            write, _ = self._writes.popleft()
            write.result()


def _as_seam(flat: list[Any]) -> Seam:
    """With one array `[lane, unit]` for all of a direction's carries."""
    return Seam(tuple(flat[:1]), tuple(flat[1:]))


def _next_blocks(ledgers: list[SeamRecords], lanes: int) -> np.ndarray:
    """The foremost wrong blocks, and as many of the others as fill the lanes of the last call."""
    foremost = np.unique(np.concatenate([ledger.foremost() for ledger in ledgers]))
    others = np.setdiff1d(np.flatnonzero(np.any([ledger.wrong for ledger in ledgers], axis=0)), foremost)
    return np.r_[foremost, others[: -len(foremost) % lanes]]
