"""One LSTM direction with a hand-written VJP, over either back end.

Only the two recurrences are sequential. The backward one yields the gates' cotangents at every position, and the
gradients of the weights and the features are then three large matrix products. The backward pass keeps 5 floats per
unit and position (6 on the portable back end), where autodiff through a scan keeps 14.
"""

import functools
from typing import Any, Literal

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from longrnn.errors import LongRNNError, quote
from longrnn.kernels import native, portable
from longrnn.kernels.types import Carry, Steps, Weights

KernelName = Literal["auto", "native", "portable"]
Kernel = native.Native | None
"""A native back end, or None for the portable one."""


def choose_kernel(name: str = "auto") -> Kernel:
    if name not in ("auto", "native", "portable"):
        raise LongRNNError(f"There is no kernel {quote(name)}. Use auto, native or portable.")
    if name == "portable":
        return None
    found = _native_kernels()
    if not isinstance(found, str):
        return found[0]
    if name == "native":
        raise LongRNNError(f"The native kernel is not available: {found}. Use --kernel portable.")
    return None


def describe_kernel(name: str) -> str:
    """The back end that `name` stands for here, with its instruction set or the reason for falling back."""
    if kernel := choose_kernel(name):
        return f"native ({kernel.instruction_set})"
    return "portable" if name == "portable" else f"portable ({_native_kernels()})"


def _native_kernels() -> tuple[native.Native, ...] | str:
    platform = jax.default_backend()
    return native.load() if platform == "cpu" else f"the device is a {platform.upper()}"


def lstm(
    weights: Weights, carry: Carry, steps: Steps, *, reverse: bool = False, kernel: Kernel = None
) -> tuple[Carry, Float[Array, "position lane hidden"]]:
    """Run over all positions, from the last to the first if `reverse`. Any dtype but float32 runs portably."""
    dtype = jnp.result_type(*weights, *carry, steps.features)
    weights, carry, features = jax.tree.map(lambda x: x.astype(dtype), (weights, carry, steps.features))
    backend = kernel if kernel and dtype == jnp.float32 and steps.ids.size else portable
    return _lstm(backend, reverse, weights, carry, steps._replace(features=features))


@functools.partial(jax.custom_vjp, nondiff_argnums=(0, 1))
def _lstm(backend: Any, reverse: bool, weights: Weights, carry: Carry, steps: Steps) -> Any:
    return backend.forward(weights, carry, steps, reverse=reverse, save=False)[:2]


def _forward(backend: Any, reverse: bool, weights: Weights, carry: Carry, steps: Steps) -> Any:
    last, outputs, saved = backend.forward(weights, carry, steps, reverse=reverse, save=True)
    return (last, outputs), (weights, carry, steps, saved)


def _backward(backend: Any, reverse: bool, residuals: Any, cotangents: Any) -> Any:
    weights, _, steps, _ = residuals
    d = backend.backward(*residuals, *cotangents, reverse=reverse)
    d_weights = Weights(d.table, _outer(steps.features, d.gates), _outer(d.previous_h, d.gates))
    return d_weights, d.carry, steps._replace(ids=None, resets=None, features=d.gates @ weights.input.T)


def _outer(left: Array, right: Array) -> Array:
    rows = left.shape[0] * left.shape[1]
    return jnp.einsum("ri,rj->ij", left.reshape(rows, left.shape[2]), right.reshape(rows, right.shape[2]))


_lstm.defvjp(_forward, _backward)
