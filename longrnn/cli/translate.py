"""The command `longrnn translate`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

import tyro

from longrnn.cli.using import InputFlags, parse_with_reading, showing_stages_beside


@dataclass(frozen=True)
class Translate(InputFlags):
    """Translate each line of the input, keeping their order and number."""

    out: Annotated[str | None, tyro.conf.arg(metavar="FILE")] = None
    """Where to write: a file or a URL. By default standard output."""
    beam: int = 4
    """Hypotheses kept for each line. 1 is a greedy search."""


def main(arguments: Sequence[str]) -> None:
    """Run `longrnn translate` with the arguments that follow its name."""
    flags, reading, _ = parse_with_reading(Translate, "translate", arguments)
    with showing_stages_beside(flags.out):
        flags.load().translate_files(flags.inputs, flags.out, beam=flags.beam, **reading)
