"""The table of hexamers that a gene finder starts from, counted in its training data.

Gradients reach a row of the table only from the mistakes that it has a part in, and are far too few to fill it.
"""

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


def log_odds(corpus: Corpus, scheme: GeneScheme) -> np.ndarray:
    """Give `[hexamer, stretch]`: how much likelier its last base is after its first five there, than outside genes.

    A hexamer's number has its last base as the lowest digit.
    """
    counts = _counts(corpus, scheme).reshape(-1, len(BASES), len(STRETCHES) + 1)
    anywhere = counts.sum(2, keepdims=True) + 1
    counts = counts + _PRIOR_COUNT * anywhere / anywhere.sum(1, keepdims=True)
    logs = np.log(counts / counts.sum(1, keepdims=True)).reshape(WORDS, -1)
    return logs[:, :-1] - logs[:, -1:]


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
        words = np.zeros(len(targets), np.int32)
        usable = targets[:, 0] >= 0
        for first in range(LENGTH):
            own = bases[first : first + len(targets)]
            words = words * len(BASES) + own
            usable &= own != AMBIGUOUS
        cells = words * (len(STRETCHES) + 1) + np.minimum.reduce([columns.take(track) for track in targets.T])
        counts += np.bincount(cells[usable], minlength=len(counts))
    return counts
