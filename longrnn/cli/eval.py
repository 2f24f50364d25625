import json
from collections.abc import Sequence
from dataclasses import dataclass

import tyro

from longrnn.cli.flags import parse
from longrnn.cli.using import DocumentFlags
from longrnn.config import FarTargets, Overlaps
from longrnn.report.bar import showing_stages
from longrnn.report.tables import show_scores
from longrnn.report.text import console


@dataclass(frozen=True)
class Eval(DocumentFlags):
    """Score a model on data of the kind that it was trained on, with labels if it is a tagger."""

    overlaps: Overlaps | None = None
    """What becomes of labelled spans that overlap: keep scores them all. longest, shortest and first keep only that
    one, and trim cuts the shorter. By default as in training."""
    unannotated_as_negative: tyro.conf.FlagCreatePairsOff[bool] = False
    """Take it that a text, a sequence or a recording holds nothing if its annotations are empty or do not mention it.
    By default it is unlabelled, and left out."""
    far_targets: FarTargets = "error"
    """For regress, what becomes of targets that lie far from all the others, such as a code of -9999: skip leaves them
    out, and keep takes them as they are."""
    gff_type: tuple[str, ...] | None = None
    """The types of GFF3 feature to score. By default the model's."""
    bed_names: tyro.conf.FlagCreatePairsOff[bool] = False
    """Take the names of BED's features as their types, even those that the model lacks."""
    beam: int | None = None
    """For seq2seq, the hypotheses kept for each source. By default 4."""
    tolerance: int | None = None
    """Also score spans as events, whose starts and ends may be this many positions off."""
    json: tyro.conf.FlagCreatePairsOff[bool] = False
    """Print the scores as one JSON object."""


def main(arguments: Sequence[str]) -> None:
    """Run `longrnn eval`."""
    flags = parse(Eval, "eval", arguments)
    with showing_stages():
        model = flags.load()
        of_labels = ("overlaps", "unannotated_as_negative", "gff_type", "bed_names")
        scores = model.evaluate(flags.inputs, **flags.options(*of_labels, "far_targets", "beam", "tolerance"))
    if flags.json:
        print(json.dumps(scores))
    else:
        show_scores(console(), scores, by_row=bool(model.features and scores.get("by_row")))
