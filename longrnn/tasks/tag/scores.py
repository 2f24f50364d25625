"""Loss, and scores of positions, of exact spans and of events, added up chunk by chunk."""

from collections import Counter
from collections.abc import Mapping

import numpy as np

from longrnn.data.corpus import Corpus
from longrnn.data.labels.codec import label_indices
from longrnn.data.labels.scheme import LACKING
from longrnn.data.labels.track import Track
from longrnn.data.labels.tracks import Tracks
from longrnn.data.raw.spans import tally
from longrnn.files.parts import REST
from longrnn.system.files import Json
from longrnn.tasks.tag.events import KINDS, EventMatcher
from longrnn.tasks.tag.span_finder import distinct

_MOST_CONFUSIONS = 100


class Scorer:
    """Scores predictions against a labelled corpus. Gold labels that the model lacks count as misses."""

    def __init__(self, corpus: Corpus, tracks: Tracks, tolerance: int | None = None) -> None:
        """With a `tolerance`, in positions, spans are also scored as events."""
        self._corpus = corpus
        self._tracks = tracks
        self._tolerance = tolerance
        self._labels = [*tracks.labels, *sorted(set(corpus.labels) - set(tracks.labels))]
        self._from_gold = label_indices(self._labels, corpus.labels)
        self._gold, self._predicted = np.zeros((2, 2, len(self._labels)), np.int64)
        """Each label's spans, and its positions."""
        self._found, self._right = np.zeros((2, len(self._labels)), np.int64)
        self._events = EventMatcher(corpus.offsets, len(self._labels), tolerance or 0)
        self._pairs = Counter[tuple[int, int]]()  # of the innermost gold and predicted labels, with -1 for none
        self._loss = 0.0
        self._at = self._lacking = self._all_right = 0

    def add(self, classes: list[np.ndarray], of_gold: np.ndarray, found: list[np.ndarray]) -> None:
        """Count the next positions, given the log probabilities `[position, track]` of their gold classes.

        Each track has its predicted `classes`, and the spans that are `found` to end among them.
        """
        assert self._corpus.targets is not None
        start = self._at
        self._at += len(of_gold)
        targets = self._corpus.targets.read(start, self._at).reshape(of_gold.shape)
        self._loss -= float(of_gold.sum(where=targets >= 0, dtype=np.float64))
        self._add_spans(distinct(found), start, self._at)
        self._add_positions(targets, classes, found)

    def finish(self) -> None:
        """Count whatever had to wait for the last position."""

    def _add_spans(self, spans: np.ndarray, start: int, stop: int) -> None:
        """Count the predicted `spans`, whose last positions are in `[start, stop)`, and the gold ones there."""
        count = len(self._labels)
        levels = self._corpus.levels
        gold = np.concatenate(
            [each.read(each.search(start + 1, "end"), each.search(stop + 1, "end")) for each in levels]
        )
        gold["label"] = self._from_gold[gold["label"]]
        starts, ends, labels = (np.r_[gold[field], spans[field]] for field in ("start", "end", "label"))
        is_gold = np.arange(len(starts)) < len(gold)
        order = np.lexsort((starts, (ends - start) * count + labels))
        same = np.logical_and.reduce([np.diff(each[order]) == 0 for each in (starts, ends, labels)])
        found = same & (np.diff(is_gold[order]) != 0)
        self._found += np.bincount(labels[order][1:][found], minlength=count)
        if self._tolerance is not None:
            self._events.add(gold, spans)
        self._gold += tally(gold, count)
        self._predicted += tally(spans, count)

    def counts(self) -> Json:
        """All that has been added up, as JSON."""
        return {
            "by_label": [array.tolist() for array in self._by_label],
            "pairs": [[*pair, n] for pair, n in self._pairs.items()],
            "loss": self._loss,
            "positions": self._at,
            "lacking": self._lacking,
            "all_right": self._all_right,
        }

    def add_counts(self, counts: Json) -> None:
        """Take in the `counts` of a scorer of some of the corpus's documents."""
        for array, more in zip(self._by_label, counts["by_label"], strict=True):
            np.add(array, more, out=array)
        self._pairs.update({(gold, predicted): n for gold, predicted, n in counts["pairs"]})
        self._loss += counts["loss"]
        self._at += counts["positions"]
        self._lacking += counts["lacking"]
        self._all_right += counts["all_right"]

    @property
    def _by_label(self) -> list[np.ndarray]:
        return [self._gold, self._predicted, self._found, self._right, self._events.matches]

    def _add_positions(self, targets: np.ndarray, classes: list[np.ndarray], found: list[np.ndarray]) -> None:
        self._lacking += int(np.count_nonzero(targets == LACKING))
        for track, gold, predicted in zip(self._tracks, targets.T, classes, strict=True):
            self._add_track(track, gold, predicted)

    def _add_track(self, track: Track, targets: np.ndarray, classes: np.ndarray) -> None:
        """Count the positions that have a gold class. Neighbours are mostly alike, and are counted together."""
        changes = (targets[1:] != targets[:-1]) | (classes[1:] != classes[:-1])
        edges = np.flatnonzero(np.concatenate([[True], changes, [True]]))
        known = targets[edges[:-1]] >= 0
        firsts = edges[:-1][known]
        lengths = np.diff(edges)[known]
        all_right = np.ones(len(firsts), bool)
        innermost = np.full((2, len(firsts)), -1)
        for level in reversed(track.levels):
            gold = level.labels[targets[firsts] - track.columns.start]
            predicted = level.labels[classes[firsts]]
            right = (gold == predicted) & (gold >= 0)
            self._right += np.bincount(gold[right], lengths[right], len(self._labels)).astype(np.int64)
            all_right &= gold == predicted
            innermost = np.where(np.stack([gold, predicted]) >= 0, [gold, predicted], innermost)
        self._all_right += int(lengths[all_right].sum())
        self._add_pairs(innermost[0], innermost[1], lengths)

    def _add_pairs(self, gold: np.ndarray, predicted: np.ndarray, lengths: np.ndarray | None = None) -> None:
        """Count positions, or runs of these `lengths`, by their innermost gold and predicted labels. -1 is none."""
        count = len(self._labels)
        positions = np.bincount((gold + 1) * (count + 1) + predicted + 1, lengths)
        for pair in np.flatnonzero(positions).tolist():
            self._pairs[pair // (count + 1) - 1, pair % (count + 1) - 1] += int(positions[pair])

    def result(self) -> Json:
        """Work out all the metrics, over the corpus and for each label, as JSON."""
        gold, gold_positions = self._gold
        predicted, predicted_positions = self._predicted
        labels = {
            label: {
                "positions": int(gold_positions[i]),
                "accuracy": share(self._right[i], gold_positions[i]),
                **f1_scores("position_", self._right[i], predicted_positions[i], gold_positions[i]),
                **span_scores(self._found[i], predicted[i], gold[i]),
                **self._event_scores([i]),
            }
            for i, label in enumerate(self._labels)
        }
        scored = self._pairs.total()
        names = [*self._labels, None]
        positions = scored + self._lacking
        # A label that is neither there nor predicted has no F1.
        present = [scores for scores in labels.values() if scores["gold_spans"] or scores["predicted_spans"]]
        by_count = sorted(self._pairs.items(), key=lambda item: (-item[1], item[0]))
        mistakes = [(pair, n) for pair, n in by_count if pair[0] != pair[1]][:_MOST_CONFUSIONS]
        majority, most = self._majority()
        events = self._event_scores([i for i, label in enumerate(self._labels) if label != REST])
        return {
            "documents": self._corpus.documents,
            "unlabelled_documents": self._corpus.unlabelled,
            "positions": positions,
            "unlabelled_positions": self._at - positions,
            "loss": share(self._loss, scored),
            "accuracy": share(self._all_right, positions),
            "majority_label": majority,
            "majority_accuracy": share(most, positions),
            **span_scores(self._found.sum(), predicted.sum(), gold.sum()),
            "macro_f1": share(sum(scores["f1"] for scores in present), len(present)),
            "position_macro_f1": share(sum(scores["position_f1"] for scores in present), len(present)),
            "kappa": self._kappa(),
            **events,
            **({"tolerance": self._tolerance} if events else {}),
            **({"by_row": True} if self._tracks.scheme.by_row else {}),
            "labels": labels,
            "confusions": [{"gold": names[a], "predicted": names[b], "positions": n} for (a, b), n in mistakes],
        }

    def _majority(self) -> tuple[str | None, int]:
        """The commonest gold label, which may be none, and its positions."""
        counts = zip(self._labels, self._gold[1].tolist(), strict=True)
        pairs: list[tuple[str | None, int]] = [pair for pair in counts if pair[0] != self._tracks.scheme.outer_label]
        if self._tracks[0].levels[0].labels.min() < 0:  # a position may be in no span
            pairs.append((None, sum(n for (gold, _), n in self._pairs.items() if gold < 0)))
        return max(pairs, key=lambda pair: pair[1])

    def _kappa(self) -> float:
        return kappa(self._pairs, self._lacking)

    def _event_scores(self, labels: list[int]) -> dict[str, float]:
        """The scores of some labels' events, and of their onsets and offsets together."""
        if self._tolerance is None:
            return {}
        found = dict(zip(KINDS, self._events.matches[:, labels].sum(1).tolist(), strict=True))
        predicted = self._predicted[0, labels].sum()
        gold = self._gold[0, labels].sum()
        edges = f1_scores("edge_", found["onset"] + found["offset"], 2 * predicted, 2 * gold)
        return f1_scores("event_", found["event"], predicted, gold) | edges


def kappa(pairs: Mapping[tuple[int, int], int], lacking: int = 0) -> float:
    """Give Cohen's kappa of positions counted by gold and predicted label. `lacking` more have a gold of their own."""
    gold = Counter[int]()
    predicted = Counter[int]()
    for (given, found), n in pairs.items():
        gold[given] += n
        predicted[found] += n
    total = gold.total() + lacking
    agreeing = sum(n for (given, found), n in pairs.items() if given == found)
    by_chance = sum(n * predicted[label] for label, n in gold.items())
    return share(agreeing * total - by_chance, total * total - by_chance)


def span_scores(found: int, predicted: int, gold: int) -> dict[str, float]:
    """Give the precision, recall and F1 of exact spans, with their counts."""
    return {**f1_scores("", found, predicted, gold), "gold_spans": int(gold), "predicted_spans": int(predicted)}


def f1_scores(prefix: str, found: int, predicted: int, gold: int) -> dict[str, float]:
    """Give precision, recall and F1, under names that begin with `prefix`."""
    shares = {"precision": (found, predicted), "recall": (found, gold), "f1": (2 * found, predicted + gold)}
    return {prefix + name: share(*pair) for name, pair in shares.items()}


def share(part: float, whole: float) -> float:
    """Give a part's share of a whole, which is 0 if that is."""
    return float(part / whole) if whole else 0.0
