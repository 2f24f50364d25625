"""The LSTM's two recurrences as `lax.scan`s, for any device and dtype. The other back ends build on this one.

A step is one matrix product and one fused elementwise operation. Everything else is done for all positions at once.
Two directions share a loop, as a batch whose second member is mirrored. What a loop stacks is never in bfloat16, since
XLA's CPU compiler would convert the whole stack at each step.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import ClassVar

import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Float, Int

from longrnn.arrays import AnyArray, Tree
from longrnn.kernels.backend import KernelCosts, Workload
from longrnn.kernels.scans import Scans
from longrnn.kernels.types import SATURATED, Carry, Cotangents, Leeway, Outputs, Saved, Steps, Weights
from longrnn.system.host import thread_count

# Fitted on x86-64 machines with two cores.
_CALL_FLOPS = 4e7
"""A window's fixed cost, as the operations that would take as long."""
_POSITION_FLOPS = 1e5
"""The same for what a position costs the host."""

_Position = tuple[Array, Array]
"""The addends and the resets, as the loop reads them."""


@dataclass(frozen=True)
class Portable:
    """The back end in plain JAX, in the form that suits a CPU. It is a value, by which compiled programs are shared."""

    mixed: bool = False
    """Round the operands of matrix products to bfloat16. Sums, gates and carries keep their precision."""
    remark: str = field(default="", compare=False)
    """What it was built for, or why nothing faster is used."""
    name: ClassVar[str] = "portable"
    """Its value of `--kernel`."""
    tolerance: ClassVar[float] = 1e-5
    """How far off a carry may be, relative to its size if that is above 1, and still count as right."""
    runs_gru: ClassVar[bool] = False
    in_integers: ClassVar[bool] = False

    @property
    def precision(self) -> str | None:
        """JAX's name for the precision of a network's other products, or None if the device has only one."""
        return None

    @property
    def description(self) -> str:
        return f"{self.name} ({self.remark})" if self.remark else self.name

    @property
    def scans(self) -> Scans:
        """The form in which it runs the recurrences of linear layers."""
        return Scans()

    def costs(self, workload: Workload) -> KernelCosts:
        return KernelCosts(
            inference_floats=7,
            kept_floats=8,
            passing_floats=7,
            efficiency=0.4,
            efficient_lanes=8 * thread_count(),
            idle_lanes=0.7 * thread_count(),
            training_idle_lanes=0.7 * thread_count(),
            inference_call=_CALL_FLOPS / (workload.flops + _POSITION_FLOPS),
            training_call=_CALL_FLOPS / (3 * workload.flops + _POSITION_FLOPS),
            remat_slowdown=1.35,
        )

    def for_arrays(self, dtype: DTypeLike, positions: int) -> "Portable":
        """Itself, or a portable back end if it cannot take so many positions of this dtype."""
        return self

    def for_measurements(self) -> "Portable":
        """The back end for a linear layer whose inputs need more digits than bfloat16 has."""
        return self

    def joins_directions(self, lanes: int) -> bool:
        """Whether a second direction in the same call would take hardly any more time."""
        return False

    def forward(
        self, weights: Weights, carry: Carry, steps: Steps, *, reverse: bool, save: bool
    ) -> tuple[Carry, Outputs, Tree]:
        """The last carry, the outputs and, if `save`, the activations that `backward` needs."""
        recurrent = self._operand(weights.recurrent)

        def step(carry: Carry, position: _Position) -> tuple[Carry, Tree]:
            new, gates, old = self._step(recurrent, carry, *position)
            return new, (new.h, (gates, old.c, old.h) if save else None)

        carry, (outputs, saved) = self.scan(step, carry, self._positions(weights, steps), reverse=reverse)
        return carry, _by_lane(outputs), saved

    def in_blocks(
        self, weights: Weights, carry: Carry, steps: Steps, block: int
    ) -> tuple[Carry, Outputs, Leeway | None]:
        """The outputs, with each block's last carry and its first cell state's leeway: `[direction, block, ...]`."""

        def step(state: tuple[Carry, Leeway], position: _Position) -> tuple[tuple[Carry, Leeway], Array]:
            new, (_, f, _, o), _ = self._step(weights.recurrent, state[0], *position)
            return (new, _narrowed(state[1], jnp.where(position[1], 0, f), new.c, o, self.tolerance)), new.h

        def run_block(carry: Carry, positions: _Position) -> tuple[Carry, Tree]:
            leeway = Leeway(*(jnp.full_like(carry.c, value) for value in (1, jnp.inf, jnp.inf)))
            state, outputs = self.scan(step, (carry, leeway), positions, reverse=False)
            return state[0], (state, outputs)

        blocks = jax.tree.map(lambda x: x.reshape(-1, block, *x.shape[1:]), self._positions(weights, steps))
        states, outputs = jax.lax.scan(run_block, carry, blocks)[1]
        last, leeway = jax.tree.map(lambda x: _mirror(x).swapaxes(0, 1), states)
        return last, _by_lane(jax.lax.collapse(outputs, 0, 2)), leeway

    def backward(self, saved: Saved, d_carry: Carry, d_outputs: Outputs, *, reverse: bool) -> Cotangents:
        """The backward recurrence, from the cotangents of what `forward` gave."""
        weights, _, steps, (gates, old_c, old_h) = saved
        transposed = self._operand(weights.recurrent.mT)

        def step(d_carry: Carry, position: Tree) -> tuple[Carry, Array]:
            (i, f, g, o), old_c, d_output, reset = position
            squashed = jnp.tanh(f * old_c + i * g)
            d_h = d_carry.h + d_output
            d_c = d_carry.c + d_h * o * ((1 - squashed) * (1 + squashed))
            d_i = d_c * g * (i * (1 - i))
            d_f = d_c * old_c * (f * (1 - f))
            d_g = d_c * i * ((1 - g) * (1 + g))
            d_o = d_h * squashed * (o * (1 - o))
            d_gates = jnp.concatenate([d_i, d_f, d_g, d_o], axis=-1)
            return _reset(Carry(self.product(d_gates, transposed), d_c * f), reset), d_gates

        positions = gates, old_c, _by_direction(d_outputs), _by_direction(steps.resets[..., None])
        d_carry, d_gates = self.scan(step, d_carry, positions, reverse=not reverse)
        d_gates = _by_lane(d_gates)
        return Cotangents(d_gates, _by_lane(old_h), self._table_gradient(weights.table, steps, d_gates), d_carry)

    def product(self, left: Array, right: Array) -> Array:
        """A matrix product in the cells' precision."""
        return self._einsum("...ij,...jk->...ik", left, right)

    def outer(
        self, left: Float[Array, "depth direction row"], right: Float[Array, "depth direction column"]
    ) -> Float[Array, "direction row column"]:
        """Each direction's `left.T @ right`, which is how a weight matrix gets its gradient."""
        return self._einsum("kdi,kdj->dij", left, right)

    def project(
        self, values: Float[Array, "position lane unit"], weights: Float[Array, "unit output"], bias: Array
    ) -> Float[Array, "position lane output"]:
        """A linear layer, in the back end's `precision`."""
        return values @ weights + bias

    def cross_entropy(
        self, scores: Float[Array, "*batch class"], targets: AnyArray, weights: AnyArray, smoothing: float
    ) -> Float[Array, ""]:
        """The weighted sum of the positions' softmax cross-entropies. A target that is no class is not scored."""
        # A select fuses, and its gradient is another select, where a gather's would be a slow scatter.
        log_probabilities = jax.nn.log_softmax(scores)
        classes = scores.shape[-1]
        picked = jnp.where(targets[..., None] == jnp.arange(classes), log_probabilities, 0)
        if smoothing:
            picked = (1 - smoothing) * picked + smoothing / classes * log_probabilities
        return -jnp.sum(picked * weights[..., None])

    def lookup(self, table: Float[Array, "row feature"], ids: Int[Array, "*batch"]) -> Float[Array, "*batch feature"]:
        """The rows of an embedding table, with a gradient whose bits repeat."""
        return table[ids]

    def scan(self, step: Callable[[Tree, Tree], Tree], state: Tree, positions: Tree, *, reverse: bool) -> Tree:
        """`lax.scan` over positions."""
        return jax.lax.scan(step, state, positions, reverse=reverse)

    def _addends(self, weights: Weights, steps: Steps) -> Float[Array, "position lane direction gates"]:
        """What the inputs add to the gates."""
        table = jax.lax.collapse(weights.table.swapaxes(0, 1), 1)
        rows = table[0] if len(table) == 1 else table[_clamp(steps.ids.ravel(), len(table))]
        # Between plain matrices, a GPU adds a bias in the product itself.
        side_by_side = jax.lax.collapse(weights.input.swapaxes(0, 1), 1)
        addends = rows + self._einsum("kf,fg->kg", jax.lax.collapse(steps.features, 0, 2), side_by_side)
        return addends.reshape(*steps.resets.shape, weights.table.shape[2])

    def _positions(self, weights: Weights, steps: Steps) -> _Position:
        return _by_direction(self._addends(weights, steps)), _by_direction(steps.resets[..., None])

    def _step(
        self, recurrent: Array, carry: Carry, addend: Array, reset: Array
    ) -> tuple[Carry, tuple[Array, ...], Carry]:
        old = _reset(carry, reset)
        i, f, g, o = jnp.split(addend + self.product(old.h, recurrent), 4, axis=-1)
        i = jax.nn.sigmoid(i)
        f = jax.nn.sigmoid(f)
        g = jnp.tanh(g)
        o = jax.nn.sigmoid(o)
        c = f * old.c + i * g
        return Carry(o * jnp.tanh(c), c), (i, f, g, o), old

    def _table_gradient(self, table: Array, steps: Steps, d_gates: Array) -> Array:
        rows = table.shape[1]
        if rows == 1:
            return d_gates.sum((0, 1), table.dtype)[:, None]
        return self._sum_by_row(table, _clamp(steps.ids, rows), d_gates)

    def _sum_by_row(self, table: Array, ids: Array, d_gates: Array) -> Array:
        return jnp.zeros_like(table.swapaxes(0, 1)).at[ids].add(d_gates.astype(table.dtype)).swapaxes(0, 1)

    def _einsum(self, axes: str, left: Array, right: Array) -> Array:
        total = jnp.float32 if self.mixed else None
        operands = self._operand(left), self._operand(right)
        return jnp.einsum(axes, *operands, precision=self.precision, preferred_element_type=total)

    def _operand(self, array: Array) -> Array:
        return array.astype(jnp.bfloat16) if self.mixed else array


