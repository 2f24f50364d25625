"""Every setting of a run, checked on construction. Flags, TOML keys and Python keywords share these names.

A field's docstring is its flag's help. Where a task may choose another default than the field's, it says "By default".
"""

import codecs
import dataclasses
import difflib
import json
import numbers
import os
import re
import tomllib
import typing
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

from longrnn import registry
from longrnn.errors import LongRNNError, quote
from longrnn.format_table import READABLE
from longrnn.own_code import OwnCode
from longrnn.system.units import parse_size

Overlaps = Literal["error", "keep", "longest", "shortest", "first", "trim"]
Unit = Literal["char", "byte", "word"]
Offsets = Literal["code-points", "utf-16", "bytes"]
LabelUnit = Literal["rows", "seconds", "clock"]
AnnotationKind = Literal["beats", "rhythms", "epochs", "waves"]
FarTargets = Literal["error", "skip", "keep"]
Metric = Literal[
    "f1", "macro_f1", "accuracy", "loss", "position_macro_f1", "kappa", "event_f1", "edge_f1",
    "exact_match", "chrf", "base_f1", "exon_f1", "gene_f1",
]  # fmt: skip
Dtype = Literal["auto", "float32", "mixed", "bfloat16"]
InferenceDtype = Literal["float32", "int8"]
if TYPE_CHECKING:
    Format = str
    TaskName = str
    CellName = str
    Kernel = str
else:
    Format = Literal["auto", *READABLE]
    TaskName = Literal[*registry.TASKS]
    CellName = Literal[*registry.CELLS]
    Kernel = Literal["auto", *registry.KERNELS, "portable"]

_LAUNCH = ("coordinator", "num_processes", "process_id", "detect_cluster")
"""These are left out of a run's config.toml, which must also serve a single process."""
_LARGEST = 2**31 - 1
_HUGE = 1e300
_DELIMITERS = {"tab": "\t", "\\t": "\t", "space": " "}

BEFORE_THEY_EXISTED: dict[str, Any] = {"reading_version": 1, "stride": 1, "crf": False, "tolerance": 0}
"""The values that a stored run gets for settings that it lacks, where the default would change what it learns."""


def _number(default: Any, least: float, most: float = _LARGEST, *, above: bool = False, below: bool = False) -> Any:
    """A field with bounds. `above` and `below` exclude the bound itself."""
    return field(default=default, metadata={"bounds": (least, most, above, below)})


def flag(name: str) -> str:
    """Spell a setting's name as a flag."""
    return "--" + name.replace("_", "-")


class _Checked:
    """A dataclass whose fields are checked against their types and bounds, and made plain values."""

    def __post_init__(self: Any) -> None:
        for spec in dataclasses.fields(self):
            value = _typed(spec.name, getattr(self, spec.name), spec.type)
            if "bounds" in spec.metadata and isinstance(value, int | float):
                _check_bounds(spec.name, value, *spec.metadata["bounds"])
            object.__setattr__(self, spec.name, value)


def _typed(name: str, value: Any, kind: Any) -> Any:
    """Convert a setting to a plain value of type `kind`. NumPy's numbers pass, and `True` is not a number."""
    options = (kind,) if typing.get_origin(kind) is Literal else typing.get_args(kind) or (kind,)
    if tuple[str, ...] in options and value is not None:
        names = [value] if isinstance(value, str | os.PathLike) else value
        if isinstance(names, list | tuple):
            names = [os.fspath(each) if isinstance(each, os.PathLike) else each for each in names]
        if isinstance(names, list | tuple) and names and all(map(_is_name, names)):
            return tuple(dict.fromkeys(map(str, names)))
        raise LongRNNError(f"{flag(name)} is {quote(value)}. It must be one or more names.")
    if name.endswith("_column") and type(value) is int and _is_name(value):
        return str(value)
    if isinstance(value, os.PathLike) and str in options:
        return os.fspath(value)
    words = [word for option in options for word in typing.get_args(option)]
    if isinstance(value, bool) or value is None:
        if type(value) in options:
            return value
    elif isinstance(value, str):
        if str in options or value in words:
            return value
    elif isinstance(value, numbers.Integral) and int in options and abs(int(value)) < _HUGE:
        return int(value)
    elif isinstance(value, numbers.Real) and float in options and abs(typing.cast(float, value)) < _HUGE:
        return float(value)
    nouns = {int: "a whole number", float: "a finite number", bool: "true or false", str: "text"}
    expected = [nouns[option] for option in options if option in nouns] + words
    raise LongRNNError(f"{flag(name)} is {quote(value)}. It must be {' or '.join(expected)}.")


