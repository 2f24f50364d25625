"""Lines by step, as SVG. leather draws them: it takes 2 MiB, where matplotlib would add 40 to every run's peak."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple
from xml.etree import ElementTree

import leather
import numpy as np
from markupsafe import Markup

_COLOURS = ("#2563c9", "#d9640d", "#1a8754", "#b3268f", "#0e93a8", "#7a5a12", "#6b46d6", "#c92a2a")
_MOST_POINTS = 200
_FLAT = 0.002
"""Values that differ by less than this share would all get the same text on an axis."""


class Key(NamedTuple):
    """A line's name beside its colour."""

    name: str
    colour: str


class Chart(NamedTuple):
    """A chart of 440 by 270 pixels."""

    title: str
    keys: list[Key]
    svg: Markup


class _Line(leather.Line):
    def legend_to_svg(self, series: object, palette: object) -> list[object]:
        """Leave the legend to the page, where several charts can share it."""
        return []


def keys_of(names: Sequence[str]) -> list[Key]:
    """Give each name a colour by its place. After the first few, hues go round by the golden angle."""
    further = (f"hsl({n * 137.5 % 360:.0f} 55% {34 + n % 3 * 11}%)" for n in range(len(_COLOURS), len(names)))
    return list(map(Key, names, (*_COLOURS, *further)))


def chart(
    title: str, series: Mapping[str, Sequence[tuple[int, float]]], spec: str, *, log: bool = False
) -> Chart | None:
    """Draw lines of steps and values, or give None if they have no points. `spec` formats a value.

    With `log`, values that span more than a decade get a logarithmic axis.
    """
    keys = [key for key in keys_of(list(series)) if series[key.name]]
    if not keys:
        return None
    lines = [_thinned(np.array(series[key.name], float)) for key in keys]
    steps, values = np.concatenate(lines).T
    drawn = leather.Chart()
    drawn.add_x_scale(0, steps.max())
    drawn.add_x_axis(tick_formatter=lambda step, *_: "" if step % 1 else f"{step:,.0f}")
    if log and 0 < 10 * values.min() < values.max():
        lines = [np.c_[line[:, 0], np.log10(line[:, 1])] for line in lines]
        decades = range(math.floor(math.log10(values.min())), math.ceil(math.log10(values.max())) + 1)
        drawn.add_y_scale(decades[0], decades[-1])
        drawn.add_y_axis(decades, lambda decade, *_: format(10.0**decade, spec))
    else:
        unit = 10.0 ** math.floor(math.log10(abs(values).max() or 1))  # leather fails on numbers of over 28 digits
        lines = [line / [1, unit] for line in lines]
        ends = [values.min(), values.max()] + [0] * bool(np.ptp(values) <= _FLAT * abs(values.max()))
        drawn.add_y_scale(min(ends) / unit, max(ends) / unit)
        drawn.add_y_axis(tick_formatter=lambda value, *_: format(float(value) * unit, spec))
    for key, line in zip(keys, lines, strict=True):
        # With round ends, a thick line from a lone point to itself is a dot.
        drawn.add_series(
            leather.Series([*line.tolist(), line[-1].tolist()]), _Line(key.colour, 2 if len(line) > 1 else 8)
        )
    return Chart(title, keys, Markup(ElementTree.tostring(drawn.to_svg_group(440, 270), encoding="unicode")))


def _thinned(points: np.ndarray) -> np.ndarray:
    return np.array([part.mean(0) for part in np.array_split(points, min(len(points), _MOST_POINTS))])
