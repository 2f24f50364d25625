"""Training's progress and the package's log on standard error: a row per validation, and a bar on a terminal."""

import contextlib
import logging
import math
import sys
from collections.abc import Iterator
from typing import Any

from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from longrnn.report.tables import show_summary
from longrnn.report.text import console, duration, printable
from longrnn.training.events import Listener, Plan

_COLUMNS = {
    "step": ("step", ","),
    "epoch": ("epoch", ","),
    "loss": ("loss", ".4f"),
    "valid_loss": ("val loss", ".4f"),
    "valid_accuracy": ("accuracy", ".2%"),
    "valid_f1": ("span F1", ".2%"),
    "valid_perplexity": ("perplexity", ".2f"),
    "valid_exact_match": ("exact", ".2%"),
    "valid_chrf": ("chrF", ".2%"),
    "positions_per_second": ("pos/s", ",.0f"),
}


class _Terminal(Listener):
    def __init__(self) -> None:
        self._console, self._headed = console(stderr=True), False
        columns = TextColumn("{task.description}"), BarColumn(), TaskProgressColumn(), TimeRemainingColumn()
        self.bar = Progress(
            *columns, console=self._console, transient=True, refresh_per_second=2, redirect_stdout=False
        )
        self._task = self.bar.add_task("step 0", total=None)

    def planned(self, plan: Plan, compile_seconds: float) -> None:
        show_summary(self._console, plan)
        self._console.print(f"Compiled in {duration(compile_seconds)}.")
        if self._console.is_terminal:
            self.bar.start()

    def advanced(self, step: int, share_done: float | None) -> None:
        total = None if share_done is None else 1
        self.bar.update(self._task, description=f"step {step:,}", completed=share_done, total=total)

    def evaluated(self, row: dict[str, Any], is_best: bool) -> None:
        columns = {key: column for key, column in _COLUMNS.items() if key in row}
        if not self._headed:
            self._console.print(" ".join(f"{title:>10}" for title, _ in columns.values()), style="bold", soft_wrap=True)
            self._headed = True
        cells = " ".join(
            f"{math.nan if row[key] is None else row[key]:>10{spec}}" for key, (_, spec) in columns.items()
        )
        self._console.print(cells + ("  best" if is_best else ""), soft_wrap=True)

    def finished(self, reason: str, kept: dict[str, Any]) -> None:
        columns = ((key.removeprefix("valid_"), *column) for key, column in _COLUMNS.items() if "valid_" in key)
        scores = ", ".join(f"{title} {kept[key]:{spec}}" for key, title, spec in columns if key in kept)
        self._console.print(
            f"Finished after {reason}. Kept the model of step {kept['step']:,}{scores and f' ({scores})'}.",
            soft_wrap=True,
        )


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "Warning: " if record.levelno >= logging.WARNING else ""
        print(prefix + printable(record.getMessage()), file=sys.stderr)


@contextlib.contextmanager
def showing_log() -> Iterator[None]:
    """Show the package's notes and warnings here, and nowhere else. It may be nested."""
    logger = logging.getLogger("longrnn")
    handlers, level, propagate = logger.handlers, logger.level, logger.propagate
    logger.handlers, logger.propagate = [_Handler()], False
    logger.setLevel(logging.INFO)
    try:
        yield
    finally:
        logger.handlers, logger.propagate = handlers, propagate
        logger.setLevel(level)


class _Quiet(Listener):
    def planned(self, plan: Plan, compile_seconds: float) -> None:
        for warning in plan.warnings:
            logging.getLogger(__name__).warning(warning)


@contextlib.contextmanager
def showing_progress(*, quiet: bool) -> Iterator[Listener]:
    if quiet:
        yield _Quiet()
        return
    terminal = _Terminal()
    with showing_log():
        try:
            yield terminal
        finally:
            if terminal.bar.live.is_started:
                terminal.bar.stop()
