"""CoNLL-U as raw text with its tokens and sentences. A multiword token is one token, and empty nodes are not text."""

import itertools
import logging
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from longrnn.config import Reading
from longrnn.errors import LongRNNError, quote
from longrnn.formats import token_lists
from longrnn.formats.input_file import File
from longrnn.formats.lines import Lines
from longrnn.formats.parts import SENTENCE, TOKEN, End, Found, OutputInfo, Part, RawSpans, RawWords, Tagged

MOST_TOKENS = 20_000
"""In a sentence, which is held in memory. The writer ends a longer one here."""

TAG_COLUMNS = {"lemma": 2, "upos": 3, "xpos": 4, "feats": 5, "deprel": 7}

_SAMPLE = 200
_ID = re.compile(r"([0-9]{1,9})(?:([-.])([0-9]{1,9}))?")
_COMMENT = re.compile(r"#\s*(text(?=\s*=)|newdoc|newpar)(?:\s+id)?\s*(?:=(.*))?", re.IGNORECASE)
# Thai, Lao, Tibetan, Myanmar, Khmer, kana and Han.
_UNSPACED = re.compile("[\u0e00-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff]")
_BLANKS = re.compile(r"\s*")
_PARAGRAPH = re.compile(r"\n\s*\n|\u2029")
_UNESCAPED = {"s": " ", "t": "\t", "r": "\r", "n": "\n"}
_ESCAPED = {blank: f"\\{letter}" for letter, blank in _UNESCAPED.items()}

log = logging.getLogger(__name__)


@dataclass
class _Sentence:
    """A sentence's forms, and what its comments say."""

    place: str = ""
    text: str | None = None
    documents: list[str | None] = field(default_factory=list)
    """The ids of the documents that begin here. All but the last are empty."""
    paragraph: bool = False
    forms: list[str] = field(default_factory=list)
    gaps: list[str | None] = field(default_factory=list)
    """What follows each form, where the file says."""
    words: list[list[str]] = field(default_factory=list)
    """The columns of each syntactic word."""


def tag_column(name: str | None) -> int | None:
    """Give the number of the column of tags that a name or a number stands for, if it is one."""
    names = TAG_COLUMNS | {str(number): number for number in TAG_COLUMNS.values()}
    return names.get((name or "").strip().lower())


def read(file: File, reading: Reading, *, labelled: bool) -> Iterator[Part]:
    """Read CoNLL-U as words with the tags of `label_column`, or else as running text with its tokens and sentences."""
    named = reading.label_column if reading.reading_version > 1 else None
    column = tag_column(named)
    if named and labelled and column is None:
        choices = ", ".join(f"{name} ({number})" for name, number in TAG_COLUMNS.items())
        raise LongRNNError(f"{file.name}: --label-column is {quote(named)}. In CoNLL-U it must be one of {choices}.")
    lines = file.lines()
    sentences = _sentences(lines)
    sample = list(itertools.islice(sentences, _SAMPLE))
    if not sample:
        raise LongRNNError(f"{lines.name} holds no sentence. Remove it, or check --format.")
    if not sample[0].documents:  # the first document needs no `# newdoc`
        sample[0].documents.append(lines.name)
    sentences = itertools.chain(sample, sentences)
    if column is None:
        yield from _running_text(sentences, lines.name, _usual_gap(sample, lines.name), labelled)
    else:
        yield token_lists.opening(file.name, file.format, plain=True)
        yield from _tagged_words(sentences, lines.name, column, labelled)


def _tagged_words(sentences: Iterable[_Sentence], file_name: str, column: int, labelled: bool) -> Iterator[Part]:
    end = None
    text = token_lists.TokenText("", plain=True)
    for sentence in sentences:
        for name in sentence.documents:
            if end:
                yield end._replace(labelled=text.has_tags)
            end = End(sentence.place, name or f"{file_name}:{sentence.place.split()[-1]}", labelled)
            text = token_lists.TokenText(sentence.place, plain=True)
        for index, word in enumerate(sentence.words):
            text.add(" " if index else "\n", word[1].strip(), [word[column].strip()] if labelled else ())
        yield from text.parts()
    assert end
    yield end._replace(labelled=text.has_tags)


def _running_text(sentences: Iterable[_Sentence], file_name: str, usual_gap: str, labelled: bool) -> Iterator[Part]:
    end = None
    at = 0
    gap = ""
    for sentence in sentences:
        for name in sentence.documents:
            if end:
                yield end
            end = End(sentence.place, name or f"{file_name}:{sentence.place.split()[-1]}", labelled)
            at = 0
        if not sentence.forms:
            continue
        gaps = [usual_gap if gap is None else gap for gap in sentence.gaps]
        text = sentence.text or "".join(form + gap for form, gap in zip(sentence.forms, gaps, strict=True)).rstrip()
        if not at:
            before = ""
        elif sentence.paragraph and not _PARAGRAPH.search(gap):
            before = "\n\n"
        else:
            before = gap
        yield before + text
        try:
            spans = _spans(sentence, text, at + len(before))
        except LongRNNError:
            if labelled:
                raise
            spans = []
        yield RawWords([(start, stop) for start, stop, _ in spans[:-1]])
        if labelled:
            yield RawSpans(sentence.place, spans)
        at += len(before) + len(text)
        gap = gaps[-1]
    assert end
    yield end


