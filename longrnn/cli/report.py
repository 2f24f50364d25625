from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import tyro

from longrnn.cli.flags import parse
from longrnn.report.page import write_report
from longrnn.report.text import printable


@dataclass(frozen=True)
class Report:
    """Write a run's report.html, which training also does when it ends. The run may be under way."""

    run: Annotated[Path, tyro.conf.Positional, tyro.conf.arg(metavar="RUN")]
    """The run folder."""


def main(arguments: Sequence[str]) -> None:
    print(printable(str(write_report(parse(Report, "report", arguments).run))))
