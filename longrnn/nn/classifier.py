"""The built-in networks for a label a document: a tagger's body, pooling, and a linear layer."""

import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array

from longrnn.config import Architecture
from longrnn.nn.context import Context, Scores, Sizes
from longrnn.nn.output_layer import OutputLayer
from longrnn.nn.residual import ResidualStack
from longrnn.nn.stack import Stack
from longrnn.nn.strided import StridedBody
from longrnn.nn.tagger import Body


def pools_of(pooling: str) -> tuple[str, ...]:
    """List the summaries that a value of `--pooling` stands for, in the order of the last layer's weights."""
    return tuple(pooling.replace("ends", "first-last").split("-"))


class _Pooling(nnx.Module):
    """What follows a body. Each position's scores are those of its document so far."""

    stack: Stack | ResidualStack
    output: OutputLayer

    def _add_pooling(self, shape: Architecture, sizes: Sizes, rngs: nnx.Rngs) -> None:
        assert shape.pooling
        self.pools = pools_of(shape.pooling)
        self.dropout = shape.dropout
        self.repeats = shape.stride
        if isinstance(self.stack, Stack):  # a maximum of what dropout has scaled up would be too large in training
            self.stack.dropout = 0.0
        width = self.stack.out_features
        if shape.pooling == "attention":
            self.attention = nnx.Param(jnp.zeros(width, jnp.float32))
        self.output = OutputLayer(len(self.pools) * width, sizes.classes, 0, self.stack.backend, rngs)

    def _pooled(self, states: Array, context: Context) -> Scores:
        """A mean is linear, so it is taken of the few scores and not of the many states."""
        backend = self.stack.backend
        attention = states @ self.attention[...] if hasattr(self, "attention") else None
        scores = self.output.bias[...]
        for how, weights in zip(self.pools, jnp.split(self.output.weights[...], len(self.pools)), strict=True):
            if how == "max":
                scores += backend.product(context.dropout(context.pool(states, how), self.dropout), weights)
            elif how == "last":
                scores += backend.product(states, weights)
            else:
                scores += context.pool(backend.product(states, weights), how, scores=attention)
        return context.output(lambda both: jnp.repeat(both[1], self.repeats, axis=0), (states, scores))


class Classifier(Body, _Pooling):
    """It reads each position."""

    def __init__(self, shape: Architecture, sizes: Sizes, *, rngs: nnx.Rngs) -> None:
        super().__init__(shape, sizes, rngs=rngs)
        self._add_pooling(shape, sizes, rngs)

    def __call__(self, inputs: Array, context: Context) -> Scores:
        return self._pooled(self.states(inputs, context), context)


class StridedClassifier(StridedBody, _Pooling):
    """It reads steps of several positions."""

    def __init__(self, shape: Architecture, sizes: Sizes, *, rngs: nnx.Rngs) -> None:
        super().__init__(shape, sizes, rngs=rngs)
        self._add_pooling(shape, sizes, rngs)

    def __call__(self, rows: Array, context: Context) -> Scores:
        return self._pooled(self.states_and_details(rows, context)[0], context)
