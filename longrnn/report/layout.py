"""The templates of the report's pages, and the values that they lay out. Whatever is put into one stays text."""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import jinja2
from markupsafe import Markup

from longrnn.files import markup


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


def place(text: str) -> Markup:
    """Make the line above a picture, which says where in the data it is from."""
    return Markup('<div class="place">{}</div>').format(_with_control_pictures(text))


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
    )
    return environment


def _as_html(write: Callable[..., str]) -> Callable[..., Markup]:
    return lambda *arguments, **keywords: Markup(write(*arguments, **keywords))


def _with_control_pictures(value: object) -> Markup:
    """Escape a value as the package's other pages do, which also makes its control characters visible."""
    return value if isinstance(value, Markup) else Markup(markup.escape(value))
