"""Training's progress on standard error: its plan, a row for each validation, and a bar on a terminal."""

import contextlib
import logging
import math
from collections.abc import Iterator

from rich.console import Console

from longrnn.own_code import OWN_METRIC, Row, Scores
from longrnn.report.bar import bar
from longrnn.report.notes import show_data_warnings, showing_log
from longrnn.report.tables import idle_scores, show_summary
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
    "valid_kappa": ("kappa", ".3f"),
    "valid_event_f1": ("event F1", ".2%"),
    "valid_edge_f1": ("edge F1", ".2%"),
    "valid_base_f1": ("base F1", ".2%"),
    "valid_exon_f1": ("exon F1", ".2%"),
    "valid_gene_f1": ("gene F1", ".2%"),
    "valid_perplexity": ("perplexity", ".2f"),
    "valid_exact_match": ("exact", ".2%"),
    "valid_chrf": ("chrF", ".2%"),
    "valid_rmse": ("RMSE", ".4g"),
    "valid_r2": ("R2", ".4f"),
    f"valid_{OWN_METRIC}": ("own metric", ".4g"),
    "positions_per_second": ("positions/s", ",.0f"),
}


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
        title, _ = _COLUMNS.get(f"valid_{metric}", (metric, ""))
        why = f", the best by {title} ({scores})" if scores else ""
        message = f"Finished after {printable(reason)}. Kept the model of step {kept['step']:,}{why}."
        self._console.print(message, soft_wrap=True)

    def _columns(self) -> dict[str, tuple[str, str]]:
        assert self._plan
        idle = {f"valid_{name}" for name in idle_scores(self._plan)}
        return {key: column for key, column in _COLUMNS.items() if key not in idle}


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
