"""Every setting of a run, checked on construction. Flags, TOML keys and Python keywords share these names.

A field's docstring is its flag's help. Where a task may choose another default than the field's, it says "By default".
"""

import codecs
import dataclasses
import difflib
import json
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

from longrnn import registry
from longrnn.errors import LongRNNError, quote
from longrnn.own_code import OwnCode
from longrnn.settings import Bounds, Extensible, Settings, Values, WingSettings, flag, number, rules_of, setting
from longrnn.system.units import parse_size
from longrnn.wing import TaskEntry

Overlaps = Literal["error", "keep", "longest", "shortest", "first", "trim"]
Unit = Literal["char", "byte", "word"]
Offsets = Literal["code-points", "utf-16", "bytes"]
FarTargets = Literal["error", "skip", "keep"]
Pooling = Literal["mean-max-ends", "mean", "max", "attention", "ends"]
USUAL_POOLING: Pooling = "mean-max-ends"
Dtype = Literal["auto", "float32", "mixed", "bfloat16"]
InferenceDtype = Literal["float32", "int8"]
if TYPE_CHECKING:
    CellName = str
    Kernel = str
else:
    CellName = Literal[*registry.CELLS, *registry.LINEAR_CELLS]
    Kernel = Literal["auto", *registry.KERNELS, "portable"]

_LAUNCH = ("coordinator", "num_processes", "process_id", "detect_cluster")
"""These are left out of a run's config.toml, which must also serve a single process."""
_USING = ("eval", "tag")
_DELIMITERS = {"tab": "\t", "\\t": "\t", "space": " "}


@dataclass(frozen=True)
class Group(Extensible):
    """A group of settings: its own fields, and those that the wings add to it."""

    name: ClassVar[str] = ""
    """The `group` of the wings' settings that belong to it."""

    @classmethod
    def classes(cls) -> list[type[Settings]]:
        """List the classes that declare its settings."""
        return [cls, *cls.wing_classes()]

    @classmethod
    def wing_classes(cls) -> list[type[WingSettings]]:
        """List the wings' classes that add to it."""
        return [kind for wing in registry.wings() for kind in wing.settings if kind.group == cls.name]

    @classmethod
    def all_fields(cls) -> list[dataclasses.Field[object]]:
        """List its settings, with the wings'."""
        return [field for kind in cls.classes() for field in kind.fields()]

    @classmethod
    def of(cls, **given: Any) -> Self:
        """Make the group from any of its settings, its own or the wings'."""
        if unknown := given.keys() - {field.name for field in cls.all_fields()}:
            raise LongRNNError(f"There is no setting {quote(min(unknown))} for {cls.name}.")
        values: Values = given
        of_wings = []
        for kind in cls.wing_classes():
            values = kind.reconciled(values)
            if (own := _fields_in(kind, values)) and (made := kind(**own)) != kind():
                of_wings.append(made)
        return cls(**_fields_in(cls, values), of_wings=tuple(of_wings))

    def values(self) -> dict[str, Any]:
        """Give every setting by its name, with the wings'."""
        parts = [self, *(kind.within(self) for kind in self.wing_classes())]
        return {field.name: getattr(part, field.name) for part in parts for field in part.fields()}

    def replace(self, **changes: Any) -> Self:
        """Change some settings."""
        return self.of(**self.values() | changes)

    def over(self, given: Values) -> Self:
        """Override these settings with those that are `given` and not None."""
        known = self.values()
        return self.replace(**{name: value for name, value in given.items() if value is not None or name not in known})


def _fields_in(kind: type[Settings], values: Values) -> dict[str, Any]:
    return {field.name: values[field.name] for field in kind.fields() if field.name in values}


class Remembered(str):
    """The name of a column in a model's training data. Unlike one that is given, other data need not have it."""


