"""What the commands that use a model have in common."""

import contextlib
from dataclasses import dataclass, fields
from typing import Annotated, Any, Literal

import tyro

import longrnn
from longrnn.cli.flags import RunningFlags
from longrnn.cli.network import import_network
from longrnn.config import AnnotationKind, Format, InferenceDtype, Kernel, LabelUnit, Machine, Offsets, Reading
from longrnn.hardware.gpu_pool import size_pool
from longrnn.report.bar import showing_stages
from longrnn.report.kernel import note_kernel
from longrnn.system.remote import locate


@dataclass(frozen=True)
class ModelFlags(RunningFlags):
    """The flags that name a model and say how it is loaded."""

    model: Annotated[str, tyro.conf.Positional, tyro.conf.arg(metavar="MODEL")]
    """A run folder, or the model folder inside one. It may be a URL such as s3://bucket/run."""
    memory: str | None = None
    """The most memory to use, such as 2GiB. By default what is free."""
    kernel: Kernel = "auto"
    """The code that runs the recurrent layers. auto is the fastest that this machine has."""
    devices: int | None = None
    """How many of this machine's devices share the work. By default all."""
    network: Annotated[str | None, tyro.conf.arg(metavar="MODULE:NAME")] = None
    """Your own network, if the model was trained with one, such as nets:Net or nets.py:Net. It is imported."""
    allow_changed_network: tyro.conf.FlagCreatePairsOff[bool] = False
    """Take the weights even if your network no longer computes what it did in training."""
    genetic_code: int | None = None
    """For a gene finder: NCBI's number of the input's code, if that differs from training's."""

    def load(self) -> "longrnn.Model":
        """Check the flags, and load the model."""
        Reading(encoding=getattr(self, "encoding", None))  # these check the flags before JAX loads
        Machine(self.memory, getattr(self, "window", None))
        locate(getattr(self, "out", None) or "")
        size_pool(self.memory)
        network = import_network(self.network)
        model = longrnn.load(
            self.model,
            network=network,
            allow_changed_network=self.allow_changed_network,
            memory=self.memory,
            kernel=self.kernel,
            devices=self.devices,
            genetic_code=self.genetic_code,
            dtype=getattr(self, "dtype", "float32"),
        )
        note_kernel(model.kernel)
        return model


@dataclass(frozen=True, kw_only=True)
class InputFlags(ModelFlags):
    """The flags of a command that runs a model on files."""

    inputs: Annotated[list[str], tyro.conf.Positional, tyro.conf.arg(metavar="INPUT...")]
    """Files or folders, or - for standard input."""
    format: Format = "auto"
    """The files' format. auto goes by name and content."""
    encoding: str | None = None
    """The files' encoding, such as cp1252. By default a byte-order mark decides, and otherwise it is UTF-8."""


@dataclass(frozen=True)
class DocumentFlags(InputFlags):
    """The flags of a command that takes documents of any length."""

    label_column: str | None = None
    """The column of labels or tags, if it differs from training's."""
    token_column: str | None = None
    """Which of CoNLL columns has the words, by name or by number from 0. By default the first that is not numbers."""
    offsets: Offsets | None = None
    """What the offsets of spans count in a file. By default code points, unless the file shows otherwise."""
    document_column: str | None = None
    """A table's column that says which document a row is in, if it differs from training's."""
    time_column: str | None = None
    """A table's column of seconds or timestamps, if it differs from training's; or none."""
    labels: tuple[str, ...] | None = None
    """Labelled intervals for recordings, as files or folders: to score against, or to plot beside the result."""
    label_unit: LabelUnit | None = None
    """What the times in --labels count: rows, seconds from the start, or the clock's time of day. By default what the
    header says, or the only one that fits."""
    skip_unmatched_labels: tyro.conf.FlagCreatePairsOff[bool] = False
    """Go on if --labels names a recording that the data lacks, though it has one of nearly that name."""
    sample_rate: float | None = None
    """The rows in a second. By default what the file or its column of times says."""
    annotator: str | None = None
    """The suffix of a WFDB record's annotations, if it differs from training's."""
    annotation_kind: AnnotationKind | None = None
    """What a WFDB record's annotations are read as, if that differs from training's."""
    delimiter: str | None = None
    """The character between a table's cells, or tab or space. By default the first lines show it."""
    decimal: Literal[".", ","] | None = None
    """A table's decimal mark. By default the first number with one shows it."""
    header: bool | None = None
    """Whether a table's first row names its columns. By default it does if it has words above numbers."""
    window: int | None = None
    """Positions of a document on the device at once. It changes memory and time, not the result. By default it follows
    the memory."""
    sequential: tyro.conf.FlagCreatePairsOff[bool] = False
    """Run a document's windows one after another, which is exact. Otherwise they run side by side and their seams are
    repaired, which is faster and keeps probabilities within 0.0001."""
    dtype: InferenceDtype = "float32"
    """The precision of the recurrent layers' products. int8 is faster on a CPU, and changes a few labels."""

    def options(self, *more: str) -> dict[str, Any]:
        """Give these flags, and those named in `more`, as keywords for a method of `Model`."""
        names = {field.name for field in fields(DocumentFlags)} - {field.name for field in fields(ModelFlags)}
        return {name: getattr(self, name) for name in (*sorted(names - {"inputs", "dtype"}), *more)}


def showing_stages_beside(out: str | None) -> contextlib.AbstractContextManager[None]:
    """Show a progress bar if the results go to a file. Through a pipe they may reach the terminal, and be garbled."""
    return showing_stages() if out not in (None, "-") else contextlib.nullcontext()
