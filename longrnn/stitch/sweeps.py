"""Exact outputs by alternating sweeps.

Layer n reads both directions of layer n - 1, so L layers that read both ways take L + 1 sweeps. Each runs some carries
of one direction, against the seams that the sweep before recorded for the other; `order.py` says which. The last runs
left to right and has every carry. Each sweep's program returns only what it settles, and XLA drops the rest.
"""

import functools
import itertools
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.stages import Lowered

from longrnn.arrays import Jit, Tree
from longrnn.stitch.order import Order, Sweep, WindowFn, overlaid, selected
from longrnn.stitch.seam import FORWARD, Carries, Seam
from longrnn.stitch.seam_store import SeamStore
from longrnn.system.ahead import stop_if_abandoned

T = TypeVar("T")
Index = Any
"""The number of a window: an int or, inside a program, a traced one."""


class Stacked:
    """Inside a program: a pytree for each window, along the first axis of its arrays."""

    def __init__(self, arrays: Tree) -> None:
        self.arrays = arrays

    def __getitem__(self, index: Index) -> Tree:
        return jax.tree.map(lambda array: array[index], self.arrays)


Scan = Callable[..., tuple[Tree, Tree]]
"""A function like `jax.lax.scan`."""
Seams = SeamStore | Stacked
"""What enters each window, by its index."""


def seam_of(side: int, own: Carries, other: Carries) -> Seam:
    """The seam that has `own` on `side`, and `other` opposite."""
    return Seam(own, other) if side == FORWARD else Seam(other, own)


def along(side: int, count: int) -> range:
    """The indices of `count` windows, in the direction of `side`."""
    return range(count) if side == FORWARD else range(count)[::-1]


def sweep(side: int, count: int, running: Carries, advance: Callable[[Carries, Index], Carries]) -> Seams:
    """Record what enters each of `count` windows, as `advance(running, index)` passes it along `side`'s direction."""
    records = SeamStore()
    *indices, last = along(side, count)
    for index in indices:
        stop_if_abandoned()
        entering = running
        running = advance(entering, index)
        records[index] = entering  # which waits for the previous window only, while the device is busy with this one
    records[last] = running
    return records


def scanned_sweep(
    scan: Scan, side: int, count: int, running: Carries, advance: Callable[[Carries, Index], Carries]
) -> Seams:
    """Do what `sweep` does, inside a program. The index is traced."""
    indices = np.array(along(side, count)[:-1], np.int32)
    last, entering = scan(lambda before, index: (advance(before, index), before), running, indices, reverse=False)
    order = slice(None, None, 1 if side == FORWARD else -1)
    return Stacked(jax.tree.map(lambda early, late: jnp.concatenate([early, late[None]])[order], entering, last))


def one_ahead(results: Iterator[T]) -> Iterator[T]:
    """Start the next window before handing over this one, so that the device works while the host writes."""
    waiting = list(itertools.islice(results, 1))
    for result in results:
        waiting.append(result)
        yield waiting.pop(0)
    yield from waiting


class Sweeps:
    """The sweeps of one window function. It holds their compiled programs, so make it once."""

    def __init__(self, window_fn: WindowFn, jit: Jit | None = None) -> None:
        jit = jit or jax.jit
        self._window_fn = window_fn
        self._whole = jit(window_fn)
        self._settle = jit(self._settled, static_argnums=(0, 1))
        self._orders: dict[Hashable, Order] = {}

    def __call__(self, params: Tree, seam: Seam, windows: Sequence[Tree]) -> Iterator[Tree]:
        """Yield each window's result, from left to right."""
        several = len(windows) > 1 and seam.backward
        backward = self.backward_carries(params, seam, windows) if several else None
        for index in range(len(windows)):
            seam = seam._replace(backward=backward[index]) if backward else seam
            result, seam = self._whole(params, seam, windows[index])
            yield result

    def order(self, params: Tree, seam: Seam, window: Callable[[], Tree]) -> Order:
        """The order of the sweeps. `window()` gives a window or its shapes, and is called for a new kind of seam."""
        structure = jax.tree.structure(seam)
        if structure not in self._orders:
            self._orders[structure] = Order.of(self._window_fn, params, seam, window())
        return self._orders[structure]

    def backward_carries(self, params: Tree, seam: Seam, windows: Sequence[Tree], *, scan: Scan | None = None) -> Seams:
        """The backward carries of all layers that enter each window. With a `scan`, this is part of a program."""
        run = functools.partial(scanned_sweep, scan) if scan else sweep
        records = None

        def advance(current: Sweep, opposite: Seams | None, running: Carries, index: Index) -> Carries:
            # The other carries only have the right shape: nothing that this sweep settles depends on them.
            side = current.side
            other = overlaid(seam[1 - side], opposite[index]) if opposite else seam[1 - side]
            return self._settle(*current, params, seam_of(side, overlaid(seam[side], running), other), windows[index])

        for each in self.order(params, seam, lambda: windows[0]).states:
            first = selected(seam[each.side], each.mask)
            records = run(each.side, len(windows), first, functools.partial(advance, each, records))
        assert records is not None
        return records

    def lower_states(self, params: Tree, seam: Seam, window: Tree) -> list[Lowered]:
        """The programs that settle the backward carries, lowered for these shapes and not run."""
        order = self.order(params, seam, lambda: window)
        return [self._settle.lower(*each, params, seam, window) for each in order.states]

    def lower(self, params: Tree, seam: Seam, window: Tree, *, several: bool) -> list[Lowered]:
        """The programs that a call runs on one window of this shape, or on `several`."""
        states = self.lower_states(params, seam, window) if several else []
        return [*states, self._whole.lower(params, seam, window)]

    def _settled(self, side: int, mask: int, params: Tree, seam: Seam, window: Tree) -> Carries:
        _, leaving = self._window_fn(params, seam, window)
        return selected(leaving[side], mask)


def outputs(window_fn: WindowFn) -> Callable[[Tree, Seam, Sequence[Tree]], Iterator[Tree]]:
    """Turn `window_fn(params, seam, window) -> (outputs, seam)` into a function of a sequence of windows.

    The new function takes `(params, seam, windows)` and yields each window's outputs, left to right. `seam` holds the
    forward carries that enter the first window and the backward carries that enter the last. It is exact: the outputs
    are those of one call on all the windows joined, if only the seam passes between positions. It keeps one seam for
    each window, on disk if they are many, and recomputes the lower layers in each sweep. `windows` is indexed once in
    each sweep, so it can read from disk.
    """
    return Sweeps(window_fn)
