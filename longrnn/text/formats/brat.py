"""brat's standoff format: each text in a `.txt` file, and its annotations in the `.ann` file of the same name."""

import codecs
import itertools
import logging
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from longrnn.config import Reading
from longrnn.errors import LongRNNError, quote
from longrnn.files.batches import OBJECT_BYTES
from longrnn.files.charsets import COMPRESSION, decode, read_bytes
from longrnn.files.input_file import format_suffix, stem_of
from longrnn.files.lines import Lines
from longrnn.files.long_text import Text, blocks_of, text_of
from longrnn.files.offsets.counting import Ruler
from longrnn.files.offsets.placing import Mention, Placer, in_batches
from longrnn.files.parts import End, Opening, Part, RawSpans
from longrnn.files.spool import KeyedSpool
from longrnn.text import BRAT

_TEXT = ".txt"
_ANNOTATIONS = ".ann"
_SETTINGS = ("annotation.conf", "visual.conf", "tools.conf", "kb_shortcuts.conf")
_TEXT_BOUND = re.compile(r"T\S*\s+([^\t]+?) ([0-9]{1,18} [0-9]{1,18}(?: ?; ?[0-9]{1,18} [0-9]{1,18})*) *(?:\t(.*))?")
_FIRST_SPAN = re.compile(r"T\S*[ \t]+\S[^\t\r\n]* [0-9]+ [0-9]")
_OTHER_KIND = re.compile(r"([REAMN]\S*[0-9]\S*|#\S*|\*)\s")
"""Relations, events, attributes, modifiers, normalisations, notes and equivalences. None has offsets of its own."""
_DISCONTINUOUS = "gaps in discontinuous annotations, whose fragments are taken as spans of their own"

log = logging.getLogger(__name__)


class Corpus:
    """Picks brat's files out of the data, whether they come as a folder or one by one, and reads them as pairs."""

    def __init__(self, reading: Reading, *, labelled: bool) -> None:
        self._reading = reading
        self._labelled = labelled
        self._active = reading.format in (BRAT.name, "auto")
        self._pairs = KeyedSpool[str, str]()
        """By a text's real path: its path as given, that of its annotations, and those in chunks if they are needed."""
        self._texts_to_tag: set[str] = set()
        self._gaps = 0
        """Between the fragments of discontinuous annotations."""
        self._first_gap = ""

    def takes(self, path: Path) -> bool:
        """Say whether a file is left to `read`. Where no labels are needed, a text is read as any other."""
        if not self._active:
            return False
        if path.name in _SETTINGS:
            return any(format_suffix(other) == _ANNOTATIONS for other in path.parent.rglob("*"))
        if format_suffix(path) == _ANNOTATIONS:
            return self._takes_annotations(path)
        annotations = _beside(path, _ANNOTATIONS) if format_suffix(path) == _TEXT else None
        if annotations and not self._labelled:
            self._texts_to_tag.add(str(path.resolve()))
        return bool(annotations and self._labelled and self._takes_annotations(annotations))

    def read(self) -> Iterator[Part]:
        """Read each text that was taken as a document, with its text-bound annotations as its spans."""
        placer = Placer(self._reading)
        for key in self._pairs:
            chunks = self._pairs.of(key)
            text, annotations = itertools.islice(chunks, 2)
            if self._labelled:
                yield from self._document(Path(text), Lines(chunks, annotations), placer)
            elif key not in self._texts_to_tag:
                raise LongRNNError(f"{annotations} holds annotations and no text. Give {text}, or its folder.")
        placer.finish()
        if self._gaps:
            log.warning(f"{self._first_gap} and on: {_DISCONTINUOUS}: {self._gaps:,}.")

    def _takes_annotations(self, path: Path) -> bool:
        """Other formats use the suffix too, so the first line decides. What is taken is not opened again."""
        if not path.is_file():
            return False
        text = _beside(path, _TEXT)
        key = str(text.resolve()) if text else ""
        if key in self._pairs:
            return True
        chunks = decode(read_bytes(path), str(path), self._reading.encoding)
        first = next(chunks, "")
        head = first.lstrip()
        has_span = bool(_FIRST_SPAN.match(head))
        if not text:
            if has_span:
                raise LongRNNError(
                    f"{path} holds brat's annotations, and there is no {stem_of(path)}{_TEXT} beside it. Put the text "
                    "there, or remove the annotations."
                )
            return False
        if is_standoff := self._reading.format == BRAT.name or has_span or not head or bool(_OTHER_KIND.match(head)):
            for item in itertools.chain([str(text), str(path), first], chunks if self._labelled else ()):
                self._pairs.add(key, item, OBJECT_BYTES + len(item))
        return is_standoff

    def _document(self, path: Path, lines: Lines, placer: Placer) -> Iterator[Part]:
        chunks = read_bytes(path)
        first = next(chunks)
        has_mark = first.startswith(codecs.BOM_UTF8)
        text = text_of(decode(itertools.chain([first], chunks), str(path), self._reading.encoding))
        yield Opening(str(path), BRAT)
        yield from blocks_of(text)
        ruler = Ruler(text)
        mentions = (mention for line in lines if line.strip() for mention in _mentions(line, lines))
        spans: list[tuple[int, int, str]] = []
        quoted = False
        for batch in in_batches(mentions):
            ranges = _ranges(placer, lines.name, ruler, batch, has_mark)
            for (start, end), mention in zip(ranges, batch, strict=True):
                self._add(spans, start, end, mention, text, lines.name)
            quoted = all(mention.quoted for mention in batch)
            yield RawSpans(lines.name, spans[:-1], quoted=quoted)  # the last may have another fragment
            spans = spans[-1:]
        yield RawSpans(lines.name, spans, quoted=quoted)
        yield End(lines.name, str(path), labelled=True, unannotated=not spans)

    def _add(
        self, spans: list[tuple[int, int, str]], start: int, end: int, mention: Mention, text: Text, place: str
    ) -> None:
        """Add a fragment. brat parts a span at each line end, so fragments with only blanks between them are one."""
        if mention.details:
            earlier_start, earlier_end, _ = spans[-1]
            if 0 <= start - earlier_end < 100 and not text[earlier_end:start].strip():
                start = earlier_start
                spans.pop()
            else:
                self._gaps += 1
                self._first_gap = self._first_gap or place
        spans.append((start, end, mention.labels[0]))


