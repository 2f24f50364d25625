"""The page of one run: its scores, curves, mistakes, plan and settings."""

from longrnn.own_code import OWN_METRIC
from longrnn.report.chart import Chart, chart
from longrnn.report.layout import Cell, Table, render
from longrnn.report.mistakes import mistakes_in
from longrnn.report.record import RunRecord
from longrnn.report.tables import idle_scores, score_forms, summary
from longrnn.report.text import duration, setting_text
from longrnn.system.units import format_size
from longrnn.training.progress import Plan


def run_page(name: str, run: RunRecord) -> str:
    """Write the HTML of one run's report."""
    plan = run.plan
    details = run.kept.get("details", {})
    by_row = bool(plan.features and details.get("by_row"))
    shown = {key: form for key, form in score_forms(run.kept).items() if key not in idle_scores(plan)}
    scores = ((title, run.kept.get(key), spec) for key, (title, spec) in shown.items())
    settings = [(key, setting_text(value)) for key, value in plan.settings.items() if value is not None]
    return render(
        "run.html",
        name=name,
        state=_state(run),
        scores=[(title, format(value, spec)) for title, value, spec in scores if value is not None],
        charts=_curves(run, shown),
        labels=list(details.get("labels", ())),
        mistakes=mistakes_in(details, by_row=by_row) if "labels" in details else None,
        memory=_memory(plan),
        summary=summary(plan, details=True),
        settings=Table(["setting", "value"], settings),
    )


def _state(run: RunRecord) -> str:
    state = "No step is logged yet."
    if run.rows:
        state = f"{run.rows[-1]['step']:,} steps in {duration(run.rows[-1]['seconds'])}."
    if run.kept:
        scored = ", and these are its validation scores" if "loss" in run.kept else ""
        state += f" The model is from step {run.kept['step']:,}{scored}."
    return state


def _curves(run: RunRecord, shown: dict[str, tuple[str, str]]) -> list[Chart | None]:
    shares = {
        title.removesuffix(" by position"): run.curve(f"valid_{key}")
        for key, (title, spec) in shown.items()
        if spec.endswith("%")
    }
    return [
        chart("Loss", {"training": run.curve("loss"), "validation": run.curve("valid_loss")}, ".3g", log=True),
        chart("Validation", {title: points for title, points in shares.items() if points}, ".1%"),
        chart("Own metric", {"": run.curve(f"valid_{OWN_METRIC}")}, ".4g"),
        chart("Positions a second", {"": run.curve("positions_per_second")}, ",.0f"),
    ]


def _memory(plan: Plan) -> Table:
    largest = max(plan.breakdown.values())
    parts: list[list[Cell]] = [[part, format_size(size), size / largest] for part, size in plan.breakdown.items()]
    return Table(["part", "size", ""], [*parts, ["peak", format_size(plan.peak_bytes), 0.0]])
