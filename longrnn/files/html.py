"""Tagged text as a coloured page. A browser lays out only one part at a time, so a document may be very long."""

import html
import itertools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from markupsafe import Markup

from longrnn.files.markup import DOUBTFUL, templates, visible
from longrnn.files.parts import Found, OutputInfo, Tagged
from longrnn.files.spool import sorted_spans

PART = 20_000
_HEADING = 200
"""The positions that a document's heading counts as."""
_STEP_PIXELS = 3


class _Stretch(NamedTuple):
    """What one part of the page shows of one document."""

    part: int
    id: object
    start: int
    pieces: Iterator[Markup]


def write(documents: Iterable[Tagged], info: OutputInfo) -> Iterator[str]:
    """Write one page that shows all documents, with a colour for each label."""
    page = templates("longrnn.files").get_template("text.html")
    return page.generate(blocks=_stretches(documents, info), labels=info.labels)


def _stretches(documents: Iterable[Tagged], info: OutputInfo) -> Iterator[_Stretch]:
    numbers = {label: number for number, label in enumerate(info.labels)}
    taken = 0
    for document in documents:
        cutter = _Cutter(document, info, numbers)
        cuts = itertools.chain([0], range(PART - taken % PART, document.length, PART), [document.length])
        for start, stop in itertools.pairwise(cuts):
            yield _Stretch((taken + start) // PART, document.id, start, cutter.pieces(start, stop))
        taken += document.length + _HEADING


class _Cutter:
    """Cuts a document's text at every span's edges, from left to right. A sentence is only a mark at its end."""

    def __init__(self, document: Tagged, info: OutputInfo, numbers: dict[str, int]) -> None:
        spans = sorted_spans(document.found()) if info.overlapping else document.found()
        self._document = document
        self._numbers = numbers
        self._spans = (span._replace(start=span.end) if span.label == info.outer_label else span for span in spans)
        self._coming = next(self._spans, None)
        self._active: list[Found] = []

    def pieces(self, start: int, stop: int) -> Iterator[Markup]:
        """Yield the HTML of the next stretch, a few hundred spans at a time."""
        marked = self._cut(start, stop)
        while batch := list(itertools.islice(marked, 500)):
            yield Markup("".join(batch))

    def _cut(self, start: int, stop: int) -> Iterator[str]:
        origin = max(0, start - 1)
        text = self._document.text(origin, stop)
        while True:
            while self._coming and self._coming.start <= start:
                if self._coming.start == self._coming.end:
                    yield self._marked("", [self._coming])
                self._active.append(self._coming)
                self._coming = next(self._spans, None)
            if start == stop:
                return
            self._active = [span for span in self._active if span.end > start]
            end = min([stop, self._coming.start if self._coming else stop, *(span.end for span in self._active)])
            # A browser takes CR and LF for one line end only if no tag comes between them.
            parts_line_end = start > 0 and text.startswith("\r\n", start - origin - 1)
            shown = text[start - origin + parts_line_end : end - origin]
            yield self._marked(shown, self._active)
            start = end

    def _marked(self, text: str, spans: list[Found]) -> str:
        """Put a text in its spans, of which a longer one reaches lower. A template would take three times as long."""
        marked = html.escape(visible(text))
        for depth, span in enumerate(sorted(spans, key=lambda span: span.end - span.start)):
            classes = (
                f"l-{self._numbers[span.label]}{' doubt' * (span.score < DOUBTFUL)}{' end' * (span.start == span.end)}"
            )
            style = f"--sure:{0.15 + 0.6 * span.score**3:.2f}" + (
                f";padding-bottom:{_STEP_PIXELS * depth}px" if depth else ""
            )
            title = f"{html.escape(visible(span.label))} {span.start}-{span.end}: {span.score:.3f}"
            marked = f'<span class="{classes}" style="{style}" title="{title}">{marked}</span>'
        return marked
