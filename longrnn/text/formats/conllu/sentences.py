"""The sentences of a CoNLL-U file, checked. A multiword token is one token, and empty nodes are not text."""

import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from longrnn.errors import quote
from longrnn.files.batches import SPAN_BYTES
from longrnn.files.lines import Lines

MOST_TOKENS = 20_000
"""In a sentence, which is held in memory. The writer ends a longer one here."""
FORM, LEMMA, UPOS, XPOS, FEATS, HEAD, DEPREL = range(1, 8)
TAG_COLUMNS = {"lemma": LEMMA, "upos": UPOS, "xpos": XPOS, "feats": FEATS, "deprel": DEPREL}
PARAGRAPH = re.compile(r"\n\s*\n|\u2029")
UNESCAPED = {"s": " ", "t": "\t", "r": "\r", "n": "\n"}

_MOST_LINES = 8 * MOST_TOKENS
_MOST_CHARACTERS = 1 << 22
_ID = re.compile(r"([0-9]{1,9})(?:([-.])([0-9]{1,9}))?")
_COMMENT = re.compile(r"#\s*(text(?=\s*=)|newdoc|newpar)(?:\s+id)?\s*(?:=(.*))?", re.IGNORECASE)


@dataclass
class Sentence:
    """A sentence's forms, and what its comments say."""

    place: str = ""
    text: str | None = None
    document: int = 0
    """How many `# newdoc` comments have come so far."""
    id: str | None = None
    """That of the document that begins here."""
    paragraph: bool = False
    forms: list[str] = field(default_factory=list)
    gaps: list[str | None] = field(default_factory=list)
    """What follows each form, where the file says."""
    words: list[list[str]] = field(default_factory=list)
    """The columns of each syntactic word."""
    lines: list[tuple[str, bool]] = field(default_factory=list)
    """All its lines but the blank ones, and whether each is a syntactic word."""
    characters = 0
    """Of all those lines."""

    @property
    def size(self) -> int:
        """About the bytes that it takes."""
        return 2 * self.characters + SPAN_BYTES * len(self.lines)


def tag_column(name: str | None) -> int | None:
    """Give the number of the column of tags that a name or a number stands for, if it is one."""
    names = TAG_COLUMNS | {str(number): number for number in TAG_COLUMNS.values()}
    return names.get((name or "").strip().lower())


def sentences_of(lines: Lines) -> Iterator[Sentence]:
    """Read each sentence. One of only comments stands for an empty document, or for the end of the file."""
    sentence = Sentence()
    has_newdoc = False
    covered = 0
    for line in itertools.chain(lines, [""]):
        words = len(sentence.words)
        if not line.strip():
            if covered > words:
                raise lines.error(f"the sentence ends at word {words}, inside a multiword token. Is it cut short?")
            if sentence.forms:
                yield sentence
                sentence = Sentence(document=sentence.document)
                has_newdoc = False
                covered = 0
            continue
        line = line.lstrip("\ufeff ")
        comment = _COMMENT.fullmatch(line)
        if comment and comment[1].lower() == "newdoc" and not sentence.forms:
            if has_newdoc:
                yield sentence
                sentence = Sentence(document=sentence.document)
            has_newdoc = True
        sentence.place = sentence.place or lines.place
        sentence.characters += len(line)
        if len(sentence.lines) == _MOST_LINES or sentence.characters > _MOST_CHARACTERS:
            raise lines.error(
                f"a sentence may have up to {_MOST_LINES:,} lines, with {_MOST_CHARACTERS:,} characters in all. "
                "Is a blank line missing?"
            )
        sentence.lines.append((line, False))
        if line.startswith("#"):
            if sentence.forms:
                raise lines.error("a comment stands among a sentence's words. Put a blank line before it.")
            if comment:
                _note(sentence, comment[1].lower(), (comment[2] or "").strip() or None)
            continue
        columns = line.rstrip().split("\t")
        if len(columns) != 10 or not (number := _ID.fullmatch(columns[0])):
            raise lines.error(
                f"{quote(line)} has {len(columns)} columns. CoNLL-U has 10, parted by tabs, and a number first. "
                "For tokens with BIO tags, pass --format conll."
            )
        if number[2] == ".":
            continue
        if int(number[1]) != words + 1:
            raise lines.error(f"word {number[0]} follows word {words}. Is a line, or a blank line, missing?")
        if words >= covered:
            if not columns[1].strip() or len(sentence.forms) == MOST_TOKENS:
                raise lines.error(f"a sentence may have up to {MOST_TOKENS:,} forms, and none may be blank.")
            sentence.forms.append(columns[1].strip())
            sentence.gaps.append(_gap(columns[9]))
        if number[2]:  # a multiword token, whose words follow
            covered = int(number[3])
        else:
            sentence.lines[-1] = (line, True)
            sentence.words.append(columns)
    if sentence.text:
        raise lines.error("the file ends before the words of its last sentence. Is it cut short?")
    if sentence.lines:
        yield sentence


def _note(sentence: Sentence, key: str, value: str | None) -> None:
    if key == "text":
        sentence.text = value
    elif key == "newdoc":
        sentence.document += 1
        sentence.id = value
    else:
        sentence.paragraph = True


def _gap(misc: str) -> str | None:
    for item in () if misc == "_" else misc.lower().split("|"):
        if item == "spaceafter=no":
            return ""
        if item.startswith("spacesafter="):
            gap = re.sub(r"\\u([0-9a-f]{4})|\\(.)", _unescape, item.partition("=")[2])
            return gap if gap.isspace() else " "
    return None


def _unescape(match: re.Match[str]) -> str:
    return chr(int(match[1], 16)) if match[1] else UNESCAPED.get(match[2], match[2])
