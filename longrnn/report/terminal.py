"""Training's progress on standard error: its plan, a row for each validation, and a bar on a terminal."""

import contextlib
import logging
import math
from collections.abc import Iterator

from rich.console import Console

from longrnn.own_code import OWN_METRIC, Row, Scores
from longrnn.report.bar import bar
from longrnn.report.notes import show_data_warnings, showing_log
from longrnn.report.tables import idle_scores, score_forms, show_summary
from longrnn.report.text import console, duration, printable
from longrnn.system.stages import Watcher, watching
from longrnn.training.progress import Listener, Plan

_NARROWEST_COLUMN = 7
_COLUMNS = {
    "step": ("step", ","),
    "epoch": ("epoch", ","),
    "loss": ("train loss", ".4f"),
    "valid_loss": ("val loss", ".4f"),
    "valid_accuracy": ("accuracy", ".2%"),
    "valid_f1": ("span F1", ".2%"),
    "valid_macro_f1": ("macro F1", ".2%"),
    "valid_position_macro_f1": ("row macro F1", ".2%"),
}
"""The first columns, and those whose titles are shorter than in a report."""
_LEFT_OUT = ("documents", "positions", "unknown_positions", "bits_per_position", "mae")


class _Terminal(Listener):
    """Shows the plan, a table of validations and a progress bar."""

    def __init__(self, out: Console, show: Watcher) -> None:
        self._console = out
        self._show = show
        self._headed = False
        self._plan: Plan | None = None

    def stage(self, name: str, share_done: float | None) -> None:
        """Show a stage of reading or compiling."""
        if not self._plan:  # from then on the bar is the whole run's, and not a validation's
            self._show(name, share_done)

    def planned(self, plan: Plan, compile_seconds: float) -> None:
        self._plan = plan
        show_summary(self._console, plan)
        self._console.print(f"Compiled in {duration(compile_seconds)}.")
        self._show("starting", None)

    def advanced(self, step: int, share_done: float | None) -> None:
        self._show(f"step {step:,}", share_done)

    def evaluated(self, row: Row, is_best: bool) -> None:
        columns = {key: column for key, column in self._columns().items() if key in row}
        titles = [title.rjust(_NARROWEST_COLUMN) for title, _ in columns.values()]
        if not self._headed:
            self._console.print("  ".join(titles), style="bold", soft_wrap=True)
            self._headed = True
        values = (format(math.nan if row[key] is None else row[key], spec) for key, (_, spec) in columns.items())
        cells = "  ".join(value.rjust(len(title)) for value, title in zip(values, titles, strict=True))
        self._console.print(cells + ("  best" if is_best else ""), soft_wrap=True)

    def finished(self, reason: str, kept: Scores) -> None:
        assert self._plan
        columns = ((key.removeprefix("valid_"), *column) for key, column in self._columns().items() if "valid_" in key)
        scores = ", ".join(f"{title} {kept[key]:{spec}}" for key, title, spec in columns if kept.get(key) is not None)
        metric = OWN_METRIC if OWN_METRIC in kept else self._plan.settings["metric"]
        title, _ = _all_columns().get(f"valid_{metric}", (metric, ""))
        why = f", the best by {title} ({scores})" if scores else ""
        message = f"Finished after {printable(reason)}. Kept the model of step {kept['step']:,}{why}."
        self._console.print(message, soft_wrap=True)

    def _columns(self) -> dict[str, tuple[str, str]]:
        assert self._plan
        idle = {f"valid_{name}" for name in idle_scores(self._plan)}
        return {key: column for key, column in _all_columns().items() if key not in idle}


def _all_columns() -> dict[str, tuple[str, str]]:
    scores = {f"valid_{name}": form for name, form in score_forms({}).items() if name not in _LEFT_OUT}
    return _COLUMNS | scores | _COLUMNS | {"positions_per_second": ("positions/s", ",.0f")}


class _Quiet(Listener):
    """Shows nothing, and logs the plan's warnings."""

    def planned(self, plan: Plan, compile_seconds: float) -> None:
        show_data_warnings()
        for warning in plan.warnings:
            logging.getLogger(__name__).warning(warning)


@contextlib.contextmanager
def showing_progress(*, quiet: bool) -> Iterator[Listener]:
    """Give the listener that shows a run's progress on standard error, or a quiet one."""
    if quiet:
        yield _Quiet()
        return
    out = console(stderr=True)
    with showing_log(), bar(out) as show:
        terminal = _Terminal(out, show)
        with watching(terminal.stage):
            yield terminal
