"""The page of one run: its scores, curves, mistakes, plan and settings."""

from collections.abc import Iterable
from typing import Any

from longrnn.formats.genome import drawing
from longrnn.formats.markup import escape, legend, opening
from longrnn.formats.recording import plots
from longrnn.formats.recording.intervals import REST
from longrnn.own_code import OWN_METRIC
from longrnn.report import genes, recordings
from longrnn.report.chart import chart
from longrnn.report.layout import STYLE, table
from longrnn.report.record import RunRecord
from longrnn.report.tables import idle_scores, score_forms, summary
from longrnn.report.text import duration
from longrnn.system.units import format_size

_MOST_LABELS = 200
_MOST_CONFUSIONS = 10
_STYLE = """
.stretch { overflow-x: auto; margin: 12px 0 }
.stretch th { font-size: 12px; font-weight: normal; color: #5d6878; text-align: left; padding-right: 8px }
.stretch caption { font-size: 12px; color: #5d6878; text-align: left; white-space: nowrap }
.stretch td { font: 14px ui-monospace, monospace; padding: 0; white-space: pre; min-width: 1.15ch; text-align: center }
.stretch td[colspan] { font-size: 11px; height: 16px; max-width: 0; overflow: hidden; box-shadow: inset -1px -1px #fff }
.place { font-size: 12px; color: #5d6878; margin-top: 14px }
.stretch .wrong { background: #fde0dd; color: #b3261e; font-weight: bold }
"""
_VISIBLE = str.maketrans(
    "\n\r\t", "\N{DOWNWARDS ARROW WITH CORNER LEFTWARDS}\N{SYMBOL FOR CARRIAGE RETURN}\N{RIGHTWARDS ARROW}"
)


def run_page(name: str, run: RunRecord) -> str:
    """Write the HTML of one run's report."""
    plan = run.plan
    details = run.kept.get("details", {})
    labels = list(details.get("labels", ()))
    shown = {key: form for key, form in score_forms(run.kept).items() if key not in idle_scores(plan)}
    scores = ((title, run.kept.get(key), spec) for key, (title, spec) in shown.items())
    tiles = "".join(f"<div>{title}<b>{value:{spec}}</b></div>" for title, value, spec in scores if value is not None)
    memory = [(part, format_size(size), size / max(plan.breakdown.values())) for part, size in plan.breakdown.items()]
    style = STYLE + _STYLE + drawing.STYLE * bool(details.get("loci")) + plots.STYLE * bool(plan.features)
    parts = [
        opening(f"{name}: longrnn", labels, style),
        f'<h1>{escape(name)}</h1><p class="note">{_state(run)}</p><div class="tiles">{tiles}</div>',
        f'<div class="row">{_curves(run, shown)}</div>',
        _mistakes(details, labels, by_row=bool(plan.features and details.get("by_row"))) if "labels" in details else "",
        f"<h2>Memory plan</h2>{table(['part', 'size', ''], [*memory, ('peak', format_size(plan.peak_bytes), 0.0)])}",
        f'<p class="note">{"<br>".join(map(escape, summary(plan)))}</p><details><summary>Settings</summary>',
        table(["setting", "value"], ((key, str(value)) for key, value in plan.settings.items() if value is not None)),
        "</details></html>\n",
    ]
    return "\n".join(parts)


def _state(run: RunRecord) -> str:
    state = "No step is logged yet."
    if run.rows:
        state = f"{run.rows[-1]['step']:,} steps in {duration(run.rows[-1]['seconds'])}."
    if run.kept:
        scored = ", and these are its validation scores" if "loss" in run.kept else ""
        state += f" The model is from step {run.kept['step']:,}{scored}."
    return state


