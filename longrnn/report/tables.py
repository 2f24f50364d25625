"""The plan and the scores as tables."""

from collections.abc import Iterable
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Column, Table

from longrnn.formats.recording.intervals import REST
from longrnn.own_code import OWN_METRIC, Scores
from longrnn.report.text import duration, printable
from longrnn.system.units import counted, format_size
from longrnn.training.progress import Plan

SCORES = {
    "documents": ("documents", ","),
    "positions": ("positions", ","),
    "unknown_positions": ("outside the vocabulary", ","),
    "loss": ("loss, nats a position", ".4f"),
    "bits_per_position": ("bits a position", ".4f"),
    "perplexity": ("perplexity", ",.2f"),
    "accuracy": ("accuracy by position", ".2%"),
    "f1": ("span F1", ".2%"),
    "macro_f1": ("macro F1", ".2%"),
    "position_macro_f1": ("macro F1 by position", ".2%"),
    "kappa": ("kappa", ".3f"),
    "event_f1": ("event F1", ".2%"),
    "edge_f1": ("edge F1", ".2%"),
    "base_f1": ("base F1", ".2%"),
    "exon_f1": ("exon F1", ".2%"),
    "gene_f1": ("gene F1", ".2%"),
    "exact_match": ("exact match", ".2%"),
    "chrf": ("chrF", ".2%"),
    "rmse": ("RMSE", ".4g"),
    "mae": ("MAE", ".4g"),
    "r2": ("R2", ".4f"),
    OWN_METRIC: ("own metric", ".4g"),
}
"""The title and the format of each score."""
LEVEL_HEADERS = ["level", "gold", "predicted", "right", "precision", "recall", "F1"]
_MOST_LABELS = 30
_MOST_FEATURES = 12


def score_forms(scores: Scores) -> dict[str, tuple[str, str]]:
    """Give the title and the format of each score. Beside errors in numbers, the loss is not in nats."""
    return SCORES | {"loss": ("loss", ".4f")} if "rmse" in scores else SCORES


def idle_scores(plan: Plan) -> set[str]:
    """Name the scores that would only distract, unless they choose the model. A table is judged row by row."""
    idle = {"macro_f1", "f1"} if plan.features else {"macro_f1", "position_macro_f1", "kappa"}
    if not plan.settings.get("tolerance"):
        idle |= {"event_f1", "edge_f1"}
    return idle - {plan.settings["metric"]}


def show_plan(out: Console, plan: Plan) -> None:
    """Print the plan in full, for `longrnn plan`."""
    titles = "documents", "positions", "spans", "shortest", "median", "95%", "longest"
    sizes = ([n["documents"], n["positions"], n["spans"], *n["lengths"].values()] for n in plan.data.values())
    counts = ([title, *(f"{n:,}" for n in row)] for title, *row in zip(titles, *sizes, strict=True))
    out.print(_table(["data", *plan.data], counts))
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
        out.print(_table(["label", "spans", "of positions", "validation spans"], rows + more))
    parts = [*plan.breakdown.items(), ("peak", plan.peak_bytes)]
    out.print(_table(["memory", ""], ([name, format_size(size)] for name, size in parts)))
    show_summary(out, plan)


def show_summary(out: Console, plan: Plan) -> None:
    """Print the plan in a few lines."""
    for line in summary(plan):
        out.print(printable(line), soft_wrap=True)


