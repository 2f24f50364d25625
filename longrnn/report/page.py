"""The page of one run: its scores, curves, mistakes, plan and settings."""

from markupsafe import Markup

from longrnn import registry
from longrnn.files.markup import templates
from longrnn.own_code import OWN_METRIC
from longrnn.report.chart import Chart, chart
from longrnn.report.plan import label_table, summary
from longrnn.report.record import RunRecord
from longrnn.report.scores import are_of_documents, baseline, document_table, formatted, label_tables, shown_scores
from longrnn.report.text import duration, setting_text
from longrnn.system.units import format_size

_MOST_LABELS = 200


def run_page(name: str, run: RunRecord) -> str:
    """Write the HTML of one run's report."""
    plan = run.plan
    details = run.kept.get("details", {})
    mistakes: dict[str, object] = {}
    if "labels" in details and are_of_documents(details):
        mistakes = {"tables": [document_table(details, _MOST_LABELS)], "baseline": baseline(details), "pictures": []}
    elif "labels" in details:
        mistakes = {
            "tables": label_tables(details, by_row=bool(plan.features and details.get("by_row")), most=_MOST_LABELS),
            "baseline": baseline(details),
            "pictures": [Markup(registry.load(wing.pictures)(details)) for wing in registry.wings() if wing.pictures],
        }
    page = templates(__package__).get_template("run.html")
    return page.render(
        name=name,
        state=_state(run),
        scores=formatted(run.kept, plan),
        charts=_curves(run),
        labels=list(details.get("labels", ())),
        most_labels=_MOST_LABELS,
        details=details,
        mistakes=mistakes,
        summary=summary(plan, details=True),
        events=label_table(plan, _MOST_LABELS),
        memory=[(part, format_size(size), size) for part, size in plan.breakdown.items()],
        settings=[(key, setting_text(value)) for key, value in plan.settings.items() if value is not None],
    )


def _state(run: RunRecord) -> str:
    state = "No step is logged yet."
    if run.rows:
        state = f"{run.rows[-1]['step']:,} steps in {duration(run.rows[-1]['seconds'])}."
    if run.kept:
        scored = ", and these are its validation scores" if "loss" in run.kept else ""
        state += f" The model is from step {run.kept['step']:,}{scored}."
    return state


def _curves(run: RunRecord) -> list[Chart | None]:
    forms = shown_scores(run.kept, run.plan).items()
    shares = {form.title: run.curve(f"valid_{name}") for name, form in forms if form.spec.endswith("%")}
    return [
        chart("Loss", {"training": run.curve("loss"), "validation": run.curve("valid_loss")}, ".3g", log=True),
        chart("Validation", shares, ".1%"),
        chart("Own metric", {"": run.curve(f"valid_{OWN_METRIC}")}, ".4g"),
        chart("Positions a second", {"": run.curve("positions_per_second")}, ",.0f"),
    ]
