"""Training and validating a regression."""

from typing import Any

import numpy as np

from longrnn.data.shares import Share
from longrnn.nn.heads import Head, Values
from longrnn.runtime.structure import Params
from longrnn.tasks.regress.scores import HEADLINE, ROWS_AT_ONCE, scores_of, squared_errors, sums_of
from longrnn.training.learner import Tally
from longrnn.training.windowed import WindowedLearner


class RegressionLearner(WindowedLearner):
    """Validation measures the errors, and the loss that training has."""

    gives = "outputs"

    def _head(self) -> Head:
        return Values(self.config.own.loss)

    def tally(self, share: Share, params: Params) -> Tally:
        losses = self._own_losses if self.config.own.loss else squared_errors
        return sums_of(self._validation_outputs(params), self._valid, losses)

    def _own_losses(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        def as_lane(rows: np.ndarray) -> np.ndarray:  # of one length, so that the loss is compiled once
            return np.pad(rows.astype(np.float32), [(0, ROWS_AT_ONCE - len(rows)), (0, 0)])[:, None]

        whole = np.isfinite(targets).all(1)
        losses = self.network.head.own_losses(as_lane(outputs), as_lane(np.where(whole[:, None], targets, 0)))
        return np.where(whole, np.asarray(losses)[: len(outputs), 0], 0)

    def scores(self, tallies: list[Tally]) -> dict[str, Any]:
        scores = scores_of(tallies, self.data.scheme)
        return {name: scores[name] for name in HEADLINE} | {"details": scores}
