"""The templates of the report's pages, and the values that they lay out. Whatever is put into one stays text."""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import jinja2
from markupsafe import Markup

from longrnn.formats import markup
from longrnn.formats.genome import drawing
from longrnn.formats.recording import plots
from longrnn.formats.recording.intervals import REST


class Key(NamedTuple):
    """A run's name beside the colour of its lines."""

    name: str
    colour: str


Cell = str | float | Key
"""Text, the length of a bar from 0 to 1, or a key."""


class Table(NamedTuple):
    """Cells in rows, below their headers."""

    headers: Sequence[Cell]
    rows: Sequence[Sequence[Cell]]


class Section(NamedTuple):
    """A table, a note or both, below a title."""

    title: str
    table: Table | None
    note: str = ""


def render(template: str, **values: object) -> str:
    """Fill one of the files in `templates`."""
    return _environment().get_template(template).render(values)


@functools.cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        finalize=_with_control_pictures,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    # This is all the HTML that no template writes. The pages of `longrnn tag` share it, and it escapes its own text.
    environment.globals.update(
        opening=_as_html(markup.opening),
        legend=_as_html(markup.legend),
        locus=_as_html(drawing.locus),
        locus_key=Markup(drawing.KEY),
        locus_style=Markup(drawing.STYLE),
        plot=_as_html(plots.plot),
        plot_style=Markup(plots.STYLE),
        rest=REST,
    )
    return environment


def _as_html(write: Callable[..., str]) -> Callable[..., Markup]:
    return lambda *arguments, **keywords: Markup(write(*arguments, **keywords))


def _with_control_pictures(value: object) -> Markup:
    """Escape a value as the package's other pages do, which also makes its control characters visible."""
    return value if isinstance(value, Markup) else Markup(markup.escape(value))
