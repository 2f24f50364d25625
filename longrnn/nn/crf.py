"""The head of a linear-chain CRF, whose classes are the arcs of a label scheme's automata.

Its loss is the log sum over all legal paths, less that over the paths which agree with the gold labels. So a position
without a label is summed over. The forward variables of both sums are carries, which makes the loss exact for any
window: their cotangents, which the stitcher passes back, stand in for the backward variables.
"""

from dataclasses import dataclass, field

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from longrnn.config import Kernel
from longrnn.data.corpus import Corpus
from longrnn.data.labels.automaton import IMPOSSIBLE, KIND_SHIFT, RESET, Automaton, joined
from longrnn.data.marks import with_marked_targets
from longrnn.kernels.choice import choose_path_sums
from longrnn.kernels.path_sums import PathSums, Stepwise
from longrnn.nn.heads import Head, Labelled
from longrnn.stitch.seam import Carries


@dataclass(frozen=True)
class Crf(Head):
    """The scores add up along a path. They are its outputs too, since a position's marginals need its whole document.

    A position's targets are a class for each track, and -1 less its mark.
    """

    automata: tuple[Automaton, ...] = ()
    sums: PathSums = field(default_factory=Stepwise)
    kernel: Kernel = "auto"
    """The setting by which its marginals are computed."""

    def target_of(self, classes: int) -> jax.ShapeDtypeStruct:
        return jax.ShapeDtypeStruct((len(self.automata) + 1,), np.int32)

    @property
    def floats(self) -> int:
        return 2 * sum(map(self.sums.floats, self.automata))

    def with_targets(self, corpus: Corpus) -> Corpus:
        return with_marked_targets(corpus, self.automata)

    def fresh_carries(self, lanes: int) -> Carries:
        """For each track, the forward variables of all paths and of the gold ones, with every state free."""
        return (tuple(np.zeros((lanes, 2, automaton.states), np.float32) for automaton in self.automata),)

    def loss(self, scores: Array, labelled: Labelled, carries: Carries) -> tuple[Array, Carries]:
        """Tracks that differ only in their kinds are summed in one call."""
        targets = jnp.asarray(labelled.targets)
        marks = (-1 - targets[..., -1]) | RESET * jnp.asarray(labelled.starts)
        entering = list(map(jnp.asarray, carries[0]))
        if len(self.automata) > 1 and (together := joined(self.automata)):
            loss, leaving = self._of_tracks(together, scores, marks, targets[..., :-1], entering)
            return loss, (tuple(leaving),)
        results = [
            self._of_tracks(automaton, scores, marks, targets[..., track, None], [entering[track]])
            for track, automaton in enumerate(self.automata)
        ]
        return jnp.stack([loss for loss, _ in results]).sum(), (tuple(leaving for _, (leaving,) in results),)

    def _of_tracks(
        self, automaton: Automaton, scores: Array, marks: Array, gold: Array, entering: list[Array]
    ) -> tuple[Array, list[Array]]:
        """The loss of some tracks, whose kinds `automaton` has in turn, and the variables that leave each.

        In the one call, a lane becomes two for each track: for all paths, and for the gold ones.
        """
        positions, lanes, tracks = gold.shape
        kinds_before = np.arange(tracks, dtype=np.int32).repeat(2) * (len(automaton.permitted) // tracks)
        totals, leaving = self.sums(
            automaton,
            scores,
            (marks[..., None] + (kinds_before << KIND_SHIFT)).reshape(positions, -1),
            jnp.stack([jnp.full_like(gold, -1), gold], axis=3).reshape(positions, -1),
            jnp.stack(entering, axis=1).reshape(-1, automaton.states),
        )
        of_all, of_gold = totals.reshape(-1, 2).T
        # If no legal path had the gold labels, the step must be skipped and counted.
        loss = jnp.where(of_gold > IMPOSSIBLE / 2, of_all - of_gold, jnp.inf).sum()
        return loss, list(jnp.unstack(leaving.reshape(lanes, tracks, 2, -1), axis=1))


def crf_of(automata: tuple[Automaton, ...], kernel: Kernel) -> Crf:
    """Make the CRF of a scheme's automata, in the form that suits this machine's devices."""
    return Crf(automata=automata, sums=choose_path_sums(kernel, automata), kernel=kernel)
