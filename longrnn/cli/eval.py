import json
from collections.abc import Sequence
from dataclasses import dataclass

import tyro

from longrnn.cli.using import DocumentFlags, parse_with_reading
from longrnn.report.bar import showing_stages
from longrnn.report.tables import show_scores
from longrnn.report.text import console


@dataclass(frozen=True)
class Eval(DocumentFlags):
    """Score a model on data of the kind that it was trained on, with labels if it is a tagger."""

    beam: int | None = None
    """For seq2seq, the hypotheses kept for each source. By default 4."""
    tolerance: int | None = None
    """Also score spans as events, whose starts and ends may be this many positions off."""
    json: tyro.conf.FlagCreatePairsOff[bool] = False
    """Print the scores as one JSON object."""


def main(arguments: Sequence[str]) -> None:
    """Run `longrnn eval`."""
    flags, reading, inference = parse_with_reading(Eval, "eval", arguments)
    with showing_stages():
        model = flags.load(**inference)
        scores = model.evaluate(
            flags.inputs,
            window=flags.window,
            sequential=flags.sequential,
            beam=flags.beam,
            tolerance=flags.tolerance,
            **reading,
        )
    if flags.json:
        print(json.dumps(scores))
    else:
        show_scores(console(), scores, by_row=bool(model.features and scores.get("by_row")))
