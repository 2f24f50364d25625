"""PubTator: a line for an article's title, one for its abstract, and one for each span.

Offsets count through the title, a blank and the abstract.
"""

import itertools
import re
from collections.abc import Iterable, Iterator

from longrnn.config import Reading
from longrnn.errors import quote
from longrnn.files.input_file import File
from longrnn.files.lines import Lines
from longrnn.files.offsets.placing import Mention, Placer
from longrnn.files.parts import End, Part, RawSpans

TITLE = re.compile(r"([^\s|]+)\|t\|(.*)")

_ABSTRACT = re.compile(r"[^\s|]+\|a\|(.*)")
_ID = re.compile(r"[^\s|]*")


def read(file: File, reading: Reading, *, labelled: bool) -> Iterator[Part]:
    """Read each article as a document. Relations between its concepts are passed over."""
    lines = file.lines()
    placer = Placer(reading)
    articles = 0

    def article_of(line: str) -> tuple[int, str]:
        nonlocal articles
        articles += bool(TITLE.match(line))
        return articles, _ID.findall(line)[0]

    for own in (group for _, group in itertools.groupby(filter(str.strip, lines), article_of)):
        first = next(own)
        place = lines.place
        if not (title := TITLE.match(first)):
            raise lines.error(f"{quote(first)} follows no title of its article. Each begins with a line like 12|t|...")
        second = next(own, "")
        abstract = _ABSTRACT.match(second)
        text = f"{title[2]} {abstract[1]}" if abstract else title[2]
        yield text
        rest = itertools.chain([second] if second and not abstract else [], own)
        is_empty = True
        for batch in placer.placed(place, text, _mentions(rest, lines) if labelled else (), any_unit=True):
            yield RawSpans(place, [mention[:3] for mention in batch], quoted=True)
            is_empty = False
        yield End(place, title[1], labelled, unannotated=is_empty)
    if not articles:
        raise lines.error("the file holds no article. Remove it, or check --format.")


def _mentions(rest: Iterable[str], lines: Lines) -> Iterator[Mention]:
    for line in rest:
        columns = line.split("\t")
        is_relation = len(columns) >= 4 and columns[1][:1].isalpha()
        if is_relation:
            continue
        if len(columns) < 5:
            raise lines.error(
                f"{quote(line)} is no span. That has an id, a start, an end, a text and a type, with tabs."
            )
        yield Mention(lines.count(columns[1], "start"), lines.count(columns[2], "end"), columns[4].strip(), columns[3])
