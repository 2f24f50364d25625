"""The network of a tagger or a language model: embeddings, a stack, and a linear head at every position."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float

from longrnn.config import Architecture, Dtype, Kernel
from longrnn.data.windows import Window
from longrnn.kernels.choice import choose_backend
from longrnn.nn import blocks
from longrnn.nn.cells import LSTMCell
from longrnn.nn.dropout import dropout
from longrnn.nn.head import Head, cross_entropy
from longrnn.nn.layernorm import LayerNormLSTMCell
from longrnn.nn.remat import in_blocks
from longrnn.nn.scan import Lookup, dense
from longrnn.nn.stack import Stack, run_layers
from longrnn.nn.staged import GRUCell
from longrnn.stitch.seam import Seam


class Sizes(NamedTuple):
    """What the data decides. The inputs are `ids` or `features`, and the other is 0."""

    ids: int
    features: int
    classes: int


def cell_maker(shape: Architecture, kernel: Kernel, dtype: Dtype) -> Callable[..., Any]:
    """The function that makes each cell of an architecture."""
    if shape.cell == "lstm":
        return functools.partial(LSTMCell, forget_bias=shape.forget_bias, kernel=kernel, dtype=dtype)
    cell = GRUCell if shape.cell == "gru" else LayerNormLSTMCell
    return functools.partial(cell, forget_bias=shape.forget_bias, dtype=None if dtype == "float32" else dtype)


class Tagger(nnx.Module):
    def __init__(self, shape: Architecture, sizes: Sizes, kernel: Kernel, dtype: Dtype, rngs: nnx.Rngs) -> None:
        if sizes.ids:
            self.embedding = nnx.Param(jax.random.normal(rngs.params(), (sizes.ids, shape.embed_size), jnp.float32))
        self.stack = Stack(
            sizes.features or shape.embed_size * shape.ngrams,
            shape.hidden_size,
            layers=shape.layers,
            bidirectional=shape.bidirectional,
            dropout=shape.dropout,
            cell=cell_maker(shape, kernel, dtype),
            rngs=rngs,
        )
        self.smoothing = shape.label_smoothing
        tied = shape.embed_size if shape.tie_embeddings else 0
        backend = choose_backend(kernel, dtype, shape.hidden_size)
        self.output = Head(self.stack.out_features, sizes.classes, tied, backend, rngs)

    def states(
        self, seam: Seam, window: Window, block: int | None = None
    ) -> tuple[Float[Array, "position lane hidden"], Seam]:
        inputs = self._embedded(window)
        return self.stack(inputs, seam, window.starts, window.ends, noise=window.noise, remat_block=block)

    def passages(self, seam: Seam, window: Window, block: int) -> tuple[Float[Array, "position lane hidden"], Seam]:
        """The states, and in place of each carry that leaves, its `BlockCarries` through every block."""
        flags = window.starts, window.ends
        layer_fn = functools.partial(blocks.run_layer, block, self.output.backend.tolerance)
        return run_layers(self.stack, self._embedded(window), seam, flags, None, layer_fn)

    def _embedded(self, window: Window) -> Any:
        ids = jnp.asarray(window.inputs)
        if not hasattr(self, "embedding"):
            return ids
        if ids.shape[2] == 1:  # no dropout here, since it would rule out folding the table into the first layer
            return Lookup(self.embedding[...], ids[..., 0])
        embedded = dense(Lookup(self.embedding[...], jax.lax.collapse(ids, 1)))
        return dropout(embedded.reshape(*ids.shape[:2], -1), window.noise, self.stack.dropout, 0)

    def head(self, states: Float[Array, "position lane hidden"]) -> Float[Array, "position lane class"]:
        """Log probabilities."""
        return self.output(states, self.embedding[...] if hasattr(self, "embedding") else None)

    def loss(self, seam: Seam, window: Window, block: int | None = None) -> tuple[Float[Array, ""], Seam]:
        """The summed cross-entropy. With `block`, logits exist for only that many positions at a time.

        A forward-only network then keeps nothing but a seam for each block. One that reads both ways cannot finish a
        block by itself, and also keeps each layer's outputs.
        """

        def add_loss(total: Array, part: tuple[Array, Any, Any]) -> tuple[Array, None]:
            return total + cross_entropy(self.head(part[0]), *part[1:], self.smoothing), None

        def whole_block(carry: tuple[Array, Seam], part: Window) -> tuple[tuple[Array, Seam], None]:
            states, seam = self.states(carry[1], part)
            return (add_loss(carry[0], (states, part.targets, part.weights))[0], seam), None

        zero = jnp.zeros((), self.output.bias[...].dtype)
        if not seam.backward:
            return in_blocks(whole_block, (zero, seam), window, block)[0]
        states, seam = self.states(seam, window, block)
        return in_blocks(add_loss, zero, (states, window.targets, window.weights), block)[0], seam
