"""What longrnn's HTML pages share. They are single files that load nothing, and users' text in them stays text."""

import html
from collections.abc import Sequence

_PICTURES = {code: 0x2400 + code for code in range(32) if chr(code) not in "\t\n\r"} | {0x7F: 0x2421}
_STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; color: #1d2430; background: #fff; max-width: 1080px; margin: 0 auto;
  padding: 0 24px 48px }
h1 { font-size: 22px; overflow-wrap: anywhere } h2 { font-size: 16px; margin: 28px 0 8px; overflow-wrap: anywhere }
.note { color: #5d6878 } .legend span { padding: 1px 7px; border-radius: 3px; unicode-bidi: isolate }
.legend { display: flex; flex-wrap: wrap; gap: 4px 6px; max-height: 7em; overflow: auto }
[class^=l-] { background: hsl(var(--hue) 75% 72% / var(--sure, .75)) }
"""


def escape(text: object) -> str:
    """Escape text for HTML, with a picture for each control character."""
    return html.escape(str(text).translate(_PICTURES))


def opening(title: str, labels: Sequence[str], style: str, *, scripts: bool = False) -> str:
    """Begin a page, on which the class `l-N` has the colour of label N.

    Hues go round by the golden angle, so that neighbours differ.
    """
    hues = "".join(f".l-{index} {{ --hue: {(205 + index * 137.5) % 360:.0f} }}\n" for index in range(len(labels)))
    policy = "default-src 'none'; style-src 'unsafe-inline'"
    if scripts:
        policy += "; script-src 'unsafe-inline'"
    return (
        f'<!DOCTYPE html>\n<html lang="en"><meta charset="utf-8"><title>{escape(title)}</title>\n'
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">\n'
        f'<meta name="viewport" content="width=device-width, initial-scale=1">\n<style>{_STYLE}{hues}{style}</style>\n'
    )


def legend(labels: Sequence[str], hidden: str | None = None) -> str:
    """Show each label in its colour, but for one that is `hidden`."""
    shown = ((index, label) for index, label in enumerate(labels) if label != hidden)
    entries = (f'<span class="l-{index}">{escape(label)}</span>' for index, label in shown)
    return f'<div class="legend">{"".join(entries)}</div>'
