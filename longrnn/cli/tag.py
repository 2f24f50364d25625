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
    stream: tyro.conf.FlagCreatePairsOff[bool] = False
    """Tag one pipe of plain text or of a table's rows while it comes, and write a line of JSON for each span as soon
    as it is final."""
    lookahead: Annotated[int | None, tyro.conf.arg(metavar="N")] = None
    """With --stream, how many later positions a model that reads both ways waits for. More make fewer errors. By
    default 128 times the model's stride."""


def main(arguments: Sequence[str]) -> None:
    """Run `longrnn tag`."""
    flags = parse(Tag, "tag", arguments)
    with showing_stages_beside(flags.out):
        flags.load().tag_files(flags.inputs, flags.out, to=flags.to, **flags.options("stream", "lookahead"))