@dataclass(frozen=True)
class Reading(Group):
    """How files are read."""

    name = "reading"

    format: str = setting("auto", choices=lambda: ["auto", *registry.readable()], commands=(*_USING, "translate"))
    """The files' format. auto goes by name and content."""
    encoding: str | None = setting(None, commands=(*_USING, "translate"))
    """The files' encoding, such as cp1252. bytes is UTF-8 that lets any other byte through. By default a byte-order
    mark decides, and otherwise it is UTF-8, or bytes for a language model of bytes."""
    overlaps: Overlaps | None = setting(None, commands=("eval",))
    """What becomes of spans that overlap: keep learns and predicts them all. longest, shortest and first keep only
    that one, and trim cuts the shorter. By default it follows the kind of labels, and for most they are an error."""
    unannotated_as_negative: bool = setting(False, commands=("eval",))
    """Take it that a text, a sequence or a recording holds nothing if its annotations are empty or do not mention it.
    By default it is unlabelled, and left out."""
    label_column: str | None = setting(None, commands=_USING, remembered=True)
    """The column of labels, by name or by number from 0; in CoNLL-U, one such as upos; in JSON with tokens, the key of
    their tags. With --labels, a column of those. By default the one named label, or the last of CoNLL columns."""
    text_column: str | None = setting(None, tasks=("classify", "regress"), commands=_USING, remembered=True)
    """The column of a table, or the key of JSON records, that holds each document's text. By default text."""
    offsets: Offsets | None = setting(None, commands=_USING)
    """What the offsets of spans count in a file. By default code points, unless the file shows otherwise."""
    literal_labels: bool = False
    """Take each label as it is spelt. By default NA among rows is refused, and so are two labels that differ only in
    case or closing punctuation."""
    spans_cut_words: bool = False
    """Allow many spans to begin or end inside words, as those of prefixes do. By default that is taken for offsets
    that have shifted, and refused."""
    document_column: str | None = setting(None, commands=_USING, remembered=True)
    """A table's column that says which document a row is in, or none. By default one with a name such as document."""
    group_column: str | None = setting(None, tasks=("tag", "classify", "regress", "lm"))
    """A table's column, or the key of JSON records, that names each document's group, such as a person. No group is on
    both sides of a split. For a label a document, it may be in the table of --labels."""
    features: tuple[str, ...] | None = setting(None, commands=_USING)
    """Numbers beside each text or sequence: an .npy for each document, named by its id, or a folder of them. For
    sequences also bedGraph or bigWig files, each of which is one feature."""
    feature_columns: tuple[str, ...] | None = None
    """A table's columns to learn from. By default all the others that hold numbers."""
    target_columns: tuple[str, ...] | None = None
    """A table's columns of numbers to predict, which make the task regress. An empty cell is left out of the loss."""
    far_targets: FarTargets = setting("error", commands=("eval",))
    """For regress, what becomes of targets that lie far from all the others, such as a code of -9999: skip leaves them
    out, and keep takes them as they are."""
    sample_rate: float | None = setting(None, bounds=Bounds(0, 1e12, above=True), commands=_USING)
    """The rows in a second. By default what the file or its column of times says."""
    delimiter: str | None = setting(None, commands=_USING)
    """The character between a table's cells, or tab or space. By default the first lines show it."""
    header: bool | None = setting(None, commands=_USING)
    """Whether a table's first row names its columns. By default it does if it has words above numbers."""

    def __post_init__(self) -> None:
        super().__post_init__()
        try:
            "a".encode(codecs.lookup("utf-8" if self.encoding in (None, "", "bytes") else str(self.encoding)).name)
        except (LookupError, ValueError):
            raise LongRNNError(f"--encoding is {quote(self.encoding)}, which is unknown. Try cp1252.") from None
        if self.delimiter is not None:
            object.__setattr__(self, "delimiter", _DELIMITERS.get(self.delimiter, self.delimiter))
            if len(self.delimiter) != 1 or self.delimiter in '"\r\n':
                raise LongRNNError(f"--delimiter is {quote(self.delimiter)}. It must be one character, tab or space.")


@dataclass(frozen=True)
class Data(Group):
    """What is learned."""

    name = "data"

    task: str = setting("tag", choices=lambda: {name: entry.purpose for name, entry in registry.tasks().items()})
    """What the model learns. By default it follows the data, if that has labels or targets."""
    unit: Unit = "char"
    """What one position of a text is: a character, a word or, for lm and seq2seq, a byte of UTF-8. By default it
    follows the data: word for plain tags such as parts of speech, with --vectors of words, or to classify a text of
    words that recur, and otherwise char."""
    vocab_size: int | None = number(None, 1, 1_000_000)
    """For lm, seq2seq and a label a document, how many of the commonest symbols are known. By default up to 50,000."""
    valid_fraction: float | None = number(None, 0, 1, below=True)
    """The share of the data that is held out for validation when there is no --valid. 0 holds out nothing. By default
    it follows the data: a tenth, or less of a large corpus."""
    split_seed: int | None = number(None, 0, 2**32 - 1)
    """Seeds the choice of the data that is held out for validation, and of folds. Fix it to compare runs of several
    seeds on the same data. By default it is --seed."""
    class_weights: Literal["none", "balanced"] = "none"
    """With balanced, each label, and the lack of one, has the same total weight in the training loss."""


