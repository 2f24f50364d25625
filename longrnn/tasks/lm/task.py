"""Language modelling as a task: its defaults and its data."""

import dataclasses

from longrnn.config import Config
from longrnn.data.dataset import Base, Dataset
from longrnn.data.encoders.vocabulary import Vocabulary
from longrnn.data.raw.corpus import RawCorpus
from longrnn.data.raw.excerpt import excerpt_of
from longrnn.data.read import read_inputs
from longrnn.data.warnings import merged
from longrnn.errors import LongRNNError
from longrnn.files.sources import Sources, holds_no
from longrnn.settings import Values
from longrnn.storage.model_folder import Stored
from longrnn.system.team import Team
from longrnn.tasks.base import RawData, Task
from longrnn.tasks.lm import language
from longrnn.tasks.text_defaults import for_language


class LanguageModelling(Task[RawCorpus]):
    """The next symbol at every position: a forward tagger whose inputs lag its targets by one."""

    def defaults(self, config: Config, given: Values, data: RawCorpus | None) -> Values:
        """Choose a forward network, with a size and regularisation that suit the unit and the amount of text."""
        usual = {"bidirectional": False, "metric": "loss", **for_language(config, given, data)}
        if config.data.unit == "byte":
            usual["encoding"] = "bytes"
        return usual

    def check(self, config: Config) -> None:
        """Refuse a network that reads in both directions."""
        if config.model.bidirectional:
            raise LongRNNError(
                "--bidirectional would let a language model see the symbol that it is to predict. Drop it."
            )

    def inherited(self, base: Stored) -> Values:
        """Keep the earlier model's unit."""
        return {"unit": base.encoder.spec.unit}

    def read(self, data: Sources, config: Config, train: RawCorpus | None = None) -> RawCorpus:
        """Read the documents' text, and ignore any labels and features."""
        corpus = language.require_text(read_inputs(data, config.reading))
        corpus.side = None
        if not corpus.documents:
            raise holds_no("documents")
        return corpus

    def excerpt(self, data: RawCorpus) -> str | None:
        """Show the text's beginning."""
        return excerpt_of(data)

    def prepare(
        self, raw: RawData[RawCorpus], config: Config, base: Base | None, team: Team
    ) -> Dataset[Vocabulary, Vocabulary]:
        """Fit the vocabulary, and encode the text."""
        dataset = language.prepare(raw.train, raw.valid, config, base, team)
        return dataclasses.replace(dataset, warnings=merged(dataset.warnings))
