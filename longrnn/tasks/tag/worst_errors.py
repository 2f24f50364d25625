"""The stretches of validation data that a tagger gets most wrong, with the gold and the predicted labels."""

import itertools
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from longrnn.data.corpus import Corpus, Encoder
from longrnn.encoders.alphabet import Alphabet
from longrnn.labels.scheme import Scheme

_KEPT, _LENGTH = 12, 90


def worst_of(parts: Iterable[list[tuple[float, dict[str, Any]]]]) -> list[dict[str, Any]]:
    """The worst stretches of a corpus, from the `ranked` ones of its parts."""
    return [stretch for _, stretch in sorted(itertools.chain(*parts), key=lambda pair: -pair[0])[:_KEPT]]


class WorstErrors:
    """Takes the corpus chunk by chunk. A stretch is as bad as the summed loss of its wrong positions."""

    def __init__(self, corpus: Corpus, encoder: Encoder, scheme: Scheme) -> None:
        self._corpus, self._encoder, self._scheme, self._at = corpus, encoder, scheme, 0
        self._worst: list[tuple[float, int, int, np.ndarray, np.ndarray]] = []

    def add(self, classes: np.ndarray, log_probabilities: np.ndarray) -> None:
        assert self._corpus.targets is not None
        origin, self._at = self._at, self._at + len(classes)
        targets = self._corpus.targets.read(origin, self._at)
        losses = np.where(targets >= 0, -log_probabilities[np.arange(len(targets)), targets.clip(0)], 10)
        losses = np.where((targets != classes) & (classes >= 0), losses + 1e-6, 0)
        nearby = np.convolve(losses, np.bartlett(_LENGTH + 1))[_LENGTH // 2 :][: len(losses)] * (losses > 0)
        while nearby[centre := int(nearby.argmax())] > (self._worst[-1][0] if len(self._worst) == _KEPT else 0):
            document = self._corpus.offsets.search(origin + centre + 1) - 1
            first, last = self._corpus.offsets.read(document, document + 2) - origin
            start = max(first, 0, centre - _LENGTH // 2)
            stop = min(last, len(classes), start + _LENGTH)
            found = float(nearby[centre]), document, int(start - first), targets[start:stop], classes[start:stop]
            self._worst = sorted([*self._worst, found], key=lambda stretch: -stretch[0])[:_KEPT]
            nearby[max(first, 0, start - 5 * _LENGTH) : min(last, stop + 5 * _LENGTH)] = 0  # the same mistake, mostly

    def result(self) -> list[dict[str, Any]]:
        return [
            {
                "document": document + 1,
                "start": start,
                "text": self._text(int(self._corpus.offsets.read(document, document + 1)[0]) + start, len(gold)),
                "wrong": np.flatnonzero((gold != predicted) & (predicted >= 0)).tolist(),
                "gold": self._runs(gold),
                "predicted": self._runs(predicted),
            }
            for _, document, start, gold, predicted in self._worst
        ]

    def ranked(self, original: Callable[[int], int]) -> list[tuple[float, dict[str, Any]]]:
        """How bad each stretch is, and the stretch, with the number that `original` gives its document."""
        return [
            (badness, stretch | {"document": original(document) + 1})
            for (badness, document, *_), stretch in zip(self._worst, self.result(), strict=True)
        ]

    def _text(self, start: int, length: int) -> str:
        if not isinstance(self._encoder, Alphabet):
            return "\N{MIDDLE DOT}" * length
        codes = np.r_[ord("\N{REPLACEMENT CHARACTER}"), self._encoder.codes]
        return "".join(map(chr, codes[self._corpus.inputs.read(start, start + length)[:, 0]].tolist()))

    def _runs(self, classes: np.ndarray) -> list[list[tuple[int, str | None]]]:
        """For each level, the length and the label of each span and of each gap."""
        levels, names = [], [*self._scheme.labels, None]
        for level in self._scheme.levels:
            labels = np.where(classes >= 0, level.labels[classes.clip(0)], -1)
            opens = self._scheme.breaks(np.r_[-1, classes]) if level.opens is None else level.opens[classes.clip(0)]
            edges = [*np.flatnonzero(opens | (np.diff(labels, prepend=-2) != 0)).tolist(), len(classes)]
            levels.append([(stop - start, names[labels[start]]) for start, stop in itertools.pairwise(edges)])
        return levels
