"""Training and validating a tagger."""

import functools
from typing import Any

from longrnn.data.shares import Share
from longrnn.runtime.network import Params
from longrnn.tasks.tag.decoder import Decoder
from longrnn.tasks.tag.scores import Scorer
from longrnn.tasks.tag.worst_errors import WorstErrors, worst_of
from longrnn.training.learner import Tally
from longrnn.training.windowed import WindowedLearner


class TagLearner(WindowedLearner):
    """Validation decodes spans and scores them."""

    gives = "log_probabilities"

    @functools.cached_property
    def _decoder(self) -> Decoder:
        return Decoder(self.data.scheme)

    def _tally(self, share: Share, params: Params) -> Tally:
        worst = WorstErrors(self._valid, self.data.encoder, self.data.scheme)
        scorer = self._decoder.score(self.engine.run(params, self._valid, self._schedule), self._valid, worst)
        return {"counts": scorer.counts(), "stretches": worst.ranked(share.original)}

    def _scores(self, tallies: list[Tally]) -> dict[str, Any]:
        assert self.data.valid is not None
        scorer = Scorer(self.data.valid, self.data.scheme)
        for tally in tallies:
            scorer.add_counts(tally["counts"])
        scores = scorer.result()
        headline = {name: scores[name] for name in ("loss", "accuracy", "precision", "recall", "f1", "macro_f1")}
        return headline | {"details": scores | {"stretches": worst_of(tally["stretches"] for tally in tallies)}}
