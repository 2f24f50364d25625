"""The page that compares runs: their scores, their curves in shared charts, and the settings that differ."""

from collections.abc import Mapping, Sequence
from typing import Any

from longrnn.report.chart import Chart, chart, colour_of
from longrnn.report.layout import Cell, Key, Table, render
from longrnn.report.record import RunRecord
from longrnn.report.tables import idle_scores, score_forms
from longrnn.report.text import duration, setting_text
from longrnn.storage.run_file import sketch

Runs = Mapping[str, RunRecord]

_NOT_COMPARED = ("step", "run_ended_at", "precision", "recall")
_MISSING = "\N{EN DASH}"


def comparison_page(runs: Runs) -> str:
    """Write the HTML that compares runs, which are given by name."""
    names = [Key(name, colour_of(index)) for index, name in enumerate(runs)]
    scores = _scores_in(runs)
    return render(
        "comparison.html",
        count=len(runs),
        scores=_score_table(runs, names, scores),
        validations_differ=len({_validation_of(run) for run in runs.values() if "loss" in run.kept}) > 1,
        charts=_charts(runs, scores),
        differences=_differences(runs, names),
    )


def _scores_in(runs: Runs) -> dict[str, tuple[str, str]]:
    """Give the title and the format of each score that is worth showing for any of the runs."""
    return {
        name: score_forms(run.kept).get(name, (name, ".4g"))
        for run in runs.values()
        for name, value in run.kept.items()
        if isinstance(value, int | float) and name not in (*_NOT_COMPARED, *idle_scores(run.plan))
    }


def _validation_of(run: RunRecord) -> str:
    """Give a text that is the same for runs that validate on the same data."""
    if given := run.sources.get("validation data"):
        return sketch(given)
    settings = run.plan.settings
    seed = settings["seed"] if settings.get("split_seed") is None else settings["split_seed"]
    return f"{sketch(run.sources.get('training data'))} {seed} {settings['valid_fraction']}"


def _score_table(runs: Runs, names: Sequence[Key], scores: dict[str, tuple[str, str]]) -> Table:
    def shown(value: float | None, spec: str) -> str:
        return _MISSING if value is None else format(value, spec)

    def cells(run: RunRecord) -> list[Cell]:
        last = run.rows[-1] if run.rows else {}
        return [
            *(shown(run.kept.get(name), spec) for name, (_, spec) in scores.items()),
            shown(run.kept.get("step"), ","),
            shown(last.get("step"), ","),
            duration(last["seconds"]) if last else _MISSING,
            shown(run.plan.parameters, ","),
        ]

    headers = ["run", *(title for title, _ in scores.values()), "kept step", "steps", "time", "weights"]
    return Table(headers, [[name, *cells(run)] for name, run in zip(names, runs.values(), strict=True)])


def _charts(runs: Runs, scores: dict[str, tuple[str, str]]) -> list[Chart | None]:
    def shared(title: str, column: str, spec: str, *, log: bool = False) -> Chart | None:
        return chart(title, {name: run.curve(column) for name, run in runs.items()}, spec, log=log)

    charts = [
        shared("Training loss", "loss", ".3g", log=True),
        shared("Validation loss", "valid_loss", ".3g", log=True),
    ]
    for name, (title, spec) in scores.items():
        if name != "loss":
            charts.append(shared(f"Validation: {title}", f"valid_{name}", ".1%" if spec.endswith("%") else ".4g"))
    charts.append(shared("Learning rate", "lr", ".3g", log=True))
    charts.append(shared("Positions a second", "positions_per_second", ",.0f"))
    return charts


def _differences(runs: Runs, names: Sequence[Key]) -> Table:
    settings = [_settings_of(run) for run in runs.values()]
    rows = []
    for name in dict.fromkeys(name for each in settings for name in each):
        values = _texts([each.get(name) for each in settings])
        if len(set(values)) > 1:
            rows.append([name, *values])
    return Table(["setting", *names], rows)


def _texts(values: Sequence[object]) -> list[str]:
    """Write the values of one setting. Floats are rounded, unless that would hide a difference."""
    exact = [_MISSING if value is None else setting_text(value) for value in values]
    short = [f"{value:.4g}" if isinstance(value, float) else text for value, text in zip(values, exact, strict=True)]
    return short if len(set(short)) == len(set(exact)) else exact


def _settings_of(run: RunRecord) -> dict[str, Any]:
    """Give a run's settings, with its device and the digests of its files."""
    files = {part: sketch(about) for part, about in run.sources.items() if about and "sha256" in about}
    return run.plan.settings | files | {"device": run.plan.device}
