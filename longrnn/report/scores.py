"""Scores as tables, which `longrnn eval` and a run's page share."""

import heapq
from collections.abc import Iterator, Sequence

import numpy as np
from rich.console import Console

from longrnn import registry
from longrnn.errors import quote
from longrnn.files.parts import REST
from longrnn.own_code import OWN_METRIC, Scores
from longrnn.report.text import Table, printable, show_table
from longrnn.system.units import counted
from longrnn.training.progress import Plan
from longrnn.wing import Metric

_COUNTS = {
    "documents": Metric("documents", ","),
    "positions": Metric("positions", ","),
    "unknown_positions": Metric("outside the vocabulary", ","),
}
_OTHER_SCORES = {
    "bits_per_position": Metric("bits a position", ".4f"),
    "perplexity": Metric("perplexity", ",.2f"),
    "micro_f1": Metric("micro F1"),
    "rmse": Metric("RMSE", ".4g"),
    "mae": Metric("MAE", ".4g"),
    "r2": Metric("R2", ".4f"),
    OWN_METRIC: Metric("own metric", ".4g"),
}
"""The scores that are no choice of `--metric`."""
_SHARES = ("precision", "recall", "f1")
_SPANS = ("gold_spans", "predicted_spans")


def shown_scores(scores: Scores, plan: Plan | None = None) -> dict[str, Metric]:
    """Give the title and the format of each of the `scores` that is worth showing, for a run with that plan."""
    forms = _COUNTS | registry.metrics() | _OTHER_SCORES
    if "rmse" in scores:  # the loss is then not in nats
        forms["loss"] = Metric("loss", ".4f")
    elif plan.settings["pooling"] if plan else "labels" in scores and are_of_documents(scores):
        forms |= {"loss": Metric("loss", ".4f"), "accuracy": Metric("accuracy")}
    forms |= {name: Metric(printable(name), ".4g") for name in plan.settings.get("metrics", ())} if plan else {}
    idle = _idle_scores(plan) if plan and not plan.settings["pooling"] else ()
    return {name: form for name, form in forms.items() if name in scores and name not in idle}


def formatted(scores: Scores, plan: Plan | None = None) -> list[tuple[str, str]]:
    """Give the title and the value of each score that is worth showing."""
    forms = shown_scores(scores, plan).items()
    return [(form.title, format(scores[name], form.spec)) for name, form in forms if scores[name] is not None]


def _idle_scores(plan: Plan) -> set[str]:
    """Name the scores that would only distract, unless they choose the model. A table is judged row by row."""
    idle = {"macro_f1", "f1"} if plan.features else {"macro_f1", "position_macro_f1", "kappa"}
    for wing in registry.wings():
        if plan.settings.get("task") in wing.tasks:
            idle |= {metric.repeats for metric in wing.metrics.values() if metric.repeats}
    if not plan.settings["tolerance"]:
        idle |= {"event_f1", "edge_f1"}
    return idle - {plan.settings["metric"]}


def label_tables(scores: Scores, *, by_row: bool, most: int) -> Iterator[Table]:
    """Yield a tagger's scores of its `most` commonest labels. `by_row` leaves out exact spans, as only runs of rows."""
    commonest = set(heapq.nlargest(most, scores["labels"], lambda name: scores["labels"][name]["positions"]))
    labels = [(name, each) for name, each in scores["labels"].items() if name in commonest]
    shares = ["precision", "recall", "F1"]
    yield from _tables_of_wholes(scores)
    if not by_row:
        rows = _rows([*labels, ("(all)", scores), ("(macro)", {"f1": scores["macro_f1"]})], _SPANS, _SHARES)
        yield Table(["exact spans", "gold", "predicted", *shares], rows)
    macro = ("(macro)", {"position_f1": scores["position_macro_f1"]})
    rows = _rows([*labels, macro], ["positions"], [f"position_{key}" for key in _SHARES])
    yield Table(["by position", "gold", *shares], rows)
    totals = {key: sum(each[key] for name, each in scores["labels"].items() if name != REST) for key in _SPANS}
    events = [*(pair for pair in labels if pair[0] != REST), ("(all)", scores | totals)]
    if scores.get("tolerance"):
        rows = _rows(events, _SPANS, [*(f"event_{key}" for key in _SHARES), "edge_f1"])
        yield Table([f"events within {scores['tolerance']:,}", "gold", "predicted", *shares, "edge F1"], rows)
    elif by_row:
        yield Table(["runs of rows", "gold", "predicted"], _rows(events, _SPANS, ()))


