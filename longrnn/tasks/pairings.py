"""What a script's metrics are given for each task: the labelled targets, and a model's outputs for them."""

import numpy as np

from longrnn.data.corpus import Corpus
from longrnn.data.encoders.targets import Targets
from longrnn.data.labels.tracks import Tracks
from longrnn.runtime.engine import Group
from longrnn.tasks.classify.classes import DocumentClasses
from longrnn.tasks.classify.encoding import gold_flags
from longrnn.tasks.classify.scores import log_shares, rows_of
from longrnn.training.own_metrics import Pair


def classes_by_position(group: Group, documents: range, corpus: Corpus, scheme: Tracks) -> Pair:
    """Give class indices `[n]`, or `[n, track]` for several tracks, and probabilities `[n, class]`."""
    targets = _targets(corpus, group.start, group.start + len(group.outputs))
    is_labelled = (targets.reshape(len(targets), len(scheme)) >= 0).all(1)
    return targets[is_labelled].astype(int), np.exp(group.outputs.read()[is_labelled])


def numbers_by_position(group: Group, documents: range, corpus: Corpus, scheme: Targets) -> Pair:
    """Give the targets and the predictions in their own units, as `[n]` or `[n, target]` with NaN for gaps."""
    targets = _targets(corpus, group.start, group.start + len(group.outputs))
    is_labelled = np.isfinite(targets).any(1)
    return _in_units(targets[is_labelled], scheme), _in_units(group.outputs.read()[is_labelled], scheme)


def classes_by_document(group: Group, documents: range, corpus: Corpus, scheme: DocumentClasses) -> Pair:
    """Give class indices `[n]`, or flags `[n, class]` for lists of labels, and probabilities `[n, class]`."""
    probabilities = np.exp(_rows(group, log_shares(scheme)))
    flags = gold_flags(corpus, documents)[:, : len(scheme.classes)]
    if scheme.several:
        return flags.astype(int), probabilities
    is_known = flags.any(1)
    return flags[is_known].argmax(1), probabilities[is_known]


def numbers_by_document(group: Group, documents: range, corpus: Corpus, scheme: Targets) -> Pair:
    """Give the labels and the predictions in their own unit, each `[n]`."""
    targets = _targets(corpus, documents.start, documents.stop)
    return _in_units(targets, scheme), _in_units(_rows(group, np.zeros(1)), scheme)


def _targets(corpus: Corpus, start: int, stop: int) -> np.ndarray:
    assert corpus.targets is not None
    return corpus.targets.read(start, stop)


def _rows(group: Group, of_empty: np.ndarray) -> np.ndarray:
    return np.concatenate([rows for _, rows in rows_of([group], of_empty)])


def _in_units(rows: np.ndarray, scheme: Targets) -> np.ndarray:
    values = scheme.values(rows)
    return values[:, 0] if scheme.scalar else values
