"""`report.html`, from the files of a run folder alone. It needs no JAX, and the run may be under way."""

import os
from collections.abc import Iterable, Sequence
from typing import Any

from longrnn.errors import LongRNNError
from longrnn.formats.markup import escape, legend, opening
from longrnn.report.chart import chart
from longrnn.report.tables import SCORES, idle_scores, summary
from longrnn.report.text import duration
from longrnn.storage.remote_run import open_run
from longrnn.storage.run_folder import REPORT, RunFolder
from longrnn.system.files import RUN_FILE, replacing
from longrnn.system.remote import locate
from longrnn.system.units import format_size
from longrnn.training.progress import Plan

_MOST_LABELS = 200
_MOST_CONFUSIONS = 10
_STYLE = """
.tiles, .row { display: flex; flex-wrap: wrap; gap: 0 32px; align-items: start }
.tiles b { display: block; font-size: 24px }
figure { margin: 20px 0 0; flex: 1 1 300px; max-width: 460px } figcaption span { margin-left: 8px; font-size: 13px }
svg text { font-size: 11px; fill: #5d6878 } table { border-collapse: collapse; font-variant-numeric: tabular-nums }
.figures th, .figures td { padding: 2px 10px 2px 0; text-align: right; font-size: 14px;
  border-bottom: 1px solid #e3e7ed }
.figures :first-child, .figures td:has(.bar) { text-align: left; max-width: 22em; overflow-wrap: anywhere }
.bar { height: 10px; background: #8fb3ec } .stretch { overflow-x: auto; margin: 12px 0 }
.stretch th { font-size: 12px; font-weight: normal; color: #5d6878; text-align: left; padding-right: 8px }
.stretch caption { font-size: 12px; color: #5d6878; text-align: left; white-space: nowrap }
.stretch td { font: 14px ui-monospace, monospace; padding: 0; white-space: pre; min-width: 1.15ch; text-align: center }
.stretch td[colspan] { font-size: 11px; height: 16px; max-width: 0; overflow: hidden; box-shadow: inset -1px -1px #fff }
.stretch .wrong { background: #fde0dd; color: #b3261e; font-weight: bold }
"""
_VISIBLE = str.maketrans(
    "\n\r\t", "\N{DOWNWARDS ARROW WITH CORNER LEFTWARDS}\N{SYMBOL FOR CARRIAGE RETURN}\N{RIGHTWARDS ARROW}"
)


def report_on(run: str | os.PathLike[str]) -> str:
    """Write the report of a run folder or of its model folder, at a path or a URL, and say where it is."""
    place = locate(run)
    if place.name == "model" and (place.parent / RUN_FILE).is_file():
        place = place.parent
    with open_run(place) as folder:
        folder.fetch_notes()
        write_report(folder)
    return str(place / REPORT)


def write_report(folder: RunFolder) -> None:
    run = folder.path
    if not folder.exists():
        raise LongRNNError(f"{run} is not a run folder. Give the folder that was --out in training.")
    try:
        page = _page(run.resolve().name, Plan(**folder.noted("plan")), folder.rows(), folder.noted("validation"))
    except (KeyError, TypeError, ValueError):
        raise LongRNNError(f"{run} has no whole plan.json and validation.json. Train it a step further.") from None
    with replacing(run / REPORT) as file:
        file.write(page.encode("utf-8", "backslashreplace"))
    folder.publish_report()


def _page(name: str, plan: Plan, rows: list[dict[str, Any]], kept: dict[str, Any]) -> str:
    details = kept.get("details", {})
    labels = list(details.get("labels", ()))
    shown = {key: form for key, form in SCORES.items() if key not in idle_scores(plan)}
    tiles = (f"<div>{title}<b>{kept[key]:{spec}}</b></div>" for key, (title, spec) in shown.items() if key in kept)
    state = f"{rows[-1]['step']:,} steps in {duration(rows[-1]['seconds'])}." if rows else "No step is logged yet."
    if kept:
        state += (
            f" The model is from step {kept['step']:,}"
            + ", and these are its validation scores" * ("loss" in kept)
            + "."
        )
    memory = [(part, format_size(size), size / max(plan.breakdown.values())) for part, size in plan.breakdown.items()]
    parts = [
        opening(f"{name}: longrnn", labels, _STYLE),
        f'<h1>{escape(name)}</h1><p class="note">{state}</p><div class="tiles">{"".join(tiles)}</div>',
        f'<div class="row">{_curves(rows, shown)}</div>',
        f'<div class="row">{_labels(details)}{_confusions(details)}</div>{_stretches(details, labels)}'
        if "labels" in details
        else "",
        f"<h2>Memory plan</h2>{_table(['part', 'size', ''], [*memory, ('peak', format_size(plan.peak_bytes), 0.0)])}",
        f'<p class="note">{"<br>".join(map(escape, summary(plan)))}</p><details><summary>Settings</summary>',
        _table(["setting", "value"], ((key, str(value)) for key, value in plan.settings.items() if value is not None)),
        "</details></html>\n",
    ]
    return "\n".join(parts)


def _curves(rows: list[dict[str, Any]], shown: dict[str, tuple[str, str]]) -> str:
    def series(key: str) -> list[tuple[int, float]]:
        return [(row["step"], row[key]) for row in rows if row.get(key) is not None]

    shares = {
        title.split(" by ")[0]: series(f"valid_{key}") for key, (title, spec) in shown.items() if spec.endswith("%")
    }
    return (
        chart("Loss", {"training": series("loss"), "validation": series("valid_loss")}, ".3g", log=True)
        + chart("Validation", shares, ".1%")
        + chart("Positions a second", {"": series("positions_per_second")}, ",.0f")
    )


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
    note += f" The {len(labels) - _MOST_LABELS:,} rarest labels are not shown." * (len(labels) > _MOST_LABELS)
    table = _table(["label", "gold", "predicted", "precision", "recall", "F1", "F1 by position"], rows)
    return f'<div><h2>Exact spans by label</h2>{table}<p class="note">{note}</p></div>'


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
    table = _table(["gold", "predicted", "positions", ""], rows) if found else "<p>No position has a wrong label.</p>"
    return f"<div><h2>Commonest confusions</h2>{table}</div>"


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
        text = enumerate(each["text"].translate(_VISIBLE))
        cells = "".join(("<td class=wrong>" if at in each["wrong"] else "<td>") + escape(symbol) for at, symbol in text)
        rows = [*bars("gold", each["gold"][::-1]), f"<tr><th></th>{cells}</tr>", *bars("model", each["predicted"])]
        place = f"Validation document {each['document']:,}, from position {each['start']:,}"
        tables.append(f'<div class="stretch"><table><caption>{place}</caption>{"".join(rows)}</table></div>')
    return f"<h2>Worst stretches</h2>{legend(labels[:_MOST_LABELS])}{''.join(tables)}" if tables else ""


def _table(headers: Sequence[str], rows: Iterable[Sequence[str | float]]) -> str:
    """A number is drawn as a bar."""

    def cell(value: str | float) -> str:
        return escape(value) if isinstance(value, str) else f'<div class="bar" style="width:{120 * value:.0f}px"></div>'

    body = "".join(f"<tr>{''.join(f'<td>{cell(value)}</td>' for value in row)}</tr>" for row in rows)
    return f'<table class="figures"><tr>{"".join(f"<th>{header}</th>" for header in headers)}</tr>{body}</table>'
