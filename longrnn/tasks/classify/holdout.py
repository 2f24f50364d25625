"""Hold out whole documents for validation: about the same share of each label, and equal documents together."""

from collections import Counter

import numpy as np

from longrnn.data.groups import held_groups
from longrnn.data.raw.twins import fingerprint_of
from longrnn.system.hashing import mix
from longrnn.tasks.classify.labels import names_in
from longrnn.tasks.classify.reading import Labelled

_USUAL_FRACTION = 0.1
_MOST_DOCUMENTS = 2000
_MOST_OF_EACH_LABEL = 20
"""By default no more are held out than so many in all, or so many for each class if that is more."""


def held_out(data: Labelled, fraction: float | None, seed: int, *, by_class: bool) -> np.ndarray:
    """Flag the documents of the validation part. With `by_class`, training keeps one of every class."""
    raw = data.inputs
    names = [names_in(label) if by_class else () for label in data.labels]
    most = max(_MOST_DOCUMENTS, _MOST_OF_EACH_LABEL * len({name for each in names for name in each}))
    share = min(_USUAL_FRACTION, most / raw.documents) if fraction is None else fraction
    held = np.zeros(raw.documents, bool)
    if not share:
        return held
    if raw.group_names:
        return _by_groups(data, names, share * raw.documents, seed)
    prints = np.fromiter((fingerprint_of(raw, *edges) for edges in raw.document_ranges()), np.uint64, raw.documents)
    distinct, firsts, groups = np.unique(prints, return_index=True, return_inverse=True)
    strata = data.which[firsts] if by_class else np.zeros(len(firsts), np.int32)
    # Every so many along an order that keeps each label together takes each one's share, to within a document.
    order = np.lexsort((mix(seed, distinct), mix(seed, strata, 1)))
    marks = np.floor(share * np.arange(len(order) + 1) + 0.5)
    is_held = np.zeros(len(order), bool)
    is_held[order] = np.diff(marks) > 0
    trained = {name for index in np.unique(data.which[~is_held[groups]]).tolist() for name in names[index]}
    for document in np.flatnonzero(is_held[groups]).tolist():
        if not trained.issuperset(own := names[data.which[document]]):
            trained.update(own)
            is_held[groups[document]] = False
    return held if is_held.all() else is_held[groups]


def _by_groups(data: Labelled, names: list[tuple[str, ...]], wanted: float, seed: int) -> np.ndarray:
    """Take whole groups, but none that has the last documents of a class. `names` has the classes of each label."""

    def classes_in(which: np.ndarray) -> Counter[str]:
        return Counter(name for index in which.tolist() for name in names[index])

    left = classes_in(data.which)

    def take(documents: np.ndarray) -> bool:
        own = classes_in(data.which[documents])
        if is_spare := all(count < left[name] for name, count in own.items()):
            left.subtract(own)
        return is_spare

    return held_groups(data.inputs, data.lengths > 0, wanted, seed, take)
