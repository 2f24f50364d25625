"""A progress bar on standard error, if that is a terminal. It leaves no trace."""

import contextlib
from collections.abc import Iterator

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn, TimeRemainingColumn

from longrnn.report.text import console
from longrnn.system.stages import Watcher, watching


@contextlib.contextmanager
def bar(out: Console) -> Iterator[Watcher]:
    """Show a progress bar, and give the function that moves it."""
    if not out.is_terminal:
        yield lambda name, share_done: None
        return
    columns = TextColumn("{task.description}"), BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
    progress = Progress(
        *columns, TimeRemainingColumn(), console=out, transient=True, refresh_per_second=2, redirect_stdout=False
    )
    task = progress.add_task("reading", total=None)

    def show(name: str, share_done: float | None) -> None:
        # Short of the whole, at which the clock would stop while the last stage goes on.
        completed = None if share_done is None else min(share_done, 0.99)
        progress.update(task, description=name, completed=completed, total=None if share_done is None else 1)

    with progress:
        yield show


@contextlib.contextmanager
def showing_stages(*, beside_results: bool = False) -> Iterator[None]:
    """Show the stages of the work within as a progress bar, unless results that reach the terminal would garble it."""
    if beside_results:
        yield
        return
    with bar(console(stderr=True)) as show, watching(show):
        yield
