"""The built-in gene finder's network, which scores the classes of one strand.

Three parts add up. A table of hexamers gives each base's coding potential directly. A hidden layer over the bases
around a position, and over the recurrent state, scores it as a site. The recurrent layers add what the region is like.
"""

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array

from longrnn.config import Architecture
from longrnn.genomes.finder import automata as names
from longrnn.genomes.finder.hexamers import LENGTH, STRETCHES, WORDS
from longrnn.nn.cells import uniform
from longrnn.nn.context import Context, HaloNetwork, Scores, Sizes, unfolded
from longrnn.nn.scan import Lookup, dense
from longrnn.nn.strided import filtered
from longrnn.nn.tagger import run_stack, stack_of, with_features
from longrnn.runtime.network import Network
from longrnn.runtime.structure import Params

_HALO = 24
_AXES = 3
"""The four bases are the corners of a tetrahedron, around the unknown one. That takes a column less than one-hot."""
_SITES = ((names.START,), (names.STOP,), names.DONORS, names.ACCEPTORS)
"""The classes that share a site's score."""
_STRETCH_SCALE = 0.1
"""A class that repeats for hundreds of positions would otherwise outweigh every site from the first update on."""
_SITE_BIAS = -5.0
_POTENTIAL_SCALE = 0.3
"""Brings the table's entries to about the size of the other inputs of the recurrent layers."""


class GeneFinder(HaloNetwork):
    """Scores every base of a step, from a row that holds 24 more on each side."""

    def __init__(self, shape: Architecture, sizes: Sizes, *, rngs: nnx.Rngs) -> None:
        self.halo = _HALO
        self.stride = sizes.stride
        self.dropout = shape.dropout
        self.classes = next(each for each in (names.SPLICED_CLASSES, names.FRAME_CLASSES) if len(each) == sizes.classes)
        self.reads_masking = sizes.ids > 1 + len(names.BASES)
        hidden = shape.embed_size
        size = 2 * _HALO + 1
        columns = _AXES + self.reads_masking + sizes.features
        self.filters = nnx.Param(uniform(rngs.params(), (size, columns, hidden + len(_SITES)), size))
        self.filter_bias = nnx.Param(jnp.zeros(hidden, jnp.float32))
        self.hexamers = nnx.Param(jnp.zeros((WORDS + 1, len(STRETCHES)), jnp.float32))
        self.trust = nnx.Param(jnp.ones(len(STRETCHES), jnp.float32))
        self.summary = nnx.Linear(sizes.stride * (hidden + 2 * len(STRETCHES)), shape.hidden_size, rngs=rngs)
        self.stack = stack_of(shape, shape.hidden_size, rngs)
        width = self.stack.out_features
        self.surroundings = nnx.Linear(width, hidden, use_bias=False, rngs=rngs)
        self.sites = nnx.Linear(hidden, len(_SITES), rngs=rngs)
        self.regions = nnx.Linear(width, sizes.stride * sizes.classes, kernel_init=nnx.initializers.zeros, rngs=rngs)

    def __call__(self, rows: Array, context: Context) -> Scores:
        ids = rows[..., 0]
        bases = (ids - 1) & (len(names.BASES) - 1)  # the remainder, in a form that XLA fuses
        dtype = self.filters.dtype
        signs = jnp.where((bases[..., None] == 0) | (bases[..., None] == jnp.arange(1, 1 + _AXES)), 0.5, -0.5)
        letters = jnp.where(ids[..., None] > 0, signs, 0).astype(dtype)
        if self.reads_masking:
            letters = jnp.concatenate([letters, (ids > len(names.BASES))[..., None].astype(dtype)], axis=-1)
        letters = context.dropout(with_features(letters, context), self.dropout)
        local = filtered(letters, self.filters[..., : -len(_SITES)]) + self.filter_bias[...]
        direct = filtered(letters, self.filters[..., -len(_SITES) :])
        potential, of_other_strand = self._potentials(bases, ids > 0)
        parts = (nnx.relu(local), _POTENTIAL_SCALE * potential, _POTENTIAL_SCALE * of_other_strand)
        front = jnp.concatenate([jax.lax.collapse(each, 2) for each in parts], axis=-1)
        states = run_stack(self.stack, self.summary(front), context)
        return context.output(self._scores, (states, local, direct, potential))

    def _potentials(self, bases: Array, known: Array) -> tuple[Array, Array]:
        """The table's rows for the hexamer that ends at each position, and for its reverse complement.

        The last row is for any with an unknown base.
        """

        def word_of(digits: list[Array]) -> Array:
            return jnp.where(whole, sum(digit * len(names.BASES) ** power for power, digit in enumerate(digits)), WORDS)

        places = [slice(_HALO - back, _HALO - back + self.stride) for back in range(LENGTH)]
        whole = jnp.stack([known[..., place] for place in places]).all(0)
        complements = [len(names.BASES) - 1 - bases[..., place] for place in reversed(places)]
        words = jnp.stack([word_of([bases[..., place] for place in places]), word_of(complements)], axis=2)
        rows = dense(Lookup(self.hexamers[...], jax.lax.collapse(words, 1))).reshape(*words.shape, -1)
        return rows[:, :, 0], rows[:, :, 1]

    def _scores(self, parts: tuple[Array, Array, Array, Array]) -> Array:
        states, local, direct, potential = parts
        sites = direct + self.sites(nnx.relu(local + self.surroundings(states)[:, :, None])) + _SITE_BIAS
        of_sites, of_stretches = (self._membership(groups, sites.dtype) for groups in (_SITES, STRETCHES))
        regions = self.regions(states).reshape(*sites.shape[:3], -1)
        scales = np.where(of_sites.any(0), 1, _STRETCH_SCALE).astype(sites.dtype)
        return unfolded((regions + sites @ of_sites + potential * self.trust[...] @ of_stretches) * scales)

    def _membership(self, groups: tuple[tuple[str, ...], ...], dtype: np.dtype) -> np.ndarray:
        return np.array([np.isin(self.classes, group) for group in groups], dtype)


def with_hexamers(params: Params, log_odds: np.ndarray) -> Params:
    """Give the built-in network's weights with a table that scores these log odds."""
    return params | {"hexamers": jnp.asarray(np.pad(log_odds / _STRETCH_SCALE, [(0, 1), (0, 0)]), jnp.float32)}


class GeneNetwork(Network):
    """The built-in gene finder, or the user's own network in its place."""

    @staticmethod
    def _built_in(architecture: Architecture, sizes: Sizes, *, rngs: nnx.Rngs) -> nnx.Module:
        return GeneFinder(architecture, sizes, rngs=rngs)
