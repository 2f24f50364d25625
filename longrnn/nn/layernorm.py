"""An LSTM with layer normalisation (Ba, Kiros and Hinton, 2016)."""

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float

from longrnn.kernels.types import Carry
from longrnn.nn.cells import lstm_bias, uniform
from longrnn.nn.staged import StagedCell


class LayerNormLSTMCell(StagedCell):
    """An LSTM that normalises the gates before their bias, and the cell state on its way out."""

    def __init__(
        self,
        in_features: int,
        hidden_features: int,
        *,
        forget_bias: float = 1.0,
        time_scale: int | None = None,
        rngs: nnx.Rngs,
    ) -> None:
        super().__init__(hidden_features)
        self.input_weights = nnx.Param(uniform(rngs.params(), (in_features, 4 * hidden_features), hidden_features))
        self.hidden_weights = nnx.Param(uniform(rngs.params(), (hidden_features, 4 * hidden_features), hidden_features))
        self.bias = nnx.Param(lstm_bias(hidden_features, forget_bias, time_scale))
        self.gate_norm = nnx.LayerNorm(4 * hidden_features, use_bias=False, epsilon=1e-5, rngs=rngs)
        self.cell_norm = nnx.LayerNorm(hidden_features, epsilon=1e-5, rngs=rngs)

    def initialize_carry(self, input_shape: tuple[int, ...], rngs: object = None) -> Carry:
        zeros = jnp.zeros((*input_shape[:-1], self.hidden_features), self.bias[...].dtype)
        return Carry(zeros, zeros)

    def input_stage(self, inputs: Float[Array, "*batch feature"]) -> Float[Array, "*batch gates"]:
        return self.backend.product(inputs, self.input_weights[...])

    def recurrent_stage(self, carry: Carry, staged: Float[Array, "lane gates"]) -> tuple[Carry, Array]:
        gates = staged + self.backend.product(carry.h, self.hidden_weights[...])
        i, f, g, o = jnp.split(self.gate_norm(gates) + self.bias[...], 4, axis=-1)
        c = jax.nn.sigmoid(f) * carry.c + jax.nn.sigmoid(i) * jnp.tanh(g)
        h = jax.nn.sigmoid(o) * jnp.tanh(self.cell_norm(c))
        return Carry(h, c), h
