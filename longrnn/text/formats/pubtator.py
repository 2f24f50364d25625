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
from longrnn.files.offsets.counting import Ruler
from longrnn.files.offsets.placing import Mention, Placer, in_batches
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

    for _, article in itertools.groupby(filter(str.strip, lines), article_of):
        yield from _article(article, lines, placer if labelled else None)
    if not articles:
        raise lines.error("the file holds no article. Remove it, or check --format.")
    placer.finish()


def _article(own: Iterator[str], lines: Lines, placer: Placer | None) -> Iterator[Part]:
    """Read an article's `own` lines. Without a `placer`, its spans are not wanted."""
    first = next(own)
    place = lines.place
    if not (title := TITLE.match(first)):
        raise lines.error(f"{quote(first)} follows no title of its article. Each begins with a line like 12|t|...")
    text = title[2]
    second = next(own, "")
    if abstract := _ABSTRACT.match(second):
        text += " " + abstract[1]
    elif second:
        own = itertools.chain([second], own)
    yield text
    count = 0
    if placer:
        ruler = Ruler(text)
        for batch in in_batches(_mentions(own, lines)):
            ranges = placer.ranges(place, ruler, batch)
            spans = [(start, end, mention.labels[0]) for (start, end), mention in zip(ranges, batch, strict=True)]
            yield RawSpans(place, spans, quoted=True)
            count += len(spans)
    yield End(place, title[1], labelled=bool(placer), unannotated=not count)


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
        start = lines.count(columns[1], "start")
        end = lines.count(columns[2], "end")
        yield Mention(start, end, [columns[4].strip()], columns[3], any_unit=True)
