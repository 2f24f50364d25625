"""Predicted tokens and sentences, or words' tags, as CoNLL-U."""

import itertools
from collections.abc import Iterable, Iterator, Sequence

from longrnn.errors import LongRNNError
from longrnn.files.parts import TOKEN, Found, OutputInfo, Tagged
from longrnn.files.token_lists import OUTSIDE
from longrnn.text.formats.conll.source import Block, Blocks
from longrnn.text.formats.conll.words import LONGEST_WORD, SpanFinder, check_labels, too_long, words_of
from longrnn.text.formats.conllu.sentences import (
    DEPREL,
    FORM,
    HEAD,
    LEMMA,
    MOST_TOKENS,
    PARAGRAPH,
    UNESCAPED,
    UPOS,
    XPOS,
    tag_column,
)

_FORMAT = "conllu"
_ESCAPED = {blank: f"\\{letter}" for letter, blank in UNESCAPED.items()}
_UNIVERSAL_TAGS = frozenset(
    {"ADJ", "ADV", "INTJ", "NOUN", "PROPN", "VERB"}
    | {"ADP", "AUX", "CCONJ", "CONJ", "DET", "NUM", "PART", "PRON", "SCONJ", "PUNCT", "SYM", "X"}
)


def write(documents: Iterable[Tagged], info: OutputInfo) -> Iterator[str]:
    """Write tokens and sentences as CoNLL-U, or else fill one column with the words' tags."""
    column = _column_to_fill(info) if info.plain_tags else None
    blocks = Blocks(info.source_lines, _FORMAT)
    numbers = itertools.count(1)
    for number, document in enumerate(documents):
        if column is not None and blocks.has(number):
            spans = SpanFinder(document.found())
            yield from (_filled(block, spans, column) for block in blocks.of(number))
        else:
            tokens = _tokens(document) if column is None else _words(document, column)
            yield from _new_document(document, _sentences(tokens, document.length), numbers, column)


def _column_to_fill(info: OutputInfo) -> int:
    check_labels(info.labels)
    if (column := tag_column(info.label_column)) is not None:
        return column
    name = "upos" if _UNIVERSAL_TAGS.issuperset(info.labels) else "xpos"
    if _FORMAT in info.formats:  # which has then been read as running text
        raise LongRNNError(
            f"This model learned from no column of CoNLL-U. Say which to fill with --label-column, such as {name}."
        )
    return UPOS if name == "upos" else XPOS


def _filled(block: Block, spans: SpanFinder, column: int) -> str:
    lines = []
    for line, start in block.lines:
        cells = line.split("\t")
        if start is not None:
            cells[column] = _tag(spans.at(start), column)
        lines.append("\t".join(cells) + "\n")
    return "".join(lines)


def _tag(span: Found | None, column: int) -> str:
    """A word in no span had the tag O, which only a lemma or a language's own tag can be."""
    return span.label if span else OUTSIDE if column in (LEMMA, XPOS) else "_"


def _new_document(
    document: Tagged, sentences: Iterable[tuple[Sequence[Found], int]], numbers: Iterator[int], column: int | None
) -> Iterator[str]:
    """A line for each token, with its label in `column` if there is one.

    The official scorer wants a tree, so each sentence's first token is its root, and the rest hang from that.
    """
    yield f"# newdoc id = {_one_line(str(document.id))}\n"
    paragraph = True
    for tokens, following in sentences:
        origin = tokens[0].start
        if tokens[-1].end - origin > LONGEST_WORD:
            raise too_long(document, origin)
        text = document.text(origin, min(following, tokens[-1].end + LONGEST_WORD))
        if paragraph:
            yield "# newpar\n"
        yield f"# sent_id = {next(numbers)}\n"
        yield f"# text = {_one_line(text)}\n"
        stops = [token.start for token in tokens[1:]] + [following]
        for number, (token, stop) in enumerate(zip(tokens, stops, strict=True), 1):
            gap = text[token.end - origin : stop - origin]
            cells = [str(number), *"________", _misc(gap) if stop < document.length else "_"]
            cells[FORM] = _one_line(text[token.start - origin : token.end - origin])
            cells[UPOS] = "X"
            cells[HEAD] = "0" if number == 1 else "1"
            cells[DEPREL] = "root" if number == 1 else "dep"
            if column is not None:
                cells[column] = token.label
            yield "\t".join(cells) + "\n"
        yield "\n"
        paragraph = bool(PARAGRAPH.search(gap))


def _words(document: Tagged, column: int) -> Iterator[Found | None]:
    """The words with their tags, and None where a line begins."""
    for word in words_of(document, plain=True):
        if word.opens_sentence:
            yield None
        if word.text.strip():
            end = word.span.end if word.span else word.start + len(word.text)
            yield Found(word.start, end, _tag(word.span, column), 0, 0.0)


def _tokens(document: Tagged) -> Iterator[Found | None]:
    """The tokens, and None where a sentence ends."""
    return (span if span.label == TOKEN else None for span in document.found())


def _sentences(tokens: Iterable[Found | None], length: int) -> Iterator[tuple[list[Found], int]]:
    """Each sentence's tokens, and where the next begins. One that could not be read back is cut."""
    sentence: list[Found] = []
    ended = False
    for token in tokens:
        if token:
            if sentence and (ended or len(sentence) == MOST_TOKENS or token.end - sentence[0].start > LONGEST_WORD):
                yield sentence, token.start
                sentence = []
            sentence.append(token)
        ended = token is None
    if sentence:
        yield sentence, length


def _misc(gap: str) -> str:
    if gap in ("", " "):
        return "_" if gap else "SpaceAfter=No"
    return "SpacesAfter=" + "".join(_ESCAPED.get(blank) or f"\\u{ord(blank):04X}" for blank in gap[:1000])


def _one_line(text: str) -> str:
    return " ".join(text.split())
