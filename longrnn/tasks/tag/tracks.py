"""Decoding and scoring of several tracks. Each is decoded by itself, and all are scored against the gold as given."""

import dataclasses
import functools
from collections.abc import Callable, Generator, Iterator
from typing import Any

import numpy as np

from longrnn.data.corpus import Corpus
from longrnn.encoders.base import Encoder
from longrnn.labels.scheme import LACKING, UNLABELLED, Cover, Scheme, label_indices
from longrnn.raw.spans import SCORED_SPAN, overlapping
from longrnn.runtime.engine import Group
from longrnn.system.column import Column, DerivedColumn
from longrnn.tasks.tag.decoder import Decoder
from longrnn.tasks.tag.scores import Scorer, kappa
from longrnn.tasks.tag.worst_errors import WorstErrors
from longrnn.tasks.tag.worst_signals import WorstSignals

_POSITIONS_AT_ONCE = 1 << 14


def decoder_of(scheme: Scheme) -> "Decoder | TrackDecoder":
    """Make the decoder for a scheme of one track or of several."""
    return TrackDecoder(scheme) if scheme.track_starts else Decoder(scheme)


class TrackErrors:
    """The worst excerpts of all tracks. Each shows the track that is wrong there."""

    def __init__(self, tracks: list[WorstErrors | WorstSignals]) -> None:
        self.tracks = tracks

    def ranked(self, original: Callable[[int], int]) -> list[tuple[float, dict[str, Any]]]:
        """How bad each excerpt is, and the excerpt, with the number that `original` gives its document."""
        return [pair for track in self.tracks for pair in track.ranked(original)]


class TrackDecoder:
    """Decodes the spans of every track. One that several tracks find counts once."""

    def __init__(self, scheme: Scheme) -> None:
        self._scheme = scheme
        self._decoders = [Decoder(track) for track in scheme.parts]
        self._edges = (0, *scheme.track_starts, len(scheme.leaves))

    def span_batches(self, group: Group, corpus: Corpus) -> Generator[np.ndarray, None, None]:
        """Decode a group's spans, in the order of their ends. No batch is empty."""
        found = self._tracks(group, corpus, None)
        yield from filter(len, (_ending_in(found, *edges) for edges in _ranges(group)))

    def scorer(self, corpus: Corpus, tolerance: int | None = None) -> "TrackScorer | ColumnScorer":
        """Make a scorer that has counted nothing yet. With a `tolerance`, it also scores events."""
        return (ColumnScorer if self._scheme.by_row else TrackScorer)(corpus, self._scheme, tolerance)

    def worst_errors(self, corpus: Corpus, encoder: Encoder) -> TrackErrors:
        """Make what `score` notes the worst excerpts in."""
        decoders = enumerate(self._decoders)
        return TrackErrors([each.worst_errors(self._corpus_of(corpus, number), encoder) for number, each in decoders])

    def score(self, groups: Iterator[Group], corpus: Corpus, worst: Any = None, tolerance: int | None = None) -> Scorer:
        """Decode a labelled corpus, and count what is right."""
        scorer = self.scorer(corpus, tolerance)
        for group in groups:
            found = self._tracks(group, corpus, worst)
            for start, stop in _ranges(group):
                scorer.add_tracks(group.outputs.read(start - group.start, stop - group.start), found)
        return scorer

    def _tracks(self, group: Group, corpus: Corpus, worst: TrackErrors | None) -> list[Column]:
        """Each track's spans, with labels that index those of the whole scheme."""
        tracks = []
        for number, (decoder, track) in enumerate(zip(self._decoders, self._scheme.parts, strict=True)):
            labels = label_indices(self._scheme.labels, track.labels)
            columns = slice(*self._edges[number : number + 2])
            own = group._replace(
                outputs=_columns(group.outputs, columns),
                scores=None if group.scores is None else _columns(group.scores, columns),
            )
            tracks.append(Column(SCORED_SPAN))
            for classes, rows, spans in decoder.chunks(own, self._corpus_of(corpus, number)):
                spans["label"] = labels[spans["label"]]
                tracks[-1].append(spans)
                if worst:
                    worst.tracks[number].add(classes, rows)
        return tracks

    def _corpus_of(self, corpus: Corpus, track: int) -> Corpus:
        """The corpus with the targets of one track, as its own scheme counts them."""
        if (targets := corpus.targets) is None:
            return corpus

        def read(start: int, stop: int) -> np.ndarray:
            own = targets.read(start, stop)[:, track]
            return np.where(own < 0, own, own - self._edges[track])

        return dataclasses.replace(corpus, targets=DerivedColumn(targets.dtype, (), len(targets), read))


class TrackScorer(Scorer):
    """A position has a set of labels, and is right if the whole set is. Confusions are of its innermost label."""

    def add_tracks(self, log_probabilities: np.ndarray, tracks: list[Column]) -> None:
        """Count the next positions of the corpus, given each track's predicted spans."""
        assert self._corpus.targets is not None
        start = self._at
        stop = self._at = start + len(log_probabilities)
        count = len(self._labels)
        targets = self._corpus.targets.read(start, stop)
        picked = np.take_along_axis(log_probabilities, targets.clip(0).astype(np.intp), 1)
        self._loss -= float(picked.sum(where=targets >= 0, dtype=np.float64))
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

    def add_tracks(self, log_probabilities: np.ndarray, tracks: list[Column]) -> None:
        """Count the next positions of the corpus, given each track's predicted spans."""
        assert self._corpus.targets is not None
        start = self._at
        stop = self._at = start + len(log_probabilities)
        self._add_spans(_ending_in(tracks, start, stop), start, stop)
        for targets, spans in zip(self._corpus.targets.read(start, stop).T, tracks, strict=True):
            known = np.flatnonzero(targets >= 0)
            self._loss -= float(log_probabilities[known, targets[known]].sum(dtype=np.float64))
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
    return distinct(np.concatenate(found))


def distinct(spans: np.ndarray) -> np.ndarray:
    """Sort several tracks' spans by their ends, the inner first. Of equal ones, that with the best score stays."""
    spans = spans[np.lexsort((-spans["score"], spans["label"], -spans["start"], spans["end"]))]
    keys = spans[["start", "end", "label"]]
    return spans[np.r_[True, keys[1:] != keys[:-1]][: len(spans)]]


def _ranges(group: Group) -> Iterator[tuple[int, int]]:
    stop = group.start + int(group.lengths.sum())
    return ((start, min(start + _POSITIONS_AT_ONCE, stop)) for start in range(group.start, stop, _POSITIONS_AT_ONCE))


def _columns(whole: Column, columns: slice) -> Column:
    rows = functools.partial(_read_columns, whole, columns)
    return DerivedColumn(whole.dtype, (columns.stop - columns.start,), len(whole), rows)


def _read_columns(whole: Column, columns: slice, start: int, stop: int) -> np.ndarray:
    return whole.read(start, stop)[:, columns]
