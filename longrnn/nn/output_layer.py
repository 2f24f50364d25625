"""The built-in networks' last layer, from states to scores."""

import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float

from longrnn.kernels.portable import Backend
from longrnn.nn.cells import uniform


class OutputLayer(nnx.Module):
    """A linear layer. With `tied`, an embedding's width, its weights are that embedding's first rows."""

    def __init__(self, width: int, classes: int, tied: int, backend: Backend, rngs: nnx.Rngs) -> None:
        self.backend = backend
        if not tied:
            self.weights = nnx.Param(uniform(rngs.params(), (width, classes), width))
        elif tied != width:
            self.projection = nnx.Param(uniform(rngs.params(), (width, tied), width))
        self.bias = nnx.Param(jnp.zeros(classes, jnp.float32))

    def __call__(
        self, states: Float[Array, "position lane unit"], embedding: Array | None
    ) -> Float[Array, "position lane class"]:
        if embedding is None or hasattr(self, "weights"):
            weights = self.weights[...]
        else:
            states = states @ self.projection[...] if hasattr(self, "projection") else states
            # An embedding's entries are of size 1, and a linear layer's far smaller.
            states = states * states.shape[-1] ** -0.5
            weights = embedding[: len(self.bias[...])].T
        return self.backend.project(states, weights, self.bias[...])
