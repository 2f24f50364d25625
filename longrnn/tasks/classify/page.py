"""A page of documents with their labels, shaded where the positions spoke for those."""

import html
import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from markupsafe import Markup

from longrnn.data.encoders.forms import WORD, pieces_of
from longrnn.data.raw.corpus import RawCorpus
from longrnn.files.cells import runs
from longrnn.files.html import PART
from longrnn.files.markup import templates, visible
from longrnn.system.column import Column
from longrnn.tasks.classify.writers import Result, Results

SHADES = 8
_HEADING = 200
"""The characters that a document's heading counts as."""
_COLUMNS = 500
_MOST_FEATURES = 4
_HEIGHT = 40


class _Plot(NamedTuple):
    """A recording in at most `_COLUMNS` columns."""

    shades: list[int]
    outlines: list[tuple[str, str]]
    """The name of each feature, and the points of the band between its lowest and highest values."""


class _Block(NamedTuple):
    """What one part of the page shows of one document: some of its text, or its plot."""

    part: int
    result: Result
    start: int
    text: Markup = Markup()
    plot: _Plot | None = None


def write(results: Results) -> Iterator[str]:
    """Write one page that shows all documents."""
    page = templates(__package__).get_template("documents.html")
    return page.generate(blocks=_blocks(results), shades=SHADES, height=_HEIGHT)


def _blocks(results: Results) -> Iterator[_Block]:
    raw = results.input
    taken = 0
    for result in results.documents:
        shares = result.evidence()
        if raw.features or not len(shares):
            yield _Block(taken // PART, result, 0, plot=_plot(raw, result, shares) if len(shares) else None)
            taken += _COLUMNS
            continue
        start = 0
        for text, shades in _shaded(raw, result, shares, in_words=results.in_words):
            for at in range(0, len(text), PART):
                shown = text[at : at + PART]
                yield _Block(taken // PART, result, start, _marked(shown, shades[at : at + PART]))
                start += len(shown)
                taken += len(shown)
        taken += _HEADING


def _shades(shares: np.ndarray, largest: float) -> np.ndarray:
    """From 0 for what did not speak for the result, to `SHADES` for what did so most."""
    return np.rint(SHADES * shares.clip(0) / (largest if largest > 0 else 1)).astype(np.uint8)


def _shaded(raw: RawCorpus, result: Result, shares: Column, *, in_words: bool) -> Iterator[tuple[str, np.ndarray]]:
    """Pieces of a text, with the shade of each character."""
    largest = max(float(chunk.max()) for chunk in shares.chunks())
    done = 0
    for piece in pieces_of(raw, *result.extent):
        words = [match.span() for match in WORD.finditer(piece)] if in_words else []
        count = len(words) if in_words else len(piece)
        shades = _shades(shares.read(done, done + count), largest)
        done += count
        if in_words:
            lengths = np.diff([0, *itertools.chain.from_iterable(words), len(piece)])
            shades = np.pad(np.c_[np.zeros_like(shades), shades].ravel(), (0, 1)).repeat(lengths)
        yield piece, shades


def _marked(text: str, shades: np.ndarray) -> Markup:
    pieces = ((html.escape(visible(text[start:stop])), shade) for start, stop, shade in runs(shades))
    return Markup(
        "".join(piece if shade == "0" else f'<mark class="s{shade}">{piece}</mark>' for piece, shade in pieces)
    )


def _plot(raw: RawCorpus, result: Result, shares: Column) -> _Plot:
    count = min(_COLUMNS, len(shares))
    names = (raw.features or [])[:_MOST_FEATURES]
    sums = np.zeros(count)
    lowest = np.full((count, len(names)), np.nan)
    highest = lowest.copy()
    done = 0
    for rows in raw.read(*result.extent):
        columns = np.arange(done, done + len(rows)) * count // len(shares)
        sums += np.bincount(columns, shares.read(done, done + len(rows)), count)
        np.fmin.at(lowest, columns, rows[:, : len(names)])
        np.fmax.at(highest, columns, rows[:, : len(names)])
        done += len(rows)
    outlines = [(name, _outline(lowest[:, index], highest[:, index])) for index, name in enumerate(names)]
    return _Plot(_shades(sums, float(sums.max())).tolist(), outlines)


def _outline(lowest: np.ndarray, highest: np.ndarray) -> str:
    columns = np.flatnonzero(np.isfinite(lowest))
    if not len(columns):
        return ""
    values = np.r_[highest[columns], lowest[columns][::-1]]
    heights = 1 + (_HEIGHT - 2) * (values.max() - values) / (np.ptp(values) or 1)
    return " ".join(f"{x + 0.5},{y:.1f}" for x, y in zip(np.r_[columns, columns[::-1]], heights, strict=True))
