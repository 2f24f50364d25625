"""Files as common tools write them are read, and one that is not read is named for what it is."""

import json

import pytest

from longrnn import LongRNNError, Span
from longrnn.config import Reading
from longrnn.data.read import read_inputs
from longrnn.files.span_json import json_stream
from longrnn.files.vectors import read_vectors
from tests.files.samples import PUBTATOR
from tests.support import contents, read_files, write_files

PAIRS = [("Ada met Bob.", {"entities": [(0, 3, "PER"), (8, 11, "PER")]}), ("It rained.", {"entities": []})]


@pytest.mark.parametrize("content", [PUBTATOR, PUBTATOR.replace("\n\n", "\n"), PUBTATOR.replace("\n", "\r\n")])
def test_pubtator_is_known_by_its_content(tmp_path, content):
    assert contents(read_files(tmp_path, {"a.txt": content + "3|t|Unread\n3|a|\n"})) == [
        ("Ada met Bé. In Rome.", [Span(0, 3, "PER"), Span(15, 19, "LOC")]),
        ("Bob left.", [Span(0, 3, "PER")]),
    ]
    assert list(read_inputs(tmp_path / "a.txt", Reading()).ids) == ["1", "2", "3"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [("\t15\t19", "\t14\t18", "but says 'Rome'"), ("2\t0", "1\t0", "line 9: .* follows no title")],
)
def test_a_span_of_pubtators_that_does_not_fit_its_article_is_refused(tmp_path, old, new, message):
    with pytest.raises(LongRNNError, match=message):
        read_files(tmp_path, {"a.txt": PUBTATOR.replace(old, new)})


@pytest.mark.parametrize(
    "content",
    [
        json.dumps({"classes": ["PER"], "annotations": [None, *PAIRS]}),
        json.dumps({"classes": ["PER"], "annotations": PAIRS}, indent=2),
        json.dumps({"classes": ["x" * json_stream.LIMIT], "annotations": PAIRS}),
        "\n".join(json.dumps(pair, indent=2) for pair in PAIRS),
    ],
    ids=["wrapped", "wrapped and indented", "wrapped and long", "indented"],
)
def test_spacys_pairs_are_read_in_any_wrapping(tmp_path, content):
    expected = read_files(tmp_path, {"a.json": json.dumps(PAIRS)}).identity()
    assert read_files(tmp_path, {"b.json": content}).identity() == expected
    assert len(set(read_inputs(tmp_path / "b.json", Reading()).ids)) == 2


@pytest.mark.parametrize("content", [f"TRAIN_DATA = [\n    {PAIRS[0]!r},\n]\n", repr(PAIRS)])
def test_pairs_as_python_code_are_refused_by_name(tmp_path, content):
    with pytest.raises(LongRNNError, match="is Python code with spaCy's training pairs"):
        read_files(tmp_path, {"a.txt": content})


@pytest.mark.parametrize("depth", [100_000, json_stream.LIMIT])
def test_json_that_is_nested_too_deeply_is_refused_for_that(tmp_path, depth):
    with pytest.raises(LongRNNError, match="line 1: arrays or objects are nested too deeply"):
        read_files(tmp_path, {"a.jsonl": f'{{"text": "a", "spans": [], "meta": {"[" * depth}{"]" * depth}}}\n'})


def test_vectors_whose_words_are_cut_within_a_character_are_counted(tmp_path, caplog):
    files = {"a.vec": b"3 1\ncaf\xc3 1\n\xc3\xa9t\xc3\xa9 2\nna\xe4\xb8 3\n", "b.vec": b"\xe9t\xe9 1\n"}
    cut, latin = write_files(tmp_path, files)
    assert list(read_vectors(cut, {"été", "caf"}, quiet=False)) == ["été"]
    assert "are left out: 2." in caplog.text
    with pytest.raises(LongRNNError, match="line 1: this is not UTF-8"):
        read_vectors(latin, {"été"})
