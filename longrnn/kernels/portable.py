"""The LSTM's two recurrences as `lax.scan`s: for accelerators, other dtypes, and machines without a compiler.

A step is one matrix product and one fused elementwise operation. Everything else is done for all positions at once.
Two directions share a loop, as a batch whose second member is mirrored.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from longrnn.kernels.types import SATURATED, TOLERANCE, Carry, Cotangents, Leeway, Outputs, Steps, Weights

_UNROLL = 8


@dataclass(frozen=True)
class Portable:
    accelerated: bool = False
    """Whether starting an operation costs the device more than doing it."""
    bfloat16: bool = False
    """Round the factors of matrix products to bfloat16. Sums, gates and carries keep their precision."""

    def has_room(self, lanes: int) -> bool:
        """Whether a second direction would take hardly any more time."""
        return self.accelerated

    def forward(
        self, weights: Weights, carry: Carry, steps: Steps, *, reverse: bool, save: bool
    ) -> tuple[Carry, Outputs, Any]:
        """The last carry, the outputs and, if `save`, what `backward` needs."""
        recurrent = self._factor(weights.recurrent)

        def step(carry: Carry, position: Any) -> tuple[Carry, Any]:
            new, gates, old = self._step(recurrent, carry, *position)
            return new, (new.h, (gates, old.c, self._factor(old.h)) if save else None)

        carry, (outputs, saved) = self._scan(step, carry, self._positions(weights, steps), reverse)
        return carry, _by_lane(outputs), saved

    def in_blocks(self, weights: Weights, carry: Carry, steps: Steps, block: int) -> tuple[Carry, Outputs, Leeway]:
        """The outputs, with each block's last carry and its first cell state's leeway: `[direction, block, ...]`."""

        def step(state: tuple[Carry, Leeway], position: Any) -> tuple[Any, Array]:
            new, (_, f, _, o), _ = self._step(weights.recurrent, state[0], *position)
            return (new, _narrowed(state[1], jnp.where(position[1], 0, f), new.c, o)), new.h

        def run_block(carry: Carry, positions: Any) -> tuple[Carry, Any]:
            leeway = Leeway(*(jnp.full_like(carry.c, value) for value in (1, jnp.inf, jnp.inf)))
            state, outputs = self._scan(step, (carry, leeway), positions, False)
            return state[0], (state, outputs)

        blocks = jax.tree.map(lambda x: x.reshape(-1, block, *x.shape[1:]), self._positions(weights, steps))
        states, outputs = jax.lax.scan(run_block, carry, blocks)[1]
        last, leeway = jax.tree.map(lambda x: _mirror(x).swapaxes(0, 1), states)
        return last, _by_lane(jax.lax.collapse(outputs, 0, 2)), leeway

    def backward(
        self,
        weights: Weights,
        carry: Carry,
        steps: Steps,
        saved: Any,
        d_carry: Carry,
        d_outputs: Outputs,
        *,
        reverse: bool,
    ) -> Cotangents:
        del carry  # `saved` holds the carry that entered each position
        gates, old_c, old_h = saved
        transposed = self._factor(weights.recurrent.mT)

        def step(d_carry: Carry, position: Any) -> tuple[Carry, Array]:
            (i, f, g, o), old_c, d_output, reset = position
            squashed = jnp.tanh(f * old_c + i * g)
            d_h = d_carry.h + d_output
            d_c = d_carry.c + d_h * o * ((1 - squashed) * (1 + squashed))
            d_i, d_f = d_c * g * (i * (1 - i)), d_c * old_c * (f * (1 - f))
            d_g, d_o = d_c * i * ((1 - g) * (1 + g)), d_h * squashed * (o * (1 - o))
            d_gates = self._factor(jnp.concatenate([d_i, d_f, d_g, d_o], axis=-1))
            return _reset(Carry(self.product(d_gates, transposed), d_c * f), reset), d_gates

        positions = gates, old_c, _by_direction(d_outputs), _by_direction(steps.resets[..., None])
        d_carry, d_gates = self._scan(step, d_carry, positions, not reverse)
        d_gates = _by_lane(d_gates)
        return Cotangents(d_gates, _by_lane(old_h), self._table_gradient(weights.table, steps, d_gates), d_carry)

    def product(self, left: Array, right: Array) -> Array:
        return self._einsum("...ij,...jk->...ik", left, right)

    def outer(
        self, left: Float[Array, "depth direction row"], right: Float[Array, "depth direction column"]
    ) -> Float[Array, "direction row column"]:
        return self._einsum("kdi,kdj->dij", left, right)

    def _positions(self, weights: Weights, steps: Steps) -> tuple[Array, Array]:
        """What the inputs add to the gates, and the resets, as the loop reads them."""
        table = weights.table.swapaxes(0, 1)
        addends = table[0] if len(table) == 1 else table[_clamp(steps.ids, len(table))]
        addends = addends + self._einsum("plf,dfg->pldg", steps.features, weights.input)
        return _by_direction(addends), _by_direction(steps.resets[..., None])

    def _step(self, recurrent: Array, carry: Carry, addend: Array, reset: Array) -> tuple[Carry, Any, Carry]:
        old = _reset(carry, reset)
        i, f, g, o = jnp.split(addend + self.product(old.h, recurrent), 4, axis=-1)
        i, f, g, o = jax.nn.sigmoid(i), jax.nn.sigmoid(f), jnp.tanh(g), jax.nn.sigmoid(o)
        c = f * old.c + i * g
        return Carry(o * jnp.tanh(c), c), (i, f, g, o), old

    def _table_gradient(self, table: Array, steps: Steps, d_gates: Array) -> Array:
        rows, ids = table.shape[1], _clamp(steps.ids, table.shape[1])
        if rows == 1:
            return d_gates.sum((0, 1), table.dtype)[:, None]
        if self.accelerated:  # a scatter would add in an order that differs from run to run
            return self._einsum("plr,pldg->drg", jax.nn.one_hot(ids, rows, dtype=table.dtype), d_gates)
        return jnp.zeros_like(table.swapaxes(0, 1)).at[ids].add(d_gates.astype(table.dtype)).swapaxes(0, 1)

    def _einsum(self, axes: str, left: Array, right: Array) -> Array:
        total = jnp.float32 if self.bfloat16 else None
        return jnp.einsum(axes, self._factor(left), self._factor(right), preferred_element_type=total)

    def _factor(self, array: Array) -> Array:
        return array.astype(jnp.bfloat16) if self.bfloat16 else array

    def _scan(self, step: Callable[[Any, Any], Any], state: Any, positions: Any, reverse: bool) -> Any:
        return jax.lax.scan(step, state, positions, reverse=reverse, unroll=_UNROLL if self.accelerated else 1)


def _mirror(array: Array) -> Array:
    """Reverse the second direction, if there is one, of `[position, direction, ...]`."""
    return array if array.shape[1] == 1 else jnp.stack([array[:, 0], array[::-1, 1]], axis=1)


def _by_direction(array: Array) -> Array:
    return _mirror(array.swapaxes(1, 2))


def _by_lane(array: Array) -> Array:
    return _mirror(array).swapaxes(1, 2)


def _narrowed(leeway: Leeway, forget: Array, c: Array, o: Array) -> Leeway:
    kept = leeway.kept * forget
    slope = o * (1 - jnp.tanh(c) ** 2) + 4 * TOLERANCE  # so the range stays within 1/4, over which the slope holds
    near = jnp.maximum(jnp.abs(c) - SATURATED, TOLERANCE / slope) / kept
    below = jnp.where(c < -SATURATED, leeway.below, jnp.minimum(leeway.below, near))
    return Leeway(kept, below, jnp.where(c > SATURATED, leeway.above, jnp.minimum(leeway.above, near)))


def _reset(carry: Carry, reset: Array) -> Carry:
    # A select, since a product would let a NaN cross into the next document.
    return Carry(*(jnp.where(reset, 0, part) for part in carry))


def _clamp(ids: Array, rows: int) -> Array:
    return jnp.clip(ids.astype(jnp.int32), 0, rows - 1)