def _beside(path: Path, suffix: str) -> Path | None:
    """The file of the same name with another suffix, if there is one."""
    compression = path.suffix if path.suffix.lower() in COMPRESSION else ""
    names = (stem_of(path) + each + last for each in (suffix, suffix.upper()) for last in (compression, ""))
    return next((other for name in names if (other := path.with_name(name)).is_file()), None)


def _mentions(line: str, lines: Lines) -> list[Mention]:
    """A line's fragments. Their details say whether they follow another of the same annotation."""
    if _OTHER_KIND.match(line):
        return []
    if not (match := _TEXT_BOUND.fullmatch(line.lstrip("\ufeff "))):
        raise lines.error(
            f"{quote(line)} is no annotation of brat's. A span is an id, a tab, its type and offsets, a tab and its "
            r"text, like 'T1\tPER 0 3\tAda'."
        )
    ranges = [(int(start), int(end)) for start, end in map(str.split, match[2].split(";"))]
    quoted = _fragments(match[3], [end - start for start, end in ranges]) if match[3] else [None] * len(ranges)
    return [
        Mention(start, end, [match[1]], text, any_unit=True, details=index > 0)
        for index, ((start, end), text) in enumerate(zip(ranges, quoted, strict=True))
    ]


def _fragments(quoted: str, lengths: list[int]) -> Sequence[str | None]:
    """Part a line's text into that of each fragment, in whichever unit their lengths add up to it."""
    for text, gap, (encoding, width) in itertools.product(
        (quoted, quoted.rstrip()), (1, 0), (("utf-32-le", 4), ("utf-16-le", 2), ("utf-8", 1))
    ):
        units = text.encode(encoding, "surrogatepass")
        if len(units) == width * (sum(lengths) + gap * (len(lengths) - 1)):
            starts = itertools.accumulate((length + gap for length in lengths), initial=0)
            pieces = zip(starts, lengths, strict=False)
            return [units[width * at : width * (at + size)].decode(encoding, "replace") for at, size in pieces]
    return [quoted] * len(lengths)


def _ranges(placer: Placer, place: str, ruler: Ruler, batch: list[Mention], has_mark: bool) -> list[tuple[int, int]]:
    """The spans' ranges. brat counts a text's byte-order mark as a character, and other tools do not."""
    if has_mark and all(mention.start and mention.quoted for mention in batch):
        shifted = [mention._replace(start=mention.start - 1, end=mention.end - 1) for mention in batch]
        if all(ruler.text[mention.start : mention.end] == mention.quoted for mention in shifted):
            batch = shifted
    return placer.ranges(place, ruler, batch)
