"""Training and validating a tagger."""

import functools

import numpy as np

from longrnn.data.dataset import Dataset
from longrnn.data.encoders.base import Encoder
from longrnn.data.labels.tracks import Tracks
from longrnn.data.shares import Share
from longrnn.nn.crf import crf_of
from longrnn.nn.heads import Classes, Head
from longrnn.runtime.structure import Params
from longrnn.system.files import Json
from longrnn.tasks.tag.decoder import Decoder
from longrnn.tasks.tag.tracks import scorer_for
from longrnn.tasks.tag.worst_errors import named, worst_of
from longrnn.training.learner import Tally
from longrnn.training.windowed import WindowedLearner

_HEADLINE = ("loss", "accuracy", "precision", "recall", "f1", "macro_f1")
_HEADLINE_OF_RECORDINGS = ("position_macro_f1", "kappa", "event_f1", "edge_f1")


class TagLearner(WindowedLearner):
    """Validation decodes spans and scores them."""

    gives = "outputs"

    def _head(self) -> Head:
        if self.config.model.crf:
            return crf_of(self.data.scheme.automata, self.config.machine.kernel)
        weights = balanced_weights(self.data) if self.config.data.class_weights == "balanced" else None
        return Classes(self.config.own.loss, self.config.model.label_smoothing, weights, self.data.scheme.track_starts)

    @functools.cached_property
    def _decoder(self) -> Decoder:
        return Decoder(self.data.scheme, self.config.machine.kernel)

    def tally(self, share: Share, params: Params) -> Tally:
        worst = self._decoder.worst_errors(self._valid, self.data.encoder)
        groups = self._validation_outputs(params)
        scorer = self._decoder.score(groups, self._valid, worst, self._tolerance)
        return {
            "counts": scorer.counts(),
            "stretches": [pair for each in worst for pair in each.ranked(share.original)],
        }

    def scores(self, tallies: list[Tally]) -> Json:
        assert self.data.valid is not None
        scorer = scorer_for(self.data.valid, self.data.scheme, self._tolerance)
        for tally in tallies:
            scorer.add_counts(tally["counts"])
        scores = scorer.result()
        names = _HEADLINE + (() if self._tolerance is None else _HEADLINE_OF_RECORDINGS)
        stretches = named(worst_of(tally["stretches"] for tally in tallies), self.data.valid)
        return {name: scores[name] for name in names} | {"details": scores | {"stretches": stretches}}

    @property
    def _tolerance(self) -> int | None:
        """None for a text whose settings do not ask for the scores of recordings, which take time."""
        stopping = self.config.stopping
        wanted = (
            self.data.encoder.spec.feature_names or stopping.tolerance or stopping.metric in _HEADLINE_OF_RECORDINGS
        )
        return stopping.tolerance if wanted else None


def balanced_weights(data: Dataset[Encoder, Tracks]) -> tuple[float, ...]:
    """Each class's weight, such that every label and the lack of one count alike, and positions weigh 1 on average.

    A label's classes share its weight: the rare ones at a span's edges would otherwise outweigh all the rest.
    """
    assert data.train.targets is not None
    labels = np.concatenate([track.levels[0].labels for track in data.scheme]) + 1
    counts = np.zeros(labels.max() + 1, np.int64)
    for targets in data.train.targets.chunks():
        counts += np.bincount(labels[targets[targets >= 0]], minlength=len(counts))
    weights = counts.sum() / np.count_nonzero(counts) / counts.clip(1)
    return tuple(weights[labels].tolist())