@dataclass(frozen=True)
class Architecture(Group):
    """The network."""

    hidden_size: int = number(128, 1, 1 << 20)
    """Units in each layer and direction. By default it follows the data."""
    layers: int = number(1, 1, 64)
    """Recurrent layers. By default it follows the task and the data."""
    embed_size: int = number(32, 1, 1 << 20)
    """Width of the embedding of a position, and of each n-gram. By default it follows the data."""
    ngrams: int = number(1, 1, 8)
    """Also embed the n-grams up to this length that end at each position. 1 is single positions only. By default it
    follows the data."""
    cell: CellName = "lstm"
    """The recurrent cell. mingru, lru and gla are linear layers in residual blocks, which take all positions at once
    and can remember very far."""
    bidirectional: bool = True
    """Read in both directions. By default it follows the task: on, except for lm, which must not read ahead."""
    dropout: float = number(0.1, 0, 1, below=True)
    """Share of each layer's outputs that training drops, against overfitting. It also applies to the embeddings of
    n-grams. By default it follows the data."""
    forget_bias: float = number(1.0, -100, 100)
    """The initial bias of the gate that keeps the state. Higher remembers longer at first. By default it follows the
    task and the data."""
    time_scale: int | None = number(None, 2, 1 << 40)
    """Start the gates with time scales spread from 2 to so many positions, in place of one --forget-bias. By default it
    follows the task and the data. It is a long document's length, say, if the gradient flows through all of it."""
    weight_dropout: float = number(0.0, 0, 1, below=True)
    """Share of the recurrent weights dropped in each update. By default it follows the data."""
    label_smoothing: float = number(0.0, 0, 1, below=True)
    """Share of each target that training spreads over all classes. By default it follows the task: only seq2seq has
    any."""
    tie_embeddings: bool = False
    """For lm and seq2seq, use the embeddings as the output weights too. By default it follows the task: on for seq2seq,
    and for lm with words."""
    stride: int = number(1, 1, 4096)
    """Positions to one recurrent step, for speed and reach. A convolution reads them all, and each still gets its own
    output. By default it follows the data."""
    spectrum: int = setting(0, bounds=Bounds(0, 1 << 14), tasks=("tag", "classify", "regress"))
    """For each step of --stride, read the log spectrum of so many samples around it. 0 reads the samples as they are.
    By default it follows the data: 25 ms every 10 ms, for sound."""
    crf: bool = False
    """Train on whole sequences of labels, which keeps spans whole, and not on each position by itself. By default it
    follows the data."""
    pooling: Pooling | None = setting(None, tasks=("classify", "regress"))
    """For one label or number a document: how the states of its positions are summed up. ends are those of the first
    and the last. By default mean-max-ends, which takes all of those."""


@dataclass(frozen=True)
class Start(Group):
    """Weights to start from."""

    init_from: str | None = None
    """A model to fine-tune, which decides the network's shape. A language model can start a tagger or a
    classifier. Your own network takes the weights of the same names and shapes."""
    vectors: str | None = None
    """A GloVe or word2vec text file that starts the embeddings."""


