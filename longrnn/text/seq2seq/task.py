"""Sequence to sequence as a task: its defaults and its data."""

from typing import cast

from longrnn import registry
from longrnn.config import Config
from longrnn.data.dataset import Base, Dataset
from longrnn.data.encoders.vocabulary import Vocabulary
from longrnn.data.raw.excerpt import shortened
from longrnn.errors import LongRNNError
from longrnn.files.sources import Sources, holds_no
from longrnn.settings import Values
from longrnn.storage.model_folder import Stored
from longrnn.system.team import Team
from longrnn.tasks.base import RawData, Task
from longrnn.text.formats.parallel_text import read_pairs
from longrnn.text.seq2seq import pairs


class Translation(Task[pairs.RawPairs]):
    """A target for each source, by an encoder and an attention decoder."""

    def defaults(self, config: Config, given: Values, data: pairs.RawPairs | None) -> Values:
        """Choose a network of two layers, and batches of whole pairs."""
        if config.batches.bptt != "full" and (given.get("bptt") or given.get("piece_length")):
            raise LongRNNError(
                "--task seq2seq takes whole pairs, so --bptt and --piece-length do not apply. Drop them."
            )
        usual = {"bptt": "full", "metric": "loss", "layers": 2, "embed_size": 64, "tie_embeddings": True}
        usual |= {"label_smoothing": 0.1, "lr": 0.004, "warmup_steps": 100}
        return usual | ({} if "batch_size" in given else {"batch_tokens": 1024})

    def check(self, config: Config) -> None:
        """Refuse the user's own code for the network or the loss, and linear layers."""
        if config.own.network or config.own.loss:
            raise LongRNNError("--task seq2seq takes no network or loss of your own. Drop it.")
        if config.model.cell in registry.LINEAR_CELLS:
            cells = " or ".join(registry.CELLS)
            raise LongRNNError(f"--cell is {config.model.cell}, which --task seq2seq does not take. Use {cells}.")

    def inherited(self, base: Stored) -> Values:
        """Keep the units of the earlier model's two sides."""
        return {"unit": base.encoder.spec.unit, "target_unit": cast(Vocabulary, base.scheme).unit}

    def read(self, data: Sources, config: Config, train: pairs.RawPairs | None = None) -> pairs.RawPairs:
        """Read sources and their targets."""
        raw = pairs.RawPairs(read_pairs(data, config.reading))
        if not raw.documents:
            raise holds_no("documents")
        return raw

    def excerpt(self, data: pairs.RawPairs) -> str:
        """Show the first pair."""
        first = next(iter(data))
        return f"{shortened(first.source)} -> {shortened(first.target)}"

    def prepare(
        self, raw: RawData[pairs.RawPairs], config: Config, base: Base | None, team: Team
    ) -> Dataset[Vocabulary, Vocabulary]:
        """Fit both vocabularies, and encode the pairs."""
        return pairs.prepare(raw.train, raw.valid, config, base, team)
