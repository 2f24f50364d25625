"""What a field adds to longrnn: its formats, encoders, label schemes, tasks, settings, scores and pictures.

A `Wing` is only a table. It names code by `Reference`, so that checking a setting or showing help imports none of it.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from longrnn.settings import WingSettings

Reference = str | Callable[..., object]
"""A function or a class, or `module:name` for one that is imported on first use."""
ContentKind = Literal["text", "numbers"]

DEFAULT_SCHEME = "bioes"


class FileFormat(NamedTuple):
    """A format that data comes in. Its name is a value of `--format`."""

    name: str
    suffixes: str = ""
    """In lower case, with spaces between them."""
    read: Reference | None = None
    """A function `(File, Reading, *, labelled) -> Iterator[Part]`."""
    scheme: str = DEFAULT_SCHEME
    """The label scheme that its labels call for."""
    read_as: str | None = None
    """The format whose reader tells the two apart by itself."""
    results_as: str | None = None
    """The usual format for the results of such input, if that is another."""
    family: str | None = None
    """The format beside whose files one of this is no stray."""
    caseless: bool = False
    """Whether a small letter is the same symbol as its capital."""
    has_words: bool = False
    """Whether its text is words between blanks, which no span may cut."""
    magic: bytes = b""
    """For a binary format, a pattern that matches how its files begin."""


class Writer(NamedTuple):
    """A way to write one form of results. Its name is a value of `--to`, which several writers may share."""

    name: str
    suffixes: str
    write: Reference
    """A function `(Iterable[Tagged], OutputInfo) -> Iterator[str] | Iterator[bytes]`, or of `Predictions` alone."""
    holds: str
    """The form of the results, which a label scheme must list among its own.

    spans: any spans, beside their content. probabilities: each class's, at every position. intervals: spans on one
    level, without their content. words: a tag for each word. sentences: tokens within sentences. rows: a label for each
    row. values: a regression's `Predictions`. documents: the `Results` of a label a document. A wing may have more.
    """
    content: ContentKind | None = "text"
    """What it can write the results of. None is both."""
    known_by: Literal["id", "name"] | None = None
    """What alone tells its documents apart, and so must not repeat."""


class TaskEntry(NamedTuple):
    """A value of `--task`."""

    purpose: str
    """What follows its name in the help, such as "labels spans"."""
    noun: str
    """What its models are called in messages."""
    command: str
    """What uses them."""
    task: Reference
    """The `Task`, which reads and prepares the data without JAX."""
    learner: Reference
    """The `Learner`, which trains and validates."""
    model: Reference
    """The subclass of `Model` that `load` gives."""
    metrics: tuple[str, ...]
    """The values of `--metric` that it has."""
    unused: tuple[str, ...]
    """The core's settings that it refuses. A wing's setting names its own tasks."""
    claims: Reference | None = None
    """A function from `Clues` to whether a run that names no task is for this one."""
    pairing: Reference | None = None
    """For a script's metrics: a function `(Group, documents, Corpus, Outputs)` that gives targets and outputs."""
    by_document: "TaskEntry | None" = None
    """What stands in for it if the network has `pooling`, and so one target for each document."""


class Metric(NamedTuple):
    """A validation score that can choose the best model."""

    title: str
    spec: str = ".2%"
    """How its value is formatted."""
    repeats: str | None = None
    """Another score that says the same wherever this one is given, and is then not shown."""


@dataclass(frozen=True, kw_only=True)
class Wing:
    """All that one field adds. `longrnn.register` takes one from outside the package."""

    formats: tuple[FileFormat, ...] = ()
    """A wing of the package may widen one of the core's formats, under the same name."""
    recognise: Reference | None = None
    """A function `(Head) -> Recognition | None`, which tells its formats by a file's first lines."""
    unsupported: Mapping[str, str] = field(default_factory=dict)
    """The suffixes of its field's formats that are not read, each with what to convert such a file to."""
    intake: Reference | None = None
    """A subclass of `Intake`, if its documents can be spread over several files."""
    side_features: Mapping[str, Reference] = field(default_factory=dict)
    """Subclasses of `SideFiles`, by the suffixes of the files of `--features` that they read."""
    record_layouts: tuple[Reference, ...] = ()
    """Subclasses of `RecordLayout`: what the records of JSON or Parquet can hold beside spans."""
    live: Mapping[ContentKind, tuple[str, Reference]] = field(default_factory=dict)
    """For `--stream`: a format, and a function `(File, Reading)` that yields its content as it comes."""
    writers: tuple[Writer, ...] = ()
    """One of these takes the place of the core's writer of the same name, form and content."""
    encoders: tuple[Reference, ...] = ()
    """Subclasses of `Encoder`. The first that can be fitted to the data is taken, and the core's come last."""
    schemes: Mapping[str, Reference] = field(default_factory=dict)
    """Subclasses of `Codec`, by the names of their label schemes, which formats call for and models store."""
    outputs: Mapping[str, Reference] = field(default_factory=dict)
    """What its tasks' outputs stand for, other than a tagger's tracks, by the names that models store."""
    positions: Mapping[str, Reference] = field(default_factory=dict)
    """Subclasses of `Positions`: what a tagger reads in place of characters."""
    tasks: Mapping[str, TaskEntry] = field(default_factory=dict)
    settings: tuple[type[WingSettings], ...] = ()
    metrics: Mapping[str, Metric] = field(default_factory=dict)
    pictures: Reference | None = None
    """A function from the details of a validation to the HTML that it adds to a run's report."""
    graphs: Mapping[str, Reference] = field(default_factory=dict)
    """For export, by the name of an encoder's class: a function `(Graph, Encoder, Value) -> Value` that encodes."""
    examples: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """For a command's help: each purpose, with a command line for it."""
