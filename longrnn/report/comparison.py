"""The page that compares runs: their scores, their curves in shared charts, and the settings that differ."""

from collections.abc import Iterator, Mapping, Sequence

from longrnn.files.markup import templates
from longrnn.report.chart import Chart, chart, keys_of
from longrnn.report.record import RunRecord
from longrnn.report.scores import shown_scores
from longrnn.report.text import Table, duration, setting_text
from longrnn.storage.run_file import sketch
from longrnn.wing import Metric

Runs = Mapping[str, RunRecord]

_MISSING = "\N{EN DASH}"


def comparison_page(runs: Runs, folds: Table | None = None) -> str:
    """Write the HTML that compares runs, which are given by name. Those of a cross-validation have their `folds`."""
    keys = keys_of(list(runs))
    forms = {name: form for run in runs.values() for name, form in shown_scores(run.kept, run.plan).items()}
    page = templates(__package__).get_template("comparison.html")
    return page.render(
        keys=keys,
        folds=folds,
        titles=[form.title for form in forms.values()],
        scores=[[key, *_cells(runs[key.name], forms)] for key in keys],
        validations_differ=len({_validation_of(run) for run in runs.values() if "loss" in run.kept}) > 1,
        charts=_charts(runs, forms),
        differences=list(_differences(runs)),
    )


def _validation_of(run: RunRecord) -> str:
    """Give a text that is the same for runs that validate on the same data."""
    if given := run.sources.get("validation data"):
        return sketch(given)
    settings = run.plan.settings
    seed = settings["seed"] if settings["split_seed"] is None else settings["split_seed"]
    return f"{sketch(run.sources.get('training data'))} {seed} {settings['valid_fraction']}"


def _cells(run: RunRecord, forms: Mapping[str, Metric]) -> list[str]:
    def shown(value: float | None, spec: str = ",") -> str:
        return _MISSING if value is None else format(value, spec)

    last = run.rows[-1] if run.rows else {}
    scores = (shown(run.kept.get(name), form.spec) for name, form in forms.items())
    time = duration(last["seconds"]) if last else _MISSING
    return [*scores, shown(run.kept.get("step")), shown(last.get("step")), time, shown(run.plan.parameters)]


def _charts(runs: Runs, forms: Mapping[str, Metric]) -> Iterator[Chart | None]:
    def shared(title: str, column: str, spec: str, *, log: bool = False) -> Chart | None:
        return chart(title, {name: run.curve(column) for name, run in runs.items()}, spec, log=log)

    yield shared("Training loss", "loss", ".3g", log=True)
    for name, form in forms.items():
        spec = ".1%" if form.spec.endswith("%") else ".4g"
        yield shared(f"Validation: {form.title}", f"valid_{name}", spec, log=name == "loss")
    yield shared("Learning rate", "lr", ".3g", log=True)
    yield shared("Positions a second", "positions_per_second", ",.0f")


def _differences(runs: Runs) -> Iterator[list[str]]:
    """Yield each setting that differs, with its values."""
    settings = [_settings_of(run) for run in runs.values()]
    for name in dict.fromkeys(name for each in settings for name in each):
        values = _texts([each.get(name) for each in settings])
        if len(set(values)) > 1:
            yield [name, *values]


def _texts(values: Sequence[object]) -> list[str]:
    """Write the values of one setting. Floats are rounded, unless that would hide a difference."""
    exact = [_MISSING if value is None else setting_text(value) for value in values]
    short = [f"{value:.4g}" if isinstance(value, float) else text for value, text in zip(values, exact, strict=True)]
    return short if len(set(short)) == len(set(exact)) else exact


def _settings_of(run: RunRecord) -> dict[str, object]:
    """Give a run's settings, with its device and the digests of its files."""
    files = {part: sketch(about) for part, about in run.sources.items() if about and "sha256" in about}
    return run.plan.settings | files | {"device": run.plan.device}
