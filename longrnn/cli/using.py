"""What the commands that use a model have in common."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, TypeVar

import tyro

import longrnn
from longrnn.cli.flags import RunningFlags, parse
from longrnn.cli.network import import_network
from longrnn.config import Inference, Kernel, Machine, Reading
from longrnn.hardware.gpu_pool import size_pool
from longrnn.report.bar import showing_stages
from longrnn.report.kernel import note_kernel
from longrnn.settings import Values
from longrnn.system.remote import locate

T = TypeVar("T")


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

    def load(self, **inference: Any) -> "longrnn.Model":
        """Check the flags, and load the model."""
        Machine(memory=self.memory, window=getattr(self, "window", None))  # these check the flags before JAX loads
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
            **inference,
        )
        note_kernel(model.kernel)
        return model


@dataclass(frozen=True, kw_only=True)
class InputFlags(ModelFlags):
    """The flags of a command that runs a model on files."""

    inputs: Annotated[list[str], tyro.conf.Positional, tyro.conf.arg(metavar="INPUT...")]
    """Files or folders, or - for standard input."""


@dataclass(frozen=True)
class DocumentFlags(InputFlags):
    """The flags of a command that takes documents of any length."""

    window: int | None = None
    """Positions of a document on the device at once. It changes memory and time, not the result. By default it follows
    the memory."""
    sequential: tyro.conf.FlagCreatePairsOff[bool] = False
    """Run a document's windows one after another, which is exact. Otherwise they run side by side and their seams are
    repaired, which is faster and keeps probabilities within 0.0001."""


def parse_with_reading(kind: type[T], command: str, arguments: Sequence[str]) -> tuple[T, Values, Values]:
    """Give a command's own flags, and the settings that it was given for reading and for loading the model."""
    flags = parse(kind, command, arguments, {"reading": Reading, "inference": Inference})
    reading = vars(flags)["reading"]
    Reading.of(**reading)  # this checks them before JAX loads
    return flags, reading, vars(flags).get("inference", {})


def showing_stages_beside(out: str | None) -> contextlib.AbstractContextManager[None]:
    """Show a progress bar if the results go to a file. Through a pipe they may reach the terminal, and be garbled."""
    return showing_stages() if out not in (None, "-") else contextlib.nullcontext()
