"""From states to log probabilities, and their loss."""

from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float

from longrnn.kernels.backend import Backend
from longrnn.nn.cells import uniform


class Head(nnx.Module):
    """A linear layer. With `tied`, an embedding's width, its weights are that embedding's first rows."""

    def __init__(self, width: int, classes: int, tied: int, backend: Backend, rngs: nnx.Rngs) -> None:
        self.backend = backend
        if not tied:
            self.weights = nnx.Param(uniform(rngs.params(), (width, classes), width))
        elif tied != width:
            self.projection = nnx.Param(uniform(rngs.params(), (width, tied), width))
        self.bias = nnx.Param(jnp.zeros(classes, jnp.float32))

    def __call__(
        self, states: Float[Array, "position lane unit"], embedding: Any
    ) -> Float[Array, "position lane class"]:
        if hasattr(self, "weights"):
            weights = self.weights[...]
        else:
            states = states @ self.projection[...] if hasattr(self, "projection") else states
            # An embedding's entries are of size 1, and a linear layer's far smaller.
            states, weights = states * states.shape[-1] ** -0.5, embedding[: len(self.bias[...])].T
        return jax.nn.log_softmax(self.backend.project(states, weights, self.bias[...]))


def cross_entropy(log_probabilities: Array, targets: Any, weights: Any, smoothing: float = 0.0) -> Float[Array, ""]:
    # A select fuses, and its gradient is another select, where a gather's would be a slow scatter.
    classes = log_probabilities.shape[-1]
    picked = jnp.where(targets[..., None] == jnp.arange(classes), log_probabilities, 0)
    if smoothing:
        picked = (1 - smoothing) * picked + smoothing / classes * log_probabilities
    return -jnp.sum(picked * weights[..., None])


def likelihoods(log_probabilities: Array, targets: Any) -> Float[Array, "position lane 2"]:
    """Each target's log probability, and 1 if it is the most probable class."""
    picked = jnp.take_along_axis(log_probabilities, targets[..., None], axis=-1)[..., 0]
    return jnp.stack([picked, picked >= log_probabilities.max(-1)], axis=-1)
