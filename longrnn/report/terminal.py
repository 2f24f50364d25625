"""Training's progress on standard error: its plan, a row for each validation, and a bar on a terminal."""

import contextlib
import logging
import math
from collections.abc import Iterator

from rich.console import Console

from longrnn.own_code import OWN_METRIC, Row, Scores
from longrnn.report.bar import bar
from longrnn.report.notes import showing_log
from longrnn.report.plan import show_summary
from longrnn.report.scores import shown_scores
from longrnn.report.text import console, duration, printable
from longrnn.system.stages import Watcher, watching
from longrnn.training.progress import Listener, Plan
from longrnn.wing import Metric

_NARROWEST_COLUMN = 7
_SHORT_TITLES = {"loss": "val loss", "accuracy": "accuracy", "position_macro_f1": "row macro F1"}
_LEFT_OUT = ("documents", "positions", "unknown_positions", "bits_per_position", "mae")


class _Terminal(Listener):
    """Shows the plan, a table of validations and a progress bar."""

    def __init__(self, out: Console, show: Watcher) -> None:
        self._console = out
        self._show = show
        self._headed = False
        self._stages: set[str] = set()
        self._plan: Plan | None = None

    def stage(self, name: str, share_done: float | None) -> None:
        """Show a stage of reading or compiling."""
        if not self._plan:  # from then on the bar is the whole run's, and not a validation's
            self._show(name, share_done)
            if not self._console.is_terminal and name not in self._stages:  # which has no bar
                self._stages.add(name)
                self._console.print(f"{name[0].upper()}{name[1:]}...")

    def planned(self, plan: Plan, compile_seconds: float) -> None:
        self._plan = plan
        show_summary(self._console, plan)
        self._console.print(f"Compiled in {duration(compile_seconds)}.")
        self._show("starting", None)

    def advanced(self, step: int, share_done: float | None) -> None:
        self._show(f"step {step:,}", share_done)

    def evaluated(self, row: Row, is_best: bool) -> None:
        scores = {key.removeprefix("valid_"): value for key, value in row.items() if key.startswith("valid_")}
        columns = {"step": Metric("step", ","), "epoch": Metric("epoch", ","), "loss": Metric("train loss", ".4f")}
        columns |= {f"valid_{name}": form for name, form in self._forms(scores).items()}
        columns["positions_per_second"] = Metric("positions/s", ",.0f")
        cells = {
            form.title.rjust(_NARROWEST_COLUMN): format(math.nan if row[key] is None else row[key], form.spec)
            for key, form in columns.items()
            if key in row
        }
        if not self._headed:
            self._console.print("  ".join(cells), style="bold", soft_wrap=True)
            self._headed = True
        line = "  ".join(value.rjust(len(title)) for title, value in cells.items())
        self._console.print(line + ("  best" if is_best else ""), soft_wrap=True)

    def finished(self, reason: str, kept: Scores) -> None:
        assert self._plan
        forms = {name: form for name, form in self._forms(kept).items() if kept[name] is not None}
        scores = ", ".join(f"{form.title} {kept[name]:{form.spec}}" for name, form in forms.items())
        metric = OWN_METRIC if OWN_METRIC in kept else self._plan.settings["metric"]
        why = f", the best by {forms.get(metric, Metric(metric)).title} ({scores})" if scores else ""
        message = f"Finished after {printable(reason)}. Kept the model of step {kept['step']:,}{why}."
        self._console.print(message, soft_wrap=True)

    def _forms(self, scores: Scores) -> dict[str, Metric]:
        """Choose the validation scores that get a column."""
        forms = ((name, form) for name, form in shown_scores(scores, self._plan).items() if name not in _LEFT_OUT)
        return {name: form._replace(title=_SHORT_TITLES.get(name, form.title)) for name, form in forms}


class _Quiet(Listener):
    """Shows nothing, and logs the plan's warnings."""

    def planned(self, plan: Plan, compile_seconds: float) -> None:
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
            terminal.stage("reading the data", None)
            yield terminal
