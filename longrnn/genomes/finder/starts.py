"""The signals around the start codons of genes without introns, such as a ribosome's binding site.

They are counted, like the hexamers. A few thousand genes are enough for that, so a new species gets its own, where
gradients on the model's own predictions would mostly confirm those of the species that it knows.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float

from longrnn.data.corpus import Corpus
from longrnn.genomes.finder import front
from longrnn.genomes.finder.automata import AMBIGUOUS, BASES, START
from longrnn.genomes.finder.encoder import PLAIN_BASES
from longrnn.genomes.finder.hexamers import word_numbers
from longrnn.genomes.finder.scheme import GeneScheme
from longrnn.nn.strided import filtered

_UPSTREAM = 20
_OFFSETS = np.arange(-_UPSTREAM, front.HALO + 1)
"""Of the bases that are read, from a start codon's first."""
_WORD = 4
_WORDS = len(BASES) ** _WORD
_PLACES = 14
"""At which a motif's word may begin, from the farthest base on. The last ends three bases before the codon."""
_PRIOR_COUNT = 20
_PRIOR_SHARE = 0.05
_FIRST_SHARE = 0.7
_MOST_SHARE = 0.95
"""Of the genes that have the motif."""
_ROUNDS = 10
TRUST = (0.25, 1.3, 1.1)
"""What the log odds of the bases around, of the codon and of the motif are worth, if counted in the same genome."""


class StartTables(NamedTuple):
    """What was counted. The odds are against the sequences as a whole."""

    bases: np.ndarray
    """`[place * base]`: the log odds of each base at each place."""
    words: np.ndarray
    """The odds of each word as the motif."""
    places: np.ndarray
    """The share of the genes whose motif begins at each place."""


class StartSignals(nnx.Module):
    """Scores each position as a start, by its codon, the bases around it, and a motif at some distance."""

    def __init__(self) -> None:
        self.bases = nnx.Param(jnp.zeros(len(_OFFSETS) * len(BASES), jnp.float32))
        self.words = nnx.Param(jnp.ones(_WORDS, jnp.float32))
        self.places = nnx.Param(jnp.zeros(_PLACES, jnp.float32))
        """These three are `StartTables`. They get no gradient and, being flat, no weight decay."""
        self.trust = nnx.Param(jnp.array(TRUST, jnp.float32))

    def __call__(self, ids: front.Ids) -> Float[Array, "step lane position"]:
        bases, words, places = jax.lax.stop_gradient((self.bases[...], self.words[...], self.places[...]))
        of_bases, of_codon, of_motif = self.trust[...]
        # Nearly all start codons differ only in their first base.
        trust = of_codon * (_OFFSETS == 0) + of_bases * ~np.isin(_OFFSETS, range(3))
        kernel = trust[:, None] * bases.reshape(-1, len(BASES))
        letters = front.one_hot(ids[..., front.HALO - _UPSTREAM :], kernel.dtype)
        numbers = front.words_from(ids, _WORD, -_UPSTREAM, _PLACES - 1)
        odds = jnp.append(words, 1)[numbers]
        motif = 1 - places.sum() + _summed(odds[..., None], places[:, None])
        return _summed(letters, kernel) + of_motif * jnp.log(motif)


def _summed(rows: Array, kernel: Array) -> Array:
    return filtered(rows, kernel[..., None], jnp.zeros(1, kernel.dtype))[..., 0]


def counted_starts(corpus: Corpus, scheme: GeneScheme) -> StartTables:
    """Count the signals around the start codons in a corpus of strands."""
    contexts, anywhere = _contexts_and_words(corpus, scheme)
    composition = anywhere.reshape(-1, len(BASES)).sum(0)
    counts = (contexts[..., None] == np.arange(len(BASES))).sum(0) + _PRIOR_COUNT * composition
    bases = np.log(counts / counts.sum(1, keepdims=True) / composition)
    return StartTables(bases.ravel(), *_motif(word_numbers(contexts, _WORD)[:, :_PLACES], anywhere))


def _contexts_and_words(corpus: Corpus, scheme: GeneScheme) -> tuple[np.ndarray, np.ndarray]:
    """The bases `[gene, place]` around each start codon, and the frequency of each word anywhere."""
    assert corpus.targets is not None
    contexts = []
    counts = np.ones(_WORDS)
    for ids, targets in zip(corpus.inputs.chunks(), corpus.targets.chunks(), strict=True):
        bases = PLAIN_BASES.take(ids[:, 0])
        starts = np.nonzero(targets[_UPSTREAM : -front.HALO] == scheme.classes.index(START))[0]
        own = bases[starts[:, None] + np.arange(len(_OFFSETS))]
        contexts.append(own[(own != AMBIGUOUS).all(1)])
        counts += np.bincount(word_numbers(bases[bases != AMBIGUOUS], _WORD), minlength=_WORDS)
    return np.concatenate(contexts), counts / counts.sum()


def _motif(words: np.ndarray, anywhere: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Fit a motif to `words[gene, place]` by expectation maximisation. A gene has it at one place, or at none."""
    counts = np.bincount(words.ravel(), minlength=_WORDS)
    motif = np.maximum(counts - anywhere * counts.sum(), 0) + anywhere
    places = np.full(_PLACES, _FIRST_SHARE / _PLACES)
    for _ in range(_ROUNDS):
        weights = (motif / motif.sum() / anywhere)[words] * places
        weights /= weights.sum(1, keepdims=True) + 1 - places.sum()
        places = weights.sum(0) / max(1, len(words), weights.sum() / _MOST_SHARE)
        prior = _PRIOR_COUNT + _PRIOR_SHARE * weights.sum()
        motif = np.bincount(words.ravel(), weights.ravel(), _WORDS) + prior * anywhere
    return motif / motif.sum() / anywhere, places
