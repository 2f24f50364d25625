"""A line chart as inline SVG."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from longrnn.formats.markup import escape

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


def colour_of(index: int) -> str:
    """Give the colour of a chart's line. After the first few, hues go round by the golden angle."""
    return _COLOURS[index] if index < len(_COLOURS) else f"hsl({index * 137.5 % 360:.0f} 55% {34 + index % 3 * 11}%)"


def chart(title: str, series: Series, spec: str, *, log: bool = False, legend: bool = True) -> str:
    """Draw lines by step, or nothing if they have no points. `spec` formats a value.

    A line's colour follows its place in `series`, so charts of the same names can share one legend. With `log`, values
    that span more than a decade get a logarithmic axis.
    """
    colours = {name: colour_of(index) for index, name in enumerate(series)}
    lines = {name: _thinned(np.array(points, float)) for name, points in series.items() if points}
    if not lines:
        return ""
    steps, values = np.concatenate(list(lines.values())).T
    log = log and values.min() > 0 and values.max() > 10 * values.min()
    ticks = _decades(values.min(), values.max()) if log else _ticks(values.min(), values.max())
    scale = np.log if log else np.asarray
    low, high = scale([ticks[0], ticks[-1]])

    def x(step: float) -> float:
        return _LEFT + step / steps.max() * (_WIDTH - _LEFT - _RIGHT)

    def y(value: float) -> float:
        return _TOP + float(high - scale(value)) / (high - low) * (_HEIGHT - _TOP - _BOTTOM)

    parts = [
        f'<path d="M{_LEFT} {y(tick):.1f}H{_WIDTH - _RIGHT}" stroke="#e3e7ed"/>'
        f'<text x="{_LEFT - 6}" y="{y(tick) + 4:.1f}" text-anchor="end">{tick:{spec}}</text>'
        for tick in ticks
    ]
    parts += [
        f'<text x="{x(step):.1f}" y="{_HEIGHT - 6}" text-anchor="middle">{step:,.0f}</text>'
        for step in _ticks(0, steps.max())
        if step <= steps.max() and step % 1 == 0
    ]
    keys = ""
    for name, points in lines.items():
        colour = colours[name]
        path = " ".join(f"{x(step):.1f},{y(value):.1f}" for step, value in points)
        parts.append(f"<g><title>{escape(name)}</title>")
        parts.append(f'<polyline points="{path}" fill="none" stroke="{colour}" stroke-width="1.6"/>')
        parts.append(f'<circle cx="{x(points[-1, 0]):.1f}" cy="{y(points[-1, 1]):.1f}" r="2.5" fill="{colour}"/></g>')
        if legend:
            keys += f' <span style="color:{colour}">{escape(name)}</span>'
    return (
        f'<figure><figcaption><b>{escape(title)}</b>{keys}</figcaption><svg viewBox="0 0 {_WIDTH} {_HEIGHT}" '
        f'role="img" aria-label="{escape(title)} by step">{"".join(parts)}</svg></figure>'
    )


def _thinned(points: np.ndarray) -> np.ndarray:
    return np.array([part.mean(0) for part in np.array_split(points, min(len(points), _MOST_POINTS))])


def _ticks(low: float, high: float) -> list[float]:
    """Choose a few round numbers that enclose the range."""
    rough = (high - low or abs(high) or 1) / 4
    unit = min(u for n in (1, 2, 5, 10) if (u := n * 10.0 ** math.floor(math.log10(rough))) >= rough)
    first = math.floor(low / unit)
    return [n * unit for n in range(first, max(first + 1, math.ceil(high / unit)) + 1)]


def _decades(low: float, high: float) -> list[float]:
    return [10.0**n for n in range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)]
