"""The command `longrnn generate`."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import tyro

from longrnn.cli.flags import parse
from longrnn.cli.using import ModelFlags
from longrnn.errors import LongRNNError
from longrnn.report.text import printable


@dataclass(frozen=True)
class Generate(ModelFlags):
    """Write a language model's sample of what follows a prompt. The prompt itself is not repeated."""

    prompt: Annotated[str, tyro.conf.arg(metavar="TEXT")] = ""
    """The text to continue."""
    prompt_file: Annotated[Path | None, tyro.conf.arg(metavar="FILE")] = None
    """A file with the text to continue, of any length, or - for standard input."""
    length: int = 500
    """How many characters, bytes or words to generate."""
    temperature: float = 1.0
    """Lower is more predictable, and 0 always takes the most probable symbol."""
    seed: int = 0
    """Another seed gives another sample."""


def main(arguments: Sequence[str]) -> None:
    """Run `longrnn generate` with the arguments that follow its name."""
    flags = parse(Generate, "generate", arguments)
    on_terminal = sys.stdout.isatty()
    if flags.prompt and flags.prompt_file:
        raise LongRNNError("--prompt and --prompt-file are both given. Drop one.")
    prompt = flags.prompt_file or flags.prompt
    for piece in flags.load().iter_generate(
        prompt, length=flags.length, temperature=flags.temperature, seed=flags.seed
    ):
        shown = printable(piece) if on_terminal and piece not in "\n\t" else piece
        sys.stdout.buffer.write(shown.encode("utf-8", "backslashreplace"))
        sys.stdout.buffer.flush()
    if on_terminal:
        print()
