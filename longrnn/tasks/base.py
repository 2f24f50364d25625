"""What a task is: its settings and its data. No caller asks which task it has."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypeVar, cast

from longrnn import registry
from longrnn.config import Config
from longrnn.data.dataset import Base, Dataset
from longrnn.data.groups import folds_of
from longrnn.data.raw.corpus import RawCorpus
from longrnn.data.raw.selection import edges_of, parted
from longrnn.errors import LongRNNError
from longrnn.files.sources import Sources
from longrnn.settings import Values
from longrnn.storage.model_folder import Stored
from longrnn.system.team import Team


class Raw(Protocol):
    """Training or validation data as it was read."""

    def identity(self) -> Values:
        """Give its sizes and a digest of its content, by which a resumed run knows it again."""


R = TypeVar("R", bound=Raw)


@dataclass(frozen=True)
class RawData(Generic[R]):
    """A run's data as it was read. `valid` is None unless it was given."""

    train: R
    valid: R | None


class Task(ABC, Generic[R]):
    """One kind of thing to learn, from raw data of type `R`. It imports no JAX, so mistakes show before that loads."""

    @abstractmethod
    def defaults(self, config: Config, given: Values, data: R | None) -> Values:
        """Choose the settings that suit the task and its training data, which is None before it has been read."""

    def check(self, config: Config) -> None:
        """Refuse settings that contradict the task."""

    @abstractmethod
    def inherited(self, base: Stored) -> Values:
        """Give the settings of the data that the model of `--init-from` decides."""

    @abstractmethod
    def read(self, data: Sources, config: Config, train: R | None = None) -> R:
        """Read the training data or, given that, the validation data."""

    @abstractmethod
    def excerpt(self, data: R) -> str | None:
        """Show a little of the training data, with its labels, in one line."""

    def identity(self, raw: RawData[R]) -> dict[str, Values | None]:
        """Describe each part of the data by its content, so that a resumed run knows it again."""
        return {"training data": raw.train.identity(), "validation data": raw.valid.identity() if raw.valid else None}

    def folds(self, data: R, config: Config, count: int) -> Iterator[tuple[R, R]]:
        """Give the data without each fold, and that fold."""
        if not isinstance(data, RawCorpus):
            raise LongRNNError(f"--folds is {count}, but --task is {config.data.task}, which has no use for it.")
        folds = folds_of(data, count, config.split_seed)
        return cast(Iterator[tuple[R, R]], (parted(data, edges_of(data, folds == fold)) for fold in range(count)))

    @abstractmethod
    def prepare(self, raw: RawData[R], config: Config, base: Base | None, team: Team) -> Dataset:
        """Hold out a part and encode. All of a `team` must call this, and each gets what it would make alone."""


def task_of(config: Config) -> Task[Any]:
    """Make the task that a run's settings stand for."""
    return registry.load(config.task.task)()
