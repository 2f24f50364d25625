"""The style and the tables that the report of one run and the comparison of several share."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from longrnn.formats.markup import escape

STYLE = """
.tiles, .row { display: flex; flex-wrap: wrap; gap: 0 32px; align-items: start }
.tiles b { display: block; font-size: 24px }
figure { margin: 20px 0 0; flex: 1 1 300px; max-width: 460px } figcaption span { margin-left: 8px; font-size: 13px }
svg text { font-size: 11px; fill: #5d6878 } table { border-collapse: collapse; font-variant-numeric: tabular-nums }
.values th, .values td { padding: 2px 10px 2px 0; text-align: right; font-size: 14px;
  border-bottom: 1px solid #e3e7ed }
.values tr > :first-child, .values td:has(.bar) { text-align: left; max-width: 22em; overflow-wrap: anywhere }
.bar { height: 10px; background: #8fb3ec }
"""


class Markup(NamedTuple):
    """HTML in which users' text has been escaped already."""

    html: str


Cell = str | float | Markup
"""Text, the length of a bar from 0 to 1, or HTML."""


def table(headers: Sequence[Cell], rows: Iterable[Sequence[Cell]]) -> str:
    """Write an HTML table, in which text stays text."""
    body = "".join(_row("td", cells) for cells in rows)
    return f'<table class="values">{_row("th", headers)}{body}</table>'


def _row(tag: str, cells: Sequence[Cell]) -> str:
    return f"<tr>{''.join(f'<{tag}>{_content(cell)}</{tag}>' for cell in cells)}</tr>"


def _content(cell: Cell) -> str:
    if isinstance(cell, Markup):
        return cell.html
    return escape(cell) if isinstance(cell, str) else f'<div class="bar" style="width:{120 * cell:.0f}px"></div>'
