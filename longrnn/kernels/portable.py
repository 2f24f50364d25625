"""The LSTM's two recurrences as `lax.scan`s: for accelerators, float64, and machines without a compiler."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from longrnn.kernels.types import Carry, Cotangents, Steps, Weights


def forward(
    weights: Weights, carry: Carry, steps: Steps, *, reverse: bool, save: bool
) -> tuple[Carry, Float[Array, "position lane hidden"], Any]:
    """The last carry, the outputs and, if `save`, what `backward` needs."""

    def step(carry: Carry, position: tuple[Array, Array]) -> tuple[Carry, Any]:
        addend, reset = position
        old = _reset(carry, reset)
        i, f, g, o = jnp.split(addend + old.h @ weights.recurrent, 4, axis=-1)
        i, f, g, o = jax.nn.sigmoid(i), jax.nn.sigmoid(f), jnp.tanh(g), jax.nn.sigmoid(o)
        c = f * old.c + i * g
        h = o * jnp.tanh(c)
        return Carry(h, c), (h, ((i, f, g, o), old) if save else None)

    addends = weights.table[0] if len(weights.table) == 1 else weights.table[_clamp(steps.ids, weights)]
    addends = addends + steps.features @ weights.input
    carry, (outputs, saved) = jax.lax.scan(step, carry, (addends, steps.resets), reverse=reverse)
    return carry, outputs, saved


def backward(
    weights: Weights,
    carry: Carry,
    steps: Steps,
    saved: Any,
    d_carry: Carry,
    d_outputs: Float[Array, "position lane hidden"],
    *,
    reverse: bool,
) -> Cotangents:
    del carry  # `saved` holds the carry that entered each position
    gates, old = saved
    transposed = weights.recurrent.T

    def step(d_carry: Carry, position: Any) -> tuple[Carry, Array]:
        (i, f, g, o), old_c, d_output, reset = position
        squashed = jnp.tanh(f * old_c + i * g)
        d_h = d_carry.h + d_output
        d_c = d_carry.c + d_h * o * ((1 - squashed) * (1 + squashed))
        d_i, d_f = d_c * g * (i * (1 - i)), d_c * old_c * (f * (1 - f))
        d_g, d_o = d_c * i * ((1 - g) * (1 + g)), d_h * squashed * (o * (1 - o))
        d_gates = jnp.concatenate([d_i, d_f, d_g, d_o], axis=-1)
        return _reset(Carry(d_gates @ transposed, d_c * f), reset), d_gates

    d_carry, d_gates = jax.lax.scan(step, d_carry, (gates, old.c, d_outputs, steps.resets), reverse=not reverse)
    if len(weights.table) == 1:
        d_table = d_gates.sum((0, 1))[None]
    else:
        d_table = jnp.zeros_like(weights.table).at[_clamp(steps.ids, weights)].add(d_gates)
    return Cotangents(d_gates, old.h, d_table, d_carry)


def _reset(carry: Carry, reset: Array) -> Carry:
    # A select, since a product would let a NaN cross into the next document.
    return Carry(*(jnp.where(reset[:, None], 0, part) for part in carry))


def _clamp(ids: Array, weights: Weights) -> Array:
    return jnp.clip(ids.astype(jnp.int32), 0, len(weights.table) - 1)
