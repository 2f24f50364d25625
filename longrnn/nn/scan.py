"""One direction of one layer, for any Flax NNX cell."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Bool, Float, Int


class Lookup(NamedTuple):
    """Embeddings that have not been looked up yet, so that an LSTM can fold a small table into its input weights."""

    table: Float[Array, "row feature"]
    ids: Int[Array, "position lane"]


Inputs = Float[Array, "position lane feature"] | Lookup


def dense(inputs: Inputs) -> Float[Array, "position lane feature"]:
    return inputs.table[inputs.ids] if isinstance(inputs, Lookup) else inputs


def fresh_carry(cell: Any, lanes: int, features: int) -> Any:
    return cell.initialize_carry((lanes, features), nnx.Rngs(0))


def run(
    cell: Any, carry: Any, inputs: Inputs, resets: Bool[Array, "position lane"], *, reverse: bool
) -> tuple[Any, Float[Array, "position lane hidden"]]:
    """The cell's own `run` if it has one. Otherwise an autodiff scan, whose carry is any pytree with lanes first."""
    if hasattr(cell, "run"):
        return cell.run(carry, inputs, resets, reverse=reverse)
    features = dense(inputs)
    fresh = fresh_carry(cell, *features.shape[1:])

    def step(carry: Any, position: tuple[Array, Array]) -> tuple[Any, Array]:
        features, reset = position
        return cell(jax.tree.map(lambda new, old: jax.vmap(jnp.where)(reset, new, old), fresh, carry), features)

    return jax.lax.scan(step, carry, (features, resets), reverse=reverse)
