"""The scoring of several tracks. Each is decoded by itself, and all are scored against the gold as given."""

import dataclasses
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from longrnn.config import Kernel
from longrnn.data.corpus import Corpus
from longrnn.data.encoders.base import Encoder
from longrnn.data.labels.scheme import LACKING, UNLABELLED, Cover, Scheme, label_indices
from longrnn.data.raw.spans import SCORED_SPAN, overlapping
from longrnn.runtime.engine import Group
from longrnn.system.column import Column, DerivedColumn
from longrnn.tasks.tag.decoder import Decoder
from longrnn.tasks.tag.positions import positions_of
from longrnn.tasks.tag.scores import Scorer, kappa
from longrnn.tasks.tag.span_finder import distinct
from longrnn.tasks.tag.worst_errors import Worst

_POSITIONS_AT_ONCE = 1 << 14


def decoder_of(scheme: Scheme, kernel: Kernel = "auto") -> Decoder:
    """Make the decoder for a scheme of one track or of several."""
    return (TrackDecoder if scheme.track_starts else Decoder)(scheme, kernel)


class TrackErrors:
    """The worst excerpts of all tracks. Each shows the track that is wrong there."""

    def __init__(self, tracks: list[Worst]) -> None:
        self.tracks = tracks

    def ranked(self, original: Callable[[int], int]) -> list[tuple[float, dict[str, Any]]]:
        """How bad each excerpt is, and the excerpt, with the number that `original` gives its document."""
        return [pair for track in self.tracks for pair in track.ranked(original)]


class TrackDecoder(Decoder):
    """Scores the spans of all tracks together."""

    def scorer(self, corpus: Corpus, tolerance: int | None = None) -> "TrackScorer | ColumnScorer":
        """Make a scorer that has counted nothing yet. With a `tolerance`, it also scores events."""
        return (ColumnScorer if self._scheme.by_row else TrackScorer)(corpus, self._scheme, tolerance)

    def worst_errors(self, corpus: Corpus, encoder: Encoder) -> TrackErrors:
        """Make what `score` notes the worst excerpts in."""
        parts = enumerate(self._scheme.parts)
        return TrackErrors(
            [positions_of(encoder).worst(self._corpus_of(corpus, number), part) for number, part in parts]
        )

    def score(self, groups: Iterable[Group], corpus: Corpus, worst: Any = None, tolerance: int | None = None) -> Scorer:
        """Decode a labelled corpus, and count what is right. Positions are counted once all spans are known."""
        scorer = self.scorer(corpus, tolerance)
        for group in groups:
            tracks = [Column(SCORED_SPAN) for _ in self._scheme.parts]
            for paths, of_gold, found in self._scored(group, corpus):
                scorer.add_loss(int(paths[0].edges[0]), of_gold)
                for number, (path, spans) in enumerate(zip(paths, found, strict=True)):
                    tracks[number].append(spans)
                    if worst:
                        worst.tracks[number].add(path.masked, of_gold[:, number])
            for start in range(0, len(group.outputs), _POSITIONS_AT_ONCE):
                scorer.add_tracks(min(_POSITIONS_AT_ONCE, len(group.outputs) - start), tracks)
        return scorer

    def _corpus_of(self, corpus: Corpus, track: int) -> Corpus:
        """The corpus with the targets of one track, as its own scheme counts them."""
        if (targets := corpus.targets) is None:
            return corpus

        def read(start: int, stop: int) -> np.ndarray:
            own = targets.read(start, stop)[:, track]
            return np.where(own < 0, own, own - self._firsts[track])

        return dataclasses.replace(corpus, targets=DerivedColumn(targets.dtype, (), len(targets), read))


