"""The geometry of a line chart, which the template of that name draws."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

Series = Mapping[str, Sequence[tuple[int, float]]]
"""Lines by name, each of pairs of a step and a value."""

_WIDTH = 340
_HEIGHT = 200
_LEFT = 54
_RIGHT = 16
_TOP = 10
_BOTTOM = 24
_COLOURS = ("#2563c9", "#d9640d", "#1a8754", "#b3268f", "#0e93a8", "#7a5a12", "#6b46d6", "#c92a2a")
_MOST_POINTS = 400


class Line(NamedTuple):
    """One line of a chart, in pixels."""

    name: str
    colour: str
    points: list[tuple[float, float]]


class Chart(NamedTuple):
    """Lines by step. A tick is a place in pixels, with its text."""

    title: str
    lines: list[Line]
    value_ticks: list[tuple[float, str]]
    step_ticks: list[tuple[float, str]]
    width: int = _WIDTH
    height: int = _HEIGHT
    left: int = _LEFT
    right: int = _WIDTH - _RIGHT


def colour_of(index: int) -> str:
    """Give the colour of a chart's line. After the first few, hues go round by the golden angle."""
    return _COLOURS[index] if index < len(_COLOURS) else f"hsl({index * 137.5 % 360:.0f} 55% {34 + index % 3 * 11}%)"


def chart(title: str, series: Series, spec: str, *, log: bool = False) -> Chart | None:
    """Lay out lines by step, or give None if they have no points. `spec` formats a value.

    A line's colour follows its place in `series`, so charts of the same names can share one legend. With `log`, values
    that span more than a decade get a logarithmic axis.
    """
    colours = {name: colour_of(index) for index, name in enumerate(series)}
    lines = {name: _thinned(np.array(points, float)) for name, points in series.items() if points}
    if not lines:
        return None
    steps, values = np.concatenate(list(lines.values())).T
    log = log and values.min() > 0 and values.max() > 10 * values.min()
    ticks = _decades(values.min(), values.max()) if log else _ticks(values.min(), values.max())
    scale = np.log if log else np.asarray
    low, high = scale([ticks[0], ticks[-1]])

    def x(step: float) -> float:
        return round(float(_LEFT + step / steps.max() * (_WIDTH - _LEFT - _RIGHT)), 1)

    def y(value: float) -> float:
        return round(float(_TOP + (high - scale(value)) / (high - low) * (_HEIGHT - _TOP - _BOTTOM)), 1)

    return Chart(
        title,
        [Line(name, colours[name], [(x(step), y(value)) for step, value in points]) for name, points in lines.items()],
        [(y(tick), format(tick, spec)) for tick in ticks],
        [(x(step), f"{step:,.0f}") for step in _ticks(0, steps.max()) if step <= steps.max() and step % 1 == 0],
    )


def _thinned(points: np.ndarray) -> np.ndarray:
    return np.array([part.mean(0) for part in np.array_split(points, min(len(points), _MOST_POINTS))])


def _ticks(low: float, high: float) -> list[float]:
    """Choose a few round numbers that enclose the range. A single value is shown against zero."""
    if low == high:
        low, high = sorted((low, 0))
    rough = (high - low or 1) / 4
    unit = min(u for n in (1, 2, 5, 10) if (u := n * 10.0 ** math.floor(math.log10(rough))) >= rough)
    first = math.floor(low / unit)
    return [n * unit for n in range(first, max(first + 1, math.ceil(high / unit)) + 1)]


def _decades(low: float, high: float) -> list[float]:
    return [10.0**n for n in range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)]
