"""Input that could be read in two ways is read in the one that its content leaves, or is refused."""

import numpy as np
import pytest

from longrnn import Document, LongRNNError, Span
from longrnn.config import Reading
from longrnn.data.read import read_labelled
from longrnn.tasks.defaults import resolve
from tests.support import contents, read_files

WORDS = ["ada", "met", "bob", "."]
LETTERS = [chr(code) for code in (*range(ord("a"), ord("z") + 1), *range(0x4E00, 0x4E00 + 1200))]


def table(tags):
    return {"a.csv": "level,label\n" + "".join(f"0.{row},{tag.strip('_')}\n" for row, tag in enumerate(tags.split()))}


@pytest.mark.parametrize(
    "tags",
    [
        "O B-EVENT I-EVENT I-EVENT B-EVENT B-EVENT I-EVENT _ _ O I-CALL I-CALL _",
        "O B-EVENT I-EVENT E-EVENT S-EVENT B-EVENT E-EVENT _ _ O B-CALL E-CALL _",
    ],
)
def test_rows_with_prefixed_tags_are_whole_events(tmp_path, tags):
    raw = read_files(tmp_path, table(tags))
    events = [Span(1, 4, "EVENT"), Span(4, 5, "EVENT"), Span(5, 7, "EVENT"), Span(10, 12, "CALL")]
    assert (raw.scheme, contents(raw)[0][1]) == ("bioes", events)
    assert raw.unlabelled_ranges.read().tolist() == [[7, 9], [12, 13]]
    assert read_labelled(tmp_path / "a.csv", Reading(), "bioes").identity() == raw.identity()
    assert "B-EVENT" in read_labelled(tmp_path / "a.csv", Reading(), "rows").labels  # for a model that learned them so


def test_an_event_ends_with_its_document():
    documents = [Document(np.zeros((2, 1)), target=tags) for tags in (["B-X", "I-X"], ["I-X", "O"])]
    found = contents(read_labelled(documents, Reading()))
    assert [spans for _, spans in found] == [[Span(0, 2, "X")], [Span(0, 1, "X")]]


@pytest.mark.parametrize("tags", ["B-cell I-cell T-cell", "l_hand s_hand l_hand"])
def test_labels_that_only_look_prefixed_stay_labels(tmp_path, tags):
    assert read_files(tmp_path, table(tags)).scheme == "rows"


@pytest.mark.parametrize(
    ("text", "entries", "unit"),
    [
        ("Ada\nmet\nBob\n.", WORDS, "word"),
        ("Ada\tmet\tBob.", WORDS, "word"),
        ("Ada", WORDS, "word"),
        ("Ada met Bob .", LETTERS + WORDS, "word"),
        ("Ada met Bob .", [*LETTERS, "</s>"], "char"),
        ("\u4e00\u4e01\u4e02\u4e03\u4e04 Bob", ["\u4e00\u4e01", *WORDS, *LETTERS], "char"),
        ("ACGTACGGTCA" * 9, ["acg", "cgt", "a"], "char"),
    ],
)
def test_vectors_choose_words_if_they_have_those_of_the_text(tmp_path, text, entries, unit):
    vectors = tmp_path / "a.vec"
    vectors.write_text("".join(f"{entry} 0.5 0.25\n" for entry in entries), encoding="utf-8")
    raw = read_labelled([Document(text, [Span(0, 3, "PER")])] * 3, Reading())
    assert resolve({"vectors": str(vectors)}, None, raw).data.unit == unit


@pytest.mark.parametrize(
    ("name", "line"), [("a.bed", "{}\t0\t2\n"), ("a.gff3", "{}\t.\tCDS\t1\t3\t.\t+\t0\tID=a\n")], ids=["BED", "GFF3"]
)
def test_a_sequence_whose_features_look_like_comments_is_refused(tmp_path, name, line):
    annotations = {name: "#chrom\tstart\tend\n" + line.format("c1") + line.format("#2")}
    assert read_files(tmp_path, {"a.fa": ">c1\nACGT\n"} | annotations).spans == 1
    with pytest.raises(LongRNNError, match="the id '#2' begins with #"):
        read_files(tmp_path, {"a.fa": ">c1\nACGT\n>#2\nACGT\n"} | annotations)
