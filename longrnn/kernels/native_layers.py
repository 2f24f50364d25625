"""What the C++ does around the recurrences: linear layers, the gradients of weights, and the cross-entropy.

XLA would take a dozen small operations for them, most on one thread. Each function is given the `width` of a vector,
which names the instruction set. With `mixed`, the operands of a large product are rounded to bfloat16.
"""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from longrnn.arrays import AnyArray, Tree
from longrnn.kernels import ffi, packing
from longrnn.system.host import thread_count

_BUSY_ROWS = 96
"""Fewer are not worth a thread, or the packing of their weights."""
_MOST_WEIGHTS = 1 << 20
_WIDEST = 4096
"""A larger matrix, or a wider one, would not stay in cache with its rows, so XLA takes its products."""


def threads_each(directions: int) -> int:
    """Give the parts into which each direction's work is cut, so that all threads get equally many."""
    return thread_count() // directions if thread_count() % directions == 0 else thread_count()


def linear(width: int, mixed: bool, values: Array, weights: Array, bias: Array | None) -> Array:
    """Give `values @ weights + bias`. It has a reverse-mode gradient only."""
    if not (values.dtype == weights.dtype == jnp.float32 and weights.ndim == 2):
        return _in_xla(values, weights, bias)
    rows = jax.lax.collapse(values, 0, values.ndim - 1)
    return _linear(width, mixed, rows, weights, bias).reshape(*values.shape[:-1], weights.shape[1])


def outer(
    width: int, mixed: bool, left: Float[Array, "depth direction row"], right: Float[Array, "depth direction column"]
) -> Float[Array, "direction row column"]:
    """Give each direction's `left.T @ right`. XLA's own product is a third slower when it has to transpose."""
    _, directions, rows = left.shape
    columns = right.shape[2]
    if not (left.size and right.size):
        return jnp.zeros((directions, rows, columns), jnp.float32)
    panels = -(-columns // (2 * width))
    call = ffi.call("longrnn_outer", [(directions, rows, panels * 2 * width)])
    groups = np.int64(min(threads_each(directions), panels))
    in_halves = mixed and packing.is_worth_rounding(rows, columns)
    (product,) = call(left, right, in_halves=in_halves, width=np.int64(width), groups=groups)
    return product[..., :columns]


def cross_entropy(
    width: int, smoothing: float, scores: Array, targets: AnyArray, weights: AnyArray
) -> Float[Array, ""]:
    """Give the weighted sum of the positions' losses. Its gradient is for the scores alone."""
    return _cross_entropy(width, smoothing, scores, jnp.asarray(targets, jnp.int32), jnp.asarray(weights, jnp.float32))


def _groups(rows: int) -> np.int64:
    return np.int64(max(1, min(thread_count(), rows // _BUSY_ROWS)))


def _in_xla(values: Array, weights: Array, bias: Array | None) -> Array:
    return values @ weights if bias is None else values @ weights + bias


def _product(width: int, mixed: bool, rows: Array, weights: Array, bias: Array | None) -> Array:
    if len(rows) < _BUSY_ROWS or not 0 < weights.size <= _MOST_WEIGHTS or max(weights.shape) > _WIDEST:
        return _in_xla(rows, weights, bias)
    (result,) = ffi.call("longrnn_linear", [(len(rows), weights.shape[1])])(
        rows,
        packing.panels(packing.in_words(weights[None], mixed=mixed), width),
        jnp.zeros(0, jnp.float32) if bias is None else packing.pad(bias[None], 2 * width),
        width=np.int64(width),
        groups=_groups(len(rows)),
    )
    return result


def _linear_forward(width: int, mixed: bool, rows: Array, weights: Array, bias: Array | None) -> tuple[Array, Tree]:
    return _product(width, mixed, rows, weights, bias), (rows, weights, bias)


def _linear_backward(width: int, mixed: bool, residuals: Tree, d_result: Array) -> tuple[Array, Array, Array | None]:
    rows, weights, bias = residuals
    d_weights = outer(width, mixed, d_result[:, None], rows[:, None])[0].T
    return _product(width, mixed, d_result, weights.T, None), d_weights, None if bias is None else d_result.sum(0)


_linear = jax.custom_vjp(_product, nondiff_argnums=(0, 1))
_linear.defvjp(_linear_forward, _linear_backward)


@functools.partial(jax.custom_vjp, nondiff_argnums=(0, 1))
def _cross_entropy(width: int, smoothing: float, scores: Array, targets: Array, weights: Array) -> Array:
    return _with_gradient(width, smoothing, scores, targets, weights)[0]


def _with_gradient(width: int, smoothing: float, scores: Array, targets: Array, weights: Array) -> tuple[Array, Array]:
    losses, d_scores = ffi.call("longrnn_cross_entropy", [targets.shape, scores.shape])(
        scores, targets, weights, smoothing=np.float32(smoothing), width=np.int64(width), groups=_groups(targets.size)
    )
    return losses.sum(), d_scores


def _scaled_gradient(width: int, smoothing: float, d_scores: Array, d_loss: Array) -> tuple[Array, None, None]:
    return d_loss * d_scores, None, None


_cross_entropy.defvjp(_with_gradient, _scaled_gradient)
