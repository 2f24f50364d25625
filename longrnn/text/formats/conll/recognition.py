"""Whether a file whose name does not say so is CoNLL columns, and neither prose nor a table of measurements."""

from collections.abc import Sequence

from longrnn.config import Reading
from longrnn.files.token_lists import OUTSIDE, PREFIXED
from longrnn.text.formats.conll import rows
from longrnn.text.formats.conll.layout import Sample
from longrnn.text.formats.conll.rows import Cells
from longrnn.text.settings import TextReading

_USUAL_TAGS = frozenset(
    {"O", "ADJ", "ADP", "ADV", "AUX", "CCONJ", "DET", "NOUN", "NUM", "PART", "PRON", "PROPN", "PUNCT", "SCONJ", "VERB"}
    | {"CC", "CD", "DT", "IN", "JJ", "MD", "NN", "NNP", "NNS", "PRP", "RB", "TO", "VB", "VBD", "VBN", "VBP", "VBZ"}
)
"""The commonest of Universal Dependencies and of the Penn Treebank."""
_MOST = 0.9
_WIDEST = 9


def has_tags(lines: list[str], reading: Reading) -> bool:
    """Say whether a file's first lines, without the blank ones, are tokens with their tags or their numbers."""
    sample = Sample(lines, reading)
    if TextReading.within(reading).token_column:
        return sample.width > 1
    if sample.width > _WIDEST:
        return False
    named = sample.index_of(reading.label_column)
    token = sample.token_column()
    if token is None:
        return any(column.is_counter for column in sample.columns[:1]) and sample.width == 2 and _is_bio(sample, 1)
    if _end_in_prefixed_tags(lines):
        return True
    if sample.size < 2 or sample.regular < _MOST or sample.width <= 1:
        return False
    words = sample.columns[token]
    others = [index for index in range(sample.width) if index != token]
    if words.is_ids or words.share(lambda word: " " in word) > 0.5 or _has_measurements(sample, token):
        return False
    if any(_is_bio(sample, index) for index in others):
        return True
    if named in others or (sample.header and not reading.label_column):
        return words.changes >= _MOST and (sample.tabs or bool(sample.header) or sample.width <= 4)
    if any(_are_usual_tags(sample.columns[index]) for index in others):
        return True
    if sample.width == 2 and token == 1:
        return _numbers_sentences(sample.columns[0])
    return sample.tabs and any(_are_like_tags(sample.columns[index], words) for index in others if index > token)


def _end_in_prefixed_tags(lines: Sequence[str]) -> bool:
    split = [cells for cells in map(rows.fields, lines) if cells and not rows.is_comment(cells)]
    tagged = sum(1 < len(cells) <= _WIDEST and bool(PREFIXED.fullmatch(cells[-1])) for cells in split)
    return len(split) > 1 and tagged >= _MOST * len(split) and OUTSIDE in (cells[-1].upper() for cells in split)


def _is_bio(sample: Sample, index: int) -> bool:
    column = sample.columns[index]
    is_usual = OUTSIDE in column.counts or any(tag.startswith("B-") for tag in column.counts)
    return is_usual and column.share(PREFIXED.fullmatch) >= _MOST


def _has_measurements(sample: Sample, token: int) -> bool:
    """Whether there are numbers other than those before the word that count the lines or the sentences."""
    for index, column in enumerate(sample.columns):
        counts = index < token and (column.is_counter or (column.changes < 0.3 and column.share(str.isdecimal) == 1))
        if column.is_numbers and not counts:
            return True
    return False


def _numbers_sentences(column: Cells) -> bool:
    return column.is_counter and column.counts[column.values[0]] > 1


def _are_usual_tags(tags: Cells) -> bool:
    return tags.share(_USUAL_TAGS.__contains__) >= 0.5 and len(tags.filled) > 1


def _are_like_tags(tags: Cells, words: Cells) -> bool:
    """Whether they are a few names in capitals that change from word to word."""
    varied = tags.changes >= 0.5 and words.changes >= _MOST and 3 <= len(tags.filled) < len(words.filled)
    return tags.is_capitals and varied and not tags.share(lambda tag: " " in tag)
