"""Spans that begin or end inside words, as most do once their text has been trimmed or their offsets miscounted."""

import numpy as np

from longrnn.data.raw.corpus import RawCorpus
from longrnn.errors import LongRNNError, quote
from longrnn.files.offsets.evidence import in_word

_SAMPLE = 1000
_REACH = 20
"""An edge with no blank within so many characters is in no text of words, but in DNA, say."""
_FEWEST = 5
_LEAST_SHARE = 0.1
"""Annotators slip in a few spans of a hundred at most."""


def require_whole_words(raw: RawCorpus) -> None:
    """Refuse a text of which many spans cut a word. The share is measured on spans from all over it."""
    level = raw.levels[0]
    indices = np.linspace(0, len(level) - 1, min(_SAMPLE, len(level))).astype(np.int64)
    spans = level.take(indices[:, None])[:, 0].tolist()
    cutting = [example for start, end, *_ in spans if (example := _if_cutting(raw, start, end))]
    if len(cutting) >= max(_FEWEST, _LEAST_SHARE * len(spans)):
        raise LongRNNError(
            f"{raw.place} and on: {len(cutting) / len(spans):.0%} of the spans begin or end inside a word, such as "
            f"{cutting[0]}. Was the text changed after it was labelled, or are the offsets counted otherwise? They "
            "count from 0, and leave out the end. If the spans are meant so, pass --spans-cut-words."
        )


def _if_cutting(raw: RawCorpus, start: int, end: int) -> str | None:
    """Describe a span, if it cuts a word."""
    number = raw.offsets.search(start + 1)
    origin, stop = raw.offsets.read(number - 1, number + 1).tolist()

    def text(first: int, last: int) -> str:
        return "".join(raw.read(max(first, origin), min(last, stop)))

    for edge in (start, end):
        before = text(edge - _REACH, edge)
        after = text(edge, edge + _REACH)
        is_spaced = len((before + after).split()) > 1
        if is_spaced and before and in_word(before[-1], after[:1]) and before[-1].isdigit() == after[0].isdigit():
            covered = quote(text(start, min(end, start + 2 * _REACH)))
            return f"{start - origin}-{end - origin} of document {number:,}, which covers {covered}"
    return None
