"""A run's data as it was read, whatever the task: enough to know it again, to choose defaults, and to prepare it."""

import dataclasses
from typing import Any, NamedTuple, Self

from longrnn.config import Config
from longrnn.data.dataset import Base, Dataset
from longrnn.data.read import spool_inputs, spool_labelled
from longrnn.errors import LongRNNError
from longrnn.formats.parallel_text import read_pairs
from longrnn.formats.sources import Sources, holds_no
from longrnn.system.team import ALONE, Team
from longrnn.tasks.lm import language
from longrnn.tasks.seq2seq import pairs


class RawData(NamedTuple):
    train: Any
    valid: Any
    """Each a `RawCorpus` or, for sequence to sequence, a `RawPairs`. `valid` is None unless it was given."""

    @classmethod
    def read(cls, data: Sources, valid: Sources | None, config: Config) -> Self:
        if valid is not None and config.data.valid_fraction:
            raise LongRNNError(f"--valid-fraction is {config.data.valid_fraction}, but --valid is given too. Drop one.")
        if config.data.task == "tag":
            spool = spool_labelled(data, config.reading)
            reading = dataclasses.replace(config.reading, feature_columns=tuple(spool.features or ()) or None)
            return cls(spool, None if valid is None else spool_labelled(valid, reading, spool.scheme))
        return cls(_unlabelled(data, config), None if valid is None else _unlabelled(valid, config))

    def identity(self) -> dict[str, Any]:
        return {"training data": self.train.identity(), "validation data": self.valid and self.valid.identity()}

    def prepare(self, config: Config, base: Base | None, team: Team = ALONE) -> Dataset[Any, Any]:
        """All of a `team` must call this, with the same data and settings. Each gets what it would make alone."""
        tasks: dict[str, Any] = {"tag": Dataset.prepare, "lm": language.prepare, "seq2seq": pairs.prepare}
        return tasks[config.data.task](self.train, self.valid, config, base, team)


def _unlabelled(data: Sources, config: Config) -> Any:
    if config.data.task == "lm":
        spool: Any = language.require_text(spool_inputs(data, config.reading))
    else:
        spool = pairs.RawPairs(read_pairs(data, config.reading))
    if not spool.documents:
        raise holds_no("documents")
    return spool
