"""Training's progress on standard error: its plan, a row for each validation, and a bar on a terminal."""

import contextlib
import logging
import math
from collections.abc import Iterator
from typing import Any

from rich.console import Console

from longrnn.report.bar import bar
from longrnn.report.notes import showing_log
from longrnn.report.tables import idle_scores, show_summary
from longrnn.report.text import console, duration
from longrnn.system.stages import Watcher, watching
from longrnn.training.progress import Listener, Plan

_COLUMNS = {
    "step": ("step", ","),
    "epoch": ("epoch", ","),
    "loss": ("loss", ".4f"),
    "valid_loss": ("val loss", ".4f"),
    "valid_accuracy": ("accuracy", ".2%"),
    "valid_f1": ("span F1", ".2%"),
    "valid_macro_f1": ("macro F1", ".2%"),
    "valid_perplexity": ("perplexity", ".2f"),
    "valid_exact_match": ("exact", ".2%"),
    "valid_chrf": ("chrF", ".2%"),
    "positions_per_second": ("pos/s", ",.0f"),
}


class _Terminal(Listener):
    def __init__(self, out: Console, show: Watcher) -> None:
        self._console = out
        self._show = show
        self._headed = False
        self._plan: Plan | None = None

    def stage(self, name: str, share_done: float | None) -> None:
        if not self._plan:  # from then on the bar is the whole run's, and not a validation's
            self._show(name, share_done)

    def planned(self, plan: Plan, compile_seconds: float) -> None:
        self._plan = plan
        show_summary(self._console, plan)
        self._console.print(f"Compiled in {duration(compile_seconds)}.")
        self._show("starting", None)

    def advanced(self, step: int, share_done: float | None) -> None:
        self._show(f"step {step:,}", share_done)

    def evaluated(self, row: dict[str, Any], is_best: bool) -> None:
        columns = {key: column for key, column in self._columns().items() if key in row}
        if not self._headed:
            self._console.print(" ".join(f"{title:>10}" for title, _ in columns.values()), style="bold", soft_wrap=True)
            self._headed = True
        cells = " ".join(
            f"{math.nan if row[key] is None else row[key]:>10{spec}}" for key, (_, spec) in columns.items()
        )
        self._console.print(cells + ("  best" if is_best else ""), soft_wrap=True)

    def finished(self, reason: str, kept: dict[str, Any]) -> None:
        assert self._plan
        columns = ((key.removeprefix("valid_"), *column) for key, column in self._columns().items() if "valid_" in key)
        scores = ", ".join(f"{title} {kept[key]:{spec}}" for key, title, spec in columns if key in kept)
        why = scores and f", the best by {_COLUMNS['valid_' + self._plan.settings['metric']][0]} ({scores})"
        self._console.print(f"Finished after {reason}. Kept the model of step {kept['step']:,}{why}.", soft_wrap=True)

    def _columns(self) -> dict[str, tuple[str, str]]:
        assert self._plan
        idle = {f"valid_{name}" for name in idle_scores(self._plan)}
        return {key: column for key, column in _COLUMNS.items() if key not in idle}


class _Quiet(Listener):
    def planned(self, plan: Plan, compile_seconds: float) -> None:
        for warning in plan.warnings:
            logging.getLogger(__name__).warning(warning)


@contextlib.contextmanager
def showing_progress(*, quiet: bool) -> Iterator[Listener]:
    if quiet:
        yield _Quiet()
        return
    with showing_log(), bar(out := console(stderr=True)) as show, watching((terminal := _Terminal(out, show)).stage):
        yield terminal
