"""The command `longrnn export`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

import tyro

from longrnn.cli.flags import parse
from longrnn.export import write_onnx


@dataclass(frozen=True)
class Export:
    """Write a tagger as an ONNX graph, from one document's code points or rows to its probabilities and classes."""

    model: Annotated[str, tyro.conf.Positional, tyro.conf.arg(metavar="MODEL")]
    """A run folder, or the model folder inside one. It may be a URL such as s3://bucket/run."""
    out: Annotated[str, tyro.conf.arg(metavar="FILE.onnx")]
    """Where to write: a file or a URL."""


def main(arguments: Sequence[str]) -> None:
    """Run `longrnn export` with the arguments that follow its name."""
    flags = parse(Export, "export", arguments)
    write_onnx(flags.model, flags.out)
