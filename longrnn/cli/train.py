"""The command `longrnn train`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

import tyro

from longrnn.cli.flags import TrainingFlags, parse_with_settings
from longrnn.fitting import fit


@dataclass(frozen=True, kw_only=True)
class Train(TrainingFlags):
    """Train a tagger, a language model or a translator. The same command again resumes the run."""

    out: Annotated[str, tyro.conf.arg(metavar="RUN")]
    """The run folder, or a URL such as s3://bucket/run."""


def main(arguments: Sequence[str]) -> None:
    """Run `longrnn train` with the arguments that follow its name."""
    flags, settings = parse_with_settings(Train, "train", arguments)
    fit(flags.inputs, flags.out, flags.valid, settings)
