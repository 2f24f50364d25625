"""Exact outputs by alternating sweeps.

Layer n reads both directions of layer n - 1, so L layers that read both ways take L + 1 sweeps. Sweep n runs one
direction of the lowest n layers, against the seams that sweep n - 1 recorded for the other direction. The last runs
left to right and has every carry. Each sweep's program returns only what it settles, and XLA drops the rest.
"""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax

from longrnn.stitch.seam import Seam
from longrnn.stitch.seam_store import SeamStore

WindowFn = Callable[[Any, Seam, Any], tuple[Any, Seam]]
Seams = SeamStore | dict[int, Any]
FORWARD, BACKWARD = 0, 1


def seam_of(side: int, own: tuple[Any, ...], other: tuple[Any, ...]) -> Seam:
    return Seam(own, other) if side == FORWARD else Seam(other, own)


def sweep(side: int, count: int, running: Any, advance: Callable[[Any, int], Any], *, resident: bool = False) -> Seams:
    """Record what enters each of `count` windows, as `advance(running, index)` passes it along `side`'s direction.

    `resident` records stay on the device, so nothing is fetched or waited for. That is for a few windows only.
    """
    shelf: Seams = {} if resident else SeamStore(count)
    *indices, last = range(count) if side == FORWARD else reversed(range(count))
    for index in indices:
        # Shelving waits for the previous window only, so the device is busy with this one meanwhile.
        entering, running = running, advance(running, index)
        shelf[index] = entering
    shelf[last] = running
    return shelf


def one_ahead(results: Iterator[Any]) -> Iterator[Any]:
    """Start the next window before handing over this one, so that the device works while the host writes."""
    waiting = list(itertools.islice(results, 1))
    for result in results:
        waiting.append(result)
        yield waiting.pop(0)
    yield from waiting


class Sweeps:
    """The sweeps of one window function. It holds their compiled programs, so make it once."""

    def __init__(self, window_fn: WindowFn, jit: Callable[..., Any] | None = None) -> None:
        self._window_fn, jit = window_fn, jit or jax.jit
        self._whole = jit(window_fn)
        self._settle = jit(self._settled, static_argnums=(0, 1))

    def __call__(self, params: Any, seam: Seam, windows: Sequence[Any]) -> Iterator[Any]:
        several = len(windows) > 1 and seam.backward
        backward = self.backward_carries(params, seam, windows) if several else None
        for index in range(len(windows)):
            seam = seam._replace(backward=backward[index]) if backward else seam
            result, seam = self._whole(params, seam, windows[index])
            yield result

    def backward_carries(self, params: Any, seam: Seam, windows: Sequence[Any], *, resident: bool = False) -> Seams:
        """The backward carries of all layers that enter each window, by L sweeps."""
        shelf = None
        for side, depth in _state_sweeps(seam):
            advance = functools.partial(self._advance, side, depth, params, seam, windows, shelf)
            shelf = sweep(side, len(windows), seam[side][:depth], advance, resident=resident)
        assert shelf is not None
        return shelf

    def forward_carries(self, params: Any, seam: Seam, windows: Sequence[Any]) -> Seams:
        """The carries of a forward-only stack that enter each window."""
        advance = functools.partial(self._advance, FORWARD, len(seam.forward), params, seam, windows, None)
        return sweep(FORWARD, len(windows), seam.forward, advance)

    def lower_states(self, params: Any, seam: Seam, window: Any) -> list[Any]:
        """The programs that settle carries, lowered for these shapes and not run."""
        sweeps = _state_sweeps(seam) or [(FORWARD, len(seam.forward))]
        return [self._settle.lower(side, depth, params, seam, window) for side, depth in sweeps]

    def lower(self, params: Any, seam: Seam, window: Any, *, several: bool) -> list[Any]:
        """The programs that a call runs on one window of this shape, or on `several`."""
        states = self.lower_states(params, seam, window) if several and seam.backward else []
        return [*states, self._whole.lower(params, seam, window)]

    def _advance(
        self,
        side: int,
        depth: int,
        params: Any,
        edges: Seam,
        windows: Sequence[Any],
        opposite: Seams | None,
        running: Any,
        index: int,
    ) -> Any:
        # The layers above are filled with carries that only have the right shape: nothing settled depends on them.
        other = opposite[index] if opposite else ()
        seam = seam_of(side, running + edges[side][depth:], other + edges[1 - side][len(other) :])
        return self._settle(side, depth, params, seam, windows[index])

    def _settled(self, side: int, depth: int, params: Any, seam: Seam, window: Any) -> Any:
        return self._window_fn(params, seam, window)[1][side][:depth]


def _state_sweeps(seam: Seam) -> list[tuple[int, int]]:
    """The side and depth of each sweep. They alternate so that the last runs right to left."""
    layers = len(seam.backward)
    return [((layers - depth + 1) % 2, depth) for depth in range(1, layers + 1)]


def outputs(window_fn: WindowFn) -> Callable[[Any, Seam, Sequence[Any]], Iterator[Any]]:
    """Turn `window_fn(params, seam, window) -> (outputs, seam)` into a function of a sequence of windows.

    The new function takes `(params, seam, windows)` and yields each window's outputs, left to right. `seam` holds the
    forward carries that enter the first window and the backward carries that enter the last. It is exact: the outputs
    are those of one call on all the windows joined. It keeps one seam for each window, on the host, and recomputes the
    lower layers in each sweep. `windows` is indexed once in each sweep, so it can read from disk.
    """
    return Sweeps(window_fn)
