"""The built-in gene finder's network, which scores the classes of one strand.

Three parts add up. A table of hexamers gives each base's coding potential directly. A hidden layer over the bases
around a position, and over the recurrent state, scores it as a site. The recurrent layers add what the region is like.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array

from longrnn.config import Architecture
from longrnn.labels import gene_automata as names
from longrnn.nn.cells import uniform
from longrnn.nn.context import Context, HaloNetwork, Scores, Sizes, unfolded
from longrnn.nn.scan import Lookup, dense
from longrnn.nn.strided import filtered
from longrnn.nn.tagger import stack_of
from longrnn.runtime.network import Network

_HALO = 30
_WORD = 6
_SITES = ((names.START,), (names.STOP,), names.DONORS, names.ACCEPTORS)
"""The classes that share a site's score."""
_STRETCHES = (*((name,) for name in names.CODING), names.INTRONS)
"""The classes that share a column of the table."""
_STRETCH_SCALE = 0.1
"""A class that repeats for hundreds of positions would otherwise outweigh every site from the first update on."""
_SITE_BIAS = -5.0


class GeneFinder(HaloNetwork):
    """Scores every base of a step, from a row that holds 30 more on each side."""

    def __init__(self, shape: Architecture, sizes: Sizes, *, rngs: nnx.Rngs) -> None:
        self.halo = _HALO
        self.stride = sizes.stride
        self.classes = next(each for each in (names.SPLICED_CLASSES, names.FRAME_CLASSES) if len(each) == sizes.classes)
        self.reads_masking = sizes.ids > 1 + len(names.BASES)
        hidden = shape.embed_size
        size = 2 * _HALO + 1
        columns = len(names.BASES) + self.reads_masking
        self.filters = nnx.Param(uniform(rngs.params(), (size, columns, hidden + len(_SITES)), size))
        self.filter_bias = nnx.Param(jnp.zeros(hidden, jnp.float32))
        self.hexamers = nnx.Param(jnp.zeros((len(names.BASES) ** _WORD + 1, len(_STRETCHES)), jnp.float32))
        self.summary = nnx.Linear(sizes.stride * (hidden + len(_STRETCHES)), shape.hidden_size, rngs=rngs)
        self.stack = stack_of(shape, shape.hidden_size, rngs)
        width = self.stack.out_features
        self.surroundings = nnx.Linear(width, hidden, use_bias=False, rngs=rngs)
        self.sites = nnx.Linear(hidden, len(_SITES), rngs=rngs)
        self.regions = nnx.Linear(width, sizes.stride * sizes.classes, kernel_init=nnx.initializers.zeros, rngs=rngs)

    def __call__(self, rows: Array, context: Context) -> Scores:
        ids = rows[..., 0]
        bases = (ids - 1) % len(names.BASES)
        letters = (bases[..., None] == jnp.arange(len(names.BASES))) & (ids > 0)[..., None]
        if self.reads_masking:
            letters = jnp.concatenate([letters, (ids > len(names.BASES))[..., None]], axis=-1)
        letters = letters.astype(self.filters.dtype)
        local = filtered(letters, self.filters[..., : -len(_SITES)]) + self.filter_bias[...]
        direct = filtered(letters, self.filters[..., -len(_SITES) :])
        potential = self._potential(bases, ids > 0)
        front = jnp.concatenate([jax.lax.collapse(each, 2) for each in (nnx.relu(local), potential)], axis=-1)
        states = context.run(self.stack, self.summary(front))
        return context.output(self._scores, (states, local, direct, potential))

    def _potential(self, bases: Array, known: Array) -> Array:
        """The table's row for the hexamer that ends at each position. The last row is for any with an unknown base."""
        places = [slice(_HALO - back, _HALO - back + self.stride) for back in range(_WORD)]
        words = sum(bases[..., place] * len(names.BASES) ** back for back, place in enumerate(places))
        whole = jnp.stack([known[..., place] for place in places]).all(0)
        words = jnp.where(whole, words, len(self.hexamers[...]) - 1)
        return dense(Lookup(self.hexamers[...], jax.lax.collapse(words, 1))).reshape(*words.shape, -1)

    def _scores(self, parts: Any) -> Array:
        states, local, direct, potential = parts
        sites = direct + self.sites(nnx.relu(local + self.surroundings(states)[:, :, None])) + _SITE_BIAS
        of_sites, of_stretches = (self._membership(groups, sites.dtype) for groups in (_SITES, _STRETCHES))
        regions = self.regions(states).reshape(*sites.shape[:3], -1)
        scales = np.where(of_sites.any(0), 1, _STRETCH_SCALE).astype(sites.dtype)
        return unfolded((regions + sites @ of_sites + potential @ of_stretches) * scales)

    def _membership(self, groups: tuple[tuple[str, ...], ...], dtype: Any) -> np.ndarray:
        return np.array([np.isin(self.classes, group) for group in groups], dtype)


class GeneNetwork(Network):
    """The built-in gene finder, or the user's own network in its place."""

    @staticmethod
    def _built_in(architecture: Architecture, sizes: Sizes, *, rngs: nnx.Rngs) -> nnx.Module:
        return GeneFinder(architecture, sizes, rngs=rngs)