@dataclass(frozen=True)
class Batches(Group):
    """What one update sees."""

    batch_size: int = number(32, 1, 1 << 16)
    """Sequences (lanes) side by side in one update; with --bptt full or seq2seq, whole documents. By default it follows
    the data."""
    bptt: int | Literal["full"] | None = number(None, 1)
    """How many positions (characters, bases, rows) the gradient flows through, or full for whole documents. Higher
    learns from further away. By default it follows the data."""
    batch_tokens: int | None = number(None, 1)
    """Fill each update with whole documents up to this many positions, which implies --bptt full. Pairs count by their
    longer side, padded. By default it follows the task: only seq2seq uses it, and only without --batch-size."""
    piece_length: int | None = number(None, 1, 1 << 62)
    """Longer documents are cut into shuffled pieces of this many positions. By default it follows the task: 4 times
    --bptt, or 32 times for lm."""
    lookahead: int = number(8, 0, 4096)
    """How many updates share one look-ahead, which gives the backward direction its state. With 0 that direction starts
    afresh in each update. By default it follows the task: 32 wherever there is a use for it."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.bptt is None:
            object.__setattr__(self, "bptt", "full" if self.batch_tokens else 128)
        if self.bptt == "full" and self.piece_length:
            raise LongRNNError(f"--piece-length is {self.piece_length}, but --bptt full cuts no document. Drop one.")
        if isinstance(self.bptt, int):
            if self.batch_tokens:
                raise LongRNNError(f"--batch-tokens takes whole documents, but --bptt is {self.bptt}. Use --bptt full.")
            object.__setattr__(self, "piece_length", self.piece_length or 4 * self.bptt)


@dataclass(frozen=True)
class Machine(Group):
    """How the machine is used. These change memory and time, never the result beyond rounding."""

    memory: str | int | None = None
    """The most memory to use, such as 2GiB: the accelerator's or, on a CPU, the whole process's. By default what is
    free."""
    window: int | None = number(None, 1)
    """Positions of a lane on the device at once. By default the fastest that fits."""
    remat: Literal["auto", "on", "off"] = "auto"
    """Recompute activations inside a window instead of keeping them, which saves memory and costs time. auto leaves it
    to the plan."""
    kernel: Kernel = "auto"
    """The code that runs the recurrent layers. auto is native C++ on a CPU with a compiler, cuda on a GPU where that
    has passed its check, and otherwise portable JAX."""
    dtype: Dtype = "auto"
    """The precision of matrix products in training. mixed rounds their operands, and keeps weights, sums and carries in
    float32; bfloat16 means the same. auto is mixed where that is faster: on a GPU from compute capability 8.0, and on
    AMD's processors from Zen 4."""
    devices: int | None = number(None, 1)
    """How many of this machine's devices share the lanes. By default all."""
    coordinator: str | None = None
    """With several processes: HOST:PORT, where process 0 listens."""
    num_processes: int | None = number(None, 1)
    """How many processes train together."""
    process_id: int | None = number(None, 0)
    """With several processes: which one this is, from 0."""
    detect_cluster: bool = False
    """Take the coordinator, the number of processes and this one's id from Slurm or from a TPU pod."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.memory is not None:
            parse_size(self.memory)
        if self.coordinator is not None and not re.fullmatch(r"\S+:[1-9][0-9]{0,4}", self.coordinator):
            raise LongRNNError(f"--coordinator is {quote(self.coordinator)}. Write it like 10.0.0.1:1234.")

    def check_processes(self) -> None:
        """Refuse a launch that is half described.

        This runs apart from the other checks, since a config file may give some of its settings and flags the rest.
        """
        names = _LAUNCH[:3]
        missing = [flag(name) for name in names if getattr(self, name) is None]
        if 0 < len(missing) < len(names) and not self.detect_cluster and self.num_processes != 1:
            raise LongRNNError(f"Several processes need {' and '.join(missing)} too, or --detect-cluster.")
        if self.num_processes and (self.process_id or 0) >= self.num_processes:
            raise LongRNNError(
                f"--process-id is {self.process_id}. It must be below {self.num_processes}, since it counts from 0."
            )


@dataclass(frozen=True)
class Inference(Group):
    """How a trained model is run. `tag`, `eval` and `longrnn.load` take these settings, and training does not."""

    name = "inference"

    dtype: InferenceDtype = setting("float32", commands=_USING)
    """The precision of the recurrent layers' products. int8 is faster on a CPU, and changes a few labels."""


@dataclass(frozen=True)
class Optimiser(Group):
    """The optimiser."""

    optimizer: Literal["adamw", "sgd"] = "adamw"
    """The update rule."""
    lr: float = number(0.01, 0, above=True)
    """The peak learning rate. By default it follows the task and the data, and is a third of that with --init-from."""
    warmup_steps: int = number(20, 0)
    """Steps over which the learning rate rises to its peak. By default it follows the task."""
    decay_steps: int | None = number(None, 1)
    """The step at which a cosine decay ends. By default the rate falls slowly and without end."""
    weight_decay: float = number(0.01, 0)
    """Decoupled weight decay, for matrices only. By default it follows the task and the data."""
    clip_norm: float = number(1.0, 0)
    """The largest global norm of a gradient. 0 turns clipping off."""
    freeze: tuple[str, ...] | None = None
    """The parts of the network that training leaves as they are, such as embedding, or stack.forward.0."""
    seed: int = number(0, 0, 2**32 - 1)
    """Seeds the weights, the order of the data, dropout and, without --split-seed, the validation part."""


