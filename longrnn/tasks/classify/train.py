"""Training and validating a label a document."""

import numpy as np

from longrnn.data.shares import Share
from longrnn.nn.heads import Head
from longrnn.own_code import Scores
from longrnn.runtime.structure import Params
from longrnn.tasks.classify import scores
from longrnn.tasks.classify.classes import DocumentClasses
from longrnn.tasks.classify.heads import OneClass, OneValue, SeveralLabels
from longrnn.tasks.regress.scores import HEADLINE, squared_errors
from longrnn.training.learner import Tally
from longrnn.training.windowed import WindowedLearner

_HEADLINE = ("loss", "accuracy", "macro_f1", "micro_f1")


class _DocumentLearner(WindowedLearner):
    gives = "ends"

    @property
    def positions_of_a_target(self) -> float:
        return self.data.train.positions / self.data.train.documents


class ClassLearner(_DocumentLearner):
    """Validation counts the documents that are right, and notes the worst mistakes."""

    def _head(self) -> Head:
        classes: DocumentClasses = self.data.scheme
        usual = (self.config.own.loss, self.config.model.label_smoothing)
        is_balanced = self.config.data.class_weights == "balanced"
        if classes.several:
            pairs = zip(_balancing(1 - classes.shares, 2), _balancing(classes.shares, 2), strict=True)
            return SeveralLabels(*usual, tuple(pairs) if is_balanced else None)
        return OneClass(*usual, _balancing(classes.shares, int((classes.shares > 0).sum())) if is_balanced else None)

    def tally(self, share: Share, params: Params) -> Tally:
        counts = scores.counts_of(self._validation_outputs(params), self._valid, self.data.scheme)
        return counts | {"mistakes": scores.described_mistakes(counts, self._valid, self.data.encoder, share.original)}

    def scores(self, tallies: list[Tally]) -> Scores:
        assert self.data.valid is not None
        found = scores.scores_of(tallies, self.data.valid.labels, several=self.data.scheme.several)
        details = found | {"mistakes": scores.worst_of(tallies)}
        return {name: found[name] for name in _HEADLINE if name in found} | {"details": details}


class ValueLearner(_DocumentLearner):
    """Validation measures the errors, and the loss that training has."""

    def _head(self) -> Head:
        return OneValue(self.config.own.loss)

    def tally(self, share: Share, params: Params) -> Tally:
        losses = self._own_losses if self.config.own.loss else squared_errors
        return scores.sums_of(self._validation_outputs(params), self._valid, losses)

    def _own_losses(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return np.asarray(
            self.network.head.own_losses(*(rows.astype(np.float32)[:, None] for rows in (outputs, targets)))
        )

    def scores(self, tallies: list[Tally]) -> Scores:
        found = scores.errors_of(tallies, self.data.scheme)
        return {name: found[name] for name in HEADLINE} | {"details": found}


def _balancing(shares: np.ndarray, classes: int) -> tuple[float, ...]:
    """The weights that make so many classes count alike, and a document weigh 1 on average."""
    return tuple(np.divide(1, classes * shares, out=np.ones(len(shares)), where=shares > 0).tolist())
