"""What a task is: its settings, its data, and the two halves that need JAX. No caller asks which task it has."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol

from longrnn import registry
from longrnn.config import GROUPS, Config, Group
from longrnn.data.dataset import Base, Dataset
from longrnn.data.raw.excerpt import excerpt_of
from longrnn.data.warnings import VALIDATION, about
from longrnn.document import Document
from longrnn.files.sources import Sources
from longrnn.settings import Values, rules_of
from longrnn.storage.model_folder import Stored
from longrnn.system.team import Team

if TYPE_CHECKING:
    from longrnn.runtime.predictor import Predictor
    from longrnn.training.learner import Learner


TABLE_SETTINGS = ("sample_rate", "delimiter", "header", "tolerance")
"""The settings that only tables and recordings have a use for, or only a tagger's scores."""
LABEL_SETTINGS = (
    *TABLE_SETTINGS,
    *("overlaps", "label_column", "document_column", "feature_columns", "class_weights", "target_columns", "stride"),
    *("crf", "offsets", "unannotated_as_negative", "spans_cut_words", "far_targets"),
)
"""The settings that only labelled data has a use for."""


class Raw(Protocol):
    """Training or validation data as it was read."""

    def identity(self) -> dict[str, Any]:
        """Its sizes and a digest of its content, by which a resumed run knows it again."""


class RawData(NamedTuple):
    """A run's data as it was read. `valid` is None unless it was given."""

    train: Any
    valid: Any

    def identity(self) -> dict[str, Any]:
        return {"training data": self.train.identity(), "validation data": self.valid and self.valid.identity()}


class Task(ABC):
    """One kind of thing to learn. Its module imports no JAX, so that mistakes are reported before that loads."""

    noun: ClassVar[str]
    """What its models are called in messages."""
    command: ClassVar[str]
    """What uses them."""
    unused: ClassVar[tuple[str, ...]]
    """The core's settings that it refuses. A wing's setting names its own tasks."""
    metrics: ClassVar[tuple[str, ...]]
    """The values of `--metric` that it has."""
    vectors_unit: ClassVar[str | None] = "word"
    """The default `--unit` when there are `--vectors`, unless that depends on the data."""
    takes_own_network: ClassVar[bool] = True
    follows_base: ClassVar[bool] = False
    """Whether a run that names no task is for this one if the model of `--init-from` is."""

    def recognises(self, given: Values, sample: Sequence[Document]) -> bool:
        """Say whether a run that names no task must be for this one, by its settings or its first documents."""
        return False

    def claims(self, data: Any, config: Config, given: Values, base: Stored | None) -> bool:
        """Say whether a run that names no task is for this one, once the default task has read its raw `data`."""
        return False

    @abstractmethod
    def defaults(self, config: Config, given: Values, data: Any) -> dict[str, Any]:
        """The settings that suit the task and its raw training data. Before that is read, `data` is None."""

    def check(self, config: Config) -> None:  # noqa: B027, as most tasks have nothing to refuse
        """Refuse settings that contradict the task."""

    def can_start_from(self, base: Stored) -> bool:
        """Whether `--init-from` may name a model of another task."""
        return False

    def inherited(self, base: Stored) -> dict[str, Any]:
        """The settings of its data that an earlier model decides."""
        return {}

    @abstractmethod
    def read(self, data: Sources, config: Config) -> Raw:
        """Read the training data, once. Decorate it with `about(TRAINING)`, so that its warnings name their part."""

    @about(VALIDATION)
    def read_validation(self, valid: Sources, train: Any, config: Config) -> Raw:
        """Read the validation data in the way that the training data was."""
        return self.read(valid, config)

    def excerpt(self, data: Any) -> str | None:
        """Show a little of the raw training data, with its labels, in one line."""
        return excerpt_of(data)

    def identity(self, raw: RawData) -> dict[str, Any]:
        """Describe the data by its content, so that a resumed run knows it again."""
        return raw.identity()

    @abstractmethod
    def prepare(self, raw: RawData, config: Config, base: Base | None, team: Team) -> Dataset[Any, Any]:
        """Hold out a part and encode. All of a `team` must call this, and each gets what it would make alone."""

    @abstractmethod
    def learner(self) -> "type[Learner]":
        """The class that trains and validates."""

    @abstractmethod
    def predictor(self) -> "type[Predictor]":
        """The class that uses a stored model."""


def task_named(name: str) -> Task:
    """The task that a value of `--task` stands for."""
    return registry.load(registry.tasks()[name].task)()


def unused_settings(task: str, groups: Iterable[type[Group]] = GROUPS.values()) -> list[str]:
    """List the settings of some groups that a task has no use for."""
    fields = (field for group in groups for field in group.all_fields())
    own = task_named(task).unused
    return [field.name for field in fields if field.name in own or task not in (rules_of(field).tasks or [task])]
