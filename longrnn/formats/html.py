"""Tagged text as a coloured page. A browser lays out only one part at a time, so a document may be very long.

The parts after the first wait as inert text in `script` elements, which they cannot end, since `<` is escaped.
"""

from collections.abc import Iterable, Iterator

from longrnn.formats.markup import escape, legend, opening
from longrnn.formats.parts import OutputInfo, Tagged

PART = 20_000
DOUBTFUL = 0.8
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
    for document in documents:
        started = False
        for start, attributes, text in _pieces(document, info):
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
                yield f"<span {attributes}>{escape(shown)}</span>" if attributes else escape(shown)
                room -= len(shown)
                start += len(shown)
                if not text:
                    break
        yield "</div>\n"
    yield f"{closing}\n<script>{SCRIPT}</script></html>\n"


def _pieces(document: Tagged, info: OutputInfo) -> Iterator[tuple[int, str, str]]:
    """The whole text in order, with each piece's start and attributes. A sentence is only a mark at its end."""
    indices = {label: index for index, label in enumerate(info.labels)}
    at = 0
    chunks = document.content(0, document.length)
    chunk = ""
    origin = 0

    def until(stop: int, attributes: str) -> Iterator[tuple[int, str, str]]:
        nonlocal at, chunk, origin
        while at < stop:
            if at == origin + len(chunk):
                chunk = next(chunks)
                origin = at
            text = chunk[at - origin : stop - origin]
            yield at, attributes, text
            at += len(text)

    yield 0, "", ""
    for start, end, label, _, score, *_ in document.found():
        outer = label == info.outer_label
        classes = f"l-{indices[label]}"
        if score < DOUBTFUL:
            classes += " doubt"
        if outer:
            classes += " end"
        attributes = (
            f'class="{classes}" '
            f'style="--sure:{0.15 + 0.6 * score**3:.2f}" title="{escape(label)} {start}-{end}: {score:.3f}"'
        )
        if outer:
            yield at, attributes, ""
        else:
            yield from until(start, "")
            yield from until(end, attributes)
    yield from until(document.length, "")
