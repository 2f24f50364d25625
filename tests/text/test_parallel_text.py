import pytest

from longrnn import Document, LongRNNError
from longrnn.config import Reading
from longrnn.text.formats.parallel_text import read_pairs, read_sources
from tests.support import write_files

PAIRS = [("a b", "A B"), ("c d", "C D"), ("e f", "E F")]


def pairs(folder, files, **reading):
    return [pair[1:] for pair in read_pairs(write_files(folder, files), Reading.of(**reading))]


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r\r\n"])
def test_a_stray_return_is_a_space(tmp_path, end):
    files = {"a.en": "a\rb\nc d\ne f\n".replace("\n", end), "a.de": "A B\nC D\nE\rF\n".replace("\n", end)}
    assert pairs(tmp_path, files) == PAIRS
    assert [pair.source for pair in read_sources(tmp_path / "a.en", Reading())] == ["a b", "c d", "e f"]


@pytest.mark.parametrize("last", ["", "\r", "\n"])
def test_returns_end_the_lines_of_a_file_that_has_no_other_ends(tmp_path, caplog, last):
    assert pairs(tmp_path, {"a.tsv": "\r".join(map("\t".join, PAIRS)) + last}) == PAIRS
    assert not caplog.text


@pytest.mark.parametrize(
    ("files", "first"),
    [
        ({"a.en": "a b\n \nc d\ne f\n", "a.de": "A B\nX\nC D\nE F\n"}, "line 2: the source of 'X'"),
        ({"a.tsv": "\tX\na b\tA B\nc d\tC D\ne f\tE F\n"}, "line 1: the source of 'X'"),
        ({"a.tsv": "x\t\na b\tA B\nc d\tC D\ne f\tE F\n"}, "line 1: the target of 'x'"),
    ],
)
def test_a_pair_with_an_empty_side_is_left_out_and_counted(tmp_path, caplog, files, first):
    assert pairs(tmp_path, files) == PAIRS
    assert "empty side: 1 of 4" in caplog.text and first in caplog.text


def test_many_empty_sides_are_refused():
    documents = [Document("a", target="A"), Document("b", target=" ")]
    with pytest.raises(LongRNNError, match=r"document 2: the target of 'b' is empty\. Too many .* 1 of 2"):
        list(read_pairs(documents, Reading()))


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ('"a ""b"""\tA\n"c"\tC\n', [('a "b"', "A"), ('"c"', "C")]),
        ('"a"\t"A"\n"c ""d"""\t"C"\n', [("a", "A"), ('c "d"', "C")]),
        ("a\tA\tCC-BY #1\n7\t7\tCC-BY #2\n", [("a", "A"), ("7", "7")]),
    ],
    ids=["as a spreadsheet quotes", "all quoted", "with an attribution"],
)
def test_columns_give_the_texts_alone(tmp_path, content, expected):
    assert pairs(tmp_path, {"a.tsv": content}) == expected


def test_a_first_column_of_ids_is_not_taken_for_sources(tmp_path):
    with pytest.raises(LongRNNError, match="4 columns, the first of numbers"):
        pairs(tmp_path, {"a.tsv": "1276\tGo.\t1115\tVa !\n1277\tHi.\t373908\tSalut.\n"})