def _is_name(value: object) -> bool:
    return abs(value) < _HUGE if isinstance(value, int) else isinstance(value, str) and value != ""


def _check_bounds(name: str, value: float, least: float, most: float, above: bool, below: bool) -> None:
    if value < least or (above and value == least):
        raise LongRNNError(f"{flag(name)} is {value}. It must be {'above' if above else 'at least'} {least:,}.")
    if value > most or (below and value == most):
        raise LongRNNError(f"{flag(name)} is {value}. It must be {'below' if below else 'at most'} {most:,}.")


class Remembered(str):
    """The name of a column in a model's training data. Unlike one that is given, other data need not have it."""


@dataclass(frozen=True)
class Reading(_Checked):
    """How files are read."""

    format: Format = "auto"
    """The files' format. auto goes by name and content."""
    encoding: str | None = None
    """The files' encoding, such as cp1252. bytes is UTF-8 that lets any other byte through. By default a byte-order
    mark decides, and otherwise it is UTF-8, or bytes for a language model of bytes."""
    overlaps: Overlaps | None = None
    """What becomes of spans that overlap: keep learns and predicts them all. longest, shortest and first keep only
    that one, and trim cuts the shorter. By default features of FASTA sequences are trimmed, unless they are gene models
    or of several types, and other overlaps are an error."""
    unannotated_as_negative: bool = False
    """Take it that a text, a sequence or a recording holds nothing if its annotations are empty or do not mention it.
    By default it is unlabelled, and left out."""
    gff_type: tuple[str, ...] | None = None
    """The types of GFF3 feature to learn, by default CDS. A single one is also the type of BED's features."""
    bed_names: bool = False
    """Take the names of a BED file's features as their types."""
    label_column: str | None = None
    """The column of labels, by name or by number from 0; in CoNLL-U, one such as upos; in JSON with tokens, the key of
    their tags. With --labels, a column of those. By default the one named label, or the last of CoNLL columns."""
    token_column: str | None = None
    """Which of CoNLL columns has the words, by name or by number from 0. By default the first that is not numbers."""
    offsets: Offsets | None = None
    """What the offsets of spans count in a file. By default code points, unless the file shows otherwise."""
    spans_cut_words: bool = False
    """Allow many spans to begin or end inside words, as those of prefixes do. By default that is taken for offsets
    that have shifted, and refused."""
    document_column: str | None = None
    """A table's column that says which document a row is in, or none. By default one with a name such as document."""
    feature_columns: tuple[str, ...] | None = None
    """A table's columns to learn from. By default all the others that hold numbers."""
    target_columns: tuple[str, ...] | None = None
    """A table's columns of numbers to predict, which make the task regress. An empty cell is left out of the loss."""
    far_targets: FarTargets = "error"
    """For regress, what becomes of targets that lie far from all the others, such as a code of -9999: skip leaves them
    out, and keep takes them as they are."""
    label_columns: tuple[str, ...] | None = None
    """Several columns of labels. Each is a track of its own, whose labels are named like stage=REM."""
    time_column: str | None = None
    """A table's column of seconds or timestamps, or none. By default one with a name such as time or date."""
    labels: tuple[str, ...] | None = None
    """Labelled intervals for recordings: tables of document,start,end,label, Audacity's label files, EDF+ annotations,
    or folders of these. Other rows get the label none."""
    label_unit: LabelUnit | None = None
    """What the times in --labels count: rows, seconds from the start, or the clock's time of day. By default what the
    header says, or the only one that fits."""
    skip_unmatched_labels: bool = False
    """Go on if --labels names a recording that the data lacks, though it has one of nearly that name."""
    sample_rate: float | None = _number(None, 0, 1e12, above=True)
    """The rows in a second. By default what the file or its column of times says."""
    annotator: str | None = None
    """The suffix of a WFDB record's annotations. By default atr, or the only one there is."""
    annotation_kind: AnnotationKind | None = None
    """What a WFDB record's annotations are read as. By default the only kind that they can be."""
    delimiter: str | None = None
    """The character between a table's cells, or tab or space. By default the first lines show it."""
    decimal: Literal[".", ","] | None = None
    """A table's decimal mark. By default the first number with one shows it."""
    header: bool | None = None
    """Whether a table's first row names its columns. By default it does if it has words above numbers."""
    reading_version: int = _number(2, 1, 2)
    """The rules by which data is read and split. It has no flag: a stored run keeps the version that it began with."""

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
        if self.label_columns and (self.label_column or self.labels):
            other = "--labels" if self.labels else "--label-column"
            raise LongRNNError(f"--label-columns and {other} are both given. Drop one.")
        if self.label_columns and len(self.label_columns) == 1:
            object.__setattr__(self, "label_column", self.label_columns[0])
            object.__setattr__(self, "label_columns", None)
        if any("=" in name for name in self.label_columns or ()):
            raise LongRNNError(f"--label-columns is {quote(self.label_columns)}. Rename the column with a =.")

    def over(self, given: Mapping[str, Any]) -> Self:
        """Override these settings with those that are `given` and not None."""
        if unknown := given.keys() - {spec.name for spec in dataclasses.fields(self)}:
            raise LongRNNError(f"There is no setting {quote(min(unknown))} for reading files.")
        return dataclasses.replace(self, **{name: value for name, value in given.items() if value is not None})


