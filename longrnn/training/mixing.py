"""Refuse a user's network or loss that mixes positions or lanes outside the context, before it is trained.

In a sample where every position, or step of a stride, is a document of its own, nothing may pass between any two. So a
part of the sample, in another order, must give the same results as it did within the whole. The weights are moved off
their initial values first, since a layer that starts at zero would hide what it does later.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from longrnn.data.packing import Shape
from longrnn.data.windows import Window
from longrnn.errors import LongRNNError
from longrnn.runtime.network import Network
from longrnn.runtime.sharding import Devices
from longrnn.runtime.structure import Params

_SAMPLE = Shape(lanes=4, window=16)
_SOME_POSITIONS = [9, 2, 14, 5, 0, 11, 7]
_SOME_LANES = [3, 0, 2]
_TOLERANCE = 1e-4
_HALF_PRECISION_TOLERANCE = 0.03

_REMEDIES = {
    ("network", "positions"): (
        "Use longrnn.nn.Conv in place of nnx.Conv, call it and every Stack through context.run, and let all else treat "
        "each position by itself, whatever its place in the window."
    ),
    ("network", "lanes"): (
        "Its inputs are [position, lane, ...]: a Flax layer that expects the batch first runs along the lanes. Use "
        "longrnn.nn.Conv and Stack through context.run, and normalise each position by itself, as nnx.LayerNorm does."
    ),
    ("loss", "positions"): "Give each position's own loss. The trainer sums them, and divides by their number.",
    ("loss", "lanes"): "Give each position's own loss. The trainer sums them, and divides by their number.",
}


def require_no_mixing(network: Network, devices: Devices) -> None:
    """Raise `LongRNNError`, with the remedy, if the results of one position depend on another's outside the seam."""
    sample = _sample(network)
    params = jax.jit(_moved)(network.initial(0))

    def traced(params: Params, window: Window) -> dict[str, Any]:
        layer, states = network.run(params, None, window).scores
        scores = layer(states)
        found = {"network": scores}
        if network.head.own_loss:
            found["loss"] = network.head.own_losses(scores, network.labelled(window).targets)
        return {name: network.rows_of_steps(values, len(window.inputs)) for name, values in found.items()}

    results = devices.platform.jit(traced)
    tolerance = _HALF_PRECISION_TOLERANCE if "f16[" in str(jax.make_jaxpr(traced)(params, sample)) else _TOLERANCE
    whole = jax.device_get(results(params, sample))

    def culprit(positions: Any, lanes: Any) -> str | None:
        def part(array: np.ndarray) -> np.ndarray:
            return array[positions][:, lanes]

        found = results(params, jax.tree.map(part, sample))
        differing = (
            name for name in ("network", "loss") if name in found and _differ(found[name], part(whole[name]), tolerance)
        )
        return next(differing, None)

    if name := culprit(_SOME_POSITIONS, _SOME_LANES):
        axis = "positions" if culprit(_SOME_POSITIONS, slice(None)) else "lanes"
        raise LongRNNError(
            f"The {name} mixes {axis} outside the context, so its results would change with the window, the batch and "
            f"the number of devices. {_REMEDIES[name, axis]}"
        )


def _sample(network: Network) -> Window:
    rng = np.random.default_rng(0)
    shapes = network.window_shapes(_SAMPLE, training=True)

    def drawn(array: jax.ShapeDtypeStruct, limit: int) -> np.ndarray:
        floats = np.issubdtype(array.dtype, np.floating)
        return (rng.normal(size=array.shape) if floats else rng.integers(limit, size=array.shape)).astype(array.dtype)

    everywhere = np.ones(shapes.starts.shape, bool)
    inputs = drawn(shapes.inputs, network.sizes.ids)
    targets = drawn(shapes.targets, network.sizes.classes)
    weights = np.ones(shapes.weights.shape, np.float32)
    return Window(inputs, everywhere, everywhere, targets, weights, drawn(shapes.noise, 2**32))


def _moved(params: Params) -> Params:
    """The weights with a fixed pattern added, which is small beside the usual ones of a layer of their size."""

    def moved(array: jax.Array) -> jax.Array:
        fan_in = array.size // array.shape[-1] if array.ndim else 1
        return array + jnp.cos(jnp.arange(array.size) * 2.399).reshape(array.shape) * 0.3 * fan_in**-0.5

    return jax.tree.map(moved, params)


def _differ(found: Any, expected: np.ndarray, tolerance: float) -> bool:
    scale = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    return not np.allclose(found, expected, rtol=0, atol=tolerance * scale, equal_nan=True)
