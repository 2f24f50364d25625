"""Exact gradients by sweeps of seams and of their cotangents.

A carry's cotangent flows against the carry, and depends on both directions of the layers above. So cotangents settle
from the top layer down, in L + 1 alternating sweeps of the window function's VJP. The first of them also settles the
forward carries, and the last adds up the parameters' gradients. With the L sweeps for the backward carries that is
2L + 1 in all, and two for a forward-only stack. One window takes only the last.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from longrnn.errors import LongRNNError
from longrnn.stitch.seam import Seam
from longrnn.stitch.seam_store import SeamStore
from longrnn.stitch.sweeps import BACKWARD, FORWARD, Seams, Sweeps, WindowFn, seam_of, sweep

Totals = tuple[Any, Any]
"""A summed loss and its gradient."""


@jax.jit
def zero_totals(params: Any) -> Totals:
    return jnp.zeros((), jnp.result_type(*jax.tree.leaves(params))), jax.tree.map(jnp.zeros_like, params)


class Gradients:
    """The gradient sweeps of one loss function. It holds their compiled programs, so make it once."""

    def __init__(self, loss_fn: WindowFn, jit: Callable[..., Any] | None = None) -> None:
        self._loss_fn, jit = loss_fn, jit or jax.jit
        self._states = Sweeps(loss_fn, jit)
        self._pull = jit(self._pulled, static_argnums=(0, 1))
        self._add = jit(self._added, static_argnums=0, donate_argnums=1)

    def __call__(self, params: Any, seam: Seam, windows: Sequence[Any]) -> tuple[tuple[Any, Seam], Any]:
        (loss, grads), seam = self.add(zero_totals(params), params, seam, windows)
        return (loss, seam), grads

    def add(self, totals: Totals, params: Any, seam: Seam, windows: Sequence[Any]) -> tuple[Totals, Seam]:
        """Add the windows' loss and gradient to `totals`, whose memory is reused, and give the carries that leave."""
        count, side = len(windows), _last_side(seam)
        if not count:
            raise LongRNNError("There are no windows to take a gradient over. Give at least one.")
        if count == 1:
            totals, leaving, _ = self._add(side, totals, params, seam, None, windows[0])
            return totals, leaving
        zeros = jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), seam)
        if seam.backward:
            states, opposite = self._settle_both_ways(params, seam, zeros, windows)
        else:
            forward, opposite = self._states.forward_carries(params, seam, windows), None
            states = lambda index: Seam(forward[index], ())  # noqa: E731
        running, edges = zeros[1 - side], {}
        for index in range(count) if side == FORWARD else reversed(range(count)):
            d_seam = seam_of(side, opposite[index] if opposite else (), running)
            state, window = states(index), windows[index]
            jax.block_until_ready(running)  # or every window would be read and queued at once
            totals, leaving, running = self._add(side, totals, params, state, d_seam, window)
            if index in (0, count - 1):
                edges[index] = leaving
        return totals, Seam(edges[count - 1].forward, edges[0].backward)

    def lower(self, params: Any, seam: Seam, window: Any, *, several: bool) -> list[Any]:
        """The programs that a call runs on one window of this shape, or on `several`: lowered, and not run."""
        totals, side, layers = jax.eval_shape(zero_totals, params), _last_side(seam), len(seam.backward)
        if not several:
            return [self._add.lower(side, totals, params, seam, None, window)]
        return [
            *self._states.lower_states(params, seam, window),
            *(self._pull.lower(n % 2, n + 1, params, seam, _top(seam, n % 2, n + 1), window) for n in range(layers)),
            self._add.lower(side, totals, params, seam, seam, window),
        ]

    def _settle_both_ways(
        self, params: Any, seam: Seam, zeros: Seam, windows: Sequence[Any]
    ) -> tuple[Callable[[int], Seam], Seams]:
        """All sweeps but the last. Gives the seam that enters each window, and one direction's cotangents."""
        backward, forward = self._states.backward_carries(params, seam, windows), SeamStore(len(windows))
        carries = seam.forward

        def states(index: int) -> Seam:
            return Seam(forward[index], backward[index])

        def advance(side: int, depth: int, opposite: Seams | None, running: Any, index: int) -> Any:
            nonlocal carries
            d_seam, window = seam_of(side, opposite[index] if opposite else (), running), windows[index]
            if depth > 1:
                return self._pull(side, depth, params, states(index), d_seam, window)[0]
            entering = carries
            running, carries = self._pull(side, depth, params, Seam(entering, backward[index]), d_seam, window)
            forward[index] = entering
            return running

        shelf = None
        for depth in range(1, len(seam.backward) + 1):
            side = (depth - 1) % 2
            shelf = sweep(side, len(windows), zeros[1 - side][-depth:], functools.partial(advance, side, depth, shelf))
            if depth == 1:
                forward[len(windows) - 1] = carries
        assert shelf is not None
        return states, shelf

    def _pulled(self, side: int, depth: int, params: Any, seam: Seam, d_seam: Seam, window: Any) -> Any:
        """The cotangents of the top `depth` carries that run against `side`. `d_seam` has only the settled layers."""
        against = seam[1 - side]

        # Nothing else is differentiated, so the layers below save no activations.
        def objective(top: Any) -> tuple[Any, Seam]:
            loss, leaving = self._loss_fn(params, seam_of(side, seam[side], against[:-depth] + top), window)
            return (loss, _top(leaving, side, depth)), leaving

        (loss, _), pull, leaving = jax.vjp(objective, against[-depth:], has_aux=True)
        return pull((jnp.ones_like(loss), d_seam))[0], leaving.forward if depth == 1 else None

    def _added(self, side: int, totals: Totals, params: Any, seam: Seam, d_seam: Seam | None, window: Any) -> Any:
        def objective(params: Any, seam: Seam) -> tuple[Any, Seam]:
            loss, leaving = self._loss_fn(params, seam, window)
            if jnp.ndim(loss):
                raise LongRNNError(f"The loss has the shape {jnp.shape(loss)}. Return its sum over the window.")
            return (loss, None if d_seam is None else leaving), leaving

        (loss, _), pull, leaving = jax.vjp(objective, params, seam, has_aux=True)
        grads, d_entering = pull((jnp.ones_like(loss), d_seam))
        return jax.tree.map(jnp.add, totals, (loss, grads)), leaving, None if d_seam is None else d_entering[1 - side]


def _last_side(seam: Seam) -> int:
    return len(seam.backward) % 2 if seam.backward else BACKWARD


def _top(seam: Seam, side: int, depth: int) -> Seam:
    """The layers whose cotangents a sweep along `side` has: the top `depth` against it, and one fewer with it."""
    return seam_of(side, seam[side][len(seam[side]) - depth + 1 :], seam[1 - side][-depth:])


def value_and_grad(loss_fn: WindowFn) -> Callable[[Any, Seam, Sequence[Any]], tuple[tuple[Any, Seam], Any]]:
    """Like `jax.value_and_grad(loss_fn, has_aux=True)`, over a sequence of windows that need not fit on the device.

    `loss_fn(params, seam, window) -> (loss, seam)` gives one window's summed loss and the carries that leave it. The
    new function takes `(params, seam, windows)` and returns `((loss, seam), grads)`. The seam that goes in holds the
    forward carries that enter the first window and the backward carries that enter the last; the one that comes out
    holds those that leave at the opposite ends. The function is jitted inside: do not jit it again.

    It is exact: the gradient is that of one call on all the windows joined. It keeps a seam and its cotangent for each
    window, on the host or on disk, and recomputes activations in each sweep. `windows` is indexed once in each sweep.
    """
    return Gradients(loss_fn)
