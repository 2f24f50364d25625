"""One direction of one layer, for any Flax NNX cell."""

from collections.abc import Callable, Sequence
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


def positionwise(inputs: Inputs) -> tuple[Array, Callable[[Array], Inputs]]:
    """The array that has a row for each position, and a function that makes inputs of any part of it."""
    if isinstance(inputs, Lookup):
        return inputs.ids, lambda ids: Lookup(inputs.table, ids)
    return inputs, lambda features: features


def side_by_side(
    direction: Callable[..., Any], cells: Sequence[Any], carries: Sequence[Any], inputs: Inputs, flags: Sequence[Array]
) -> tuple[list[Any], Float[Array, "position lane unit"]]:
    """A layer's directions, one after the other, by a function like `run`."""
    results = [direction(cell, carries[n], inputs, flags[n], reverse=n == 1) for n, cell in enumerate(cells)]
    return [carry for carry, _ in results], jnp.concatenate([outputs for _, outputs in results], axis=-1)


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