def _usual_gap(sample: list[_Sentence], name: str) -> str:
    """What parts tokens where the file does not say.

    Old treebanks record no spacing at all. Spaces between Chinese words would then give the answer away.
    """
    if any(sentence.text or "" in sentence.gaps for sentence in sample):
        return " "
    text = "".join(form for sentence in sample for form in sentence.forms)
    if 2 * len(_UNSPACED.findall(text)) > sum(map(str.isalpha, text)):
        log.info(f"{name} records no spacing, and its script uses none, so its forms are joined without spaces.")
        return ""
    log.warning(f"{name} has no `# text` and no SpaceAfter=No, so spaces part all its tokens, which makes them easy.")
    return " "


def _spans(sentence: _Sentence, text: str, origin: int) -> list[tuple[int, int, str]]:
    spans = []
    at = 0
    for form in sentence.forms:
        start = -1
        for piece in form.split():  # a space in a form may be any blank in the text
            at = _skip_blanks(text, at)
            if not text.startswith(piece, at):
                raise _mismatch(sentence, f"the form {quote(form)} comes next", text[at:])
            start = at if start < 0 else start
            at += len(piece)
        spans.append((origin + start, origin + at, TOKEN))
    if at < len(text):
        raise _mismatch(sentence, "the tokens end", text[at:])
    return [*spans, (origin, origin + at, SENTENCE)]


def _skip_blanks(text: str, at: int) -> int:
    match = _BLANKS.match(text, at)
    return match.end() if match else at


def _mismatch(sentence: _Sentence, what: str, rest: str) -> LongRNNError:
    return LongRNNError(
        f"{sentence.place}: in this sentence {what} where `# text` has {quote(rest[:30])}. "
        "Mend one of them, or remove the `# text` line."
    )


def _sentences(lines: Lines) -> Iterator[_Sentence]:
    sentence = _Sentence()
    words = 0
    covered = 0
    for line in itertools.chain(lines, [""]):
        if not line.strip():
            if covered > words:
                raise lines.error(f"the sentence ends at word {words}, inside a multiword token. Is it cut short?")
            if sentence.forms:
                yield sentence
                sentence = _Sentence()
                words = 0
                covered = 0
            continue
        sentence.place = sentence.place or lines.place
        if (line := line.lstrip("\ufeff ")).startswith("#"):
            if sentence.forms:
                raise lines.error("a comment stands among a sentence's words. Put a blank line before it.")
            _note(sentence, line)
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
            if not columns[1].strip():
                raise lines.error(f"word {number[0]} has a blank form. Give it one, or _.")
            sentence.words.append(columns)
            words += 1
    if sentence.text:
        raise lines.error("the file ends before the words of its last sentence. Is it cut short?")
    if sentence.documents:
        yield sentence


def _note(sentence: _Sentence, line: str) -> None:
    if match := _COMMENT.fullmatch(line):
        key = match[1].lower()
        value = (match[2] or "").strip() or None
        if key == "text":
            sentence.text = value
        elif key == "newdoc":
            sentence.documents.append(value)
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
    return chr(int(match[1], 16)) if match[1] else _UNESCAPED.get(match[2], match[2])


def write(documents: Iterable[Tagged], info: OutputInfo) -> Iterator[str]:
    """Write tokens and sentences as CoNLL-U.

    The official scorer wants a tree, so each sentence's first token is its root, and the rest hang from that.
    """
    numbers = itertools.count(1)
    for document in documents:
        yield f"# newdoc id = {_one_line(str(document.id))}\n"
        paragraph = True
        for tokens, following in _tokens_by_sentence(document):
            origin = tokens[0].start
            text = document.text(origin, following)
            if paragraph:
                yield "# newpar\n"
            yield f"# sent_id = {next(numbers)}\n"
            yield f"# text = {_one_line(text)}\n"
            stops = [token.start for token in tokens[1:]] + [following]
            for number, (token, stop) in enumerate(zip(tokens, stops, strict=True), 1):
                form = text[token.start - origin : token.end - origin]
                gap = text[token.end - origin : stop - origin]
                head = "0\troot" if number == 1 else "1\tdep"
                misc = _misc(gap) if stop < document.length else "_"
                yield f"{number}\t{_one_line(form)}\t_\tX\t_\t_\t{head}\t_\t{misc}\n"
            yield "\n"
            paragraph = bool(_PARAGRAPH.search(gap))


def _tokens_by_sentence(document: Tagged) -> Iterator[tuple[list[Found], int]]:
    """Each sentence's tokens, and where the next begins."""
    tokens: list[Found] = []
    ended = False
    for span in document.found():
        if span.label == TOKEN:
            if ended or len(tokens) == MOST_TOKENS:
                yield tokens, span.start
                tokens = []
            tokens.append(span)
        ended = span.label == SENTENCE
    if tokens:
        yield tokens, document.length


def _misc(gap: str) -> str:
    if gap in ("", " "):
        return "_" if gap else "SpaceAfter=No"
    return "SpacesAfter=" + "".join(_ESCAPED.get(blank) or f"\\u{ord(blank):04X}" for blank in gap[:1000])


def _one_line(text: str) -> str:
    return " ".join(text.split())
