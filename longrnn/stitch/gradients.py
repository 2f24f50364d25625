"""Exact gradients by sweeps of seams and of their cotangents.

A carry's cotangent flows against the carry, and depends on both directions of the layers above. So cotangents settle
from the top layer down, in L + 1 alternating sweeps of the window function's VJP. The first of them also settles the
forward carries, and the last adds up the parameters' gradients. With the L sweeps for the backward carries that is
2L + 1 in all, and two for a forward-only stack. `order.py` finds them for any mix of layers. One window takes only the
last.
"""

import functools
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax.stages import Lowered

from longrnn.arrays import Jit, Tree
from longrnn.errors import LongRNNError
from longrnn.stitch.mixing import require_no_mixing
from longrnn.stitch.order import Order, Sweep, WindowFn, overlaid, selected
from longrnn.stitch.seam import FORWARD, Carries, Seam
from longrnn.stitch.seam_store import SeamStore
from longrnn.stitch.sweeps import Seams, Sweeps, along, seam_of, sweep

Totals = tuple[Tree, Tree]
"""A summed loss and its gradient. The loss may be the first leaf of a pytree, whose others are summed alongside."""


@jax.jit
def zero_totals(params: Tree) -> Totals:
    """Totals of zero. They are at least float32, since a narrower sum over many windows would lose precision."""

    def zeros(array: jax.Array) -> jax.Array:
        return jnp.zeros_like(array, jnp.promote_types(array.dtype, jnp.float32))

    return zeros(jnp.zeros((), jnp.result_type(*jax.tree.leaves(params)))), jax.tree.map(zeros, params)