@dataclass(frozen=True)
class Data(_Checked):
    """What is learned."""

    task: TaskName = "tag"
    """What the model learns: tag labels spans, lm continues a text, seq2seq translates, regress predicts numbers, and
    genes finds genes. By default it follows the data, which never chooses lm or seq2seq."""
    unit: Unit = "char"
    """What one position of a text is: a character, a word or, for lm and seq2seq, a byte of UTF-8. By default it
    follows the data: word for plain tags such as parts of speech or with --vectors of words, and otherwise char."""
    target_unit: Unit | None = None
    """The same for the targets of seq2seq. By default it is --unit."""
    vocab_size: int | None = _number(None, 1, 1_000_000)
    """For lm and seq2seq, how many of the commonest symbols are known. By default up to 50,000."""
    max_length: int = _number(512, 1, 16_384)
    """For seq2seq, pairs with a side of more positions than this are left out, and counted."""
    valid_fraction: float | None = _number(None, 0, 1, below=True)
    """The share of the data that is held out for validation when there is no --valid. 0 holds out nothing. By default
    it follows the data: a tenth, or less of a large corpus."""
    split_seed: int | None = _number(None, 0, 2**32 - 1)
    """Seeds the choice of that share. Fix it to compare runs of several seeds on the same data. By default it is
    --seed."""
    class_weights: Literal["none", "balanced"] = "none"
    """With balanced, each label, and the lack of one, has the same total weight in the training loss."""
    keep_case: bool = False
    """Tell small letters from capitals in FASTA, where they mark repeats."""
    reverse_complement: bool = True
    """Train on both strands of DNA."""
    genetic_code: int | None = _number(None, 1)
    """For genes, NCBI's number of the genetic code. By default it follows the training genes."""
    jitter: float | Literal["drift"] = _number(1.0, 0, 100)
    """In training, shift each numeric feature by up to this many standard deviations, as a sensor drifts. drift goes as
    far as that feature drifts in the training data. By default it follows the task: drift for tag, and 0 for
    regress."""


@dataclass(frozen=True)
class Architecture(_Checked):
    """The network."""

    hidden_size: int = _number(128, 1, 1 << 20)
    """Units in each layer and direction. By default it follows the data."""
    layers: int = _number(1, 1, 64)
    """Recurrent layers. By default it follows the task and the data."""
    embed_size: int = _number(32, 1, 1 << 20)
    """Width of the embedding of a position, and of each n-gram. By default it follows the data."""
    ngrams: int = _number(1, 1, 8)
    """Also embed the n-grams up to this length that end at each position. 1 is single positions only. By default it
    follows the data."""
    cell: CellName = "lstm"
    """The recurrent cell. lstm and gru have tuned kernels on a CPU."""
    bidirectional: bool = True
    """Read in both directions. By default it follows the task: on, but for lm, which cannot."""
    dropout: float = _number(0.1, 0, 1, below=True)
    """Share of each layer's outputs that training drops, against overfitting. It also applies to the embeddings of
    n-grams. By default it follows the data."""
    forget_bias: float = _number(1.0, -100, 100)
    """The initial bias of the gate that keeps the state. Higher remembers longer at first. By default it follows the
    task and the data."""
    weight_dropout: float = _number(0.0, 0, 1, below=True)
    """Share of the recurrent weights dropped in each update. By default it follows the data."""
    label_smoothing: float = _number(0.0, 0, 1, below=True)
    """Share of each target that training spreads over all classes. By default it follows the task: only seq2seq has
    any."""
    tie_embeddings: bool = False
    """For lm and seq2seq, use the embeddings as the output weights too. By default it follows the task: on for seq2seq,
    and for lm with words."""
    stride: int = _number(1, 1, 4096)
    """Positions to one recurrent step, for speed and reach. A convolution reads them all, and each still gets its own
    output. By default it follows the data."""
    crf: bool = False
    """Train on whole sequences of labels, which keeps spans whole, and not on each position by itself. By default it
    follows the data."""


