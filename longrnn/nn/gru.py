"""The GRU, which runs on the LSTM's kernel where the back end can take it."""

import functools
from collections.abc import Sequence

import jax
import jax.numpy as jnp
from flax import nnx
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from longrnn.kernels.choice import choose_backend
from longrnn.kernels.types import Carry
from longrnn.nn.cells import keeping_bias, through_kernel
from longrnn.nn.scan import Directions, LayerResults
from longrnn.nn.staged import StagedCell


class GRUCell(StagedCell):
    """A GRU with the parameters and the arithmetic of `nnx.GRUCell`, and a bias on the gate that keeps the state."""

    recurrent_weights = "dense_h.kernel"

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
        self.backend = choose_backend("auto", "float32", hidden_features, gates=3)

        def bias(key: Array, shape: Sequence[int], dtype: DTypeLike) -> Array:
            return jnp.pad(keeping_bias(hidden_features, forget_bias, time_scale), hidden_features).astype(dtype)

        linear = functools.partial(nnx.Linear, out_features=3 * hidden_features, rngs=rngs)
        self.dense_i = linear(in_features, bias_init=bias)
        self.dense_h = linear(hidden_features, use_bias=False, kernel_init=nnx.initializers.orthogonal())

    def initialize_carry(self, input_shape: tuple[int, ...], rngs: object = None) -> Array:
        return jnp.zeros((*input_shape[:-1], self.hidden_features), self.dense_h.kernel[...].dtype)

    def input_stage(self, inputs: Float[Array, "*batch feature"]) -> Float[Array, "*batch gates"]:
        return self.backend.product(inputs, self.dense_i.kernel[...]) + self.dense_i.bias[...]  # type: ignore[index]

    def recurrent_stage(self, carry: Array, staged: Float[Array, "lane gates"]) -> tuple[Array, Array]:
        input_reset, input_keep, input_new = jnp.split(staged, 3, axis=-1)
        recurrent = self.backend.product(carry, self.dense_h.kernel[...])
        hidden_reset, hidden_keep, hidden_new = jnp.split(recurrent, 3, axis=-1)
        keep = jax.nn.sigmoid(input_keep + hidden_keep)
        new = jnp.tanh(input_new + jax.nn.sigmoid(input_reset + hidden_reset) * hidden_new)
        h = (1 - keep) * new + keep * carry
        return h, h

    @classmethod
    def run_directions(cls, layer: Directions) -> LayerResults:
        first = layer.cells[0]
        dtype = jnp.result_type(first.dense_h.kernel[...], *layer.carries, *jax.tree.leaves(layer.inputs))
        if not first.backend.for_arrays(dtype, layer.resets[0].size).runs_gru:
            return super().run_directions(layer)
        weights = [(cell.dense_i.kernel[...], cell.dense_h.kernel[...], cell.dense_i.bias[...]) for cell in layer.cells]
        last, outputs, _ = through_kernel(layer._replace(carries=[Carry(h, h) for h in layer.carries]), weights)
        return LayerResults(list(last.h), jax.lax.collapse(outputs, 2))
