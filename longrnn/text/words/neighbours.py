"""Known words that stand in for those which only a file of vectors has.

Training moves the embeddings away from the file's vectors, so an unseen word's own vector would mean little to the
network. The trained embedding of its nearest neighbour does, and the model need not store the file.
"""

import itertools
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from longrnn.files.vectors import all_vectors, read_vectors

MOST_BORROWERS = 100_000
"""Files of vectors list the commonest words first."""
_MOST_LENDERS = 20_000
_LEAST_COSINE = 0.3
"""A word with no neighbour so near is better left unknown."""
_WORDS_AT_ONCE = 256


def nearest_known(path: Path, known: Mapping[str, int]) -> dict[str, int]:
    """Give the file's other words the id of the `known` word with the nearest vector. All are in small letters."""
    vectors = read_vectors(path, set(itertools.islice(known, _MOST_LENDERS)))
    if not vectors:
        return {}
    ids = np.array([known[word] for word in vectors])
    lenders = _unit_length(np.stack(list(vectors.values())))
    others = itertools.islice(all_vectors(path, lambda word: word.lower() not in known), MOST_BORROWERS)
    borrowed: dict[str, int] = {}
    while batch := list(itertools.islice(others, _WORDS_AT_ONCE)):
        cosines = _unit_length(np.stack([vector for _, vector in batch])) @ lenders.T
        for (word, _), nearest, cosine in zip(batch, cosines.argmax(1), cosines.max(1), strict=True):
            if cosine >= _LEAST_COSINE:
                borrowed.setdefault(word.lower(), int(ids[nearest]))
    return borrowed


def _unit_length(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12)