def _curves(run: RunRecord, shown: dict[str, tuple[str, str]]) -> str:
    shares = {
        title.removesuffix(" by position"): run.curve(f"valid_{key}")
        for key, (title, spec) in shown.items()
        if spec.endswith("%")
    }
    return (
        chart("Loss", {"training": run.curve("loss"), "validation": run.curve("valid_loss")}, ".3g", log=True)
        + chart("Validation", {title: points for title, points in shares.items() if points}, ".1%")
        + chart("Own metric", {"": run.curve(f"valid_{OWN_METRIC}")}, ".4g")
        + chart("Positions a second", {"": run.curve("positions_per_second")}, ",.0f")
    )


def _mistakes(details: dict[str, Any], labels: list[str], *, by_row: bool) -> str:
    """A gene finder may list no confusions, and yet have some."""
    confusions = _confusions(details) if details["confusions"] or "levels" not in details else ""
    by_label = recordings.by_position(details, _MOST_LABELS) if by_row else _labels(details)
    events = recordings.events(details, _MOST_LABELS) if by_row or details.get("tolerance") else ""
    tables = genes.levels(details) + by_label + events + confusions
    return f'<div class="row">{tables}</div>{genes.loci(details)}{_stretches(details, labels)}'


def _labels(details: dict[str, Any]) -> str:
    labels = sorted(details["labels"].items(), key=lambda item: -item[1]["gold_spans"])
    rows = (
        [
            name,
            f"{each['gold_spans']:,}",
            f"{each['predicted_spans']:,}",
            *(f"{each[key]:.1%}" for key in ("precision", "recall", "f1", "position_f1")),
        ]
        for name, each in labels[:_MOST_LABELS]
    )
    majority = details["majority_label"] or "no label"
    note = f"Saying {escape(majority)} everywhere would get {details['majority_accuracy']:.1%} of positions right."
    if len(labels) > _MOST_LABELS:
        note += f" The {len(labels) - _MOST_LABELS:,} rarest labels are not shown."
    scores = table(["label", "gold", "predicted", "precision", "recall", "F1", "F1 by position"], rows)
    return f'<div><h2>Exact spans by label</h2>{scores}<p class="note">{note}</p></div>'


def _confusions(details: dict[str, Any]) -> str:
    found = details["confusions"][:_MOST_CONFUSIONS]
    rows = (
        [
            each["gold"] or "(none)",
            each["predicted"] or "(none)",
            f"{each['positions']:,}",
            each["positions"] / found[0]["positions"],
        ]
        for each in found
    )
    counts = table(["gold", "predicted", "positions", ""], rows) if found else "<p>No position has a wrong label.</p>"
    return f"<div><h2>Commonest confusions</h2>{counts}</div>"


def _stretches(details: dict[str, Any], labels: list[str]) -> str:
    def bars(title: str, levels: list[Any]) -> Iterable[str]:
        for runs in levels:
            cells = (
                f'<td colspan="{length}" class="l-{labels.index(label)}" title="{escape(label)}">{escape(label)}</td>'
                if label is not None
                else f'<td colspan="{length}"></td>'
                for length, label in runs
            )
            yield f"<tr><th>{title}</th>{''.join(cells)}</tr>"

    tables = []
    for each in details["stretches"]:
        if "traces" in each:
            tables.append(recordings.stretch(each, labels))
            continue
        text = enumerate(symbol.translate(_VISIBLE) for symbol in each["text"])
        cells = "".join(("<td class=wrong>" if at in each["wrong"] else "<td>") + escape(symbol) for at, symbol in text)
        rows = [*bars("gold", each["gold"][::-1]), f"<tr><th></th>{cells}</tr>", *bars("model", each["predicted"])]
        place = f"Validation document {each['document']:,}, from position {each['start']:,}"
        tables.append(f'<div class="stretch"><table><caption>{place}</caption>{"".join(rows)}</table></div>')
    key = legend(labels[:_MOST_LABELS], hidden=REST if any("traces" in each for each in details["stretches"]) else None)
    return f"<h2>Worst stretches</h2>{key}{''.join(tables)}" if tables else ""
