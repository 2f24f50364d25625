"""The built-in network of a tagger whose positions are words."""

import math
from collections.abc import Sequence

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array

from longrnn.config import Architecture
from longrnn.nn.context import Context, Scores, Sizes
from longrnn.nn.output_layer import OutputLayer
from longrnn.nn.scan import Lookup, dense
from longrnn.nn.tagger import run_stack, stack_of, with_features

_FIRST_SCALE = 0.1
"""Most rows are seldom trained. Started at the usual size, they would stay mostly noise."""


class WordTagger(nnx.Module):
    """Reads the embedding of each word's form, beside the sum of those of its spelling."""

    def __init__(self, shape: Architecture, sizes: Sizes, *, rngs: nnx.Rngs) -> None:
        table = jax.random.normal(rngs.params(), (sizes.ids, shape.embed_size), jnp.float32)
        self.embedding = nnx.Param(_FIRST_SCALE * table)
        self.stack = stack_of(shape, 2 * shape.embed_size + sizes.features, rngs)
        self.output = OutputLayer(self.stack.out_features, sizes.classes, 0, self.stack.backend, rngs)

    def __call__(self, inputs: Array, context: Context) -> Scores:
        form, *spellings = self._columns(inputs, training=context.training)
        spelling = sum(spellings[1:], spellings[0]) / math.sqrt(len(spellings))
        words = context.dropout(with_features(jnp.concatenate([form, spelling], -1), context), self.stack.dropout)
        return context.output(self._scores, run_stack(self.stack, words, context))

    def _columns(self, inputs: Array, *, training: bool) -> Sequence[Array]:
        """Give each column's rows. Separate lookups fuse with their sum, but each would have a gradient of its own."""
        table = self.embedding[...]
        if training:
            return jnp.unstack(dense(Lookup(table, jax.lax.collapse(inputs, 1))).reshape(*inputs.shape, -1), axis=2)
        return [dense(Lookup(table, ids)) for ids in jnp.unstack(inputs, axis=2)]

    def _scores(self, states: Array) -> Array:
        return self.output(states, None)
