"""The tuned LSTM as a Flax NNX cell."""

from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Bool, Float

from longrnn.kernels.lstm import KernelName, choose_kernel, lstm
from longrnn.kernels.types import Carry, Steps, Weights
from longrnn.nn.scan import Inputs, Lookup, dense

MOST_FOLDED_ROWS = 512
"""A larger folded table falls out of cache, and costs more to fold than it saves."""


def uniform(key: Array, shape: tuple[int, ...], fan: int) -> Array:
    """PyTorch's initial weights for recurrent and linear layers."""
    return jax.random.uniform(key, shape, jnp.float32, -(fan**-0.5), fan**-0.5)


class LSTMCell(nnx.Module):
    """An LSTM with gates in the order i, f, g, o, whose `run` takes a whole window through the tuned kernel."""

    def __init__(
        self,
        in_features: int,
        hidden_features: int,
        *,
        forget_bias: float = 1.0,
        kernel: KernelName = "auto",
        rngs: nnx.Rngs,
    ) -> None:
        self.hidden_features, self.kernel = hidden_features, choose_kernel(kernel)
        self.input_weights = nnx.Param(uniform(rngs.params(), (in_features, 4 * hidden_features), hidden_features))
        self.hidden_weights = nnx.Param(uniform(rngs.params(), (hidden_features, 4 * hidden_features), hidden_features))
        self.bias = nnx.Param(jnp.array([0, forget_bias, 0, 0], jnp.float32).repeat(hidden_features))

    def initialize_carry(self, input_shape: tuple[int, ...], rngs: Any = None) -> Carry:
        shape, dtype = (*input_shape[:-1], self.hidden_features), self.bias[...].dtype
        return Carry(jnp.zeros(shape, dtype), jnp.zeros(shape, dtype))

    def __call__(self, carry: Carry, inputs: Float[Array, "lane feature"]) -> tuple[Carry, Float[Array, "lane hidden"]]:
        """One step, as any Flax cell takes it."""
        carry, outputs = self.run(carry, inputs[None], jnp.zeros((1, len(inputs)), bool), reverse=False)
        return carry, outputs[0]

    def run(
        self, carry: Carry, inputs: Inputs, resets: Bool[Array, "position lane"], *, reverse: bool
    ) -> tuple[Carry, Float[Array, "position lane hidden"]]:
        projection, recurrent, bias = self.input_weights[...], self.hidden_weights[...], self.bias[...]
        if isinstance(inputs, Lookup) and len(inputs.table) <= MOST_FOLDED_ROWS:
            weights = Weights(inputs.table @ projection + bias, projection[:0], recurrent)
            steps = Steps(inputs.ids, jnp.zeros((*resets.shape, 0), bias.dtype), resets)
        else:
            weights = Weights(bias[None], projection, recurrent)
            steps = Steps(jnp.zeros(resets.shape, jnp.int32), dense(inputs), resets)
        return lstm(weights, carry, steps, reverse=reverse, kernel=self.kernel)
