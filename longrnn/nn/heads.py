"""What a network's scores mean: the loss that trains them, and the outputs that users get."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from longrnn.arrays import AnyArray
from longrnn.data.corpus import Corpus
from longrnn.errors import LongRNNError
from longrnn.kernels.portable import Backend, Portable
from longrnn.stitch.seam import Carries


class Labelled(NamedTuple):
    """What a loss needs of a window beside its scores. Each array starts with `[position, lane]`."""

    targets: AnyArray
    weights: AnyArray
    starts: AnyArray


@dataclass(frozen=True)
class Head(ABC):
    """A head has no weights. It is a value, by which compiled programs are shared."""

    own_loss: Callable[[Array, Array], Array] | None = None
    """The user's `loss(scores, targets)`, which gives `[position, lane]` and replaces the head's own."""

    @abstractmethod
    def target_of(self, classes: int) -> jax.ShapeDtypeStruct:
        """The shape and dtype of one position's target."""

    @abstractmethod
    def loss(self, scores: Array, labelled: Labelled, carries: Carries) -> tuple[Array, Carries]:
        """The summed loss of scores `[position, lane, class]`, and the carries that leave."""

    def outputs(self, scores: Float[Array, "position lane class"]) -> Float[Array, "position lane class"]:
        """The rows that inference gives."""
        return scores

    def for_inference(self) -> "Head":
        """The same head without what only training needs, so that runs share their programs for inference."""
        return replace(self, own_loss=None)

    @property
    def floats(self) -> int:
        """What its loss takes for each position, beyond a few copies of the scores."""
        return 0

    def on(self, backend: Backend) -> "Head":
        """The same head, whose loss may use a network's back end."""
        return self

    def with_targets(self, corpus: Corpus) -> Corpus:
        """The labelled corpus with its targets as the loss takes them."""
        return corpus

    def fresh_carries(self, lanes: int) -> Carries:
        """The forward carries with which each update begins. In a seam they stand above the network's."""
        return ()

    def own_losses(self, scores: AnyArray, targets: AnyArray) -> Float[Array, "position lane"]:
        """What the user's loss gives, checked."""
        assert self.own_loss is not None
        losses = self.own_loss(jnp.asarray(scores), jnp.asarray(targets))
        if jnp.shape(losses) != scores.shape[:2]:
            raise LongRNNError(
                f"For scores of the shape {scores.shape} and targets of {targets.shape}, the loss gave "
                f"{jnp.shape(losses)}. Give one value for each [position, lane]: the trainer weights and sums them."
            )
        return losses

    def _own_sum(self, scores: Array, targets: AnyArray, weights: AnyArray) -> Array:
        return jnp.sum(jnp.where(weights > 0, self.own_losses(scores, targets), 0) * weights)


@dataclass(frozen=True)
class Classes(Head):
    """The scores are logits of one class a position and track, trained by cross-entropy.

    The outputs are log probabilities.
    """

    smoothing: float = 0.0
    class_weights: tuple[float, ...] | None = None
    track_starts: tuple[int, ...] = ()
    """The first class of each track but the first. With any, a position has a target for each track."""
    backend: Backend = field(default_factory=Portable)

    def on(self, backend: Backend) -> "Classes":
        return replace(self, backend=backend)

    def target_of(self, classes: int) -> jax.ShapeDtypeStruct:
        return jax.ShapeDtypeStruct((len(self.track_starts) + 1,) if self.track_starts else (), np.int32)

    def outputs(self, scores: Float[Array, "position lane class"]) -> Float[Array, "position lane class"]:
        if not self.track_starts:
            return jax.nn.log_softmax(scores)
        return jnp.concatenate([jax.nn.log_softmax(part) for part in jnp.split(scores, self.track_starts, -1)], -1)

    def for_inference(self) -> "Classes":
        return Classes(track_starts=self.track_starts)

    def loss(self, scores: Array, labelled: Labelled, carries: Carries) -> tuple[Array, Carries]:
        targets, weights, _ = labelled
        if not self.track_starts:
            weights = self._weighted(targets, weights)
        if self.own_loss:
            return self._own_sum(scores, targets, weights), carries
        if not self.track_starts:
            return self.backend.cross_entropy(scores, targets, weights, self.smoothing), carries
        loss = jnp.zeros((), scores.dtype)
        parts = jnp.split(scores, self.track_starts, -1)
        for track, (first, part) in enumerate(zip((0, *self.track_starts), parts, strict=True)):
            own = targets[..., track]
            within = own - first
            loss += self.backend.cross_entropy(part, within, self._weighted(own, weights * (own >= 0)), self.smoothing)
        return loss, carries

    def _weighted(self, targets: AnyArray, weights: AnyArray) -> AnyArray:
        return weights if self.class_weights is None else weights * jnp.asarray(self.class_weights)[targets]


@dataclass(frozen=True)
class Values(Head):
    """The scores are the predictions themselves, trained by their mean squared error."""

    def target_of(self, classes: int) -> jax.ShapeDtypeStruct:
        return jax.ShapeDtypeStruct((classes,), np.float32)

    def loss(self, scores: Array, labelled: Labelled, carries: Carries) -> tuple[Array, Carries]:
        targets, weights, _ = labelled
        known = jnp.isfinite(targets)
        targets = jnp.where(known, targets, 0)
        if self.own_loss:  # which has no way to leave out one target of a position
            return self._own_sum(scores, targets, weights * known.all(-1)), carries
        return jnp.sum(jnp.square(jnp.where(known, scores - targets, 0)).mean(-1) * weights), carries


def likelihoods(log_probabilities: Array, targets: AnyArray) -> Float[Array, "position lane 2"]:
    """Each target's log probability, and 1 if it is the most probable class."""
    picked = jnp.take_along_axis(log_probabilities, targets[..., None], axis=-1)[..., 0]
    return jnp.stack([picked, picked >= log_probabilities.max(-1)], axis=-1)
