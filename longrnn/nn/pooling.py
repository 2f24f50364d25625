"""The mean, maximum, attention or first value of a document up to each position, each as a layer."""

import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array

from longrnn.arrays import Tree
from longrnn.kernels.choice import layer_backend
from longrnn.kernels.scans import states_before
from longrnn.nn.layer import Layer, linear_scan


class Pool(Layer):
    """A summary of each of `width` features. It has no weights, and counts in at least float32."""

    def __init__(self, width: int, dtype: DTypeLike) -> None:
        self.width = width
        self.dtype = jnp.promote_types(dtype, jnp.float32)

    def initial_carry(self, lanes: int) -> Tree:
        return jnp.zeros((lanes, self.width), self.dtype)


class MeanPool(Pool):
    """Its carry is the sum and the count."""

    def initial_carry(self, lanes: int) -> tuple[Array, Array]:
        return super().initial_carry(lanes), jnp.zeros((lanes, 1), self.dtype)

    def __call__(self, inputs: Array, carry: tuple[Array, Array], resets: Array) -> tuple[Array, tuple[Array, Array]]:
        # A window is summed by itself first, since one more position would be lost in a long document's sum.
        total, count = carry
        own_counts = linear_scan(1, jnp.ones((*resets.shape, 1), self.dtype), jnp.zeros_like(count), resets)[0]
        goes_on = (own_counts > jnp.arange(len(resets))[:, None, None]) & ~resets[0, :, None]
        totals = linear_scan(1, inputs, jnp.zeros_like(total), resets)[0] + jnp.where(goes_on, total, 0)
        counts = jax.lax.stop_gradient(own_counts + jnp.where(goes_on, count, 0))
        return totals * (1 / counts), (totals[-1], counts[-1])


class MaxPool(Pool):
    """Its carry is the maximum. Of equal values, the first gets the gradient."""

    def __call__(self, inputs: Array, carry: Array, resets: Array) -> tuple[Array, Array]:
        maxima = layer_backend().scans.maxima(inputs.astype(self.dtype), carry, resets)
        return maxima, maxima[-1]


class FirstPool(Pool):
    """Its carry is the value at the document's first position."""

    def __call__(self, inputs: Array, carry: Array, resets: Array) -> tuple[Array, Array]:
        return linear_scan(1, jnp.where(resets[..., None], inputs, 0), carry, resets)


class AttentionPool(Pool):
    """It reads values and scores. Its carry is the highest score, and two sums that are relative to that."""

    def initial_carry(self, lanes: int) -> tuple[Array, Array, Array]:
        zeros = super().initial_carry(lanes)
        return zeros, zeros, zeros

    def __call__(self, inputs: Tree, carry: tuple[Array, ...], resets: Array) -> tuple[Array, tuple[Array, ...]]:
        values, scores = (array.astype(self.dtype) for array in inputs)
        highest, total, weight = carry
        highest = jax.lax.stop_gradient(highest)  # which cancels out
        maxima = layer_backend().scans.maxima(jax.lax.stop_gradient(scores), highest, resets)
        before = states_before(maxima, highest)
        rescaling = jnp.exp(jnp.where(resets[..., None], 0, before - maxima))
        shares = jnp.exp(scores - maxima)
        totals, total = linear_scan(rescaling, shares * values, total, resets)
        weights, weight = linear_scan(rescaling, shares, weight, resets)
        # The weights are at least 1, unless blank carries entered without a reset.
        return totals / jnp.where(weights > 0, weights, 1), (maxima[-1], total, weight)


POOLS: dict[str, type[Pool]] = {"mean": MeanPool, "max": MaxPool, "attention": AttentionPool, "first": FirstPool}
