import pytest

from longrnn import LongRNNError, Span
from longrnn.config import Reading
from longrnn.data.read import read_inputs, read_labelled
from tests.support import contents, read_files, write_files

TEXT = "Mira cycled to Norvik.\nTeal\nJuno saw the left and right bank.\n"
ANNOTATIONS = (
    "#1\tAnnotatorNotes T1\ta note\nT2\tLOC 15 21\tNorvik\nT1\tPER 0 4\tMira\nR1\tAt Arg1:T1 Arg2:T2\n"
    "T3\tPER 23 27;28 32\tTeal Juno\nT4\tSide 41 45;56 60\tleft bank\nE1\tSee:T4\nA1\tSure T1\nM1\tNot E1\n"
    "N1\tReference T2 Places:1\tNorvik\n*\tAlias T1 T3\n\n"
)
SPANS = [Span(0, 4, "PER"), Span(15, 21, "LOC"), Span(23, 32, "PER"), Span(41, 45, "Side"), Span(56, 60, "Side")]
FILES = {
    "a.ann": ANNOTATIONS,
    "a.txt": TEXT,
    "annotation.conf": "[entities]\nPER\n",
    "b.ann": "",
    "b.txt": "1,2,3\n" * 5,
}


@pytest.mark.parametrize("given", ["", "*", "*.ann", "*.txt"])
def test_a_corpus_is_the_same_however_its_files_are_named(tmp_path, caplog, given):
    write_files(tmp_path, FILES)
    raw = read_labelled(sorted(tmp_path.glob(given)) if given else tmp_path, Reading())
    assert contents(raw) == [(TEXT, SPANS)]
    assert len(caplog.records) == 1
    assert "b.ann. If all were looked at" in caplog.text


def test_a_text_without_annotations_is_named_and_left_out(tmp_path, caplog):
    write_files(tmp_path, FILES | {"c.txt": "Unread."})
    assert read_labelled(tmp_path, Reading.of(unannotated_as_negative=True)).unlabelled == 1
    assert "were left out: " + str(tmp_path / "c.txt") in caplog.text and caplog.text.count("c.txt") == 1


def test_only_the_texts_are_tagged(tmp_path):
    write_files(tmp_path, FILES)
    assert list(read_inputs(tmp_path, Reading()).ids) == [str(tmp_path / "a.txt"), str(tmp_path / "b.txt")]
    with pytest.raises(LongRNNError, match=r"a\.ann holds annotations and no text\. Give .*a\.txt"):
        read_inputs(tmp_path / "a.ann", Reading())


@pytest.mark.parametrize(
    ("text", "annotation", "expected"),
    [
        ("\U0001f6b2 Zoë or Mira", "3 6;10 14\tZoë Mira", ["Zoë", "Mira"]),
        ("\U0001f6b2 Zoë or Mira", "5 9;13 17\tZoë Mira", ["Zoë", "Mira"]),
        ("Hi\r\nMira\r\nLee", "3 7;8 11\tMira Lee", ["Mira\r\nLee"]),
        ("Hi\r\nMira\r\nLee", "4 13\tMira Lee", ["Mira\r\nLee"]),
        ("\ufeffMira ran", "1 5\tMira", ["Mira"]),
        ("\ufeffMira ran", "0 4\tMira \r", ["Mira"]),
        ("Mira ran", "0 4", ["Mira"]),
    ],
    ids=["UTF-16", "bytes", "CRLF as one", "CRLF as two", "a counted mark", "an uncounted mark", "no text"],
)
def test_offsets_are_counted_as_the_quoted_text_shows(tmp_path, text, annotation, expected):
    [(read, spans)] = contents(read_files(tmp_path, {"a.txt": text, "a.ann": f"T1\tPER {annotation}\n"}))
    assert [read[span.start : span.end] for span in spans] == expected


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.ann": ANNOTATIONS, "a.txt": " " + TEXT}, r"a\.ann: span 15-21 covers ' Norvi' but says 'Norvik'"),
        ({"a.ann": "T1\tPER 0 4\tMira\nT2\tLOC 15\tNorvik\n", "a.txt": TEXT}, r"a\.ann, line 2: .* is no annotation"),
        ({"a.ann": "T1\tPER 0 4\tMira\n"}, r"there is no a\.txt beside it"),
    ],
)
def test_annotations_that_do_not_fit_are_refused(tmp_path, files, message):
    with pytest.raises(LongRNNError, match=message):
        read_files(tmp_path, files)


def test_columns_with_the_same_suffix_are_still_columns(tmp_path):
    raw = read_files(tmp_path, {"a.ann": "Tom\tB-PER\nran\tO\n", "a.txt": "Tom ran"})
    assert contents(raw) == [("Tom ran", [Span(0, 3, "PER")])]