@dataclass(frozen=True)
class Stopping(Group):
    """When to stop, score and save. Any of --steps, --epochs, --minutes and --patience replaces the default limits,
    which follow the size of the data and end a run once validation stops improving."""

    steps: int | None = number(None, 1)
    """Stop after this many updates."""
    epochs: int | None = number(None, 1)
    """Stop after this many passes over the data."""
    minutes: float | None = number(None, 0, above=True)
    """Stop after this many minutes of training, summed over resumes. Without any limit, a run ends once validation
    stops improving, or at a step that follows the size of the data."""
    patience: int | None = number(None, 1)
    """Stop after this many validations without a better one."""
    metric: str = setting("f1", choices=registry.metrics)
    """The validation score that chooses the best model. A tie goes to the lower loss. By default it follows the task
    and the data."""
    tolerance: int = number(0, 0)
    """In the scores of events and of their edges, an onset or an offset may be so many positions off. By default it
    follows the data: 0, except for point events."""
    eval_every: int | None = number(None, 1)
    """Steps between validations. By default it follows the size of the data."""
    save_every: int | None = number(None, 1)
    """Steps between checkpoints. By default at a validation, at most every 30 seconds."""
    save_minutes: float = number(5.0, 0, above=True)
    """The most minutes between checkpoints."""
    tensorboard: bool = False
    """Also log to tensorboard/ in the run folder."""


@dataclass(frozen=True)
class Config:
    """All of a run's settings, in groups, and the parts of it that a script gave as code."""

    reading: Reading = Reading()
    data: Data = Data()
    model: Architecture = Architecture()
    start: Start = Start()
    batches: Batches = Batches()
    machine: Machine = Machine()
    optimiser: Optimiser = Optimiser()
    stopping: Stopping = Stopping()
    own: OwnCode = field(default_factory=OwnCode)

    @classmethod
    def of(cls, settings: Values) -> Self:
        """Sort flat settings into their groups, and check them."""
        groups: dict[str, dict[str, Any]] = {group: {} for group in GROUPS}
        own, plain = OwnCode.take_from(settings)
        homes = _homes()
        for name, value in plain.items():
            groups[homes.get(name) or group_of(name)][name] = value
        made: dict[str, Any] = {group: kind.of(**groups[group]) for group, kind in GROUPS.items()}
        return cls(**made, own=own)

    @property
    def split_seed(self) -> int:
        """The seed by which the validation part is held out."""
        return self.optimiser.seed if self.data.split_seed is None else self.data.split_seed

    @property
    def task(self) -> TaskEntry:
        """What the run is for."""
        return registry.task_entry(self.data.task, self.model.pooling)

    def flat(self, *groups: str) -> dict[str, Any]:
        """The settings of the named groups, or of all."""
        items = (item for group in groups or GROUPS for item in getattr(self, group).values().items())
        return {name: list(value) if isinstance(value, tuple) else value for name, value in items}

    def toml(self) -> str:
        """Write the settings that have values as a run's config.toml."""
        values = {name: json.dumps(value, ensure_ascii=False) for name, value in self.flat().items()}
        return "".join(f"{name} = {text}\n" for name, text in values.items() if text != "null" and name not in _LAUNCH)


GROUPS = {spec.name: type(spec.default) for spec in dataclasses.fields(Config) if isinstance(spec.default, Group)}


def group_of(name: str) -> str:
    """Name the group that a setting belongs to, or refuse it."""
    homes = _homes()
    if name not in homes:
        close = difflib.get_close_matches(name, homes, n=1)
        advice = f"Did you mean {close[0]}?" if close else "`longrnn train --help-all` lists them."
        raise LongRNNError(f"There is no setting {quote(name)}. {advice}")
    return homes[name]


def _homes() -> dict[str, str]:
    return {field.name: group for group, kind in GROUPS.items() for field in kind.all_fields()}


def unused_settings(
    task: str, groups: Iterable[type[Group]] = GROUPS.values(), pooling: str | None = None
) -> list[str]:
    """List the settings of some groups that a task has no use for, in its form for this `pooling`."""
    fields = (field for group in groups for field in group.all_fields())
    own = registry.task_entry(task, pooling).unused
    return [field.name for field in fields if field.name in own or task not in (rules_of(field).tasks or [task])]
