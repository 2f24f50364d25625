"""The built-in network of a tagger or a language model, written as a user's own would be."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float

from longrnn import registry
from longrnn.config import Architecture
from longrnn.nn.context import Context, Scores, Sizes
from longrnn.nn.output_layer import OutputLayer
from longrnn.nn.residual import ResidualStack
from longrnn.nn.scan import Inputs, Lookup, WindowCell, dense
from longrnn.nn.stack import Stack


def cell_maker(shape: Architecture) -> Callable[..., WindowCell]:
    """The function that makes each cell of an architecture."""
    steps = shape.time_scale and -(-shape.time_scale // shape.stride)
    return functools.partial(registry.load(registry.CELLS[shape.cell]), forget_bias=shape.forget_bias, time_scale=steps)


def stack_of(shape: Architecture, in_features: int, rngs: nnx.Rngs) -> Stack | ResidualStack:
    """Make the recurrent layers of an architecture."""
    if shape.cell in registry.LINEAR_CELLS:
        return ResidualStack(shape, registry.load(registry.LINEAR_CELLS[shape.cell]), in_features, rngs)
    return Stack(
        in_features,
        shape.hidden_size,
        layers=shape.layers,
        bidirectional=shape.bidirectional,
        dropout=shape.dropout,
        cell=cell_maker(shape),
        rngs=rngs,
    )


def run_stack(stack: Stack | ResidualStack, inputs: Inputs, context: Context) -> Array:
    """Run what `stack_of` has made."""
    return context.run(stack, inputs) if isinstance(stack, Stack) else stack(inputs, context)


def input_width(shape: Architecture, sizes: Sizes) -> int:
    """Count a position's embeddings and features."""
    return (shape.embed_size * shape.ngrams if sizes.ids else 0) + sizes.features


def with_features(embedded: Array, context: Context) -> Array:
    """Put any numbers beside the text after its embeddings."""
    return embedded if context.features is None else jnp.concatenate([embedded, context.features], axis=-1)


class Body(nnx.Module):
    """Embeddings or features, and a stack of recurrent layers."""

    def __init__(self, shape: Architecture, sizes: Sizes, *, rngs: nnx.Rngs) -> None:
        self.dropout = shape.dropout
        if sizes.ids:
            self.embedding = nnx.Param(jax.random.normal(rngs.params(), (sizes.ids, shape.embed_size), jnp.float32))
        self.stack = stack_of(shape, input_width(shape, sizes), rngs)

    def states(self, inputs: Array, context: Context) -> Array:
        """Give the top layer's outputs."""
        return run_stack(self.stack, self._embedded(inputs, context), context)

    def _embedded(self, inputs: Array, context: Context) -> Inputs:
        if not hasattr(self, "embedding"):
            return inputs
        if inputs.shape[2] == 1 and context.features is None:
            # No dropout here, since it would rule out folding the table into the first layer.
            return Lookup(self.embedding[...], inputs[..., 0])
        embedded = dense(Lookup(self.embedding[...], jax.lax.collapse(inputs, 1)))
        return context.dropout(with_features(embedded.reshape(*inputs.shape[:2], -1), context), self.dropout)


class Tagger(Body):
    """A linear layer at every position."""

    def __init__(self, shape: Architecture, sizes: Sizes, *, rngs: nnx.Rngs) -> None:
        super().__init__(shape, sizes, rngs=rngs)
        tied = shape.embed_size if shape.tie_embeddings else 0
        self.output = OutputLayer(self.stack.out_features, sizes.classes, tied, self.stack.backend, rngs)

    def __call__(self, inputs: Array, context: Context) -> Scores:
        return context.output(self._scores, self.states(inputs, context))

    def _scores(self, states: Float[Array, "position lane hidden"]) -> Float[Array, "position lane class"]:
        return self.output(states, self.embedding[...] if hasattr(self, "embedding") else None)
