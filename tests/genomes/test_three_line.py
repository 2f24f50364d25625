"""FASTA with a line of labels under each sequence."""

import io
import random
import sys

import pytest

from longrnn import LongRNNError, Span
from longrnn.config import Reading
from longrnn.data.read import read_inputs, read_labelled
from longrnn.files import charsets, long_text
from tests.support import contents, read_files, write_files

PROTEIN = "MLHFPCPRVALLVILAVLLIAGLLVFISELYQHTMEIISW"
LABELS = "i" * 10 + "H" * 15 + "o" * 15
DOCUMENT = (PROTEIN, [Span(0, 10, "i"), Span(10, 25, "H"), Span(25, 40, "o")])
CONTENT = f">a | TM\n{PROTEIN}\n{LABELS}\n\n>b\n{PROTEIN}\n>c\n{PROTEIN}\n{LABELS}\n"
DNA = "".join(random.Random(0).choices("ACGT", k=40))


def records(*bodies):
    return "".join(f">s{number}\n" + "\n".join(lines) + "\n" for number, lines in enumerate(bodies))


def tagged(folder, content, **reading):
    return [text for text, _ in contents(read_inputs(write_files(folder, {"a.fa": content}), Reading.of(**reading)))]


@pytest.mark.parametrize("name", ["a.fasta", "a.3line", "a.txt"])
def test_each_run_of_a_label_is_a_span_and_only_the_sequence_is_tagged(tmp_path, name):
    raw = read_files(tmp_path, {name: CONTENT})
    assert (contents(raw), raw.unlabelled, raw.scheme) == ([DOCUMENT] * 2, 1, "rows")
    assert contents(read_inputs(tmp_path / name, Reading())) == [(PROTEIN, [])] * 3


def test_long_lines_from_a_pipe_are_read_whole(monkeypatch):
    monkeypatch.setattr(charsets, "CHUNK_BYTES", 7)
    monkeypatch.setattr(long_text, "BLOCK", 6)
    monkeypatch.setattr(long_text, "_MOST_IN_MEMORY", 10)
    content = (CONTENT * 40).replace("\n", "\r\n").encode()
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BufferedReader(io.BytesIO(content))))
    assert contents(read_labelled("-", Reading())) == [DOCUMENT] * 80


@pytest.mark.parametrize(
    "bodies",
    [
        [(PROTEIN, "0110" * 10)],
        [(PROTEIN, "BE" * 20)],
        [(PROTEIN, "-" * 30 + "D" * 10)],
        [(PROTEIN, "C" * 40)],
        [(DNA, "E" * 20 + "I" * 20)],
        [(DNA, "((((....))))" + "." * 28)],
        [(DNA[:size], "N" * 9 + "C" * (size - 9)) for size in (20, 30, 40)],
    ],
)
def test_labels_of_any_kind_are_not_joined_to_the_sequence(tmp_path, bodies):
    assert tagged(tmp_path, records(*bodies)) == [sequence for sequence, _ in bodies]


@pytest.mark.parametrize(
    "lines",
    [
        (PROTEIN, PROTEIN[::-1]),
        (PROTEIN, "-" * 34 + "MKVLSE"),
        (PROTEIN, "X" * 40),
        (DNA, DNA[::-1].lower()),
        (DNA, "A" * 40),
        (DNA, "N" * 40),
    ],
)
def test_sequences_of_two_full_lines_stay_sequences(tmp_path, caplog, lines):
    assert tagged(tmp_path, records(lines, lines)) == ["".join(lines)] * 2
    assert not caplog.text


def test_a_line_that_may_be_labels_or_bases_needs_the_format(tmp_path):
    lines = DNA, "N" * 20 + "C" * 20
    with pytest.raises(LongRNNError, match=r"may be labels, or more of the sequence.*three-line"):
        tagged(tmp_path, records(lines))
    assert tagged(tmp_path, records(lines), format="fasta") == ["".join(lines)]
    assert tagged(tmp_path, records(lines), format="three-line") == [lines[0]]


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ((PROTEIN, LABELS[:-1]), "line 3: 's0' has 40 letters and 39 labels"),
        ((PROTEIN[:25], PROTEIN[25:], LABELS[:25], LABELS[25:]), "line 4: the record has a fourth line"),
        ((PROTEIN, LABELS, LABELS), "line 4: the record has a fourth line"),
    ],
)
def test_labels_that_do_not_line_up_are_refused(tmp_path, lines, message):
    with pytest.raises(LongRNNError, match=message):
        tagged(tmp_path, records(lines))


def test_an_annotation_file_does_not_take_the_place_of_the_labels(tmp_path):
    with pytest.raises(LongRNNError, match="has no sequences, or only some with their own lines of labels"):
        read_files(tmp_path, {"a.fa": records((PROTEIN, LABELS)), "a.bed": "s0\t10\t25\n"})
