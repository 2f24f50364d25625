from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

import tyro

from longrnn import registry
from longrnn.cli.using import DocumentFlags, parse_with_reading, showing_stages_beside
from longrnn.settings import setting


@dataclass(frozen=True)
class Tag(DocumentFlags):
    """Label documents of any length, with the result of one whole pass over each."""

    out: Annotated[str | None, tyro.conf.arg(metavar="FILE")] = None
    """Where to write: a file or a URL. By default standard output."""
    to: str | None = setting(None, choices=registry.writable)
    """The output's format. By default it follows the suffix of --out, or else the input."""
    stream: tyro.conf.FlagCreatePairsOff[bool] = False
    """Tag one pipe of plain text or of a table's rows while it comes, and write a line of JSON for each span as soon
    as it is final."""
    lookahead: Annotated[int | None, tyro.conf.arg(metavar="N")] = None
    """With --stream, how many later positions a model that reads both ways waits for. More make fewer errors. By
    default 128 times the model's stride."""


def main(arguments: Sequence[str]) -> None:
    """Run `longrnn tag`."""
    flags, reading, inference = parse_with_reading(Tag, "tag", arguments)
    with showing_stages_beside(flags.out):
        flags.load(**inference).tag_files(
            flags.inputs,
            flags.out,
            to=flags.to,
            window=flags.window,
            sequential=flags.sequential,
            stream=flags.stream,
            lookahead=flags.lookahead,
            **reading,
        )