@dataclass(frozen=True)
class Start(_Checked):
    """Weights to start from."""

    init_from: str | None = None
    """A model to fine-tune, which decides the network's shape. A language model can start a tagger."""
    vectors: str | None = None
    """A GloVe or word2vec text file that starts the embeddings."""


@dataclass(frozen=True)
class Batches(_Checked):
    """What one update sees."""

    batch_size: int = _number(32, 1, 1 << 16)
    """Sequences (lanes) side by side in one update; with --bptt full or seq2seq, whole documents. By default it follows
    the data."""
    bptt: int | Literal["full"] | None = _number(None, 1)
    """How many positions (characters, bases, rows) the gradient flows through, or full for whole documents. Higher
    learns from further away. By default it follows the data."""
    batch_tokens: int | None = _number(None, 1)
    """Fill each update with whole documents up to this many positions, which implies --bptt full. Pairs count by their
    longer side, padded. By default it follows the task: only seq2seq uses it, and only without --batch-size."""
    piece_length: int | None = _number(None, 1, 1 << 62)
    """Longer documents are cut into shuffled pieces of this many positions. By default it follows the task: 4 times
    --bptt, or 32 times for lm."""
    lookahead: int = _number(8, 0, 4096)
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
class Machine(_Checked):
    """How the machine is used. These change memory and time, never the result beyond rounding."""

    memory: str | int | None = None
    """The most memory to use, such as 2GiB: the accelerator's or, on a CPU, the whole process's. By default what is
    free."""
    window: int | None = _number(None, 1)
    """Positions of a lane on the device at once. By default the fastest that fits."""
    remat: Literal["auto", "on", "off"] = "auto"
    """Recompute activations inside a window instead of keeping them, which saves memory and costs time. auto leaves it
    to the plan."""
    kernel: Kernel = "auto"
    """The code that runs the recurrent layers. auto is native C++ on a CPU with a compiler, cuda on a GPU where that
    has passed its check, and otherwise portable JAX."""
    dtype: Dtype = "auto"
    """The precision of matrix products in training. mixed rounds their operands, and keeps weights, sums and carries in
    float32; bfloat16 means the same. auto is mixed on a GPU from compute capability 8.0, and otherwise float32."""
    devices: int | None = _number(None, 1)
    """How many of this machine's devices share the lanes. By default all."""
    coordinator: str | None = None
    """With several processes: HOST:PORT, where process 0 listens."""
    num_processes: int | None = _number(None, 1)
    """How many processes train together."""
    process_id: int | None = _number(None, 0)
    """Which of them this is, from 0."""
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
class Inference(_Checked):
    """How a trained model is run. These are no settings of a run."""

    dtype: InferenceDtype = "float32"


@dataclass(frozen=True)
class Optimiser(_Checked):
    """The optimiser."""

    optimizer: Literal["adamw", "sgd"] = "adamw"
    """The update rule."""
    lr: float = _number(0.01, 0, above=True)
    """The peak learning rate. By default it follows the task and the data, and is a third of that with --init-from."""
    warmup_steps: int = _number(20, 0)
    """Steps over which the learning rate rises to its peak. By default it follows the task."""
    decay_steps: int | None = _number(None, 1)
    """The step at which a cosine decay ends. By default the rate falls slowly and without end."""
    weight_decay: float = _number(0.01, 0)
    """Decoupled weight decay, for matrices only. By default it follows the task and the data."""
    clip_norm: float = _number(1.0, 0)
    """The largest global norm of a gradient. 0 turns clipping off."""
    seed: int = _number(0, 0, 2**32 - 1)
    """Seeds the weights, the order of the data, dropout and, without --split-seed, the validation part."""


