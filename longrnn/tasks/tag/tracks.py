"""What is scored differently where there are several tracks."""

from collections.abc import Sequence

import numpy as np

from longrnn.data.corpus import Corpus
from longrnn.data.labels.codec import Cover
from longrnn.data.labels.scheme import UNLABELLED
from longrnn.data.labels.tracks import Tracks
from longrnn.data.raw.spans import SCORED_SPAN, overlapping
from longrnn.system.column import Column
from longrnn.system.files import Json
from longrnn.tasks.tag.scores import Scorer, kappa

_CELLS_AT_ONCE = 1 << 16


def scorer_for(corpus: Corpus, tracks: Tracks, tolerance: int | None = None) -> Scorer:
    """Make a scorer that has counted nothing yet. With a `tolerance`, it also scores events."""
    kind = _ColumnScorer if tracks.columns else _OverlapScorer if len(tracks) > 1 else Scorer
    return kind(corpus, tracks, tolerance)


class _OverlapScorer(Scorer):
    """A position has a set of labels, and is right if the whole set is. Confusions are of its innermost label."""

    def __init__(self, corpus: Corpus, tracks: Tracks, tolerance: int | None) -> None:
        super().__init__(corpus, tracks, tolerance)
        self._spans = [Column(SCORED_SPAN) for _ in tracks]

    def _add_positions(self, targets: np.ndarray, classes: list[np.ndarray], found: list[np.ndarray]) -> None:
        for column, spans in zip(self._spans, found, strict=True):
            column.append(spans)

    def finish(self) -> None:
        """Count the positions, now that all spans are known. One that lies in several spans of a label counts once."""
        assert self._corpus.targets is not None
        count = len(self._labels)
        self._gold[1] = self._predicted[1] = 0
        size = _CELLS_AT_ONCE // len(self._spans)
        for start in range(0, self._at, size):
            labelled = self._corpus.targets.read(start, min(start + size, self._at))[:, 0] != UNLABELLED
            gold, gold_innermost = _labels_at(self._corpus.levels, start, labelled, self._from_gold, count)
            predicted, innermost = _labels_at(self._spans, start, labelled, np.arange(count), count)
            self._gold[1] += np.bincount(gold % count, minlength=count)
            self._predicted[1] += np.bincount(predicted % count, minlength=count)
            self._right += np.bincount(np.intersect1d(gold, predicted, assume_unique=True) % count, minlength=count)
            wrong = np.unique(np.setxor1d(gold, predicted, assume_unique=True) // count)
            self._all_right += int(labelled.sum()) - len(wrong)
            self._add_pairs(gold_innermost, innermost)


class _ColumnScorer(Scorer):
    """Scores a table's columns of labels. Accuracy and loss are over all cells, and kappa is the columns' mean."""

    def result(self) -> Json:
        """Work out all the metrics. Positions are counted as a column's average."""
        scores = super().result()
        positions = scores["positions"] // len(self._tracks)
        return scores | {"positions": positions, "unlabelled_positions": self._at - positions}

    def _majority(self) -> tuple[str | None, int]:
        columns = [track.levels[0].labels for track in self._tracks]
        commonest = [own[self._gold[1, own].argmax()] for own in columns]
        return " and ".join(self._labels[label] for label in commonest), int(self._gold[1, commonest].sum())

    def _kappa(self) -> float:
        columns = [set(track.levels[0].labels.tolist()) for track in self._tracks]
        by_column = [{pair: n for pair, n in self._pairs.items() if pair[0] in own} for own in columns]
        return float(np.mean([kappa(pairs) for pairs in by_column if pairs] or 0))


def _labels_at(
    levels: Sequence[Column], start: int, wanted: np.ndarray, indices: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """The labels of the `wanted` positions from `start` on, each as position * count + label; and the innermost."""
    stop = start + len(wanted)
    covers = [Cover.of(overlapping(level, start, stop), start, stop) for level in levels]
    labels = np.stack([np.where(each.inside, indices[each.span["label"]], -1) for each in covers])[:, wanted]
    lengths = np.stack([np.where(each.inside, each.before + each.after, np.inf) for each in covers])[:, wanted]
    positions = np.arange(labels.shape[1])
    return np.unique((positions * count + labels)[labels >= 0]), labels[lengths.argmin(0), positions]
