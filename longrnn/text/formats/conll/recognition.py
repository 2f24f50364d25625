"""Whether a file whose name does not say so is CoNLL columns, and neither prose nor a table of measurements."""

import itertools

from longrnn.files.head import Head
from longrnn.files.token_lists import OUTSIDE, PREFIXED
from longrnn.text.formats.conll.layout import Sample
from longrnn.text.formats.conll.rows import MOST, Cells, fields
from longrnn.text.settings import TextReading

_USUAL_TAGS = frozenset(
    {"O", "ADJ", "ADP", "ADV", "AUX", "CCONJ", "DET", "NOUN", "NUM", "PART", "PRON", "PROPN", "PUNCT", "SCONJ", "VERB"}
    | {"CC", "CD", "DT", "IN", "JJ", "MD", "NN", "NNP", "NNS", "PRP", "RB", "TO", "VB", "VBD", "VBN", "VBP", "VBZ"}
)
"""The commonest of Universal Dependencies and of the Penn Treebank."""
_WIDEST = 9


def has_tags(head: Head) -> bool:
    """Say whether a file's first lines are tokens with their tags or their numbers."""
    if TextReading.within(head.reading).token_column:
        return len(fields(head.first_line)) > 1
    if len(fields(head.first_line)) > _WIDEST:
        return False
    sample = Sample(head.lines, head.name, head.reading)
    token = sample.token_column()
    if token is None or sample.size < 2 or not 1 < sample.width <= _WIDEST or not sample.is_regular:
        return False
    words = sample.columns[token]
    others = {index: column for index, column in enumerate(sample.columns) if index != token}
    if any(map(_is_bio, others.values())):
        return not (words.is_ids and any(column.is_numbers for column in others.values()))
    # Whole numbers before the words count the lines or the sentences. Any others are measurements.
    numbers = {index: column for index, column in others.items() if column.is_numbers}
    has_measurements = any(index > token or column.share(str.isdecimal) < 1 for index, column in numbers.items())
    if has_measurements or words.is_ids or words.share(lambda word: " " in word) > 0.5:
        return False
    if sample.index_of(head.reading.label_column) in others or (sample.header and not head.reading.label_column):
        return words.changes >= MOST and (sample.tabs or bool(sample.header) or sample.width <= 4)
    if any(column.share(_USUAL_TAGS.__contains__) >= 0.5 and len(column.filled) > 1 for column in others.values()):
        return True
    if sample.width == 2 and numbers:
        return _counts_words(numbers[0])
    return sample.tabs and any(_are_like_tags(column, words) for index, column in others.items() if index > token)


def _is_bio(column: Cells) -> bool:
    is_usual = any(tag.upper() == OUTSIDE or tag.startswith("B-") for tag in column.counts)
    return is_usual and column.share(PREFIXED.fullmatch) >= MOST


def _counts_words(column: Cells) -> bool:
    """Whether the numbers rise by one, and begin again with each sentence."""
    steps = [(a, b) for a, b in itertools.pairwise(column.values) if b != column.values[0]]
    rises = all(a.isdecimal() and len(a) < 9 and b == str(int(a) + 1) for a, b in steps)
    return rises and 0 < len(steps) < len(column.values) - 1


def _are_like_tags(tags: Cells, words: Cells) -> bool:
    """Whether they are a few names in capitals that change from word to word."""
    varied = tags.changes >= 0.5 and words.changes >= MOST and 3 <= len(tags.filled) < len(words.filled)
    return tags.is_capitals and varied and not tags.share(lambda tag: " " in tag)
