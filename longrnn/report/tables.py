"""The plan and the scores as tables."""

from collections.abc import Iterable
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Column, Table

from longrnn.report.text import duration, printable
from longrnn.sizes import format_size
from longrnn.training.events import Plan

_MOST_LABELS = 30


def show_plan(out: Console, plan: Plan) -> None:
    """In full, for `longrnn plan`."""
    sizes = (
        [
            part,
            *(
                f"{n:,}"
                for n in (counts["documents"], counts["positions"], counts["spans"], *counts["lengths"].values())
            ),
        ]
        for part, counts in plan.data.items()
    )
    out.print(_table(["data", "documents", "positions", "spans", "shortest", "median", "95%", "longest"], sizes))
    train, valid = plan.data["train"], plan.data.get("valid", {"labels": {}})
    labels = sorted(train["labels"].items(), key=lambda item: -item[1]["spans"])
    rows = [
        [
            label,
            f"{n['spans']:,}",
            f"{n['positions'] / train['positions']:.2%}",
            f"{valid['labels'].get(label, {}).get('spans', 0):,}",
        ]
        for label, n in labels[:_MOST_LABELS]
    ]
    more = [[f"and {len(labels) - _MOST_LABELS:,} rarer"]] if len(labels) > _MOST_LABELS else []
    out.print(_table(["label", "spans", "of positions", "validation spans"], rows + more))
    parts = [*plan.breakdown.items(), ("peak", plan.peak_bytes)]
    out.print(_table(["memory", ""], ([name, format_size(size)] for name, size in parts)))
    show_summary(out, plan)


def show_summary(out: Console, plan: Plan) -> None:
    """In a few lines, before training."""
    held = f", and {plan.data['valid']['positions']:,} for validation" if "valid" in plan.data else ""
    train, step = plan.data["train"], plan.seconds_per_step
    end = f", and at most {duration(step * plan.most_steps)} for {plan.most_steps:,} steps" if plan.most_steps else ""
    lines = [
        f"Data: {train['positions']:,} positions in {train['documents']:,} documents{held}.",
        f"Model: {plan.parameters:,} weights on {plan.device}.",
        f"Memory: at most {format_size(plan.peak_bytes)} of {format_size(plan.memory_bytes)}, "
        f"with {plan.lanes} lanes, window {plan.window:,} and remat {'on' if plan.remat else 'off'}.",
        f"Time: roughly {duration(step)} a step, {duration(step * plan.steps_per_epoch)} an epoch{end}.",
        *(f"Warning: {warning}" for warning in plan.warnings),
    ]
    for line in lines:
        out.print(printable(line), soft_wrap=True)


def show_scores(out: Console, scores: dict[str, Any]) -> None:
    def row(name: str, scores: dict[str, Any]) -> list[str]:
        shares = (f"{scores[key]:.2%}" for key in ("precision", "recall", "f1", "accuracy"))
        return [name, f"{scores['gold_spans']:,}", f"{scores['predicted_spans']:,}", *shares]

    rows = [*(row(*item) for item in scores["labels"].items()), row("(all)", scores)]
    out.print(_table(["label", "gold", "predicted", "precision", "recall", "F1", "accuracy"], rows))
    out.print(
        f"{scores['positions']:,} positions in {scores['documents']:,} documents; loss {scores['loss']:.4f} nats a "
        "position. Precision, recall and F1 count exact spans; accuracy counts positions."
    )


def _table(headers: list[str], rows: Iterable[list[str]]) -> Table:
    columns = [
        Column(name, justify="right" if index else "left", overflow="fold") for index, name in enumerate(headers)
    ]
    table = Table(*columns, box=box.SIMPLE_HEAD, padding=(0, 0, 0, 1))
    for row in rows:
        table.add_row(*map(printable, row))
    return table
