"""Predicted tokens and sentences, or words' tags, as CoNLL-U."""

import itertools
import logging
from collections.abc import Iterable, Iterator, Sequence

from longrnn.errors import LongRNNError
from longrnn.files.parts import SENTENCE, TOKEN, Found, OutputInfo, Tagged
from longrnn.files.token_lists import OUTSIDE
from longrnn.text.formats.conll.source import Block, Blocks
from longrnn.text.formats.conll.words import LONGEST_WORD, SpanFinder, Word, check_labels, too_long, words_of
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

log = logging.getLogger(__name__)


def write(documents: Iterable[Tagged], info: OutputInfo) -> Iterator[str]:
    """Write tokens and sentences as CoNLL-U, or else fill one column with the words' tags."""
    if info.plain_tags:
        check_labels(info.labels)
        yield from _with_tags(documents, info, _column_to_fill(info))
        return
    numbers = itertools.count(1)
    for document in documents:
        yield from _new_document(document, _tokens_by_sentence(document), numbers, None)


def _column_to_fill(info: OutputInfo) -> int:
    if (column := tag_column(info.label_column)) is not None:
        return column
    name = "upos" if _UNIVERSAL_TAGS.issuperset(info.labels) else "xpos"
    if _FORMAT in info.formats:  # which has then been read as running text
        raise LongRNNError(
            f"This model learned from no column of CoNLL-U. Say which to fill with --label-column, such as {name}."
        )
    log.info(f"The tags go in the column {name}. --label-column names another.")
    return UPOS if name == "upos" else XPOS


def _with_tags(documents: Iterable[Tagged], info: OutputInfo, column: int) -> Iterator[str]:
    blocks = Blocks(info.source_lines, _FORMAT)
    numbers = itertools.count(1)
    for number, document in enumerate(documents):
        if blocks.has(number):
            spans = SpanFinder(document.found())
            yield from (_filled(block, spans, column) for block in blocks.of(number))
        elif document.length or list(info.formats) != [_FORMAT]:  # or its comment is among the next one's lines
            yield from _new_document(document, _words_by_sentence(document, column), numbers, column)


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


def _words_by_sentence(document: Tagged, column: int) -> Iterator[tuple[list[Found], int]]:
    """Each line's words with their tags, and where the next begins."""
    tokens: list[Found] = []
    opens = False
    for word in words_of(document, plain=True):
        opens = opens or word.opens_sentence
        if not word.text.strip():
            continue
        token = _as_token(word, column)
        if tokens and (opens or not _has_room(tokens, token)):
            yield tokens, word.start
            tokens = []
        tokens.append(token)
        opens = False
    if tokens:
        yield tokens, document.length


def _has_room(sentence: list[Found], token: Found) -> bool:
    """Whether a sentence can take another token, and still be read back with its text on one line."""
    return len(sentence) < MOST_TOKENS and token.end - sentence[0].start <= LONGEST_WORD


def _as_token(word: Word, column: int) -> Found:
    end = word.span.end if word.span else word.start + len(word.text)
    return Found(word.start, end, _tag(word.span, column), 0, 0.0)


def _tokens_by_sentence(document: Tagged) -> Iterator[tuple[list[Found], int]]:
    """Each sentence's tokens, and where the next begins."""
    tokens: list[Found] = []
    ended = False
    for span in document.found():
        if span.label == TOKEN:
            if ended or (tokens and not _has_room(tokens, span)):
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
