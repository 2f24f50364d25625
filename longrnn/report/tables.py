"""The plan and the scores as tables."""

from collections.abc import Iterable
from typing import Any

from rich import box
from rich.console import Console, Group
from rich.table import Column, Table

from longrnn import registry
from longrnn.files.parts import REST
from longrnn.own_code import OWN_METRIC, Scores
from longrnn.report.kernel import fall_back_note
from longrnn.report.notes import show_data_warnings, shows_details
from longrnn.report.text import duration, printable
from longrnn.system.units import counted, format_size
from longrnn.training.progress import Plan

_COUNTS = {
    "documents": ("documents", ","),
    "positions": ("positions", ","),
    "unknown_positions": ("outside the vocabulary", ","),
}
_OTHER_SCORES = {
    "bits_per_position": ("bits a position", ".4f"),
    "perplexity": ("perplexity", ",.2f"),
    "rmse": ("RMSE", ".4g"),
    "mae": ("MAE", ".4g"),
    "r2": ("R2", ".4f"),
    OWN_METRIC: ("own metric", ".4g"),
}
"""The title and the format of each score that is no choice of `--metric`."""
LEVEL_HEADERS = ["level", "gold", "predicted", "right", "precision", "recall", "F1"]
_LENGTHS = ("shortest", "median", "95th percentile", "longest")
_PARTS = {"train": "training", "valid": "validation"}
_MOST_LABELS = 30
_MOST_FEATURES = 12


def score_forms(scores: Scores) -> dict[str, tuple[str, str]]:
    """Give the title and the format of each score. Beside errors in numbers, the loss is not in nats."""
    forms = _COUNTS | {name: (metric.title, metric.spec) for name, metric in registry.metrics().items()} | _OTHER_SCORES
    return forms | {"loss": ("loss", ".4f")} if "rmse" in scores else forms


def idle_scores(plan: Plan) -> set[str]:
    """Name the scores that would only distract, unless they choose the model. A table is judged row by row."""
    idle = {"macro_f1", "f1"} if plan.features else {"macro_f1", "position_macro_f1", "kappa"}
    for wing in registry.wings():
        if plan.settings.get("task") in wing.tasks:
            idle |= {metric.repeats for metric in wing.metrics.values() if metric.repeats}
    if not plan.settings.get("tolerance"):
        idle |= {"event_f1", "edge_f1"}
    return idle - {plan.settings["metric"]}


def show_plan(out: Console, plan: Plan) -> None:
    """Print the plan in full, for `longrnn plan`."""
    titles = "documents", "positions", "spans", *(f"length: {n}" for n in _LENGTHS)
    sizes = ([n["documents"], n["positions"], n["spans"], *n["lengths"].values()] for n in plan.data.values())
    counts = ([title, *(f"{n:,}" for n in row)] for title, *row in zip(titles, *sizes, strict=True))
    out.print(_table(["data", *(_PARTS[part] for part in plan.data)], counts))
    train = plan.data["train"]
    valid = plan.data.get("valid", {"labels": {}})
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
    if rows:
        out.print(_table(["label", "training spans", "share of positions", "validation spans"], rows + more))
    parts = [*plan.breakdown.items(), ("peak", plan.peak_bytes)]
    out.print(_table(["memory", "size"], ([name, format_size(size)] for name, size in parts)))
    show_summary(out, plan)


def show_summary(out: Console, plan: Plan) -> None:
    """Print the plan in a few lines, and then all warnings about the data."""
    for line in summary(plan, details=shows_details()):
        out.print(printable(line), soft_wrap=True)
    show_data_warnings()


def summary(plan: Plan, *, details: bool) -> list[str]:
    """Sum up the plan: a line each for the data, the model, the memory, the time and any warning.

    `details` adds the kernel and the windows.
    """
    device, _, kernel = plan.device.partition(", kernel ")
    windows = (
        f"Windows: {plan.window:,} positions in {counted(plan.lanes, 'lane')}, remat {'on' if plan.remat else 'off'}."
    )
    lines = [
        f"Data: {_sizes(plan)}.",
        plan.excerpt and f"Read as: {plan.excerpt}",
        plan.features and f"Features: {_features(plan.features)}.",
        f"Model: {_network(plan.settings)}; {plan.parameters:,} weights on {device.removesuffix(', float32')}.",
        fall_back_note(kernel) or (details and f"Kernel: {kernel}."),
        f"Memory: {_memory(plan)}.",
        plan.host_bytes and f"Host memory: about {format_size(plan.host_bytes)} beside that.",
        details and windows,
        f"Time: {_time(plan)}.",
        *(f"Warning: {warning}" for warning in plan.warnings),
    ]
    return [line for line in lines if isinstance(line, str) and line]


def _sizes(plan: Plan) -> str:
    unit = "row" if plan.features else "word" if plan.settings["unit"] == "word" else "position"
    train = plan.data["train"]
    held = f", and {counted(plan.data['valid']['positions'], unit)} for validation" if "valid" in plan.data else ""
    return f"{counted(train['positions'], unit)} in {counted(train['documents'], 'document')} for training{held}"


def _memory(plan: Plan) -> str:
    peak = format_size(plan.peak_bytes)
    limit = format_size(plan.memory_bytes)
    return f"at most {peak}, of {limit} available" if plan.fits else f"{peak} needed, with {limit} available"