class Gradients:
    """The gradient sweeps of one loss function. It holds their compiled programs, so make it once."""

    def __init__(self, loss_fn: WindowFn, jit: Jit | None = None, *, check: bool = True) -> None:
        jit = jit or jax.jit
        self._loss_fn = loss_fn
        self._states = Sweeps(loss_fn, jit)
        self._pull = jit(self._pulled, static_argnums=(0, 1))
        self._add = jit(self._added, static_argnums=0, donate_argnums=1)
        self._needs_check = check

    def __call__(self, params: Tree, seam: Seam, windows: Sequence[Tree]) -> tuple[tuple[Tree, Seam], Tree]:
        """The loss and the carries that leave, and the gradient."""
        (loss, grads), leaving = self.add(zero_totals(params), params, seam, windows)
        if len(windows) > 1 and self._needs_check:
            require_no_mixing(self._loss_fn, self._states, params, seam, windows)
            self._needs_check = False
        return (loss, leaving), jax.tree.map(lambda grad, param: grad.astype(jnp.result_type(param)), grads, params)

    def add(self, totals: Totals, params: Tree, seam: Seam, windows: Sequence[Tree]) -> tuple[Totals, Seam]:
        """Add the windows' loss and gradient to `totals`, whose memory is reused, and give the carries that leave."""
        count = len(windows)
        if not count:
            raise LongRNNError("There are no windows to take a gradient over. Give at least one.")
        if count == 1:
            totals, leaving, _ = self._add(FORWARD, totals, params, seam, None, windows[0])
            return totals, leaving
        order = self._states.order(params, seam, lambda: windows[0])
        side = order.last_side
        zeros = jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), seam)
        states, cotangents = self._settle(order, params, seam, zeros, windows)
        running = zeros[1 - side]
        edges = {}
        for index in along(side, count):
            d_seam = seam_of(side, cotangents[index], running)
            totals, leaving, running = self._add(side, totals, params, states(index), d_seam, windows[index])
            jax.block_until_ready(d_seam)  # the window before, or all would be read and queued at once
            if index in (0, count - 1):
                edges[index] = leaving
        return totals, Seam(edges[count - 1].forward, edges[0].backward)

    def lower(self, totals: Totals, params: Tree, seam: Seam, window: Tree, *, several: bool) -> list[Lowered]:
        """The programs that a call runs on one window of this shape, or on `several`: lowered, and not run."""
        if not several:
            return [self._add.lower(FORWARD, totals, params, seam, None, window)]
        order = self._states.order(params, seam, lambda: window)
        programs = self._states.lower_states(params, seam, window)
        settled = 0
        for number, (side, mask) in enumerate(order.cotangents):
            d_seam = seam_of(side, selected(seam[side], settled), selected(seam[1 - side], mask))
            programs.append(self._pull.lower(side, number == 0, params, seam, d_seam, window))
            settled = mask
        return [*programs, self._add.lower(order.last_side, totals, params, seam, seam, window)]

    def _settle(
        self, order: Order, params: Tree, seam: Seam, zeros: Seam, windows: Sequence[Tree]
    ) -> tuple[Callable[[int], Seam], Seams]:
        """Run all sweeps but the last. Gives the seam that enters each window, and one direction's cotangents."""
        count = len(windows)
        backward = self._states.backward_carries(params, seam, windows) if seam.backward else None
        forward = SeamStore()
        carries = seam.forward

        def entering(index: int, forward_carries: Carries) -> Seam:
            return Seam(forward_carries, backward[index] if backward else ())

        def states(index: int) -> Seam:
            return entering(index, forward[index])

        def advance_first(running: Carries, index: int) -> Carries:
            nonlocal carries
            before = carries
            d_seam = Seam(selected(seam.forward, 0), running)
            running, carries = self._pull(FORWARD, True, params, entering(index, before), d_seam, windows[index])
            forward[index] = before
            return running

        def advance(side: int, opposite: Seams, running: Carries, index: int) -> Carries:
            d_seam = seam_of(side, opposite[index], running)
            return self._pull(side, False, params, states(index), d_seam, windows[index])[0]

        def run(current: Sweep, step: Callable[[Carries, int], Carries]) -> Seams:
            return sweep(current.side, count, selected(zeros[1 - current.side], current.mask), step)

        first, *others = order.cotangents
        cotangents = run(first, advance_first)
        forward[count - 1] = carries
        for current in others:
            cotangents = run(current, functools.partial(advance, current.side, cotangents))
        return states, cotangents

    def _pulled(self, side: int, first: bool, params: Tree, seam: Seam, d_seam: Seam, window: Tree) -> Tree:
        """The cotangents of the carries that run against `side` and, in the `first` sweep, the forward carries.

        `d_seam` has None for each carry whose cotangent is not settled yet. None of those is differentiated, so the
        layers below save no activations.
        """

        def known(carries: Seam) -> Seam:
            sides = (zip(*pair, strict=True) for pair in zip(carries, d_seam, strict=True))
            return Seam(*(tuple(None if d is None else carry for carry, d in pairs) for pairs in sides))

        def objective(against: Carries) -> tuple[Tree, Seam]:
            entering = seam_of(side, seam[side], overlaid(seam[1 - side], against))
            sums, leaving = self._loss_fn(params, entering, window)
            return (jax.tree.leaves(sums)[0], known(leaving)), leaving

        (loss, _), pull, leaving = jax.vjp(objective, known(seam)[1 - side], has_aux=True)
        (cotangents,) = pull((jnp.ones_like(loss), d_seam))
        return cotangents, leaving.forward if first else None

    def _added(self, side: int, totals: Totals, params: Tree, seam: Seam, d_seam: Seam | None, window: Tree) -> Tree:
        def objective(params: Tree, seam: Seam) -> tuple[Tree, Tree]:
            sums, leaving = self._loss_fn(params, seam, window)
            loss = jax.tree.leaves(sums)[0]
            if jnp.ndim(loss):
                raise LongRNNError(f"The loss has the shape {jnp.shape(loss)}. Return its sum over the window.")
            return (loss, None if d_seam is None else leaving), (sums, leaving)

        (loss, _), pull, (sums, leaving) = jax.vjp(objective, params, seam, has_aux=True)
        grads, d_entering = pull((jnp.ones_like(loss), d_seam))
        return jax.tree.map(jnp.add, totals, (sums, grads)), leaving, None if d_seam is None else d_entering[1 - side]


def value_and_grad(
    loss_fn: WindowFn, *, check: bool = True
) -> Callable[[Tree, Seam, Sequence[Tree]], tuple[tuple[Tree, Seam], Tree]]:
    """Like `jax.value_and_grad(loss_fn, has_aux=True)`, over a sequence of windows that need not fit on the device.

    `loss_fn(params, seam, window) -> (loss, seam)` gives one window's summed loss and the carries that leave it. The
    new function takes `(params, seam, windows)` and returns `((loss, seam), grads)`. The seam that goes in holds the
    forward carries that enter the first window and the backward carries that enter the last; the one that comes out
    holds those that leave at the opposite ends. The function is jitted inside: do not jit it again.

    It is exact: the gradient is that of one call on all the windows joined, however the carries depend on each other,
    if only the seam passes between positions. The first call on several windows tests that on a few positions, and
    raises `LongRNNError` if it fails, unless `check` is off. It keeps a seam and its cotangent for each window, on the
    device or on disk, and recomputes activations in each sweep. `windows` is indexed once in each sweep.
    """
    return Gradients(loss_fn, check=check)
