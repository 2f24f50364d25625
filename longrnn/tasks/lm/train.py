"""Training and validating a language model."""

from typing import Any

from longrnn.data.corpus import Corpus
from longrnn.data.shares import Share
from longrnn.runtime.likelihood import joint_likelihood, likelihood_of
from longrnn.runtime.network import Params
from longrnn.tasks.lm import language
from longrnn.training.learner import Tally
from longrnn.training.windowed import WindowedLearner


class LanguageLearner(WindowedLearner):
    """Validation takes only the likelihood of each target from the device."""

    gives = "likelihoods"

    def _as_engine_input(self, corpus: Corpus) -> Corpus:
        return language.with_targets_as_inputs(corpus)

    def _tally(self, share: Share, params: Params) -> Tally:
        return likelihood_of(group.outputs for group in self.engine.run(params, self._valid, self._schedule))

    def _scores(self, tallies: list[Tally]) -> dict[str, Any]:
        scores = joint_likelihood(tallies)
        return {name: scores[name] for name in ("loss", "accuracy", "bits_per_position", "perplexity")}
