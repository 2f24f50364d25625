"""CoNLL-U as text with its words and spans."""

import itertools
import logging
import re
from collections.abc import Iterable, Iterator

from longrnn.config import Reading
from longrnn.errors import LongRNNError, quote
from longrnn.files import token_lists
from longrnn.files.batches import batched
from longrnn.files.input_file import File
from longrnn.files.parts import SENTENCE, TOKEN, End, Part, RawSpans, RawWords
from longrnn.text.formats.conll.source import Recorder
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
_BLANKS = re.compile(r"\s*")

log = logging.getLogger(__name__)


def read(file: File, reading: Reading, *, labelled: bool) -> Iterator[Part]:
    """Read CoNLL-U as words with the tags of `label_column`, or else as running text with its tokens and sentences."""
    named = reading.label_column
    column = tag_column(named)
    if named and labelled and column is None:
        choices = ", ".join(f"{name} ({number})" for name, number in TAG_COLUMNS.items())
        raise LongRNNError(f"{file.name}: --label-column is {quote(named)}. In CoNLL-U it must be one of {choices}.")
    lines = file.lines()
    sentences = sentences_of(lines)
    sample = next(batched(itertools.islice(sentences, _SAMPLE), lambda sentence: sentence.size), [])
    if not any(sentence.forms or sentence.documents for sentence in sample):
        raise LongRNNError(f"{lines.name} holds no sentence. Remove it, or check --format.")
    if not sample[0].documents:  # the first document needs no `# newdoc`
        sample[0].documents.append(lines.name)
    usual_gap = _usual_gap(sample, lines.name) if column is None else ""
    sentences = itertools.chain(iter(sample), sentences)  # an iterator lets go of its list, which may be large
    del sample
    if column is None:
        yield from _running_text(sentences, lines.name, usual_gap, labelled)
    else:
        if named and named.strip().isdecimal():
            title = next(name for name, number in TAG_COLUMNS.items() if number == column)
            log.info(f"{file.name}: column {column}, counted from 0, is {title}.")
        yield token_lists.opening(file.name, file.format, plain=True)
        yield from _tagged_words(sentences, file, column, labelled)


def _tagged_words(sentences: Iterable[Sentence], file: File, column: int, labelled: bool) -> Iterator[Part]:
    """The text is the syntactic words, parted by spaces, with a sentence a line."""
    end = None
    text = token_lists.TokenText("", plain=True)
    recorder = Recorder(file.format.name, None)
    for sentence in sentences:
        for name in sentence.documents:
            if end:
                yield end._replace(labelled=text.has_tags)
            end = _end(sentence, name, file.name, labelled)
            text = token_lists.TokenText(sentence.place, plain=True)
        starts = []
        for index, (word, tag) in enumerate(zip(sentence.words, _tags(sentence, column), strict=True)):
            form = word[FORM].strip() or "_"
            starts.append(text.add(" " if index else "\n", form, [tag] if labelled else ()))
        yield from text.parts()
        if not labelled:
            _record(sentence, iter(starts), recorder)
            yield recorder.part()
    assert end
    yield end._replace(labelled=text.has_tags)


def _tags(sentence: Sentence, column: int) -> list[str]:
    """Each word's tag. Among words that have been analysed, `_` for the features says that there are none."""
    tags = [word[column].strip() for word in sentence.words]
    if column == FEATS and any(word[UPOS] != "_" or word[FEATS] != "_" for word in sentence.words):
        return [token_lists.OUTSIDE if tag == "_" else tag for tag in tags]
    return tags


def _record(sentence: Sentence, starts: Iterator[int], recorder: Recorder) -> None:
    for line, is_word in sentence.lines:
        recorder.add(line, next(starts) if is_word else None)
    if sentence.words:
        recorder.add("")


def _end(sentence: Sentence, name: str | None, file_name: str, labelled: bool) -> End:
    return End(sentence.place, name or f"{file_name}:{sentence.place.split()[-1]}", labelled)


def _running_text(sentences: Iterable[Sentence], file_name: str, usual_gap: str, labelled: bool) -> Iterator[Part]:
    end = None
    at = 0
    gap = ""
    for sentence in sentences:
        for name in sentence.documents:
            if end:
                yield end
            end = _end(sentence, name, file_name, labelled)
            at = 0
        if not sentence.forms:
            continue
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
            if labelled:
                raise
            spans = []  # its text can still be tagged, if without given words
        yield RawWords([(start, stop) for start, stop, _ in spans[:-1]])
        if labelled:
            yield RawSpans(sentence.place, spans)
        at += len(before) + len(text)
        gap = gaps[-1]
    assert end
    yield end


def _usual_gap(sample: list[Sentence], name: str) -> str:
    """What parts tokens where the file does not say.

    Old treebanks record no spacing at all. Spaces between Chinese words would then give the answer away.
    """
    if any(sentence.text or "" in sentence.gaps for sentence in sample):
        return " "
    text = "".join(form for sentence in sample for form in sentence.forms)
    if is_unspaced_script(text):
        log.info(f"{name} records no spacing, and its script uses none, so its forms are joined without spaces.")
        return ""
    log.warning(f"{name} has no `# text` and no SpaceAfter=No, so spaces part all its tokens, which makes them easy.")
    return " "


def _spans(sentence: Sentence, text: str, origin: int) -> list[tuple[int, int, str]]:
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


def _mismatch(sentence: Sentence, what: str, rest: str) -> LongRNNError:
    return LongRNNError(
        f"{sentence.place}: in this sentence {what} where `# text` has {quote(rest[:30])}. "
        "Mend one of them, or remove the `# text` line."
    )
