"""The head of a linear-chain CRF, whose classes are the arcs of a label scheme's automata.

Its loss is the log sum over all legal paths, less that over the paths which agree with the gold labels. So a position
without a label is summed over. The forward variables of both sums are carries, which makes the loss exact for any
window: their cotangents, which the stitcher passes back, stand in for the backward variables.
"""

from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from longrnn.config import Kernel
from longrnn.data.corpus import Corpus
from longrnn.data.marks import with_marked_targets
from longrnn.kernels.choice import choose_path_sums
from longrnn.kernels.path_sums import PathSums, Stepwise
from longrnn.labels.automaton import IMPOSSIBLE, RESET, Automaton
from longrnn.nn.heads import Carries, Head, Labelled


@dataclass(frozen=True)
class Crf(Head):
    """The scores add up along a path. A position's targets are a class for each track, and -1 less its mark."""

    automata: tuple[Automaton, ...] = ()
    sums: PathSums = field(default_factory=Stepwise)

    def target_of(self, classes: int) -> jax.ShapeDtypeStruct:
        return jax.ShapeDtypeStruct((len(self.automata) + 1,), np.int32)

    def outputs(self, scores: Array) -> Array:
        """The scores as they are, since a position's marginals need its whole document."""
        return scores

    def for_inference(self) -> "Crf":
        return self

    @property
    def floats(self) -> int:
        return 2 * sum(map(self.sums.floats, self.automata))

    def with_targets(self, corpus: Corpus) -> Corpus:
        return with_marked_targets(corpus, self.automata)

    def fresh_carries(self, lanes: int) -> Carries:
        """For each track, the forward variables of all paths and of the gold ones, with every state free."""
        return (tuple(np.zeros((lanes, 2, automaton.states), np.float32) for automaton in self.automata),)

    def loss(self, scores: Array, labelled: Labelled, carries: Carries) -> tuple[Array, Carries]:
        marks = (-1 - jnp.asarray(labelled.targets)[..., -1]) | RESET * jnp.asarray(labelled.starts)
        anything = jnp.full_like(marks, -1)
        loss = jnp.zeros((), scores.dtype)
        leaving = []
        for track, (automaton, entering) in enumerate(zip(self.automata, carries[0], strict=True)):
            entering = jnp.asarray(entering)
            gold = jnp.asarray(labelled.targets)[..., track]
            of_all, all_paths = self.sums(automaton, scores, marks, anything, entering[:, 0])
            of_gold, gold_paths = self.sums(automaton, scores, marks, gold, entering[:, 1])
            # If no legal path had the gold labels, the step must be skipped and counted.
            loss += jnp.where(of_gold > IMPOSSIBLE / 2, of_all - of_gold, jnp.inf).sum()
            leaving.append(jnp.stack([all_paths, gold_paths], axis=1))
        return loss, (tuple(leaving),)

    def marginals(self, scores: Array, marks: Array, entering: Any, d_leaving: Any) -> tuple[Array, Any]:
        """Give one lane's log marginals `[position, class]`, and the cotangents of each track's entering variables.

        `d_leaving` is what the next positions gave for theirs, and zeros after the last.
        """
        _, pull = jax.vjp(lambda scores, entering: self.advance(scores, marks, entering), scores, entering)
        marginals, d_entering = pull((jnp.ones((), scores.dtype), d_leaving))
        return jnp.log(marginals.clip(1e-30, 1)), d_entering

    def advance(self, scores: Array, marks: Array, entering: Any) -> tuple[Array, Any]:
        """Give one lane's log sum over all paths, and each track's forward variables `[1, state]` that leave."""
        marks = marks[:, None]
        pairs = zip(self.automata, entering, strict=True)
        sums = [self.sums(automaton, scores[:, None], marks, jnp.full_like(marks, -1), own) for automaton, own in pairs]
        return jnp.stack([total for total, _ in sums]).sum(), [leaving for _, leaving in sums]


def crf_of(automata: tuple[Automaton, ...], kernel: Kernel) -> Crf:
    """Make the CRF of a scheme's automata, in the form that suits this machine's devices."""
    return Crf(automata=automata, sums=choose_path_sums(kernel))
