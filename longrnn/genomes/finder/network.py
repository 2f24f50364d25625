"""The built-in gene finder's network, which scores the classes of one strand.

Three parts add up. A table of hexamers gives each base's coding potential directly. A hidden layer over the bases
around a position scores it as a site, with counted signals for the starts of genes without introns. The recurrent
layers read both, summed over each step, and add what the region is like. No weight belongs to one place in a step, so
what is learned at one place holds at all.
"""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array

from longrnn.config import Architecture
from longrnn.genomes.finder import automata as names
from longrnn.genomes.finder import front
from longrnn.genomes.finder.automata import SITES
from longrnn.genomes.finder.folded_network import FoldedFinder
from longrnn.genomes.finder.front import HALO, SITE_BIAS, STRETCH_SCALE, Front
from longrnn.genomes.finder.hexamers import STRETCHES, WORDS
from longrnn.genomes.finder.starts import StartSignals
from longrnn.nn.context import Context, Scores, Sizes, unfolded
from longrnn.nn.tagger import run_stack, stack_of
from longrnn.runtime.network import Network

_CORRECTION_SCALE = 0.03
"""Slows the learning of the table, whose rows each see few examples."""
_MUTATED = 0.4
"""In training, this share of the rate of dropout is that of bases which are replaced by others."""
_POOLED_POTENTIAL = 1.5
_STOP_CODONS = ("TAA", "TAG", "TGA")
_START_CODONS: dict[tuple[str, ...], tuple[str, ...]] = {
    names.SPLICED_CLASSES: ("ATG",),
    names.FRAME_CLASSES: ("ATG", "GTG", "TTG"),
}
"""These only tell the recurrent layers where to look. The automaton knows the genetic code."""


class GeneFinder(Front):
    """Scores every base of a step, from a row that holds 24 more on each side."""

    def __init__(self, shape: Architecture, sizes: Sizes, *, rngs: nnx.Rngs) -> None:
        super().__init__(shape, sizes, rngs)
        hidden = shape.embed_size
        self.sites = nnx.Linear(hidden, len(SITES), rngs=rngs)
        self.counted = nnx.Param(jnp.zeros((WORDS + 1) * len(STRETCHES), jnp.float32))
        """The table as it was counted. It gets no gradient and, being flat, no weight decay."""
        self.corrections = nnx.Param(jnp.zeros((WORDS + 1, len(STRETCHES)), jnp.float32))
        self.trust = nnx.Param(jnp.ones(len(STRETCHES), jnp.float32))
        self.starts = StartSignals() if self.classes == names.FRAME_CLASSES else None
        self.beside = sizes.features + self.reads_masking
        self.stack = stack_of(shape, _pooling(self.stride).shape[1] + self.beside, rngs)
        regions = len(_of_regions(self.classes))
        self.regions = nnx.Linear(self.stack.out_features, regions, kernel_init=nnx.initializers.zeros, rngs=rngs)

    def __call__(self, rows: Array, context: Context) -> Scores:
        ids = self._mutated(rows[..., 0], context)
        dtype = self.filters.dtype
        letters = self.letters(ids, context)
        hidden, direct = self.filtered(letters)
        sites = direct + self.sites(nnx.relu(hidden))
        if self.starts is not None:
            sites += self.starts(ids)[..., None] * np.eye(len(SITES), dtype=dtype)[SITES.index((names.START,))]
        counted = jax.lax.stop_gradient(self.counted[...]).reshape(self.corrections.shape)
        potential, of_other_strand = front.potentials(counted + _CORRECTION_SCALE * self.corrections[...], ids)
        stops = front.spell(ids, _STOP_CODONS, -2)
        starts = front.spell(ids, _START_CODONS[self.classes], 0)
        possible = jnp.stack([starts, stops, front.spell(ids, ("GT", "GC"), 0), front.spell(ids, ("AG",), -2)], -1)
        evidence = (potential, of_other_strand, jnp.where(possible, nnx.softplus(sites), 0), stops.astype(dtype))
        summary = _side_by_side(evidence) @ _pooling(self.stride).astype(dtype)
        if self.beside:
            summary = jnp.concatenate([summary, letters[:, :, HALO:-HALO, -self.beside :].mean(2)], axis=-1)
        return context.output(self._scores, (run_stack(self.stack, summary, context), sites, potential))

    def _mutated(self, ids: Array, context: Context) -> Array:
        """Replace a few bases by others of their row, or the table would learn the training genes by heart."""
        if not context.training:
            return ids
        is_kept = context.dropout(jnp.ones(ids.shape, self.filters.dtype), _MUTATED * self.dropout) > 0
        return jnp.where(is_kept, ids, ids[..., ::-1])

    def _scores(self, parts: tuple[Array, Array, Array]) -> Array:
        states, sites, potential = parts
        terms = _side_by_side((self.regions(states), sites + SITE_BIAS, potential * self.trust[...]))
        scores = terms @ _spreading(self.classes, self.stride).astype(terms.dtype)
        return unfolded(scores.reshape(*sites.shape[:3], -1))


