"""Tagged text as a coloured page. A browser lays out only one part at a time, so a document may be very long.

The parts after the first wait as inert text in `script` elements, which they cannot end, since `<` is escaped.
"""

from collections.abc import Iterable, Iterator, Mapping

from longrnn.files.markup import escape, legend, opening
from longrnn.files.parts import Found, OutputInfo, Tagged
from longrnn.files.spool import sorted_spans

PART = 20_000
DOUBTFUL = 0.8
_STEP_PIXELS = 3
_HEADING = 200
"""The positions that a document's heading counts as."""

STYLE = """
header { position: sticky; top: 0; background: #fff; padding: 10px 0; border-bottom: 1px solid #d9dee6 }
header p { margin: 6px 0 0 } input { width: 6em } h2 { font-size: 13px; margin: 18px 0 4px; color: #5d6878 }
main div { font: 14px/1.6 ui-monospace, monospace; white-space: pre-wrap; overflow-wrap: anywhere }
main span { border-radius: 3px; box-shadow: inset -1px 0 #fff } .doubt { border-bottom: 2px dotted #b3261e }
.end { user-select: none } .end::after { content: "\\B6" }
"""
NAVIGATION = (
    '<nav hidden><p><button>Previous</button> Part <input type="number" min="1" value="1" aria-label="Part"> of '
    "<output></output> <button>Next</button></p></nav>"
)
SCRIPT = """
const [main, nav, number] = ["main", "nav", "input"].map(name => document.querySelector(name));
const first = main.innerHTML, rest = document.querySelectorAll("script[type='text/html']");
function show(wanted) {
  const part = number.value = Math.min(Math.max(1, wanted | 0), rest.length + 1);
  main.innerHTML = part > 1 ? rest[part - 2].textContent : first;
  history.replaceState(null, "", "#" + part);
  scrollTo(0, 0);
}
nav.hidden = !rest.length;
nav.querySelector("output").textContent = rest.length + 1;
nav.querySelectorAll("button").forEach((button, n) => button.onclick = () => show(+number.value + 2 * n - 1));
number.onchange = () => show(number.value);
if (location.hash) show(location.hash.slice(1));
"""


def write(documents: Iterable[Tagged], info: OutputInfo) -> Iterator[str]:
    """Write one page that shows all documents, with a colour for each label."""
    yield opening("Tagged by longrnn", info.labels, STYLE, scripts=True)
    yield (
        f'<header>{legend(info.labels)}<p class="note">Paler is less sure, and <span class="doubt">dots</span> mark '
        f"a score below {DOUBTFUL}. Point at a span for its label, offsets and score.</p>{NAVIGATION}"
        "</header>\n<main>"
    )
    room = PART
    closing = "</main>"
    indices = {label: index for index, label in enumerate(info.labels)}
    for document in documents:
        started = False
        after_return = False
        pieces = _overlapping_pieces(document, indices) if info.overlapping else _pieces(document, indices, info)
        for start, attributes, text in pieces:
            while True:
                if room <= 0 and (text or not started):
                    if started:
                        yield "</div>"
                    yield f'{closing}\n<script type="text/html">'
                    room = PART
                    closing = "</script>"
                    started = False
                if not started:
                    continued = f", from position {start:,}" if start else ""
                    yield f"<h2>{escape(document.id)}{continued}</h2><div>"
                    room = max(1, room - _HEADING)
                    started = True
                shown = text[:room]
                text = text[room:]
                # A browser takes CR and LF for one line end only if no tag comes between them.
                markup = escape(shown.removeprefix("\n") if after_return else shown)
                after_return = shown.endswith("\r") if shown else after_return
                yield "".join(f"<span {each}>" for each in attributes) + markup + "</span>" * len(attributes)
                room -= len(shown)
                start += len(shown)
                if not text:
                    break
        yield "</div>\n"
    yield f"{closing}\n<script>{SCRIPT}</script></html>\n"


_Piece = tuple[int, tuple[str, ...], str]
"""Where a text starts, the attributes of the spans that it lies in, the outermost first, and the text."""


class _Text:
    """A document's text, which is handed out in order."""

    def __init__(self, document: Tagged) -> None:
        self._chunks = document.content(0, document.length)
        self._chunk = ""
        self._origin = 0
        self.at = 0

    def until(self, stop: int, *attributes: str) -> Iterator[_Piece]:
        """Give the pieces from here to `stop`."""
        while self.at < stop:
            if self.at == self._origin + len(self._chunk):
                self._chunk = next(self._chunks)
                self._origin = self.at
            text = self._chunk[self.at - self._origin : stop - self._origin]
            yield self.at, attributes, text
            self.at += len(text)


def _pieces(document: Tagged, indices: Mapping[str, int], info: OutputInfo) -> Iterator[_Piece]:
    """The whole text in order. A sentence is only a mark at its end."""
    text = _Text(document)
    yield 0, (), ""
    for span in document.found():
        if span.label == info.outer_label:
            yield text.at, (_attributes(span, indices[span.label], " end"),), ""
        else:
            yield from text.until(span.start)
            yield from text.until(span.end, _attributes(span, indices[span.label]))
    yield from text.until(document.length)


def _overlapping_pieces(document: Tagged, indices: Mapping[str, int]) -> Iterator[_Piece]:
    """The whole text in order, cut at every span's edges. A longer span reaches lower than those inside it."""
    text = _Text(document)
    yield 0, (), ""
    waiting = sorted_spans(document.found())
    coming = next(waiting, None)
    active: list[Found] = []
    while text.at < document.length:
        while coming and coming.start == text.at:
            active.append(coming)
            coming = next(waiting, None)
        active = sorted((span for span in active if span.end > text.at), key=lambda span: span.start - span.end)
        stop = min([coming.start if coming else document.length, *(span.end for span in active)])
        styles = (f";padding-bottom:{_STEP_PIXELS * below}px" for below in reversed(range(len(active))))
        pairs = zip(active, styles, strict=True)
        yield from text.until(stop, *(_attributes(span, indices[span.label], style=style) for span, style in pairs))


def _attributes(span: Found, index: int, classes: str = "", style: str = "") -> str:
    doubt = " doubt" if span.score < DOUBTFUL else ""
    return (
        f'class="l-{index}{doubt}{classes}" style="--sure:{0.15 + 0.6 * span.score**3:.2f}{style}" '
        f'title="{escape(span.label)} {span.start}-{span.end}: {span.score:.3f}"'
    )
