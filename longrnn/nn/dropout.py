"""Dropout from a counter hash. A mask depends on a position's own bits, so it is the same in every sweep."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, UInt32

from longrnn.arrays import AnyArray


def dropout(
    values: Float[Array, "position lane unit"],
    noise: UInt32[Array | np.ndarray, "position lane"] | None,
    rate: float,
    site: int,
) -> Float[Array, "position lane unit"]:
    """Drop a share of the values, or none without `noise`. `site` tells apart places that share the same noise."""
    if noise is None or not rate:
        return values
    keep = bits_of_units(noise, values.shape[-1], site) >= jnp.uint32(int(rate * 2**32))
    return jnp.where(keep, values * (1 / (1 - rate)), 0)


def bits_of_units(noise: AnyArray, width: int, site: int) -> AnyArray:
    """Draw uint32 `[position, lane, width]` from each position's noise. The high bits are the most random."""
    units = _scramble(np.arange(width, dtype=np.uint32) + np.uint32((site + 1) << 24))  # a constant
    return _scramble(jnp.asarray(noise)[..., None] ^ units)


def varied(noise: AnyArray, number: int) -> AnyArray:
    """Other random bits for each `number` above 0, made from the same noise."""
    return _scramble(jnp.asarray(noise) + np.uint32(number * 0x9E3779B9 % 2**32)) if number else noise


def _scramble(bits: AnyArray) -> AnyArray:
    """MurmurHash3's finaliser, less its last shift, which changes only low bits."""
    bits = (bits ^ bits >> 16) * np.uint32(0x85EBCA6B)
    return (bits ^ bits >> 13) * np.uint32(0xC2B2AE35)
