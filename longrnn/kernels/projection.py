"""A product with a weight matrix, whose gradient takes the back end's own transposed product."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from longrnn.kernels.lstm import Backend
from longrnn.kernels.native import Native


def project(
    backend: Backend, values: Float[Array, "position lane unit"], weights: Float[Array, "unit output"]
) -> Float[Array, "position lane output"]:
    native = isinstance(backend, Native) and values.dtype == weights.dtype == jnp.float32
    return _project(backend, values, weights) if native else values @ weights


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _project(backend: Backend, values: Array, weights: Array) -> Array:
    return values @ weights


def _backward(backend: Backend, residuals: Any, d_outputs: Array) -> tuple[Array, Array]:
    values, weights = residuals
    d_weights = backend.outer(*(jax.lax.collapse(x, 0, 2)[:, None] for x in (d_outputs, values)))
    return d_outputs @ weights.T, d_weights[0].T


_project.defvjp(lambda _, values, weights: (values @ weights, (values, weights)), _backward)
