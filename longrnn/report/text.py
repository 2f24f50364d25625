"""Users' text and numbers, made fit for a terminal or a page."""

from collections.abc import Sequence
from typing import NamedTuple

import rich.table
from rich import box
from rich.console import Console


class Table(NamedTuple):
    """Rows of a name and its numbers, below their headers."""

    headers: Sequence[str]
    rows: Sequence[Sequence[str]]


def console(*, stderr: bool = False) -> Console:
    """Make a console that takes no markup or emoji codes from the text that it is given."""
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def show_table(out: Console, table: Table) -> None:
    """Print a table, if it has rows. If it is too wide, the names fold and the numbers stay whole."""
    shown = rich.table.Table(box=box.SIMPLE_HEAD, padding=(0, 0, 0, 1), pad_edge=False, show_edge=False)
    shown.add_column(table.headers[0], overflow="fold")
    for header in table.headers[1:]:
        shown.add_column(header, justify="right", no_wrap=True)
    for row in table.rows:
        shown.add_row(*map(printable, row))
    if table.rows:
        out.print(shown, "")


def printable(text: str) -> str:
    """Write control characters as escapes, so that a label or a file name cannot steer the terminal."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def setting_text(value: object) -> str:
    """Write a setting's value. A list of names gets no brackets or quotation marks."""
    return ", ".join(map(str, value)) if isinstance(value, list) else str(value)


def duration(seconds: float) -> str:
    """Write a time in the unit that suits it."""
    if seconds < 0.001:
        return f"{seconds * 1000:.1g} ms"
    if seconds < 1:
        return f"{seconds * 1000:.0f} ms"
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"