def summary(plan: Plan) -> list[str]:
    """Sum up the plan: a line each for the data, the model, the memory, the time and any warning."""
    held = f", and {plan.data['valid']['positions']:,} for validation" if "valid" in plan.data else ""
    train = plan.data["train"]
    unit = "words" if plan.settings["unit"] == "word" else "positions"
    step = plan.seconds_per_step
    end = (
        f", and at most {duration(step * plan.most_steps)} for {counted(plan.most_steps, 'step')}"
        if plan.most_steps
        else ""
    )
    return [
        f"Data: {train['positions']:,} {unit} in {counted(train['documents'], 'document')}{held}.",
        *([f"Read as: {plan.excerpt}"] if plan.excerpt else []),
        *([f"Features: {_features(plan.features)}."] if plan.features else []),
        f"Model: {_network(plan.settings)}; {plan.parameters:,} weights on {plan.device}.",
        f"Memory: at most {format_size(plan.peak_bytes)} of {format_size(plan.memory_bytes)}, "
        f"with {counted(plan.lanes, 'lane')}, window {plan.window:,} and remat {'on' if plan.remat else 'off'}.",
        *([f"Host memory: about {format_size(plan.host_bytes)} beside that."] if plan.host_bytes else []),
        f"Time: roughly {duration(step)} a step, {duration(step * plan.steps_per_epoch)} an epoch{end}.",
        *(f"Warning: {warning}" for warning in plan.warnings),
    ]


def _network(settings: dict[str, Any]) -> str:
    if own := settings.get("network"):
        return f"your {own}"
    shape = "{layers} x {hidden_size} {cell}".format(**settings)
    directions = " both ways" if settings["bidirectional"] else ""
    ngrams = f", {settings['ngrams']}-grams" if settings["ngrams"] > 1 else ""
    stride = f", stride {settings['stride']}" if settings.get("stride", 1) > 1 else ""
    crf = ", a CRF" if settings.get("crf") else ""
    return f"{shape}{directions}{ngrams}{stride}{crf}, dropout {settings['dropout']:g}"


def _features(names: list[str]) -> str:
    return ", ".join(names if len(names) <= _MOST_FEATURES else [*names[:_MOST_FEATURES], "..."])


def level_rows(levels: dict[str, Scores]) -> list[list[str]]:
    """Give the cells under `LEVEL_HEADERS` for a gene finder's bases, exons and genes."""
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
        return ["runs", "gold", "predicted"], rows
    return [f"events within {scores['tolerance']:,}", "gold", "predicted", "precision", "recall", "F1", "edge F1"], rows


def show_scores(out: Console, scores: Scores, *, by_row: bool) -> None:
    """Print the scores of `longrnn eval`. `by_row` leaves out exact spans, which are only runs of rows then."""

    def shares(scores: Scores, prefix: str = "") -> list[str]:
        return [f"{scores[prefix + key]:.2%}" for key in ("precision", "recall", "f1")]

    if "labels" not in scores:
        forms = score_forms(scores)
        shown = (
            [title, format(scores[key], spec)] for key, (title, spec) in forms.items() if scores.get(key) is not None
        )
        out.print(_table(["", "value"], shown))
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
    out.print(_table(["positions", "gold", "precision", "recall", "F1"], positions))
    if scores.get("tolerance") or (by_row and "tolerance" in scores):
        out.print(_table(*event_table(scores)))
    kappa = f" Kappa {scores['kappa']:.3f}." if by_row else ""
    majority = "no label" if scores["majority_label"] is None else printable(scores["majority_label"])
    out.print(
        f"Accuracy {scores['accuracy']:.2%}, where {majority} everywhere would get {scores['majority_accuracy']:.2%}."
        f"{kappa}\n"
        f"Loss {scores['loss']:.4f} nats a position, over {counted(scores['positions'], 'position')} in "
        f"{counted(scores['documents'], 'document')}.",
        soft_wrap=True,
    )


def _table(headers: list[str], rows: Iterable[list[str]]) -> Table:
    """Make a table. If it is too wide, the names fold and the numbers stay whole."""
    columns = (
        Column(headers[0], overflow="fold"),
        *(Column(name, justify="right", no_wrap=True) for name in headers[1:]),
    )
    table = Table(*columns, box=box.SIMPLE_HEAD, padding=(0, 0, 0, 1))
    for row in rows:
        table.add_row(*map(printable, row))
    return table
