"""What the commands that use a model have in common."""

import contextlib
import logging
from dataclasses import dataclass
from typing import Annotated, Any

import tyro

import longrnn
from longrnn.config import Format, Kernel, Machine, Reading
from longrnn.hardware.gpu_pool import size_pool
from longrnn.report.bar import showing_stages
from longrnn.system.remote import locate


@dataclass(frozen=True)
class ModelFlags:
    model: Annotated[str, tyro.conf.Positional, tyro.conf.arg(metavar="MODEL")]
    """A run folder, or the model folder inside one. It may be a URL such as s3://bucket/run."""
    memory: str | None = None
    """The most memory to use, such as 2GiB. By default what is free."""
    kernel: Kernel = "auto"
    """The LSTM's back end."""
    devices: int | None = None
    """How many of this machine's devices share the lanes. By default all."""

    def load(self) -> "longrnn.Model":
        Reading(encoding=getattr(self, "encoding", None))  # these check the flags before JAX loads
        Machine(self.memory, getattr(self, "window", None))
        locate(getattr(self, "out", None) or "")
        size_pool(self.memory)
        model = longrnn.load(self.model, memory=self.memory, kernel=self.kernel, devices=self.devices)
        logging.getLogger(__name__).info(f"Kernel: {model.kernel}.")
        return model


@dataclass(frozen=True, kw_only=True)
class InputFlags(ModelFlags):
    inputs: Annotated[list[str], tyro.conf.Positional, tyro.conf.arg(metavar="INPUT...")]
    """Files or folders. - is standard input."""
    format: Format = "auto"
    """The files' format. auto goes by name and content."""
    encoding: str | None = None
    """The files' encoding. By default a byte-order mark decides, and otherwise it is UTF-8."""


@dataclass(frozen=True)
class DocumentFlags(InputFlags):
    label_column: str | None = None
    """A table's column of labels, if it differs from training's."""
    document_column: str | None = None
    """A table's column that says which document a row is in, if it differs from training's."""
    window: int | None = None
    """Positions of a lane on the device at once. It changes memory and time, not the result."""
    sequential: tyro.conf.FlagCreatePairsOff[bool] = False
    """Take plain sweeps, which are exact, instead of running windows side by side and repairing their seams."""

    def options(self, *more: str) -> dict[str, Any]:
        names = ("format", "encoding", "label_column", "document_column", "window", "sequential", *more)
        return {name: getattr(self, name) for name in names}


def showing_stages_beside(out: str | None) -> contextlib.AbstractContextManager[None]:
    """Only if the results go to a file. From a pipe, they too may reach the terminal, and a bar would garble them."""
    return showing_stages() if out not in (None, "-") else contextlib.nullcontext()
