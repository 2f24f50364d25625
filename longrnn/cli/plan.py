"""The command `longrnn plan`."""

import dataclasses
import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

import tyro

import longrnn
from longrnn.cli.flags import TrainingFlags, parse_with_settings
from longrnn.errors import DoesNotFitError
from longrnn.report.bar import showing_stages
from longrnn.report.tables import show_plan
from longrnn.report.text import console


@dataclass(frozen=True)
class PlanFlags(TrainingFlags):
    """Check the data, and show the memory and time that `longrnn train` would take with the same flags."""

    out: Annotated[str | None, tyro.conf.arg(metavar="RUN")] = None
    """The folder or the URL of a run that would be resumed. It is only read."""
    json: tyro.conf.FlagCreatePairsOff[bool] = False
    """Print the plan as one JSON object, with every setting."""


def main(arguments: Sequence[str]) -> None:
    """Run `longrnn plan` with the arguments that follow its name."""
    flags, settings = parse_with_settings(PlanFlags, "plan", arguments)
    with showing_stages():
        plan = longrnn.plan(flags.inputs, flags.out, valid=flags.valid, **settings)
    if flags.json:
        print(json.dumps(dataclasses.asdict(plan)))
    else:
        show_plan(console(), plan)
    if not plan.fits:
        raise DoesNotFitError(plan.advice)
