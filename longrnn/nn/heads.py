"""What a network's scores mean: the loss that trains them, and the outputs that users get."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from longrnn.errors import LongRNNError


@dataclass(frozen=True)
class Head(ABC):
    """A head has no weights. It is a value, by which compiled programs are shared."""

    own_loss: Callable[[Array, Array], Array] | None = None
    """The user's `loss(scores, targets)`, which gives `[position, lane]` and replaces the head's own."""

    @abstractmethod
    def target_of(self, classes: int) -> jax.ShapeDtypeStruct:
        """The shape and dtype of one position's target."""

    @abstractmethod
    def outputs(self, scores: Float[Array, "position lane class"]) -> Float[Array, "position lane class"]:
        """The rows that inference gives."""

    def loss(self, scores: Float[Array, "position lane class"], targets: Any, weights: Any) -> Float[Array, ""]:
        """The weighted sum of the positions' losses."""
        weights = self._weighted(targets, weights)
        if self.own_loss is None:
            return self._usual_loss(scores, targets, weights)
        return jnp.sum(jnp.where(weights > 0, self.own_losses(scores, targets), 0) * weights)

    def own_losses(self, scores: Any, targets: Any) -> Float[Array, "position lane"]:
        """What the user's loss gives, checked."""
        assert self.own_loss is not None
        losses = self.own_loss(jnp.asarray(scores), jnp.asarray(targets))
        if jnp.shape(losses) != scores.shape[:2]:
            raise LongRNNError(
                f"For scores of the shape {scores.shape} and targets of {targets.shape}, the loss gave "
                f"{jnp.shape(losses)}. Give one value for each [position, lane]: the trainer weights and sums them."
            )
        return losses

    @abstractmethod
    def _usual_loss(self, scores: Array, targets: Any, weights: Any) -> Array: ...

    def _weighted(self, targets: Any, weights: Any) -> Any:
        return weights


@dataclass(frozen=True)
class Classes(Head):
    """The scores are logits of one class a position, trained by cross-entropy. The outputs are log probabilities."""

    smoothing: float = 0.0
    class_weights: tuple[float, ...] | None = None

    def target_of(self, classes: int) -> jax.ShapeDtypeStruct:
        return jax.ShapeDtypeStruct((), np.int32)

    def outputs(self, scores: Float[Array, "position lane class"]) -> Float[Array, "position lane class"]:
        return jax.nn.log_softmax(scores)

    def _usual_loss(self, scores: Array, targets: Any, weights: Any) -> Array:
        # A select fuses, and its gradient is another select, where a gather's would be a slow scatter.
        log_probabilities = self.outputs(scores)
        classes = scores.shape[-1]
        picked = jnp.where(targets[..., None] == jnp.arange(classes), log_probabilities, 0)
        if self.smoothing:
            picked = (1 - self.smoothing) * picked + self.smoothing / classes * log_probabilities
        return -jnp.sum(picked * weights[..., None])

    def _weighted(self, targets: Any, weights: Any) -> Any:
        return weights if self.class_weights is None else weights * jnp.asarray(self.class_weights)[targets]


@dataclass(frozen=True)
class Values(Head):
    """The scores are the predictions themselves, trained by their mean squared error."""

    def target_of(self, classes: int) -> jax.ShapeDtypeStruct:
        return jax.ShapeDtypeStruct((classes,), np.float32)

    def outputs(self, scores: Float[Array, "position lane class"]) -> Float[Array, "position lane class"]:
        return scores

    def _usual_loss(self, scores: Array, targets: Any, weights: Any) -> Array:
        return jnp.sum(jnp.square(scores - targets).mean(-1) * weights)


def likelihoods(log_probabilities: Array, targets: Any) -> Float[Array, "position lane 2"]:
    """Each target's log probability, and 1 if it is the most probable class."""
    picked = jnp.take_along_axis(log_probabilities, targets[..., None], axis=-1)[..., 0]
    return jnp.stack([picked, picked >= log_probabilities.max(-1)], axis=-1)