@dataclass(frozen=True)
class Stopping(_Checked):
    """When to stop, score and save. Any of the first four replaces the default limits, which follow the size of the
    data and end a run once validation stops improving."""

    steps: int | None = _number(None, 1)
    """Stop after this many updates."""
    epochs: int | None = _number(None, 1)
    """Stop after this many passes over the data."""
    minutes: float | None = _number(None, 0, above=True)
    """Stop after this many minutes of training, summed over resumes. Without any limit, a run ends once validation
    stops improving, or at a step that follows the size of the data."""
    patience: int | None = _number(None, 1)
    """Stop after this many validations without a better one."""
    metric: Metric = "f1"
    """The validation score that chooses the best model. A tie goes to the lower loss. By default it follows the task
    and the data."""
    tolerance: int = _number(0, 0)
    """In the scores of events and of their edges, an onset or an offset may be so many positions off."""
    eval_every: int | None = _number(None, 1)
    """Steps between validations. By default it follows the size of the data."""
    save_every: int | None = _number(None, 1)
    """Steps between checkpoints. By default at a validation, at most every 30 seconds."""
    save_minutes: float = _number(5.0, 0, above=True)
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
    def of(cls, settings: Mapping[str, Any]) -> Self:
        """Sort flat settings into their groups, and check them."""
        groups: dict[str, dict[str, Any]] = {group: {} for group in GROUPS}
        own, plain = OwnCode.take_from(settings)
        for name, value in plain.items():
            groups[_group_of(name)][name] = value
        return cls(**{group: kind(**groups[group]) for group, kind in GROUPS.items()}, own=own)

    @property
    def split_seed(self) -> int:
        """The seed by which the validation part is held out."""
        return self.optimiser.seed if self.data.split_seed is None else self.data.split_seed

    def flat(self, *groups: str) -> dict[str, Any]:
        """The settings of the named groups, or of all."""
        items = (item for group in groups or GROUPS for item in dataclasses.asdict(getattr(self, group)).items())
        return {name: list(value) if isinstance(value, tuple) else value for name, value in items}

    def toml(self) -> str:
        """Write the settings that have values as a run's config.toml."""
        values = {name: json.dumps(value, ensure_ascii=False) for name, value in self.flat().items()}
        return "".join(f"{name} = {text}\n" for name, text in values.items() if text != "null" and name not in _LAUNCH)


GROUPS: dict[str, Any] = {spec.name: spec.type for spec in dataclasses.fields(Config) if spec.name != "own"}
_HOMES = {spec.name: group for group, kind in GROUPS.items() for spec in dataclasses.fields(kind)}


def _group_of(name: str) -> str:
    if name not in _HOMES:
        close = difflib.get_close_matches(name, _HOMES, n=1)
        advice = f"Did you mean {close[0]}?" if close else "`longrnn train --help-all` lists them."
        raise LongRNNError(f"There is no setting {quote(name)}. {advice}")
    return _HOMES[name]


def given_settings(settings: Mapping[str, Any], file: str | os.PathLike[str] | None) -> dict[str, Any]:
    """Merge the settings of a TOML file with `settings`, which override them."""
    return {**(_read_toml(Path(file)) if file is not None else {}), **settings}


def _read_toml(path: Path) -> dict[str, Any]:
    """The settings in a flat TOML file, each checked by itself so that an error can name its line."""
    try:
        text = path.read_text(encoding="utf-8-sig")
        table = tomllib.loads(text)
    except OSError as error:
        raise LongRNNError(f"{path}: {error.strerror}. Check the path given to --config.") from None
    except ValueError as error:
        raise LongRNNError(f"{path} is not valid TOML in UTF-8: {error}.") from None
    except RecursionError:
        raise LongRNNError(
            f"{path} nests lists or tables too deeply to be read. Give each setting one value or a flat list, as in "
            "layers = 2."
        ) from None
    settings: dict[str, Any] = {}
    for key, value in table.items():
        name = key.replace("-", "_")
        try:
            if isinstance(value, dict):
                raise LongRNNError(f"[{key}] is a table. Put all settings at the top level.")
            if name in settings:
                raise LongRNNError(f"{name} is set twice. Keep one.")
            GROUPS[_group_of(name)](**{name: value})
        except LongRNNError as error:
            keys = [line.split("=")[0].strip(" \t[]\"'") for line in text.split("\n")]
            line = f", line {keys.index(key) + 1}" if key in keys else ""
            raise LongRNNError(f"{path}{line}: {error}") from None
        settings[name] = value
    return settings
