"""The table of hexamers that a gene finder starts from, counted in its training data.

Gradients reach a row of the table only from the mistakes that it has a part in, and are far too few to fill it.
"""

from typing import NamedTuple

import numpy as np

from longrnn.data.corpus import Corpus
from longrnn.genomes.finder.automata import AMBIGUOUS, BASES, CODING, INTRONS
from longrnn.genomes.finder.encoder import PLAIN_BASES
from longrnn.genomes.finder.scheme import GeneScheme

LENGTH = 6
WORDS = len(BASES) ** LENGTH
STRETCHES = (*((name,) for name in CODING), INTRONS)
"""The classes that share a column of the table."""
_PRIOR_COUNT = 40
"""Every context counts as seen so many more times, with its bases as they follow it anywhere."""
_BASES_OF_EQUAL_WEIGHT = 50_000


class Table(NamedTuple):
    """What was counted."""

    log_odds: np.ndarray
    """`[hexamer, stretch]`: how much likelier its last base is after its first five there, than outside genes. A
    hexamer's number has its last base as the lowest digit."""
    weight: float
    """From 0 to 1: how far it should replace a table of other data."""


def counted_table(corpus: Corpus, scheme: GeneScheme) -> Table:
    """Count the hexamers of a corpus of strands."""
    counts = _counts(corpus, scheme).reshape(-1, len(BASES), len(STRETCHES) + 1)
    coding = int(counts[..., : len(CODING)].sum())
    anywhere = counts.sum(2, keepdims=True) + 1
    counts = counts + _PRIOR_COUNT * anywhere / anywhere.sum(1, keepdims=True)
    logs = np.log(counts / counts.sum(1, keepdims=True)).reshape(WORDS, -1)
    return Table(logs[:, :-1] - logs[:, -1:], coding / (coding + _BASES_OF_EQUAL_WEIGHT))


def word_numbers(bases: np.ndarray, length: int) -> np.ndarray:
    """Number the words that begin at each base along the last axis. A word's last base is its lowest digit."""
    count = max(0, bases.shape[-1] - length + 1)
    numbers = np.zeros((*bases.shape[:-1], count), np.int32)
    for first in range(length):
        numbers = numbers * len(BASES) + bases[..., first : first + count]
    return numbers


def _counts(corpus: Corpus, scheme: GeneScheme) -> np.ndarray:
    """Each hexamer's count in each stretch, and then in none."""
    assert corpus.targets is not None
    columns = np.full(len(scheme.classes), len(STRETCHES))
    for column, names in enumerate(STRETCHES):
        columns[scheme.among(*names)] = column
    counts = np.zeros(WORDS * (len(STRETCHES) + 1), np.int64)
    for ids, targets in zip(corpus.inputs.chunks(), corpus.targets.chunks(), strict=True):
        bases = PLAIN_BASES.take(ids[:, 0])
        targets = targets[LENGTH - 1 :]
        words = word_numbers(bases, LENGTH)
        usable = targets[:, 0] >= 0
        for first in range(LENGTH):
            usable &= bases[first : first + len(targets)] != AMBIGUOUS
        cells = words * (len(STRETCHES) + 1) + np.minimum.reduce([columns.take(track) for track in targets.T])
        counts += np.bincount(cells[usable], minlength=len(counts))
    return counts
