from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Literal

import tyro

from longrnn.cli.flags import parse
from longrnn.cli.using import DocumentFlags, showing_stages_beside
from longrnn.format_table import WRITABLE

if TYPE_CHECKING:
    OutputFormat = str
else:
    OutputFormat = Literal[*WRITABLE]


@dataclass(frozen=True)
class Tag(DocumentFlags):
    """Label documents of any length, with the result of one whole pass over each."""

    out: Annotated[str | None, tyro.conf.arg(metavar="FILE")] = None
    """Where to write: a file or a URL. By default standard output."""
    to: OutputFormat | None = None
    """The output's format. By default it follows the suffix of --out, or else the input."""


def main(arguments: Sequence[str]) -> None:
    """Run `longrnn tag`."""
    flags = parse(Tag, "tag", arguments)
    with showing_stages_beside(flags.out):
        flags.load().tag_files(flags.inputs, flags.out, to=flags.to, **flags.options())
