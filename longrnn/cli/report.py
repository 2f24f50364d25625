from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

import tyro

from longrnn.cli.flags import parse
from longrnn.report.page import report_on
from longrnn.report.text import printable


@dataclass(frozen=True)
class Report:
    """Write a run's report.html, which training also does when it ends. The run may be under way."""

    run: Annotated[str, tyro.conf.Positional, tyro.conf.arg(metavar="RUN")]
    """The run folder, or its URL."""


def main(arguments: Sequence[str]) -> None:
    print(printable(report_on(parse(Report, "report", arguments).run)))