Backend = Portable
"""Any back end: the portable one, or a subclass that replaces what it can do faster. No caller asks which it has."""


def _mirror(array: Array) -> Array:
    """Reverse the second direction, if there is one, of `[position, direction, ...]`."""
    return array if array.shape[1] == 1 else jnp.stack([array[:, 0], array[::-1, 1]], axis=1)


def _by_direction(array: Array) -> Array:
    return _mirror(array.swapaxes(1, 2))


def _by_lane(array: Array) -> Array:
    return _mirror(array).swapaxes(1, 2)


def _narrowed(leeway: Leeway, forget: Array, c: Array, o: Array, tolerance: float) -> Leeway:
    kept = leeway.kept * forget
    slope = o * (1 - jnp.tanh(c) ** 2) + 4 * tolerance  # so the range stays within 1/4, over which the slope holds
    near = jnp.maximum(jnp.abs(c) - SATURATED, tolerance / slope) / kept
    below = jnp.where(c < -SATURATED, leeway.below, jnp.minimum(leeway.below, near))
    return Leeway(kept, below, jnp.where(c > SATURATED, leeway.above, jnp.minimum(leeway.above, near)))


def _reset(carry: Carry, reset: Array) -> Carry:
    # A select, since a product would let a NaN cross into the next document.
    return Carry(*(jnp.where(reset, 0, part) for part in carry))


def _clamp(ids: Array, rows: int) -> Array:
    return jnp.clip(ids.astype(jnp.int32), 0, rows - 1)
