"""The templates of longrnn's pages, which are single files that load nothing. Users' text in them stays text."""

import functools
import math

import jinja2
from markupsafe import Markup

DOUBTFUL = 0.8
"""A page marks what scores below this."""

_PICTURES = {code: 0x2400 + code for code in range(32) if chr(code) not in "\t\n\r"} | {0x7F: 0x2421}


@functools.cache
def templates(package: str) -> jinja2.Environment:
    """Give the files in a package's folder `templates`. They can use those here, such as `base.html`."""
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader([jinja2.PackageLoader(package), jinja2.PackageLoader("longrnn.files")]),
        autoescape=True,
        finalize=_finalize,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["commas"] = "{:,}".format
    environment.globals["DOUBTFUL"] = DOUBTFUL
    return environment


def round_step(least: float) -> float:
    """Give the smallest step for an axis, of 1, 2 or 5 times a power of ten, that is not below `least`."""
    power = 10.0 ** math.floor(math.log10(least))
    return next(power * factor for factor in (1, 2, 5, 10) if power * factor >= least)


def visible(text: str) -> str:
    """Put a picture in place of each control character."""
    return text if text.isprintable() else text.translate(_PICTURES)


def _finalize(value: object) -> object:
    return visible(value) if isinstance(value, str) and not isinstance(value, Markup) else value
