"""The heads of a label a document. For them, a document's targets are put on its last position as they are read."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from longrnn.arrays import AnyArray
from longrnn.data.corpus import Corpus
from longrnn.nn.heads import Classes, Head, Labelled, Values
from longrnn.stitch.seam import Carries
from longrnn.system.column import DerivedColumn
from longrnn.tasks.classify.encoding import gold_flags

_BITS = 16
"""The labels that each integer of a position's target holds."""


@dataclass(frozen=True)
class OneClass(Classes):
    """The scores are the logits of the classes."""

    def with_targets(self, corpus: Corpus) -> Corpus:
        assert corpus.targets is not None
        classes = corpus.targets.read().astype(np.min_scalar_type(-len(corpus.labels)))
        return _on_last_positions(corpus, classes.__getitem__, -1)


@dataclass(frozen=True)
class OneValue(Values):
    """The score is the number."""

    def with_targets(self, corpus: Corpus) -> Corpus:
        assert corpus.targets is not None
        return _on_last_positions(corpus, corpus.targets.read().__getitem__, np.nan)


@dataclass(frozen=True)
class SeveralLabels(Head):
    """Each score is the logit that a label applies. The loss is the mean over the labels of their cross-entropies."""

    smoothing: float = 0.0
    weights: tuple[tuple[float, float], ...] | None = None
    """For each label, those of no and of yes."""

    def target_of(self, classes: int) -> jax.ShapeDtypeStruct:
        return jax.ShapeDtypeStruct((-(-classes // _BITS),), np.int32)

    def outputs(self, scores: Float[Array, "position lane class"]) -> Float[Array, "position lane class"]:
        return jax.nn.log_sigmoid(scores)

    def for_inference(self) -> "SeveralLabels":
        return SeveralLabels()

    def with_targets(self, corpus: Corpus) -> Corpus:
        def packed(documents: slice) -> np.ndarray:
            flags = gold_flags(corpus, range(documents.start, documents.stop))
            words = np.packbits(np.pad(flags, [(0, 0), (0, -flags.shape[1] % _BITS)]), axis=1, bitorder="little")
            return words.view("<u2").astype(np.int32)

        return _on_last_positions(corpus, packed, -1)

    def own_losses(self, scores: AnyArray, targets: AnyArray) -> Float[Array, "position lane"]:
        """The user's loss gets 1.0 for each label that applies, and 0.0 for the others."""
        return super().own_losses(scores, _unpacked(targets, scores))

    def loss(self, scores: Array, labelled: Labelled, carries: Carries) -> tuple[Array, Carries]:
        targets, weights, _ = labelled
        if self.own_loss:
            return self._own_sum(scores, targets, weights), carries
        yes = _unpacked(targets, scores) * (1 - self.smoothing) + self.smoothing / 2
        of_no, of_yes = np.array(self.weights or [(1, 1)], np.float32).T
        losses = of_yes * yes * jax.nn.softplus(-scores) + of_no * (1 - yes) * jax.nn.softplus(scores)
        return jnp.sum(losses.mean(-1) * weights), carries


def _unpacked(targets: AnyArray, scores: AnyArray) -> Array:
    bits = jnp.asarray(targets)[..., None] >> np.arange(_BITS, dtype=np.int32) & 1
    return jax.lax.collapse(bits, 2)[..., : scores.shape[-1]].astype(scores.dtype)


def _on_last_positions(corpus: Corpus, of_documents: Callable[[slice], np.ndarray], blank: float) -> Corpus:
    """The corpus with a target for each position, which is `blank` but at the end of each document. None is empty."""
    lasts = corpus.offsets.read(1) - 1
    first = of_documents(slice(0, 1))

    def rows(start: int, stop: int) -> np.ndarray:
        targets = np.full((stop - start, *first.shape[1:]), blank, first.dtype)
        documents = slice(*lasts.searchsorted([start, stop]).tolist())
        targets[lasts[documents] - start] = of_documents(documents)
        return targets

    targets = DerivedColumn(first.dtype, first.shape[1:], corpus.positions, rows)
    return dataclasses.replace(corpus, targets=targets, target_offsets=None, gaps=corpus.positions - corpus.documents)