def _tables_of_wholes(scores: Scores) -> Iterator[Table]:
    """Yield what a model whose spans make up larger wholes has beside a tagger's scores."""
    for key, title in (("levels", "level"), ("parts", "part")):
        if scores.get(key):
            rows = _rows(list(scores[key].items()), ("gold", "predicted", "right"), _SHARES)
            yield Table([title, "gold", "predicted", "right", "precision", "recall", "F1"], rows)
    if scores.get("mistake_kinds"):
        yield Table(["mistake", "count"], [[kind, f"{count:,}"] for kind, count in scores["mistake_kinds"].items()])
    if scores.get("by_score"):
        rows = _rows(list(scores["by_score"].items()), ("predicted", "right"), ("precision", "mean_score"))
        yield Table(["score", "predicted", "right", "precision", "mean score"], rows)


def are_of_documents(scores: Scores) -> bool:
    """Say whether scores with labels are a classifier's, and not a tagger's."""
    return "positions" not in scores


def document_table(scores: Scores, most: int) -> Table:
    """Give a classifier's scores of its `most` commonest labels."""
    commonest = set(heapq.nlargest(most, scores["labels"], lambda name: scores["labels"][name]["documents"]))
    named = [(name, each) for name, each in scores["labels"].items() if name in commonest]
    named += [(f"({kind})", {"f1": scores[f"{kind}_f1"]}) for kind in ("macro", "micro") if f"{kind}_f1" in scores]
    return Table(
        ["documents", "gold", "predicted", "precision", "recall", "F1"],
        _rows(named, ("documents", "predicted"), _SHARES),
    )


def _rows(named: Sequence[tuple[str, Scores]], counts: Sequence[str], shares: Sequence[str]) -> list[list[str]]:
    """Give a row of counts and shares for each name. What its scores lack stays empty."""
    specs = dict.fromkeys(counts, ",") | dict.fromkeys(shares, ".2%")
    return [
        [name, *(format(scores[key], spec) if key in scores else "" for key, spec in specs.items())]
        for name, scores in named
    ]


def folds_table(scores: list[Scores], groups: list[list[str]], plan: Plan | None = None) -> Table:
    """Give the scores of each fold, with their mean and deviation, and the first few of its `groups`."""
    shown = shown_scores(scores[0], plan).items()
    forms = {name: form for name, form in shown if all(each.get(name) is not None for each in scores)}
    values = np.array([[each[name] for name in forms] for each in scores], float)
    specs = [",.0f" if form.spec == "," else form.spec for form in forms.values()]
    names = [f"{number} ({quote(own)[1:-1]})" if own else str(number) for number, own in enumerate(groups, 1)]
    rows = zip([*names, "mean", "deviation"], [*values, values.mean(0), values.std(0)], strict=True)
    cells = [[name, *map(format, row, specs)] for name, row in rows]
    return Table(["fold", *(form.title for form in forms.values())], cells)


def baseline(scores: Scores) -> str:
    """Say what accuracy the commonest answer would get."""
    if "majority_label" not in scores:
        return "A document is right if all its labels are."
    label = scores["majority_label"]
    unit = "documents" if are_of_documents(scores) else "positions"
    answer = "Labelling nothing" if label is None else f"Always answering {label}"
    return f"{answer} would get {scores['majority_accuracy']:.2%} of {unit} right."


def show_scores(out: Console, scores: Scores, *, by_row: bool) -> None:
    """Print the scores of `longrnn eval`."""
    if "labels" not in scores:
        show_table(out, Table(["score", "value"], formatted(scores)))
        return
    if are_of_documents(scores):
        show_table(out, document_table(scores, len(scores["labels"])))
        summary = f"Accuracy {scores['accuracy']:.2%}. {printable(baseline(scores))}"
        out.print(
            f"{summary}\nLoss {scores['loss']:.4f}, over {counted(scores['documents'], 'document')}.", soft_wrap=True
        )
        return
    for table in label_tables(scores, by_row=by_row, most=len(scores["labels"])):
        show_table(out, table)
    kappa = f" Kappa {scores['kappa']:.3f}." if by_row else ""
    out.print(
        f"Accuracy {scores['accuracy']:.2%} by position.{kappa} {printable(baseline(scores))}\n"
        f"Loss {scores['loss']:.4f} nats a position, over {counted(scores['positions'], 'position')} in "
        f"{counted(scores['documents'], 'document')}.",
        soft_wrap=True,
    )
