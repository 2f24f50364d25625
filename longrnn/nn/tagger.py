"""The tagging network: embeddings, a stack, and a linear head at every position."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float

from longrnn.config import Architecture, Dtype, Kernel
from longrnn.data.tiles import Window
from longrnn.kernels.portable import Portable
from longrnn.kernels.projection import project
from longrnn.nn import passages
from longrnn.nn.cells import LSTMCell, uniform
from longrnn.nn.dropout import dropout
from longrnn.nn.remat import in_blocks
from longrnn.nn.scan import Lookup
from longrnn.nn.stack import Seam, Stack, run_layers


class Sizes(NamedTuple):
    """What the data decides. The inputs are `ids` or `features`, and the other is 0."""

    ids: int
    features: int
    classes: int


class Tagger(nnx.Module):
    def __init__(self, shape: Architecture, sizes: Sizes, kernel: Kernel, dtype: Dtype, rngs: nnx.Rngs) -> None:
        cells: dict[str, Any] = {
            "lstm": functools.partial(LSTMCell, forget_bias=shape.forget_bias, kernel=kernel, dtype=dtype),
            "gru": functools.partial(
                nnx.GRUCell,
                bias_init=functools.partial(_gru_bias, shape.forget_bias),
                dtype=None if dtype == "float32" else dtype,
            ),
        }
        if sizes.ids:
            self.embedding = nnx.Param(jax.random.normal(rngs.params(), (sizes.ids, shape.embed_size), jnp.float32))
        self.stack = Stack(
            sizes.features or shape.embed_size * shape.ngrams,
            shape.hidden_size,
            layers=shape.layers,
            bidirectional=shape.bidirectional,
            dropout=shape.dropout,
            cell=cells[shape.cell],
            rngs=rngs,
        )
        width = self.stack.out_features
        self.head_weights = nnx.Param(uniform(rngs.params(), (width, sizes.classes), width))
        self.head_bias = nnx.Param(jnp.zeros(sizes.classes, jnp.float32))

    def states(
        self, seam: Seam, window: Window, block: int | None = None
    ) -> tuple[Float[Array, "position lane hidden"], Seam]:
        inputs = self._embedded(window)
        return self.stack(inputs, seam, window.starts, window.ends, noise=window.noise, remat_block=block)

    def passages(self, seam: Seam, window: Window, block: int) -> tuple[Float[Array, "position lane hidden"], Seam]:
        """The states, and in place of each carry that leaves, its `Passage` through every block."""
        flags, layer_fn = (window.starts, window.ends), functools.partial(passages.run_layer, block)
        return run_layers(self.stack, self._embedded(window), seam, flags, None, layer_fn)

    def _embedded(self, window: Window) -> Any:
        ids = jnp.asarray(window.inputs)
        if not hasattr(self, "embedding"):
            return ids
        if ids.shape[2] == 1:  # no dropout here, since it would rule out folding the table into the first layer
            return Lookup(self.embedding[...], ids[..., 0])
        return dropout(self.embedding[...][ids].reshape(*ids.shape[:2], -1), window.noise, self.stack.dropout, 0)

    def head(self, states: Float[Array, "position lane hidden"]) -> Float[Array, "position lane class"]:
        """Log probabilities."""
        backend = getattr(self.stack.forward[0], "backend", Portable())
        return jax.nn.log_softmax(project(backend, states, self.head_weights[...]) + self.head_bias[...])

    def loss(self, seam: Seam, window: Window, block: int | None = None) -> tuple[Float[Array, ""], Seam]:
        """The summed cross-entropy. With `block`, logits exist for only that many positions at a time.

        A forward-only network then keeps nothing but a seam for each block. One that reads both ways cannot finish a
        block by itself, and also keeps each layer's outputs.
        """

        def add_loss(total: Array, part: tuple[Array, Any, Any]) -> tuple[Array, None]:
            return total + cross_entropy(self.head(part[0]), *part[1:]), None

        def whole_block(carry: tuple[Array, Seam], part: Window) -> tuple[tuple[Array, Seam], None]:
            states, seam = self.states(carry[1], part)
            return (add_loss(carry[0], (states, part.targets, part.weights))[0], seam), None

        zero = jnp.zeros((), self.head_bias[...].dtype)
        if not seam.backward:
            return in_blocks(whole_block, (zero, seam), window, block)[0]
        states, seam = self.states(seam, window, block)
        return in_blocks(add_loss, zero, (states, window.targets, window.weights), block)[0], seam


def cross_entropy(log_probabilities: Array, targets: Any, weights: Any) -> Float[Array, ""]:
    # A select fuses, and its gradient is another select, where a gather's would be a slow scatter.
    is_target = targets[..., None] == jnp.arange(log_probabilities.shape[-1])
    return -jnp.sum(jnp.where(is_target, log_probabilities, 0) * weights[..., None])


def _gru_bias(forget_bias: float, key: Array, shape: tuple[int], dtype: Any) -> Array:
    return jnp.array([0, forget_bias, 0], dtype).repeat(shape[0] // 3)  # the second gate keeps the old state