def _time(plan: Plan) -> str:
    """Give the estimates, which are no bounds: a run may be slower, and may stop before its last step."""
    steps = {"a step": 1, "an epoch": plan.steps_per_epoch}
    if plan.most_steps:
        steps[f"for the limit of {counted(plan.most_steps, 'step')}"] = plan.most_steps
    *others, last = (f"{duration(count * plan.seconds_per_step)} {name}" for name, count in steps.items())
    validation = ", plus validation" if "valid" in plan.data else ""
    minutes = plan.settings["minutes"]
    limit = f". The time limit is {counted(minutes, 'minute')}" if minutes else ""
    return f"roughly {', '.join(others)} and {last}{validation}{limit}"


def _network(settings: dict[str, Any]) -> str:
    if own := settings.get("network"):
        return f"your {own}"
    shape = f"{counted(settings['layers'], 'layer')} of {settings['hidden_size']:,} {settings['cell']} units"
    directions = " in each direction" if settings["bidirectional"] else ""
    ngrams = f", {settings['ngrams']}-grams" if settings["ngrams"] > 1 else ""
    stride = f", stride {settings['stride']}" if settings.get("stride", 1) > 1 else ""
    crf = ", a CRF" if settings.get("crf") else ""
    return f"{shape}{directions}{ngrams}{stride}{crf}, dropout {settings['dropout']:g}"


def _features(names: list[str]) -> str:
    return ", ".join(names if len(names) <= _MOST_FEATURES else [*names[:_MOST_FEATURES], "..."])


def level_rows(levels: dict[str, Scores]) -> list[list[str]]:
    """Give the cells under `LEVEL_HEADERS` for a model that is scored on several levels."""
    return [
        [
            level,
            *(f"{scores[key]:,}" for key in ("gold", "predicted", "right")),
            *(f"{scores[key]:.2%}" for key in ("precision", "recall", "f1")),
        ]
        for level, scores in levels.items()
    ]


def event_table(scores: Scores) -> tuple[list[str], list[list[str]]]:
    """Give the headers and the cells that count each label's runs and, with a tolerance, score them as events."""
    keys = ("event_precision", "event_recall", "event_f1", "edge_f1") if scores["tolerance"] else ()
    labels = [(name, each) for name, each in scores["labels"].items() if name != REST]
    totals = {key: sum(each[key] for _, each in labels) for key in ("gold_spans", "predicted_spans")}
    rows = [
        [name, f"{each['gold_spans']:,}", f"{each['predicted_spans']:,}", *(f"{each[key]:.2%}" for key in keys)]
        for name, each in (*labels, ("(all)", scores | totals))
    ]
    if not keys:
        return ["runs of rows", "gold", "predicted"], rows
    return [f"events within {scores['tolerance']:,}", "gold", "predicted", "precision", "recall", "F1", "edge F1"], rows


def baseline(scores: Scores) -> str:
    """Say what accuracy the commonest answer would get."""
    label = scores["majority_label"]
    answer = "Labelling nothing" if label is None else f"Always answering {label}"
    return f"{answer} would get {scores['majority_accuracy']:.2%} of positions right."


def show_scores(out: Console, scores: Scores, *, by_row: bool) -> None:
    """Print the scores of `longrnn eval`. `by_row` leaves out exact spans, which are only runs of rows then."""

    def shares(scores: Scores, prefix: str = "") -> list[str]:
        return [f"{scores[prefix + key]:.2%}" for key in ("precision", "recall", "f1")]

    if "labels" not in scores:
        forms = score_forms(scores)
        shown = (
            [title, format(scores[key], spec)] for key, (title, spec) in forms.items() if scores.get(key) is not None
        )
        out.print(_table(["score", "value"], shown))
        return
    if scores.get("levels"):
        out.print(_table(LEVEL_HEADERS, level_rows(scores["levels"])))
    labels = scores["labels"].items()
    spans = [
        [name, f"{each['gold_spans']:,}", f"{each['predicted_spans']:,}", *shares(each)]
        for name, each in (*labels, ("(all)", scores))
    ]
    spans.append(["(macro)", *[""] * 4, f"{scores['macro_f1']:.2%}"])
    if not by_row:
        out.print(_table(["exact spans", "gold", "predicted", "precision", "recall", "F1"], spans))
    positions = [[name, f"{each['positions']:,}", *shares(each, "position_")] for name, each in labels]
    positions.append(["(macro)", *[""] * 3, f"{scores['position_macro_f1']:.2%}"])
    out.print(_table(["by position", "gold", "precision", "recall", "F1"], positions))
    if scores.get("tolerance") or (by_row and "tolerance" in scores):
        out.print(_table(*event_table(scores)))
    kappa = f" Kappa {scores['kappa']:.3f}." if by_row else ""
    out.print(
        f"Accuracy {scores['accuracy']:.2%} by position.{kappa} {printable(baseline(scores))}\n"
        f"Loss {scores['loss']:.4f} nats a position, over {counted(scores['positions'], 'position')} in "
        f"{counted(scores['documents'], 'document')}.",
        soft_wrap=True,
    )


def _table(headers: list[str], rows: Iterable[list[str]]) -> Group:
    """Make a table with a blank line below. If it is too wide, the names fold and the numbers stay whole."""
    columns = (
        Column(headers[0], overflow="fold"),
        *(Column(name, justify="right", no_wrap=True) for name in headers[1:]),
    )
    table = Table(*columns, box=box.SIMPLE_HEAD, padding=(0, 0, 0, 1), pad_edge=False, show_edge=False)
    for row in rows:
        table.add_row(*map(printable, row))
    return Group(table, "")
