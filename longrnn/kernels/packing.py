"""Arrays as the C++ reads them: padded to whole vectors, and weights in panels of 32-bit words.

A word is a float, two bfloat16 numbers as a uint32, or four 8-bit integers as an int32.
A padded unit has zero weights, so it stays at zero.
"""

import functools

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int32, Shaped, UInt32

_LEAST_ROUNDED_DEPTH = 32
"""Fewer inputs may be measurements, which need their digits."""
_LEAST_ROUNDED_WEIGHTS = 1 << 14
"""A smaller product gains no more than the rounding takes."""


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


def panels(matrices: Shaped[Array, "direction depth column"], width: int) -> Shaped[Array, "direction panel depth _"]:
    """Cut matrices into panels of two vectors of `width` floats."""
    padded = pad(matrices, 2 * width)
    return padded.reshape(*padded.shape[:2], padded.shape[2] // (2 * width), 2 * width).swapaxes(1, 2)


def is_worth_rounding(depth: int, columns: int) -> bool:
    """Say whether the products with weights of this shape are taken in bfloat16, where that is allowed."""
    return depth >= _LEAST_ROUNDED_DEPTH and depth * columns >= _LEAST_ROUNDED_WEIGHTS


def in_words(matrices: Float[Array, "direction depth column"], *, mixed: bool) -> Array:
    """Give the words in which weights are multiplied: themselves or, if `mixed` and that is worth it, halves."""
    return halves(matrices) if mixed and is_worth_rounding(*matrices.shape[1:]) else matrices


def halves(matrices: Float[Array, "direction depth column"]) -> UInt32[Array, "direction word column"]:
    """Round weights to bfloat16, with two rows in the bits of each word."""
    padded = pad(matrices, 2, axis=1)
    bits = jax.lax.bitcast_convert_type(jax.lax.reduce_precision(padded, 8, 7), jnp.uint32)
    return bits[:, 0::2] >> 16 | bits[:, 1::2] >> 16 << 16


def rounded(
    matrices: Float[Array, "direction depth column"], *, in_pairs: bool
) -> tuple[Int32[Array, "direction word column"], Float[Array, "direction 2 column"]]:
    """Round weights to 8-bit integers. Gives four rows in the bits of each word, and each column's unit and sum.

    With `in_pairs`, the sizes of two neighbouring rows' numbers add up to at most 128.
    """
    directions, _, columns = matrices.shape
    padded = pad(matrices, 4, axis=1)
    quads = padded.reshape(directions, padded.shape[1] // 4, 4, columns)
    rows = jnp.unstack(quads, axis=2)
    combined = jnp.add if in_pairs else jnp.maximum
    sizes = jnp.maximum(combined(abs(rows[0]), abs(rows[1])), combined(abs(rows[2]), abs(rows[3])))
    units = sizes.max(1, initial=1e-20) / 127
    numbers = [jnp.round(row * (1 / units[:, None])).astype(jnp.int32) for row in rows]
    words = functools.reduce(jnp.bitwise_or, ((row & 0xFF) << 8 * place for place, row in enumerate(numbers)))
    sums = functools.reduce(jnp.add, numbers).sum(1).astype(jnp.float32)
    return words, jnp.stack([units, sums], axis=1)
