"""Weight matrices in the order in which the C++ reads them, as floats or as whole numbers."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from longrnn.kernels.padding import pad

_LARGEST_SUM = 0.99 * 2**31
"""Of 32-bit integers, less what rounding the weights may add."""


def panels(matrices: Float[Array, "direction depth column"], columns: int) -> Float[Array, "direction panel depth _"]:
    """Cut matrices into panels of so many columns."""
    padded = pad(matrices, columns)
    return padded.reshape(*padded.shape[:2], padded.shape[2] // columns, columns).swapaxes(1, 2)


def rounded(
    matrices: Float[Array, "direction depth column"], levels: int, row_levels: int
) -> tuple[Float[Array, "direction pair column"], Float[Array, "direction column"]]:
    """Round weights to whole numbers up to `levels`. Gives two rows of them in the bits of each float, and their units.

    A column's unit is large enough that no sum overflows, whatever numbers up to `row_levels` the column meets.
    """
    sizes = jnp.abs(matrices)
    units = jnp.maximum(sizes.max(1, initial=1e-20) / levels, sizes.sum(1) * (row_levels / _LARGEST_SUM))
    numbers = pad(jnp.round(matrices / units[:, None]).astype(jnp.int32), 2, axis=1)
    pairs = numbers.reshape(len(numbers), numbers.shape[1] // 2, 2, numbers.shape[2])
    words = pairs[:, :, 0] & 0xFFFF | pairs[:, :, 1] << 16
    return jax.lax.bitcast_convert_type(words, jnp.float32), units
