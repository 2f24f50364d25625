"""Damaged annotations are repaired where the data proves how, and are otherwise refused."""

import json

import pytest

from longrnn import Document, LongRNNError, Span
from longrnn.config import Reading
from longrnn.data.read import read_labelled
from tests.support import read_files

TEXT = "Then Oskar cycled to Norvik today ."
NAMES = [(5, 10), (21, 27)]


def documents(start_shift, end_shift, text=TEXT):
    return [Document(text, [Span(start + start_shift, end + end_shift, "NAME") for start, end in NAMES])] * 10


@pytest.mark.parametrize(
    ("data", "share"),
    [
        (documents(2, 2), "100%"),
        (documents(1, 0), "100%"),
        (documents(0, -1), "100%"),
        (documents(0, 0) * 3 + documents(-3, -3), "25%"),
    ],
    ids=["trimmed", "counted from 1", "with their ends", "in part"],
)
def test_spans_that_cut_words_are_refused_unless_they_are_meant(data, share):
    with pytest.raises(LongRNNError, match=rf"{share} of the spans .* which covers .*spans.cut.words"):
        read_labelled(data, Reading())
    assert read_labelled(data, Reading.of(spans_cut_words=True)).spans == 2 * len(data)


@pytest.mark.parametrize(
    "data",
    [
        documents(0, 0) * 20 + documents(2, 2),
        documents(2, 2, TEXT.replace(" ", "x")),
        documents(2, 2, "\u4e00\u4e01\u4e02\u4e03\u4e04\u4e05 " * 5),
        [Document("take 20mg now", [Span(5, 7, "DOSE"), Span(7, 9, "UNIT")])] * 10,
    ],
    ids=["a few slips", "no spaces", "Chinese", "numbers with units"],
)
def test_other_spans_inside_words_need_no_flag(data):
    assert read_labelled(data, Reading()).documents == len(data)


def test_spans_that_quote_their_text_may_cut_words(tmp_path):
    record = {"text": "an unkind word", "spans": [{"start": 3, "end": 5, "label": "PREFIX", "text": "un"}]}
    assert read_files(tmp_path, {"a.jsonl": (json.dumps(record) + "\n") * 10}).spans == 10
