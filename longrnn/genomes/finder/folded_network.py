"""The network of the gene finders that were stored in formats 1 and 2. No new model gets it.

Its recurrent layers read each position of a step by weights of its own, and score each likewise. So it has to learn
everything once for each place in a step, and overfits where the pooled network does not.
"""

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array

from longrnn.config import Architecture
from longrnn.genomes.finder import front
from longrnn.genomes.finder.automata import SITES
from longrnn.genomes.finder.front import SITE_BIAS, STRETCH_SCALE, Front
from longrnn.genomes.finder.hexamers import STRETCHES, WORDS
from longrnn.nn.context import Context, Scores, Sizes, unfolded
from longrnn.nn.tagger import run_stack, stack_of

_POTENTIAL_SCALE = 0.3
"""Brings the table's entries to about the size of the other inputs of the recurrent layers."""


class FoldedFinder(Front):
    """Scores every base of a step, from a row that holds 24 more on each side."""

    def __init__(self, shape: Architecture, sizes: Sizes, *, rngs: nnx.Rngs) -> None:
        super().__init__(shape, sizes, rngs)
        hidden = shape.embed_size
        self.hexamers = nnx.Param(jnp.zeros((WORDS + 1, len(STRETCHES)), jnp.float32))
        self.trust = nnx.Param(jnp.ones(len(STRETCHES), jnp.float32))
        self.summary = nnx.Linear(sizes.stride * (hidden + 2 * len(STRETCHES)), shape.hidden_size, rngs=rngs)
        self.stack = stack_of(shape, shape.hidden_size, rngs)
        width = self.stack.out_features
        self.surroundings = nnx.Linear(width, hidden, use_bias=False, rngs=rngs)
        self.sites = nnx.Linear(hidden, len(SITES), rngs=rngs)
        self.regions = nnx.Linear(width, sizes.stride * sizes.classes, kernel_init=nnx.initializers.zeros, rngs=rngs)

    def __call__(self, rows: Array, context: Context) -> Scores:
        ids = rows[..., 0]
        letters = self.letters(ids, context)
        local, direct = self.filtered(letters)
        potential, of_other_strand = front.potentials(self.hexamers[...], ids)
        parts = (nnx.relu(local), _POTENTIAL_SCALE * potential, _POTENTIAL_SCALE * of_other_strand)
        steps = jnp.concatenate([jax.lax.collapse(each, 2) for each in parts], axis=-1)
        states = run_stack(self.stack, self.summary(steps), context)
        return context.output(self._scores, (states, local, direct, potential))

    def _scores(self, parts: tuple[Array, Array, Array, Array]) -> Array:
        states, local, direct, potential = parts
        sites = direct + self.sites(nnx.relu(local + self.surroundings(states)[:, :, None])) + SITE_BIAS
        of_sites, of_stretches = (
            front.membership(self.classes, groups).astype(sites.dtype) for groups in (SITES, STRETCHES)
        )
        regions = self.regions(states).reshape(*sites.shape[:3], -1)
        scales = np.where(of_sites.any(0), 1, STRETCH_SCALE).astype(sites.dtype)
        return unfolded((regions + sites @ of_sites + potential * self.trust[...] @ of_stretches) * scales)
