"""The command `longrnn train`."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

import tyro

from longrnn.cli.flags import TrainingFlags, parse_with_settings
from longrnn.fitting import fit
from longrnn.storage.run_folder import REPORT
from longrnn.system.remote import locate


@dataclass(frozen=True, kw_only=True)
class Train(TrainingFlags):
    """Train a model on text, genomes, tables or recordings, and keep the best one. The same command again resumes the
    run."""

    out: Annotated[str, tyro.conf.arg(metavar="RUN")]
    """The folder for the model, its checkpoints and its report, or a URL such as s3://bucket/run."""


def main(arguments: Sequence[str]) -> None:
    """Run `longrnn train` with the arguments that follow its name."""
    flags, settings = parse_with_settings(Train, "train", arguments)
    _, cluster = fit(flags.inputs, flags.out, flags.valid, settings)
    if cluster.leads:
        run = locate(flags.out)
        logging.getLogger(__name__).info(f"The model is in {run / 'model'}, and its report is {run / REPORT}.")