def _side_by_side(parts: tuple[Array, ...]) -> Array:
    """All of each step's numbers in one row, since one wide product is far faster than several narrow ones."""
    return jnp.concatenate([each.reshape(*each.shape[:2], -1) for each in parts], axis=-1)


@functools.cache
def _pooling(stride: int) -> np.ndarray:
    """The matrix that adds up a step's evidence: along each of the three frames, where that matters."""

    def by_frame(place: int) -> np.ndarray:
        return np.eye(3)[(np.arange(stride) - place) % 3]

    def of_strand(direction: int) -> np.ndarray:
        coding = np.stack([by_frame(direction * place) for place in range(3)], axis=1)
        return _POOLED_POTENTIAL * np.concatenate([_diagonal(each, np.eye(1)) for each in coding])

    sites = np.concatenate([_diagonal(start[None], np.eye(len(SITES) - 1)) for start in by_frame(0)])
    return functools.reduce(_diagonal, (of_strand(1), of_strand(-1), sites, by_frame(2)))


def _diagonal(upper: np.ndarray, lower: np.ndarray) -> np.ndarray:
    """The block-diagonal matrix of two. Importing SciPy's would add a twentieth to the start of `tag`."""
    return np.r_[np.pad(upper, [(0, 0), (0, lower.shape[1])]), np.pad(lower, [(0, 0), (upper.shape[1], 0)])]


def _of_regions(classes: tuple[str, ...]) -> np.ndarray:
    """`[score, class]` for what the recurrent layers give: a score for each site, for coding, and for introns."""
    stretches = front.membership(classes, (names.CODING, names.INTRONS))
    return np.concatenate([front.membership(classes, SITES), STRETCH_SCALE * stretches])


@functools.cache
def _spreading(classes: tuple[str, ...], stride: int) -> np.ndarray:
    """The matrix that adds the scores of a step's region, sites and potential to those of its positions' classes."""
    of_positions = (np.kron(np.eye(stride), front.membership(classes, groups)) for groups in (SITES, STRETCHES))
    return np.concatenate([np.tile(_of_regions(classes), stride), *of_positions])


class _Pooled(Network):
    @staticmethod
    def _built_in(architecture: Architecture, sizes: Sizes, *, rngs: nnx.Rngs) -> nnx.Module:
        return GeneFinder(architecture, sizes, rngs=rngs)


class _Folded(Network):
    @staticmethod
    def _built_in(architecture: Architecture, sizes: Sizes, *, rngs: nnx.Rngs) -> nnx.Module:
        return FoldedFinder(architecture, sizes, rngs=rngs)


NETWORKS: dict[str, type[Network]] = {"pooled": _Pooled, "folded": _Folded}
"""For each `GeneScheme.front`: the built-in gene finder, or the user's own network in its place."""
