"""The built-in network of a tagger whose positions are words."""

import math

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
        rows = dense(Lookup(self.embedding[...], jax.lax.collapse(inputs, 1))).reshape(*inputs.shape, -1)
        spelling = rows[:, :, 1:].sum(2) / math.sqrt(inputs.shape[2] - 1)
        words = context.dropout(
            with_features(jnp.concatenate([rows[:, :, 0], spelling], -1), context), self.stack.dropout
        )
        return context.output(self._scores, run_stack(self.stack, words, context))

    def _scores(self, states: Array) -> Array:
        return self.output(states, None)
