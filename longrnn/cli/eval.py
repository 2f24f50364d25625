import json
from collections.abc import Sequence
from dataclasses import dataclass

import tyro

from longrnn.cli.flags import parse
from longrnn.cli.using import ModelFlags
from longrnn.config import Overlaps
from longrnn.report.tables import show_scores
from longrnn.report.text import console


@dataclass(frozen=True)
class Eval(ModelFlags):
    """Score a model on labelled documents."""

    overlaps: Overlaps = "error"
    """Which of two overlapping spans to keep: the longest, the shortest, or the first listed."""
    json: tyro.conf.FlagCreatePairsOff[bool] = False
    """Print one JSON object."""


def main(arguments: Sequence[str]) -> None:
    flags = parse(Eval, "eval", arguments)
    scores = flags.load().evaluate(
        flags.inputs,
        format=flags.format,
        encoding=flags.encoding,
        overlaps=flags.overlaps,
        window=flags.window,
        sequential=flags.sequential,
    )
    if flags.json:
        print(json.dumps(scores))
    else:
        show_scores(console(), scores)
