"""The excerpts of validation data that a tagger gets most wrong, with the gold and the predicted labels."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from longrnn.data.corpus import Corpus
from longrnn.data.labels.track import Track
from longrnn.data.raw.corpus import Records
from longrnn.system.files import Json

KEPT_OF_NUMBERS = 5
"""Fewer plots are shown than excerpts of text."""
_KEPT = 12
_LENGTH = 90
_MOST_LOSS = 1e4
"""It stands in for an infinite loss, and for NaN, which would spoil the sums of all later positions."""


class _Excerpt(NamedTuple):
    """Consecutive positions of one document, with their classes."""

    badness: float
    document: int
    start: int
    gold: np.ndarray
    predicted: np.ndarray


def worst_of(parts: Iterable[list[tuple[float, Json]]]) -> list[Json]:
    """The worst excerpts of a corpus, from the `ranked` ones of its parts."""
    return [excerpt for _, excerpt in sorted(itertools.chain(*parts), key=lambda pair: -pair[0])[:_KEPT]]


def _smoothed(positions: np.ndarray, losses: np.ndarray) -> np.ndarray:
    """Sum the losses around each of some sorted positions, under a triangle as wide as an excerpt."""
    reach = _LENGTH // 2
    sums = np.concatenate([[0], losses.cumsum()])
    moments = np.concatenate([[0], (losses * positions).cumsum()])

    def ramp(ends: np.ndarray) -> np.ndarray:
        """The losses before each end, each times its distance from it."""
        counts = positions.searchsorted(ends)
        return ends * sums[counts] - moments[counts]

    return (ramp(positions + reach) - 2 * ramp(positions) + ramp(positions - reach)) / reach


class Worst(Protocol):
    """Notes where one track's predictions are worst."""

    def add(self, classes: np.ndarray, of_gold: np.ndarray) -> None:
        """Take the next chunk of the corpus's predicted classes, and the log probabilities of its gold ones."""

    def ranked(self, original: Callable[[int], int]) -> list[tuple[float, Json]]:
        """Give how bad each excerpt is, and the excerpt, with the number that `original` gives its document."""


class WorstErrors:
    """Finds a corpus's worst excerpts. One is as bad as the summed loss of its wrong positions."""

    def __init__(self, corpus: Corpus, track: Track, shown: Callable[[np.ndarray], Sequence[str]]) -> None:
        """`shown` gives a character or a word for each row of inputs."""
        self._corpus = corpus
        self._shown = shown
        self._track = track
        self._at = 0
        self._worst: list[_Excerpt] = []

    def add(self, classes: np.ndarray, of_gold: np.ndarray) -> None:
        """Take the next chunk of the corpus's predicted classes, and the log probabilities of the gold ones."""
        assert self._corpus.targets is not None
        origin = self._at
        self._at += len(classes)
        targets = self._corpus.targets.read(origin, self._at)
        wrong = np.flatnonzero((targets != classes) & (classes >= 0))
        losses = np.where(targets[wrong] >= 0, -of_gold[wrong].astype(np.float64), 10)
        nearby = _smoothed(wrong, np.fmin(losses, _MOST_LOSS) + 1e-6)
        while len(wrong):
            badness = float(nearby.max())
            centre = int(wrong[nearby.argmax()])
            if badness <= (self._worst[-1].badness if len(self._worst) == _KEPT else 0):
                return
            document = self._corpus.offsets.search(origin + centre + 1) - 1
            first, last = self._corpus.offsets.read(document, document + 2) - origin
            start = max(first, 0, centre - _LENGTH // 2)
            stop = min(last, len(classes), start + _LENGTH)
            found = _Excerpt(
                badness, document, int(start - first), targets[start:stop].copy(), classes[start:stop].copy()
            )
            self._worst = sorted([*self._worst, found], key=lambda excerpt: -excerpt.badness)[:_KEPT]
            same_mistake = (max(first, start - 5 * _LENGTH), min(last, stop + 5 * _LENGTH))  # mostly
            nearby[slice(*wrong.searchsorted(same_mistake))] = 0

    def ranked(self, original: Callable[[int], int]) -> list[tuple[float, Json]]:
        """Give how bad each excerpt is, and the excerpt, with the number that `original` gives its document."""
        return [(excerpt.badness, self._described(excerpt, original(excerpt.document))) for excerpt in self._worst]

    def _described(self, excerpt: _Excerpt, number: int) -> Json:
        _, document, start, gold, predicted = excerpt
        first = int(self._corpus.offsets.read(document, document + 1)[0]) + start
        return {
            "document": number + 1,
            "start": start,
            "text": self._shown(self._corpus.inputs.read(first, first + len(gold))),
            "wrong": np.flatnonzero((gold != predicted) & (predicted >= 0)).tolist(),
            "gold": self._runs(gold),
            "predicted": self._runs(predicted),
        }

    def _runs(self, classes: np.ndarray) -> list[list[tuple[int, str | None]]]:
        """Give the length and the label of each span and of each gap, level by level."""
        levels = []
        names = [*self._track.labels, None]
        for level in self._track.levels:
            known = classes.clip(0)
            labels = np.where(classes >= 0, level.labels[known], -1)
            parted = np.diff(labels, prepend=-2) != 0
            parted[1:] |= level.breaks(known) & (labels[1:] >= 0)
            edges = [*np.flatnonzero(parted).tolist(), len(classes)]
            levels.append([(stop - start, names[labels[start]]) for start, stop in itertools.pairwise(edges)])
        return levels


def named(stretches: list[Json], corpus: Corpus) -> list[Json]:
    """Give the worst stretches of numbers their recordings' names, and count their rows as those recordings do."""
    if corpus.names is None:
        return stretches
    wanted = {each["document"] for each in stretches}
    listed = enumerate(Records(corpus.names), 1)
    names = {number: name for number, name in listed if number in wanted}
    found = (names.get(each["document"], (f"Validation document {each['document']:,}", 0)) for each in stretches)
    pairs = zip(stretches[:KEPT_OF_NUMBERS], found, strict=False)
    return [each | {"name": name, "start": first + each["start"]} for each, (name, first) in pairs]
