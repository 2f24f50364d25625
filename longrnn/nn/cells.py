"""The tuned LSTM as a Flax NNX cell."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float

from longrnn.config import Dtype, Kernel
from longrnn.kernels.choice import choose_backend
from longrnn.kernels.lstm import lstm, lstm_in_blocks
from longrnn.kernels.types import Carry, Leeway, Outputs, Steps, Weights
from longrnn.nn.scan import Directions, LayerResults, Lookup, WindowCell, dense

MOST_FOLDED_ROWS = 512
"""A larger folded table falls out of cache, and costs more to fold than it saves."""


def uniform(key: Array, shape: tuple[int, ...], fan: int) -> Array:
    """PyTorch's initial weights for recurrent and linear layers."""
    return jax.random.uniform(key, shape, jnp.float32, -(fan**-0.5), fan**-0.5)


def time_scales(count: int, longest: int) -> Array:
    """Spread so many time scales from 2 to the `longest`, evenly in their logarithms."""
    return jnp.asarray(np.geomspace(max(2, longest), 2, count)[::-1], jnp.float32)


def keeping_bias(units: int, forget_bias: float, time_scale: int | None) -> Array:
    """Give the bias of the gate that keeps a state: `forget_bias`, unless a `time_scale` spreads it."""
    return jnp.log(time_scales(units, time_scale) - 1) if time_scale else jnp.full(units, forget_bias, jnp.float32)


def lstm_bias(units: int, forget_bias: float, time_scale: int | None) -> Array:
    """Give the gates' first biases. With a `time_scale`, a unit takes in as much as it forgets and stays bounded."""
    forget = keeping_bias(units, forget_bias, time_scale)
    zeros = jnp.zeros_like(forget)
    return jnp.concatenate([-forget if time_scale else zeros, forget, zeros, zeros])


class LSTMCell(WindowCell):
    """An LSTM with gates in the order i, f, g, o, whose `run` takes a whole window through the tuned kernel.

    In a network given to `longrnn.train` or `longrnn.load`, the default `kernel` and `dtype` follow theirs. It has a
    reverse-mode gradient only, so `jax.jvp` cannot pass through it. With `time_scale`, its units start out remembering
    for between 2 and so many positions, in place of one `forget_bias`.
    """

    def __init__(
        self,
        in_features: int,
        hidden_features: int,
        *,
        forget_bias: float = 1.0,
        time_scale: int | None = None,
        kernel: Kernel = "auto",
        dtype: Dtype = "float32",
        rngs: nnx.Rngs,
    ) -> None:
        self.hidden_features = hidden_features
        self.backend = choose_backend(kernel, dtype, hidden_features)
        self.input_weights = nnx.Param(uniform(rngs.params(), (in_features, 4 * hidden_features), hidden_features))
        self.hidden_weights = nnx.Param(uniform(rngs.params(), (hidden_features, 4 * hidden_features), hidden_features))
        self.bias = nnx.Param(lstm_bias(hidden_features, forget_bias, time_scale))

    def initialize_carry(self, input_shape: tuple[int, ...], rngs: object = None) -> Carry:
        """Zeros, for inputs of this shape."""
        zeros = jnp.zeros((*input_shape[:-1], self.hidden_features), self.bias[...].dtype)
        return Carry(zeros, zeros)

    def __call__(self, carry: Carry, inputs: Float[Array, "lane feature"]) -> tuple[Carry, Float[Array, "lane hidden"]]:
        """One step, as any Flax cell takes it."""
        carry, outputs = WindowCell.run(self, carry, inputs[None], jnp.zeros((1, len(inputs)), bool), reverse=False)
        return carry, outputs[0]

    @classmethod
    def run_directions(cls, layer: Directions) -> LayerResults:
        weights = [(cell.input_weights[...], cell.hidden_weights[...], cell.bias[...]) for cell in layer.cells]
        last, outputs, leeway = through_kernel(layer, weights)
        carries = [Carry(*parts) for parts in zip(*last, strict=True)]
        outputs = jax.lax.collapse(outputs, 2)
        return LayerResults(carries, outputs, [Leeway(*parts) for parts in zip(*leeway or (), strict=True)])


def through_kernel(layer: Directions, weights: Sequence[tuple[Array, ...]]) -> tuple[Carry, Outputs, Leeway | None]:
    """Run a layer on its back end. Each direction has input weights, recurrent weights and a bias."""
    arguments = _arranged(layer, *_stacked(weights))
    backend = layer.cells[0].backend
    if layer.block:
        return lstm_in_blocks(*arguments, layer.block, backend=backend)
    return *lstm(*arguments, reverse=layer.reverse, backend=backend), None


def _arranged(layer: Directions, projection: Array, recurrent: Array, bias: Array) -> tuple[Weights, Carry, Steps]:
    inputs = layer.inputs
    bias = bias[:, None]
    carry = Carry(*_stacked(layer.carries))
    resets = jnp.stack(layer.resets, axis=2)
    shape = resets.shape[:2]
    if isinstance(inputs, Lookup) and len(inputs.table) <= MOST_FOLDED_ROWS:
        side_by_side = jax.lax.collapse(projection.swapaxes(0, 1), 1)
        rows = layer.cells[0].backend.project(inputs.table[None], side_by_side, bias.ravel())
        table = rows.reshape(len(inputs.table), len(bias), -1).swapaxes(0, 1)
        folded = Weights(table, projection[:, :0], recurrent)
        return folded, carry, Steps(inputs.ids, jnp.zeros((*shape, 0), bias.dtype), resets)
    return Weights(bias, projection, recurrent), carry, Steps(jnp.zeros(shape, jnp.int32), dense(inputs), resets)


def _stacked(tuples: Sequence[Sequence[Array]]) -> list[Array]:
    return [jnp.stack(parts) for parts in zip(*tuples, strict=True)]
