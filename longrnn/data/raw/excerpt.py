"""A line of the data as it was read, with its labels, so that a user sees a misread before training on it."""

import itertools

import numpy as np

from longrnn.data.raw.corpus import RawCorpus
from longrnn.data.raw.spans import overlapping

_BEFORE = 30
_LENGTH = 80
"""The positions shown before the first span, and in all."""
_MOST_SPANS = 8
_MOST_FEATURES = 6
_ELLIPSIS = "\N{HORIZONTAL ELLIPSIS}"


def excerpt_of(raw: RawCorpus) -> str | None:
    """Show the text around the first span, as in `[Ada|PER] ran`; or the first labelled row of numbers."""
    if not raw.positions:
        return None
    first = min((int(level.read(0, 1)["start"][0]) for level in raw.levels if len(level)), default=0)
    return _row(raw, first) if raw.features else _text(raw, first)


def shortened(text: str) -> str:
    """Give about half of an excerpt's length of a text."""
    return text if len(text) <= _LENGTH // 2 else text[: _LENGTH // 2] + _ELLIPSIS


def _text(raw: RawCorpus, first: int) -> str:
    document = raw.offsets.search(first + 1) - 1
    origin, end = raw.offsets.read(document, document + 2).tolist()
    start = max(origin, first - _BEFORE)
    stop = min(end, start + _LENGTH)
    spans = _spans(raw, start, stop)
    if len(spans) > _MOST_SPANS:
        stop = max(spans[_MOST_SPANS][0], first + 1)
        spans = _spans(raw, start, stop)
    before = [""] * (stop - start)
    after = [""] * (stop - start)
    unclosed = ""
    for span_start, span_end, label in spans:
        before[max(0, span_start - start)] += "["
        if span_end <= stop:
            after[span_end - 1 - start] = f"|{label}]" + after[span_end - 1 - start]
        else:
            unclosed = f"|{label}]" + unclosed
    characters = zip(before, "".join(raw.read(start, stop)), after, strict=True)
    marked = "".join(itertools.chain.from_iterable(characters))
    return _ELLIPSIS * (start > origin) + marked + _ELLIPSIS * (stop < end) + unclosed


def _row(raw: RawCorpus, position: int) -> str:
    pairs = list(zip(raw.features or (), raw.content.read(position, position + 1)[0], strict=True))
    cells = [f"{name} {'missing' if np.isnan(value) else f'{value:g}'}" for name, value in pairs[:_MOST_FEATURES]]
    labels = [label for _, _, label in _spans(raw, position, position + 1)]
    row = ", ".join(cells + [_ELLIPSIS] * (len(pairs) > _MOST_FEATURES))
    return f"{row} -> {', '.join(labels)}" if labels else row


def _spans(raw: RawCorpus, start: int, stop: int) -> list[tuple[int, int, str]]:
    """The spans with a position in `[start, stop)`, by their starts, and the outer first."""
    spans = np.concatenate([overlapping(level, start, stop) for level in reversed(raw.levels)])
    found = [(begin, end, raw.labels[label]) for begin, end, label, _ in spans.tolist()]
    return sorted(found, key=lambda span: (span[0], -span[1]))
