"""Hidden sizes padded to what a kernel takes. A padded unit has zero weights, so it stays at zero."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float


def pad(array: Array, multiple: int, axis: int = -1) -> Array:
    """The array with zeros at the end of an axis, up to a multiple."""
    widths = [(0, 0)] * array.ndim
    widths[axis] = (0, -array.shape[axis] % multiple)
    return jnp.pad(array, widths) if widths[axis][1] else array


def by_gate(array: Float[Array, "*batch gates"], multiple: int, gates: int = 4) -> Float[Array, "*batch gate padded"]:
    """The array with its gates apart, and each of them padded."""
    return pad(array.reshape(*array.shape[:-1], gates, array.shape[-1] // gates), multiple)


def joined_gates(array: Float[Array, "*batch gate padded"], hidden: int) -> Float[Array, "*batch gates"]:
    """The reverse of `by_gate`."""
    return jax.lax.collapse(array[..., :hidden], array.ndim - 2)
