"""`longrnn report`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

import tyro

from longrnn.cli.flags import parse
from longrnn.report.text import printable
from longrnn.report.writing import report_on


@dataclass(frozen=True)
class Report:
    """Write a run's report.html, as training does when it ends, or compare several runs. They may be under way."""

    runs: Annotated[list[str], tyro.conf.Positional, tyro.conf.arg(metavar="RUN...")]
    """Run folders, or their URLs."""
    out: Annotated[str | None, tyro.conf.arg(metavar="FILE.html")] = None
    """The page, at a path or a URL. By default report.html in the run folder or, for several, comparison.html here."""


def main(arguments: Sequence[str]) -> None:
    """Write the page, and print where it is."""
    flags = parse(Report, "report", arguments)
    print(printable(report_on(flags.runs, flags.out)))
