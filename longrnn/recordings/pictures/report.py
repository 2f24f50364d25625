"""What the report of a recording's tagger adds: plots of its worst stretches."""

from typing import Any, NamedTuple

import numpy as np
from markupsafe import Markup

from longrnn.files import markup
from longrnn.files.parts import REST
from longrnn.recordings.pictures import plots
from longrnn.report.layout import place

_MOST_LABELS = 200


class Plot(NamedTuple):
    """A stretch of a recording, with its gold labels and the model's."""

    place: str
    traces: list[plots.Trace]
    bands: list[plots.Band]
    axis: plots.Axis


def pictures(details: dict[str, Any]) -> Markup:
    """Plot the worst stretches of a validation, if they are of numbers."""
    labels = list(details["labels"])
    if not (worst := [_plot(each, labels) for each in details["stretches"] if "traces" in each]):
        return Markup()
    heading = f"<style>{plots.STYLE}</style><h2>Worst stretches</h2>{markup.legend(labels[:_MOST_LABELS], hidden=REST)}"
    drawn = (
        place(each.place) + Markup(plots.plot(each.traces, each.bands, labels, each.axis, with_values=False))
        for each in worst
    )
    return Markup("\n").join([Markup(heading), *drawn])


def _plot(about: dict[str, Any], labels: list[str]) -> Plot:
    """Give the plot of a stretch that `WorstSignals` describes."""
    traces = [plots.Trace(name, np.array(envelope, float)) for name, envelope in about["traces"]]
    bands = [
        plots.Band(title, [plots.Block(labels.index(label), *map(int, shape)) for label, *shape in about[key]])
        for title, key in (("gold", "gold"), ("model", "predicted"))
    ]
    start = about["start"]
    return Plot(f"{about['name']}, from row {start:,}", traces, bands, plots.Axis(start, start + about["length"]))
