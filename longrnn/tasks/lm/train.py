"""Training and validating a language model."""

from typing import Any

from longrnn.config import Config
from longrnn.data.corpus import Corpus
from longrnn.data.dataset import Dataset
from longrnn.data.shares import Share
from longrnn.errors import LongRNNError
from longrnn.runtime.likelihood import joint_likelihood, likelihood_of
from longrnn.runtime.structure import Params
from longrnn.tasks.lm import language
from longrnn.training.learner import Tally
from longrnn.training.updates import Place
from longrnn.training.windowed import WindowedLearner


class LanguageLearner(WindowedLearner):
    """Validation takes only the likelihood of each target from the device."""

    gives = "likelihoods"

    def __init__(self, config: Config, data: Dataset[Any, Any], place: Place) -> None:
        super().__init__(config, data, place)
        if self.network.reads_ahead:
            raise LongRNNError(
                "The network reads to the right, so as a language model it would see the symbol that it is to predict. "
                "Give each Stack bidirectional=False, and each Conv causal=True."
            )

    def _as_engine_input(self, corpus: Corpus) -> Corpus:
        return language.with_targets_as_inputs(corpus)

    def tally(self, share: Share, params: Params) -> Tally:
        return likelihood_of(group.outputs for group in self._validation_outputs(params))

    def scores(self, tallies: list[Tally]) -> dict[str, Any]:
        scores = joint_likelihood(tallies)
        return {name: scores[name] for name in ("loss", "accuracy", "bits_per_position", "perplexity")}