class TrackScorer(Scorer):
    """A position has a set of labels, and is right if the whole set is. Confusions are of its innermost label."""

    def add_tracks(self, length: int, tracks: list[Column]) -> None:
        """Count the next `length` positions of the corpus, given each track's predicted spans."""
        assert self._corpus.targets is not None
        start = self._at
        stop = self._at = start + length
        count = len(self._labels)
        targets = self._corpus.targets.read(start, stop)
        self._add_spans(_ending_in(tracks, start, stop), start, stop, with_positions=False)

        labelled = targets[:, 0] != UNLABELLED
        gold, gold_innermost = _labels_at(self._corpus.levels, start, labelled, self._from_gold, count)
        predicted, innermost = _labels_at(tracks, start, labelled, np.arange(count), count)
        self._gold[1] += np.bincount(gold % count, minlength=count)
        self._predicted[1] += np.bincount(predicted % count, minlength=count)
        self._right += np.bincount(np.intersect1d(gold, predicted, assume_unique=True) % count, minlength=count)
        wrong = np.unique(np.setxor1d(gold, predicted, assume_unique=True) // count)
        self._all_right += int(labelled.sum()) - len(wrong)
        self._add_pairs(gold_innermost, innermost)


class ColumnScorer(Scorer):
    """Scores a table's columns of labels. Accuracy and loss are over all cells, and kappa is the columns' mean."""

    def add_tracks(self, length: int, tracks: list[Column]) -> None:
        """Count the next `length` positions of the corpus, given each track's predicted spans."""
        assert self._corpus.targets is not None
        start = self._at
        stop = self._at = start + length
        self._add_spans(_ending_in(tracks, start, stop), start, stop)
        for targets, spans in zip(self._corpus.targets.read(start, stop).T, tracks, strict=True):
            known = np.flatnonzero(targets >= 0)
            self._lacking += int(np.count_nonzero(targets == LACKING))
            gold = self._levels[0].labels[targets[known]]
            predicted = Cover.of(overlapping(spans, start, stop), start, stop).span["label"][known]
            self._right += np.bincount(gold[gold == predicted], minlength=len(self._labels))
            self._all_right += int(np.count_nonzero(gold == predicted))
            self._add_pairs(gold, predicted)

    def result(self) -> dict[str, Any]:
        """Work out all the metrics. Positions are counted as a column's average."""
        scores = super().result()
        positions = scores["positions"] // len(self._scheme.parts)
        return scores | {"positions": positions, "unlabelled_positions": self._at - positions}

    @property
    def _columns(self) -> list[list[int]]:
        return [label_indices(self._labels, track.labels).tolist() for track in self._scheme.parts]

    def _majority(self) -> tuple[str | None, int]:
        commonest = [own[self._gold[1, own].argmax()] for own in self._columns]
        return " and ".join(self._labels[label] for label in commonest), int(self._gold[1, commonest].sum())

    def _kappa(self) -> float:
        columns = [{pair: n for pair, n in self._pairs.items() if pair[0] in own} for own in map(set, self._columns)]
        return float(np.mean([kappa(pairs) for pairs in columns if pairs] or 0))


def _labels_at(
    levels: Any, start: int, wanted: np.ndarray, indices: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """The labels of the `wanted` positions from `start` on, each as position * count + label; and the innermost."""
    stop = start + len(wanted)
    covers = [Cover.of(overlapping(level, start, stop), start, stop) for level in levels]
    labels = np.stack([np.where(each.inside, indices[each.span["label"]], -1) for each in covers])[:, wanted]
    lengths = np.stack([np.where(each.inside, each.before + each.after, np.inf) for each in covers])[:, wanted]
    positions = np.arange(labels.shape[1])
    return np.unique((positions * count + labels)[labels >= 0]), labels[lengths.argmin(0), positions]


def _ending_in(tracks: list[Column], start: int, stop: int) -> np.ndarray:
    """The distinct spans whose last position is in `[start, stop)`, by their ends, and the inner first."""
    found = [each.read(each.search(start + 1, "end"), each.search(stop + 1, "end")) for each in tracks]
    return distinct(found)
