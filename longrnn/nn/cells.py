"""The tuned LSTM as a Flax NNX cell."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float

from longrnn.config import Dtype, Kernel
from longrnn.kernels.choice import choose_backend
from longrnn.kernels.lstm import lstm, lstm_in_blocks
from longrnn.kernels.types import Carry, Leeway, Steps, Weights
from longrnn.nn.scan import Inputs, Lookup, WindowCell, dense

MOST_FOLDED_ROWS = 512
"""A larger folded table falls out of cache, and costs more to fold than it saves."""


def uniform(key: Array, shape: tuple[int, ...], fan: int) -> Array:
    """PyTorch's initial weights for recurrent and linear layers."""
    return jax.random.uniform(key, shape, jnp.float32, -(fan**-0.5), fan**-0.5)


class LSTMCell(WindowCell):
    """An LSTM with gates in the order i, f, g, o, whose `run` takes a whole window through the tuned kernel.

    In a network given to `longrnn.train` or `longrnn.load`, the default `kernel` and `dtype` follow theirs. It has a
    reverse-mode gradient only, so `jax.jvp` cannot pass through it.
    """

    def __init__(
        self,
        in_features: int,
        hidden_features: int,
        *,
        forget_bias: float = 1.0,
        kernel: Kernel = "auto",
        dtype: Dtype = "float32",
        rngs: nnx.Rngs,
    ) -> None:
        self.hidden_features = hidden_features
        self.backend = choose_backend(kernel, dtype, hidden_features)
        self.input_weights = nnx.Param(uniform(rngs.params(), (in_features, 4 * hidden_features), hidden_features))
        self.hidden_weights = nnx.Param(uniform(rngs.params(), (hidden_features, 4 * hidden_features), hidden_features))
        self.bias = nnx.Param(jnp.array([0, forget_bias, 0, 0], jnp.float32).repeat(hidden_features))

    def initialize_carry(self, input_shape: tuple[int, ...], rngs: Any = None) -> Carry:
        """Zeros, for inputs of this shape."""
        zeros = jnp.zeros((*input_shape[:-1], self.hidden_features), self.bias[...].dtype)
        return Carry(zeros, zeros)

    def __call__(self, carry: Carry, inputs: Float[Array, "lane feature"]) -> tuple[Carry, Float[Array, "lane hidden"]]:
        """One step, as any Flax cell takes it."""
        carries, outputs = self.run_directions([self], [carry], inputs[None], [jnp.zeros((1, len(inputs)), bool)])
        return carries[0], outputs[0]

    @classmethod
    def run_directions(
        cls,
        cells: Sequence[Any],
        carries: Sequence[Any],
        inputs: Inputs,
        flags: Sequence[Any],
        *,
        reverse: bool = False,
    ) -> tuple[list[Carry], Float[Array, "position lane unit"]]:
        last, outputs = lstm(*_problem(cells, carries, inputs, flags), reverse=reverse, backend=cells[0].backend)
        return _unstacked(last), jax.lax.collapse(outputs, 2)

    @classmethod
    def run_blocks(
        cls, cells: Sequence[Any], carries: Sequence[Any], inputs: Inputs, flags: Sequence[Any], block: int
    ) -> tuple[list[Carry], Float[Array, "position lane unit"], list[Leeway]]:
        problem = _problem(cells, carries, inputs, flags)
        last, outputs, leeway = lstm_in_blocks(*problem, block, backend=cells[0].backend)
        return _unstacked(last), jax.lax.collapse(outputs, 2), _unstacked(leeway)


def _problem(cells: Any, carries: Any, inputs: Inputs, flags: Any) -> tuple[Weights, Carry, Steps]:
    weights = [(cell.input_weights[...], cell.hidden_weights[...], cell.bias[...]) for cell in cells]
    return kernel_arguments(weights, carries, inputs, flags)


def kernel_arguments(
    weights: Sequence[tuple[Array, Array, Array]], carries: Any, inputs: Inputs, flags: Any
) -> tuple[Weights, Carry, Steps]:
    """Arrange a layer for a back end. Each direction has input weights, recurrent weights and a bias."""
    projection, recurrent, bias = _stacked(weights)
    bias = bias[:, None]
    carry = Carry(*_stacked(carries))
    resets = jnp.stack(flags[: len(weights)], axis=2)
    shape = resets.shape[:2]
    if isinstance(inputs, Lookup) and len(inputs.table) <= MOST_FOLDED_ROWS:
        folded = Weights(inputs.table @ projection + bias, projection[:, :0], recurrent)
        return folded, carry, Steps(inputs.ids, jnp.zeros((*shape, 0), bias.dtype), resets)
    return Weights(bias, projection, recurrent), carry, Steps(jnp.zeros(shape, jnp.int32), dense(inputs), resets)


def _stacked(tuples: Any) -> list[Array]:
    return [jnp.stack(parts) for parts in zip(*tuples, strict=True)]


def _unstacked(named: Any) -> list[Any]:
    return [type(named)(*parts) for parts in zip(*named, strict=True)]
