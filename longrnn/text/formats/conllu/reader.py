"""CoNLL-U as text with its words and spans."""

import itertools
import logging
from collections.abc import Iterable, Iterator

from longrnn.config import Reading
from longrnn.errors import LongRNNError, quote
from longrnn.files import token_lists
from longrnn.files.batches import batched
from longrnn.files.input_file import File
from longrnn.files.parts import SENTENCE, TOKEN, End, Part, RawSpans, RawWords, SourceLines
from longrnn.text.formats.conll.source import Block, Line
from longrnn.text.formats.conll.words import is_unspaced_script
from longrnn.text.formats.conllu.sentences import (
    FEATS,
    FORM,
    PARAGRAPH,
    TAG_COLUMNS,
    UPOS,
    Sentence,
    sentences_of,
    tag_column,
)

_SAMPLE = 200

log = logging.getLogger(__name__)


def read(file: File, reading: Reading, *, labelled: bool) -> Iterator[Part]:
    """Read CoNLL-U as words with the tags of `label_column`, or else as running text with its tokens and sentences."""
    named = reading.label_column
    column = tag_column(named)
    if named and labelled and column is None:
        choices = ", ".join(f"{name} ({number})" for name, number in TAG_COLUMNS.items())
        raise LongRNNError(f"{file.name}: --label-column is {quote(named)}. In CoNLL-U it must be one of {choices}.")
    sentences = sentences_of(file.lines())
    sample = next(batched(itertools.islice(sentences, _SAMPLE), lambda sentence: sentence.size), [])
    if not any(sentence.forms or sentence.document for sentence in sample):
        raise LongRNNError(f"{file.name} holds no sentence. Remove it, or check --format.")
    usual_gap = _usual_gap(sample, file.name) if column is None else ""
    sentences = itertools.chain(iter(sample), sentences)  # an iterator lets go of its list, which may be large
    del sample
    yield token_lists.opening(file.name, file.format, plain=column is not None)
    for own in (group for _, group in itertools.groupby(sentences, lambda sentence: sentence.document)):
        first = next(own)
        id = first.id or (f"{file.name}:{first.place.split()[-1]}" if first.document else file.name)
        end = End(first.place, id, labelled)
        own = itertools.chain(iter([first]), own)
        del first
        yield from _running_text(own, end, usual_gap) if column is None else _tagged_words(own, end, column)


def _tagged_words(sentences: Iterable[Sentence], end: End, column: int) -> Iterator[Part]:
    """A document whose text is the syntactic words, parted by spaces, with a sentence a line."""
    text = token_lists.TokenText(end.place, plain=True)
    for sentence in sentences:
        if forms := [word[FORM].strip() or "_" for word in sentence.words]:
            blanks = ["\n", *[" "] * (len(forms) - 1)]
            yield from text.add(blanks, forms, [_tags(sentence, column)] if end.labelled else ())
        if not end.labelled:
            starts = iter(text.words.starts)
            lines: list[Line] = [(line, next(starts) if is_word else None) for line, is_word in sentence.lines]
            yield SourceLines(Block("conllu", [*lines, ("", None)] if forms else lines))
    yield end._replace(labelled=text.has_tags)


def _tags(sentence: Sentence, column: int) -> list[str]:
    """Each word's tag. Among words that have been analysed, `_` for the features says that there are none."""
    tags = [word[column].strip() for word in sentence.words]
    if column == FEATS and any(word[UPOS] != "_" or word[FEATS] != "_" for word in sentence.words):
        return [token_lists.OUTSIDE if tag == "_" else tag for tag in tags]
    return tags


def _running_text(sentences: Iterable[Sentence], end: End, usual_gap: str) -> Iterator[Part]:
    """A document of raw text, with its tokens and sentences."""
    at = 0
    gap = ""
    for sentence in (sentence for sentence in sentences if sentence.forms):
        gaps = [usual_gap if gap is None else gap for gap in sentence.gaps]
        text = sentence.text or "".join(form + gap for form, gap in zip(sentence.forms, gaps, strict=True)).rstrip()
        if not at:
            before = ""
        elif sentence.paragraph and not PARAGRAPH.search(gap):
            before = "\n\n"
        else:
            before = gap
        yield before + text
        try:
            spans = _spans(sentence, text, at + len(before))
        except LongRNNError:
            if end.labelled:
                raise
            spans = []  # its text can still be tagged, if without given words
        yield RawWords([span[0] for span in spans[:-1]], [span[1] for span in spans[:-1]])
        if end.labelled:
            yield RawSpans(sentence.place, spans)
        at += len(before) + len(text)
        gap = gaps[-1]
    yield end


def _usual_gap(sample: list[Sentence], name: str) -> str:
    """What parts tokens where the file does not say.

    Old treebanks record no spacing at all. Spaces between Chinese words would then give the answer away.
    """
    if any(sentence.text or "" in sentence.gaps for sentence in sample):
        return " "
    text = "".join(form for sentence in sample for form in sentence.forms)
    if is_unspaced_script(text):
        return ""
    log.warning(f"{name} has no `# text` and no SpaceAfter=No, so spaces part all its tokens, which makes them easy.")
    return " "


def _spans(sentence: Sentence, text: str, origin: int) -> list[tuple[int, int, str]]:
    spans = []
    at = 0
    for form in sentence.forms:
        start = -1
        for piece in form.split():  # a space in a form may be any blank in the text
            while text[at : at + 1].isspace():
                at += 1
            if not text.startswith(piece, at):
                raise _mismatch(sentence, f"the form {quote(form)} comes next", text[at:])
            start = at if start < 0 else start
            at += len(piece)
        spans.append((origin + start, origin + at, TOKEN))
    if at < len(text):
        raise _mismatch(sentence, "the tokens end", text[at:])
    return [*spans, (origin, origin + at, SENTENCE)]


def _mismatch(sentence: Sentence, what: str, rest: str) -> LongRNNError:
    return LongRNNError(
        f"{sentence.place}: in this sentence {what} where `# text` has {quote(rest[:30])}. "
        "Mend one of them, or remove the `# text` line."
    )
