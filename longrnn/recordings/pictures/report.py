"""What the report of a recording's tagger adds: plots of its worst stretches."""

import numpy as np

from longrnn.files.markup import templates
from longrnn.files.parts import REST
from longrnn.own_code import Scores
from longrnn.recordings.pictures.plots import Block, Plot, ticks, trace_of


def pictures(details: Scores) -> str:
    """Plot the worst stretches of a validation, if they are of numbers."""
    labels = list(details["labels"])
    plots = [_plot(each, labels) for each in details["stretches"] if "traces" in each]
    template = templates(__package__).get_template("report.html")
    return template.render(plots=plots, labels=labels, hidden=REST) if plots else ""


def _plot(about: Scores, labels: list[str]) -> Plot:
    """Give the plot of a stretch that `WorstSignals` describes."""
    traces = [(name, trace_of(np.array(envelope, float))) for name, envelope in about["traces"]]
    bands = {
        title: [Block(labels.index(label), *shape) for label, *shape in about[key]]
        for title, key in (("gold", "gold"), ("model", "predicted"))
    }
    start = about["start"]
    return Plot(f"{about['name']}, from row {start:,}", traces, bands, ticks(start, start + about["length"]))
