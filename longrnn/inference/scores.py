"""Loss, accuracy and exact-span scores, added up chunk by chunk."""

from typing import Any

import numpy as np

from longrnn.data.corpus import Corpus
from longrnn.data.scheme import Bioes
from longrnn.data.spans import tally


class Scorer:
    """Scores predictions against a labelled corpus. Gold labels that the scheme lacks count as misses."""

    def __init__(self, corpus: Corpus, scheme: Bioes) -> None:
        self._corpus, self._class_labels = corpus, scheme.class_labels
        self._labels = [*scheme.labels, *sorted(set(corpus.labels) - set(scheme.labels))]
        self._from_gold = Bioes(tuple(self._labels)).label_indices(corpus.labels)
        self._gold = np.zeros((2, len(self._labels)), np.int64)
        self._predicted, self._found, self._right = np.zeros((3, len(self._labels)), np.int64)
        self._loss = 0.0
        self._scored = self._all_right = self._at = 0

    def add(self, classes: np.ndarray, log_probabilities: np.ndarray, spans: np.ndarray) -> None:
        """The next positions of the corpus, and the predicted spans that end there."""
        assert self._corpus.targets is not None
        start, stop, labels = self._at, self._at + len(classes), len(self._labels)
        targets = self._corpus.targets.read(start, stop)
        known = np.flatnonzero(targets >= 0)
        self._loss -= float(log_probabilities[known, targets[known]].sum(dtype=np.float64))
        gold_labels = self._class_labels[targets[known]]
        right = gold_labels[gold_labels == self._class_labels[classes[known]]]
        self._right += np.bincount(right[right >= 0], minlength=labels)
        self._at, self._scored, self._all_right = stop, self._scored + len(known), self._all_right + len(right)

        gold = self._corpus.spans.read(*(self._corpus.spans.search(edge + 1, "end") for edge in (start, stop)))
        gold["label"] = self._from_gold[gold["label"]]
        _, left, right = np.intersect1d(gold["end"], spans["end"], assume_unique=True, return_indices=True)
        same = (gold["start"][left] == spans["start"][right]) & (gold["label"][left] == spans["label"][right])
        self._found += np.bincount(gold["label"][left[same]], minlength=labels)
        self._gold += tally(gold, labels)
        self._predicted += np.bincount(spans["label"], minlength=labels)

    def result(self) -> dict[str, Any]:
        gold, positions = self._gold
        labels = {
            label: {
                "positions": int(positions[i]),
                "accuracy": _share(self._right[i], positions[i]),
                **_span_scores(self._found[i], self._predicted[i], gold[i]),
            }
            for i, label in enumerate(self._labels)
        }
        return {
            "documents": self._corpus.documents,
            "unlabelled_documents": self._corpus.unlabelled,
            "positions": self._at,
            "loss": _share(self._loss, self._scored),
            "accuracy": _share(self._all_right, self._at),
            **_span_scores(self._found.sum(), self._predicted.sum(), gold.sum()),
            "labels": labels,
        }


def _span_scores(found: int, predicted: int, gold: int) -> dict[str, float]:
    return {
        "precision": _share(found, predicted),
        "recall": _share(found, gold),
        "f1": _share(2 * found, predicted + gold),
        "gold_spans": int(gold),
        "predicted_spans": int(predicted),
    }


def _share(part: float, whole: float) -> float:
    return float(part / whole) if whole else 0.0
