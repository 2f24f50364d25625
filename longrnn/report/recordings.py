"""What the report of a recording's tagger has in place of exact spans: scores by row and by event, and plots."""

from typing import Any, NamedTuple

import numpy as np

from longrnn.formats.recording import plots
from longrnn.report.layout import Section, Table
from longrnn.report.tables import baseline, event_table


class Plot(NamedTuple):
    """A stretch of a recording, with its gold labels and the model's."""

    place: str
    traces: list[plots.Trace]
    bands: list[plots.Band]
    axis: plots.Axis


def by_position(details: dict[str, Any], most: int) -> Section:
    """Give the `most` commonest labels' scores by row."""
    labels = sorted(details["labels"].items(), key=lambda item: -item[1]["positions"])
    rows = [
        [name, f"{each['positions']:,}", *(f"{each[f'position_{key}']:.1%}" for key in ("precision", "recall", "f1"))]
        for name, each in labels[:most]
    ]
    return Section("Rows by label", Table(["label", "rows", "precision", "recall", "F1"], rows), baseline(details))


def events(details: dict[str, Any], most: int) -> Section:
    """Count the runs of each label, and give their scores as events if there is a tolerance."""
    headers, (*rows, total) = event_table(details)
    return Section("Events", Table(headers, [*rows[:most], total]))


def plot(about: dict[str, Any], labels: list[str]) -> Plot:
    """Give the plot of a stretch that `WorstSignals` describes."""
    traces = [plots.Trace(name, np.array(envelope, float)) for name, envelope in about["traces"]]
    bands = [
        plots.Band(title, [plots.Block(labels.index(label), *map(int, shape)) for label, *shape in about[key]])
        for title, key in (("gold", "gold"), ("model", "predicted"))
    ]
    start = about["start"]
    return Plot(f"{about['name']}, from row {start:,}", traces, bands, plots.Axis(start, start + about["length"]))
