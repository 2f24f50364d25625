"""Splits that keep together the documents of a group, such as a person's. They hold a few numbers for each document."""

import heapq
from collections.abc import Callable

import numpy as np

from longrnn.data.raw.corpus import NO_GROUP, RawCorpus
from longrnn.data.raw.label_slips import group_key
from longrnn.data.raw.twins import fingerprint_of
from longrnn.errors import LongRNNError, quote
from longrnn.system.hashing import mix


def groups_of(raw: RawCorpus) -> np.ndarray:
    """Number each document's group, from 0. One that has none is in a group with those that equal it."""
    groups = raw.groups_between(0, raw.documents)
    keys = mix(groups)
    edges = raw.offsets.read().tolist()
    for document in np.flatnonzero(groups == NO_GROUP).tolist():
        keys[document] = fingerprint_of(raw, edges[document], edges[document + 1])
    return np.unique(keys, return_inverse=True)[1]


def held_groups(
    raw: RawCorpus, sizes: np.ndarray, wanted: float, seed: int, take: Callable[[np.ndarray], bool]
) -> np.ndarray:
    """Flag the documents of some groups, whose `sizes` add up to about what is `wanted`, and never to all.

    `take` gets the numbers of a group's documents, and says whether training can do without them.
    """
    groups = groups_of(raw)
    totals = np.bincount(groups, sizes)
    members = np.split(groups.argsort(kind="stable"), np.bincount(groups).cumsum()[:-1])
    too_large = np.where(totals > 2 * wanted, totals, 0)  # of which the smallest serves, if no other does
    held = np.zeros(raw.documents, bool)
    taken = 0
    for group in np.lexsort((mix(seed, np.arange(len(totals))), too_large)).tolist():
        is_nearer = not taken or taken + totals[group] / 2 < wanted
        if is_nearer and 0 < totals[group] < totals.sum() - taken and take(members[group]):
            held[members[group]] = True
            taken += totals[group]
    return held


def folds_of(raw: RawCorpus, count: int, seed: int, classes: np.ndarray | None = None) -> np.ndarray:
    """Give each document's fold, from 0, so that all have about as many positions.

    Given each document's `classes`, they have about as many documents, and as far as groups allow, of each class.
    """
    groups = groups_of(raw)
    lengths = np.diff(raw.offsets.read())
    totals = np.bincount(groups, lengths if classes is None else lengths > 0)
    if (found := np.count_nonzero(totals)) < count:
        things = f"groups, {quote(raw.group_names)}" if raw.group_names else "different documents"
        advice = f"Pass --folds {found}." if found > 1 else "Part it into documents, as --document-column does."
        raise LongRNNError(f"--folds is {count}, and the labelled data has only {found} {things}. {advice}")
    strata = np.zeros(len(totals), int)
    strata[groups] = 0 if classes is None else classes
    magnitudes = np.frexp(totals)[1]
    loads = [(0.0, fold) for fold in range(count)]
    folds = np.zeros(len(totals), int)
    for group in np.lexsort((mix(seed, np.arange(len(totals))), strata, -magnitudes)).tolist():
        load, folds[group] = loads[0]
        heapq.heapreplace(loads, (load + totals[group], loads[0][1]))
    return folds[groups]


def require_apart(train: RawCorpus, valid: RawCorpus) -> None:
    """Refuse validation data that was given, and that has a group of the training data."""
    trained = set(map(group_key, train.group_names))
    if both := sorted(name for name in valid.group_names if group_key(name) in trained):
        raise LongRNNError(
            f"The groups {quote(both)} are in both the training data and --valid, which would flatter the scores. "
            "Move each to one side."
        )
