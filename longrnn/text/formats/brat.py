"""brat's standoff format: each text in a `.txt` file, and its annotations in the `.ann` file of the same name."""

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from longrnn.config import Reading
from longrnn.errors import LongRNNError, quote
from longrnn.files.batches import SPAN_BYTES, batched
from longrnn.files.charsets import COMPRESSION, decode, read_bytes
from longrnn.files.input_file import format_suffix, stem_of
from longrnn.files.intake import Intake, Listing
from longrnn.files.lines import Lines
from longrnn.files.long_text import Text, blocks_of, text_of
from longrnn.files.offsets.placing import Mention, Placer
from longrnn.files.parts import End, Opening, Part, RawSpans
from longrnn.text import BRAT

_TEXT = ".txt"
_ANNOTATIONS = ".ann"
_SETTINGS = ("annotation.conf", "visual.conf", "tools.conf", "kb_shortcuts.conf")
_TEXT_BOUND = re.compile(r"T\S*\s+([^\t]+?) ([0-9]{1,18} [0-9]{1,18}(?: ?; ?[0-9]{1,18} [0-9]{1,18})*) *(?:\t(.*))?")
_FIRST_SPAN = re.compile(r"T\S*[ \t]+\S[^\t\r\n]* [0-9]+ [0-9]")
_OTHER_KIND = re.compile(r"([REAMN]\S*[0-9]\S*|#\S*|\*)\s")
"""Relations, events, attributes, modifiers, normalisations, notes and equivalences. None has offsets of its own."""


class Standoff(Intake):
    """Picks brat's files out of the data, whether they come as a folder or one by one, and reads them as pairs."""

    def __init__(self, reading: Reading, *, labelled: bool) -> None:
        super().__init__(reading, labelled=labelled)
        self._pairs: dict[str, tuple[str, str]] = {}
        """By a text's real path: its path as given, and that of its annotations."""
        self._texts_to_tag: set[str] = set()

    def data_among(self, paths: Iterable[Path]) -> Iterable[Path]:
        """Leave out brat's files. Where no labels are needed, a text is read as any other."""
        return itertools.filterfalse(self._takes, paths) if self.reading.format in (BRAT.name, "auto") else paths

    def finish(self) -> Iterator[Part]:
        """Read each text that was taken as a document, with its text-bound annotations as its spans."""
        placer = Placer(self.reading)
        for key, (text, annotations) in self._pairs.items():
            if self.labelled:
                yield from self._document(text, annotations, placer)
            elif key not in self._texts_to_tag:
                raise LongRNNError(f"{annotations} holds annotations and no text. Give {text}, or its folder.")
        placer.finish()

    def side_files(self, path: Path, listing: Listing) -> Iterable[Path]:
        """List the other half of a pair."""
        same_stem = listing(path.parent).get(stem_of(path), []) if format_suffix(path) in (_TEXT, _ANNOTATIONS) else []
        return [each for each in same_stem if format_suffix(each) in (_TEXT, _ANNOTATIONS)]

    def _takes(self, path: Path) -> bool:
        if path.name in _SETTINGS:
            return any(format_suffix(other) == _ANNOTATIONS for other in path.parent.rglob("*"))
        if format_suffix(path) == _ANNOTATIONS:
            return path.is_file() and self._takes_annotations(path)
        annotations = _beside(path, _ANNOTATIONS) if format_suffix(path) == _TEXT else None
        if annotations and not self.labelled:
            self._texts_to_tag.add(str(path.resolve()))
        return bool(annotations and self.labelled and self._takes_annotations(annotations))

    def _takes_annotations(self, path: Path) -> bool:
        """Other formats use the suffix too, so the first line decides."""
        text = _beside(path, _TEXT)
        key = str(text.resolve()) if text else ""
        if key in self._pairs:
            return True
        head = next(self._text(str(path)), "").lstrip()
        if not text and _FIRST_SPAN.match(head):
            raise LongRNNError(
                f"{path} holds brat's annotations, and there is no {stem_of(path)}{_TEXT} beside it. Put the text "
                "there, or remove the annotations."
            )
        is_standoff = not head or _FIRST_SPAN.match(head) or _OTHER_KIND.match(head)
        if text and (is_standoff or self.reading.format == BRAT.name):
            self._pairs[key] = str(text), str(path)
        return key in self._pairs

    def _text(self, path: str) -> Iterator[str]:
        return decode(read_bytes(Path(path)), path, self.reading.encoding)

    def _document(self, path: str, annotations: str, placer: Placer) -> Iterator[Part]:
        text = text_of(self._text(path))
        yield Opening(path, BRAT)
        yield from blocks_of(text)
        lines = Lines(self._text(annotations), annotations)
        mentions = (mention for line in lines if line.strip() for mention in _mentions(line, lines))
        spans: list[tuple[int, int, str]] = []
        quoted = False
        for batch in placer.placed(annotations, text, _without_mark(text, mentions), any_unit=True):
            for start, end, label, _, details in batch:
                # brat parts a span at each line end, so fragments with only blanks between them are one.
                if details and 0 <= start - spans[-1][1] < 100 and not text[spans[-1][1] : start].strip():
                    start = spans.pop()[0]
                spans.append((start, end, label))
            quoted = all(mention.quoted for mention in batch)
            yield RawSpans(annotations, spans[:-1], quoted=quoted)  # the last may have another fragment
            spans = spans[-1:]
        yield RawSpans(annotations, spans, quoted=quoted)
        yield End(annotations, path, labelled=True, unannotated=not spans)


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
        Mention(start, end, match[1], text, {"follows": True} if index else {})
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


def _without_mark(text: Text, mentions: Iterable[Mention]) -> Iterator[Mention]:
    """Move spans back if their quoted texts lie one earlier: brat counts a byte-order mark as a character."""

    def all_agree(batch: list[Mention], shift: int) -> bool:
        return all(text[start - shift : end - shift] == quoted for start, end, _, quoted, _ in batch)

    for batch in batched(mentions, lambda mention: SPAN_BYTES + len(mention.quoted or "")):
        if all_agree(batch, 1) and not all_agree(batch, 0):
            batch = [mention._replace(start=mention.start - 1, end=mention.end - 1) for mention in batch]
        yield from batch
