"""An LSTM or GRU layer's directions with a hand-written VJP, over any back end.

Only the two recurrences are sequential. The backward one yields the gates' cotangents at every position, and the
gradients of the weights and the features are then three large matrix products. The backward pass keeps 5 floats per
unit and position (6 on the portable back end), where autodiff through a scan keeps 14.
"""

import functools

import jax
import jax.numpy as jnp

from longrnn.kernels.portable import Backend
from longrnn.kernels.types import Carry, Leeway, Outputs, Saved, Steps, Weights

_Results = tuple[Carry, Outputs]


def lstm(weights: Weights, carry: Carry, steps: Steps, *, reverse: bool, backend: Backend) -> tuple[Carry, Outputs]:
    """Run over all positions, from the last to the first if `reverse`. Any dtype but float32 runs portably."""
    return _lstm(reverse, *_prepared(backend, weights, carry, steps))


def lstm_in_blocks(
    weights: Weights, carry: Carry, steps: Steps, block: int, *, backend: Backend
) -> tuple[Carry, Outputs, Leeway | None]:
    """The same without a gradient, with each block's last carry and, for an LSTM, its first cell state's leeway."""
    backend, weights, carry, steps = _prepared(backend, weights, carry, steps)
    return backend.in_blocks(weights, carry, steps, block)


def _prepared(backend: Backend, weights: Weights, carry: Carry, steps: Steps) -> tuple[Backend, Weights, Carry, Steps]:
    dtype = jnp.result_type(*weights, *carry, steps.features)
    weights, carry, features = jax.tree.map(lambda x: x.astype(dtype), (weights, carry, steps.features))
    return backend.for_arrays(dtype, steps.ids.size), weights, carry, steps._replace(features=features)


@functools.partial(jax.custom_vjp, nondiff_argnums=(0, 1))
def _lstm(reverse: bool, backend: Backend, weights: Weights, carry: Carry, steps: Steps) -> _Results:
    return backend.forward(weights, carry, steps, reverse=reverse, save=False)[:2]


def _forward(reverse: bool, backend: Backend, weights: Weights, carry: Carry, steps: Steps) -> tuple[_Results, Saved]:
    last, outputs, activations = backend.forward(weights, carry, steps, reverse=reverse, save=True)
    return (last, outputs), Saved(weights, carry, steps, activations)


def _backward(reverse: bool, backend: Backend, saved: Saved, cotangents: _Results) -> tuple[Weights, Carry, Steps]:
    weights, _, steps, _ = saved
    d = backend.backward(saved, *cotangents, reverse=reverse)
    gates, previous_h, features = (jax.lax.collapse(x, 0, 2) for x in (d.gates, d.previous_h, steps.features))
    # The directions share their inputs, so those meet both in one product.
    joined = jax.lax.collapse(gates, 1)
    side_by_side = weights.input.swapaxes(0, 1)
    d_input = backend.outer(features[:, None], joined[:, None]).reshape(side_by_side.shape).swapaxes(0, 1)
    d_features = backend.product(joined, jax.lax.collapse(side_by_side, 1).T).reshape(steps.features.shape)
    recurrent_gates = gates if d.recurrent_gates is None else jax.lax.collapse(d.recurrent_gates, 0, 2)
    d_weights = Weights(d.table, d_input, backend.outer(previous_h, recurrent_gates))
    return d_weights, d.carry, Steps(None, d_features, None)  # type: ignore[arg-type]


_lstm.defvjp(_forward, _backward)
