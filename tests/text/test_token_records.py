"""Records of tokens with tags, in JSON Lines and in Parquet."""

import json

import pytest

from longrnn import LongRNNError, Span
from longrnn.config import Reading
from longrnn.data.read import read_inputs, read_labelled
from longrnn.files import charsets
from longrnn.files.span_json import json_stream
from tests.support import contents, read_files, write_files

TOKENS = ["Ada", "Lee", "saw", "Rome"]
TAGS = ["B-PER", "I-PER", "O", "B-LOC"]
PARTS_OF_SPEECH = ["PROPN", "PROPN", "VERB", "PROPN"]
NAMES = ["O", "B-PER", "I-PER", "B-LOC"]
FEATURES = {"ner_tags": {"feature": {"names": NAMES, "_type": "ClassLabel"}, "_type": "Sequence"}}
DOCUMENT = ("Ada Lee saw Rome", [Span(0, 7, "PER"), Span(12, 16, "LOC")])


def lines(*records):
    return {"a.jsonl": "\n".join(map(json.dumps, records))}


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize(
    "more",
    [
        {"ner_tags": TAGS, "langs": ["en"] * 4, "spans": ["PER: Ada Lee"]},
        {"tags": TAGS},
        {"labels": TAGS, "text": "Ada  Lee saw Rome"},
    ],
)
def test_tokens_with_tags_are_a_text_with_words_and_spans(tmp_path, monkeypatch, more, streamed):
    if streamed:
        monkeypatch.setattr(json_stream, "LIMIT", 10)
        monkeypatch.setattr(charsets, "CHUNK_BYTES", 3)
    raw = read_files(tmp_path, lines({"tokens": TOKENS} | more, {"tokens": ["No", "tags"]}))
    assert (contents(raw), raw.unlabelled, raw.scheme) == ([DOCUMENT], 1, "bioes")
    assert raw.words.read().tolist() == [[0, 3], [4, 7], [8, 11], [12, 16]]


def test_one_of_several_keys_must_be_chosen_and_plain_tags_label_each_word(tmp_path):
    files = lines({"tokens": ["so"]}, {"tokens": TOKENS, "upos": PARTS_OF_SPEECH, "ner_tags": TAGS})
    with pytest.raises(LongRNNError, match=r"line 2: there are tags under \['upos', 'ner_tags'\].*label_column"):
        read_files(tmp_path, files)
    with pytest.raises(LongRNNError, match="label_column is 'pos', and the tags are under"):
        read_files(tmp_path, files, label_column="pos")
    assert contents(read_files(tmp_path, files, label_column="ner_tags")) == [DOCUMENT]
    raw = read_files(tmp_path, files, label_column="upos")
    assert (raw.scheme, [span.label for span in contents(raw)[0][1]]) == ("word_tags", PARTS_OF_SPEECH)


def test_spans_count_before_the_tags_beside_them(tmp_path):
    record = {"text": "Ada Lee saw Rome", "tokens": TOKENS, "tags": TAGS, "spans": [[0, 3, "A"]]}
    assert read_files(tmp_path, lines(record)).labels == ["A"]
    assert contents(read_files(tmp_path, lines(record), label_column="tags")) == [DOCUMENT]


@pytest.mark.parametrize("features", [FEATURES, {"ner_tags": [{"names": NAMES}]}])
def test_numbers_take_their_names_from_the_description_beside_them(tmp_path, features):
    files = lines({"tokens": TOKENS, "ner_tags": [1, 2, 0, 3]}, {"tokens": ["test"], "ner_tags": [-1]})
    with pytest.raises(LongRNNError, match=r"line 1: the tags under 'ner_tags' are numbers.*dataset_info\.json"):
        read_files(tmp_path, files)
    write_files(tmp_path, {"dataset_info.json": json.dumps({"features": features})})
    assert contents(read_labelled(tmp_path, Reading())) == [DOCUMENT]
    with pytest.raises(LongRNNError, match="the tag 4 under 'ner_tags' has no name"):
        read_files(tmp_path, lines({"tokens": ["a"], "ner_tags": [4]}))


def test_tokens_are_tagged_whatever_their_tags(tmp_path):
    files = lines({"id": "x", "tokens": TOKENS}, {"id": 2, "tokens": ["a"], "tags": [5], "pos_tags": []})
    raw = read_inputs(write_files(tmp_path, {"a.txt": files["a.jsonl"]}), Reading())
    assert (contents(raw), list(raw.ids), len(raw.words)) == ([(DOCUMENT[0], []), ("a", [])], ["x", 2], 5)


def test_the_key_of_a_models_tags_does_not_make_prose_a_table(tmp_path):
    text = "In 1990, Ada saw Rome, and left.\nIn 2001, 5 of us, too.\n"
    raw = read_inputs(write_files(tmp_path, {"a.txt": text}), Reading.of(label_column="upos"))
    assert contents(raw) == [(text, [])]


def test_parquet_has_the_names_in_its_metadata(tmp_path):
    pyarrow = pytest.importorskip("pyarrow")
    parquet = pytest.importorskip("pyarrow.parquet")
    table = pyarrow.table({"id": list("abc"), "tokens": [TOKENS] * 3, "ner_tags": [[1, 2, 0, 3], None, [1, 2, 0, 3]]})
    path = tmp_path / "a.parquet"
    parquet.write_table(table, path)
    with pytest.raises(LongRNNError, match="row 0: the tags under 'ner_tags' are numbers"):
        read_labelled(path, Reading())
    metadata = {"huggingface": json.dumps({"info": {"features": FEATURES}})}
    parquet.write_table(table.replace_schema_metadata(metadata), path, row_group_size=2)
    raw = read_labelled(path, Reading())
    assert (contents(raw), raw.unlabelled, raw.scheme) == ([DOCUMENT] * 2, 1, "bioes")
    assert list(read_inputs(path, Reading()).ids) == ["a", "b", "c"]
