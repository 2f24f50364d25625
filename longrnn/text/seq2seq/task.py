"""Sequence to sequence as a task: its defaults and its data."""

from typing import TYPE_CHECKING, Any, cast

from longrnn.config import Config
from longrnn.data.dataset import Base, Dataset
from longrnn.data.encoders.vocabulary import Vocabulary
from longrnn.data.raw.excerpt import shortened
from longrnn.data.warnings import TRAINING, about
from longrnn.errors import LongRNNError
from longrnn.files.sources import Sources, holds_no
from longrnn.settings import Values
from longrnn.storage.model_folder import Stored
from longrnn.system.team import Team
from longrnn.tasks.base import LABEL_SETTINGS, RawData, Task
from longrnn.text.formats.parallel_text import read_pairs
from longrnn.text.seq2seq import pairs

if TYPE_CHECKING:
    from longrnn.text.seq2seq.predict import TranslationPredictor
    from longrnn.text.seq2seq.train import TranslationLearner


class Translation(Task):
    """A target for each source, by an encoder and an attention decoder."""

    noun = "a sequence-to-sequence model"
    command = "translate"
    unused = ("ngrams", "window", "lookahead", *LABEL_SETTINGS)
    metrics = ("loss", "accuracy", "exact_match", "chrf")
    takes_own_network = False

    def defaults(self, config: Config, given: Values, data: pairs.RawPairs | None) -> dict[str, Any]:
        """Choose a network of two layers, and batches of whole pairs."""
        if config.batches.bptt != "full" and (given.get("bptt") or given.get("piece_length")):
            raise LongRNNError(
                "--task seq2seq takes whole pairs, so --bptt and --piece-length do not apply. Drop them."
            )
        usual = {"bptt": "full", "metric": "loss", "layers": 2, "embed_size": 64, "tie_embeddings": True}
        usual |= {"label_smoothing": 0.1, "lr": 0.004, "warmup_steps": 100}
        return usual | ({} if "batch_size" in given else {"batch_tokens": 1024})

    def inherited(self, base: Stored) -> dict[str, Any]:
        """Keep the units of the earlier model's two sides."""
        return {"unit": base.encoder.unit, "target_unit": cast(Vocabulary, base.scheme).unit}

    @about(TRAINING)
    def read(self, data: Sources, config: Config) -> pairs.RawPairs:
        """Read sources and their targets."""
        raw = pairs.RawPairs(read_pairs(data, config.reading))
        if not raw.documents:
            raise holds_no("documents")
        return raw

    def excerpt(self, data: pairs.RawPairs) -> str:
        """Show the first pair."""
        first = next(iter(data))
        return f"{shortened(first.source)} -> {shortened(first.target)}"

    def prepare(self, raw: RawData, config: Config, base: Base | None, team: Team) -> Dataset[Vocabulary, Vocabulary]:
        """Fit both vocabularies, and encode the pairs."""
        return pairs.prepare(raw.train, raw.valid, config, base, team)

    def learner(self) -> "type[TranslationLearner]":
        """Import the class that trains a translator."""
        from longrnn.text.seq2seq.train import TranslationLearner

        return TranslationLearner

    def predictor(self) -> "type[TranslationPredictor]":
        """Import the class that translates."""
        from longrnn.text.seq2seq.predict import TranslationPredictor

        return TranslationPredictor
