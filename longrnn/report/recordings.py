"""What the report of a recording's tagger has in place of exact spans: scores by row and by event, and plots."""

from typing import Any

import numpy as np

from longrnn.formats.markup import escape
from longrnn.formats.recording import plots
from longrnn.report.layout import table
from longrnn.report.tables import event_table


def by_position(details: dict[str, Any], most: int) -> str:
    """Write the table of the `most` commonest labels' scores by row."""
    labels = sorted(details["labels"].items(), key=lambda item: -item[1]["positions"])
    rows = (
        [name, f"{each['positions']:,}", *(f"{each[f'position_{key}']:.1%}" for key in ("precision", "recall", "f1"))]
        for name, each in labels[:most]
    )
    scores = table(["label", "rows", "precision", "recall", "F1"], rows)
    note = f"Saying {escape(details['majority_label'])} everywhere would get {details['majority_accuracy']:.1%} right."
    return f'<div><h2>Rows by label</h2>{scores}<p class="note">{note}</p></div>'


def events(details: dict[str, Any], most: int) -> str:
    """Write the table of runs, which has their scores as events if there is a tolerance."""
    headers, (*rows, total) = event_table(details)
    return f"<div><h2>Events</h2>{table(headers, [*rows[:most], total])}</div>"


def stretch(about: dict[str, Any], labels: list[str]) -> str:
    """Plot a stretch that `WorstSignals` describes."""
    traces = [plots.Trace(name, np.array(envelope, float)) for name, envelope in about["traces"]]
    bands = [
        plots.Band(title, [plots.Block(labels.index(label), *shape) for label, *shape in about[key]])
        for title, key in (("gold", "gold"), ("model", "predicted"))
    ]
    start = about["start"]
    drawn = plots.plot(traces, bands, labels, plots.Axis(start, start + about["length"]), with_values=False)
    return f'<div class="place">{escape(about["name"])}, from row {start:,}</div>{drawn}'
