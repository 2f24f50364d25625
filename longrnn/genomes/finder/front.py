"""What a gene finder's network makes of the bases in its rows, which hold a step and a halo on each side."""

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax.typing import DTypeLike
from jaxtyping import Array, Bool, Float, Int

from longrnn.config import Architecture
from longrnn.genomes.finder import automata as names
from longrnn.genomes.finder.automata import SITES
from longrnn.genomes.finder.hexamers import LENGTH
from longrnn.nn.cells import uniform
from longrnn.nn.context import Context, HaloNetwork, Sizes
from longrnn.nn.scan import Lookup, dense
from longrnn.nn.strided import filtered
from longrnn.nn.tagger import with_features

HALO = 24
SITE_BIAS = -5.0
STRETCH_SCALE = 0.1
"""A class that repeats for hundreds of positions would otherwise outweigh every site from the first update on."""
_AXES = 3
"""The four bases are the corners of a tetrahedron, around the unknown one. That takes a column less than one-hot."""

Ids = Int[Array, "step lane row"]
Potential = Float[Array, "step lane position stretch"]


class Front(HaloNetwork):
    """What the built-in gene finders begin with: filters over the bases around each position."""

    def __init__(self, shape: Architecture, sizes: Sizes, rngs: nnx.Rngs) -> None:
        self.halo = HALO
        self.stride = sizes.stride
        self.dropout = shape.dropout
        self.classes = next(each for each in (names.SPLICED_CLASSES, names.FRAME_CLASSES) if len(each) == sizes.classes)
        self.reads_masking = sizes.ids > 1 + len(names.BASES)
        """Whether small letters have ids of their own."""
        size = 2 * HALO + 1
        columns = _AXES + self.reads_masking + sizes.features
        self.filters = nnx.Param(uniform(rngs.params(), (size, columns, shape.embed_size + len(SITES)), size))
        self.filter_bias = nnx.Param(jnp.zeros(shape.embed_size, jnp.float32))

    def letters(self, ids: Ids, context: Context) -> Array:
        """Give each base as a few numbers, with any features beside the sequence."""
        dtype = self.filters.dtype
        bases = _bases(ids)[..., None]
        signs = jnp.where((bases == 0) | (bases == jnp.arange(1, 1 + _AXES)), 0.5, -0.5)
        columns = jnp.where(ids[..., None] > 0, signs, 0).astype(dtype)
        if self.reads_masking:
            columns = jnp.concatenate([columns, (ids > len(names.BASES))[..., None].astype(dtype)], axis=-1)
        return context.dropout(with_features(columns, context), self.dropout)

    def filtered(self, letters: Array) -> tuple[Array, Array]:
        """Give each position's hidden layer before its nonlinearity, and the sites' scores that pass that by."""
        hidden = filtered(letters, self.filters[..., : -len(SITES)], self.filter_bias[...])
        return hidden, filtered(letters, self.filters[..., -len(SITES) :], jnp.zeros(len(SITES), hidden.dtype))


def membership(classes: tuple[str, ...], groups: tuple[tuple[str, ...], ...]) -> np.ndarray:
    """Give `[group, class]`, which is 1 where the group has the class."""
    return np.array([np.isin(classes, group) for group in groups], np.float32)


def potentials(table: Array, ids: Ids) -> tuple[Potential, Potential]:
    """Give the table's rows for the hexamer that ends at each position, and for its reverse complement.

    The last row is for any with an unknown base.
    """
    places = [_shifted(ids, -back) for back in range(LENGTH)]
    complements = _numbered([len(names.BASES) - 1 - _bases(place) for place in places], _are_known(places))
    words = jnp.stack([words_from(ids, LENGTH, 1 - LENGTH), complements], axis=2)
    rows = dense(Lookup(table, jax.lax.collapse(words, 1))).reshape(*words.shape, -1)
    return rows[:, :, 0], rows[:, :, 1]


def one_hot(ids: Ids, dtype: DTypeLike) -> Float[Array, "step lane row base"]:
    """Give a column for each of the four bases. An unknown base has zeros."""
    return ((ids[..., None] > 0) & (_bases(ids)[..., None] == jnp.arange(len(names.BASES)))).astype(dtype)


def words_from(ids: Ids, length: int, distance: int, more: int = 0) -> Int[Array, "step lane word"]:
    """Number the words that begin so far to the right of each position, and so many `more` after the last.

    A word's last base is its lowest digit. Any with an unknown base has the number after the highest.
    """
    places = [_shifted(ids, distance + further, more) for further in range(length)]
    return _numbered(list(map(_bases, places)), _are_known(places))


def spell(ids: Ids, words: tuple[str, ...], distance: int) -> Bool[Array, "step lane position"]:
    """Say where one of the `words`, which have one length, begins so far to the right."""
    places = [_shifted(ids, distance + further) for further in range(len(words[0]))]
    found = jnp.zeros(places[0].shape, bool)
    for word in words:
        matches = jnp.ones_like(found)
        for place, letter in zip(places, word, strict=True):
            matches &= (place > 0) & (_bases(place) == names.BASES.index(letter))
        found |= matches
    return found


def _shifted(ids: Ids, distance: int, more: int = 0) -> Array:
    """The ids that lie so far to the right of the step's own positions, and so many `more` after those."""
    return ids[..., HALO + distance : ids.shape[2] - HALO + distance + more]


def _are_known(places: list[Array]) -> Array:
    return jnp.stack([place > 0 for place in places]).all(0)


def _numbered(digits: list[Array], are_known: Array) -> Array:
    number = sum(digit * len(names.BASES) ** power for power, digit in enumerate(reversed(digits)))
    return jnp.where(are_known, number, len(names.BASES) ** len(digits))


def _bases(ids: Array) -> Array:
    """Each id's index in `BASES`. The remainder is taken in a form that XLA fuses."""
    return (ids - 1) & (len(names.BASES) - 1)
