import json

import pytest

from longrnn import LongRNNError
from longrnn.files.span_json import json_stream
from tests.files.samples import CONLL, CONLLU, word
from tests.support import contents, read_files


def slices(folder, name, content, **reading):
    documents = contents(read_files(folder, {name: content}, **reading))
    return [(text, [(text[s.start : s.end], s.label) for s in spans]) for text, spans in documents]


def test_conllu_is_raw_text_with_tokens_and_sentences(tmp_path):
    (text, spans), second = slices(tmp_path, "a.conllu", CONLLU)
    assert text == "I don't, New York. Né \xa0#\n\nYes"
    assert [form for form, label in spans if label == "token"] == ["I", "don't", ",", "New York", ".", "Né", "#", "Yes"]
    assert [form for form, label in spans if label == "sentence"] == ["I don't, New York.", "Né \xa0#", "Yes"]
    assert second == ("No", [("No", "token"), ("No", "sentence")])


def test_a_treebank_without_spacing_gets_spaces_only_if_its_script_has_them(tmp_path, caplog):
    assert slices(tmp_path, "a.conllu", (word(1, "我們") + word(2, "好") + "\n") * 2)[0][0] == "我們好我們好"
    assert slices(tmp_path, "a.conllu", word(1, "we") + word(2, "."))[0][0] == "we ."
    assert "makes them easy" in caplog.text


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.conllu", "# text = a b\n" + word(1, "a") + word(2, "c"), r"line 1: .*'c' comes next where .* has 'b'"),
        ("a.conllu", "# text = a b\n" + word(1, "a"), "line 1: .*the tokens end"),
        ("a.conllu", word(1, "a") + word(1, "b"), "line 2: word 1 follows word 1"),
        ("a.conllu", word("1-2", "ab") + word(1, "a"), "inside a multiword token"),
        ("a.conllu", word(1, "a") + "2\tb\t_\n", "line 2: .*has 3 columns"),
        ("a.conll", "a O\nb NN\n", "line 2: the tag is 'NN'.*label_column"),
        ("a.conll", "a O\nb\n", "line 2: 'b' has 1 col"),
        ("a.conll", "a\nb\n", "has one column, so the tags are missing"),
        ("a.conll", "a\t" * 17_000 + "O\n", "17,001 columns, and the limit is 16,384"),
        ("a.conllu", "".join(word(number, "a" * 10**6) for number in range(1, 6)), "line 5: .*4,194,304 characters"),
        ("a.json", '[\n{"text": "a", "label": []},\n{"text": "b", "label": [[0, 5, "A"]]}]', "line 3: span 0-5"),
    ],
    ids=lambda value: value[:20],
)
def test_a_fault_is_named_with_its_line(tmp_path, name, content, message):
    with pytest.raises(LongRNNError, match=message):
        read_files(tmp_path, {name: content})


@pytest.mark.parametrize(
    "tags", ["B-P I-P B-P O B-L B-P", "I-P I-P B-P O I-L I-P", "B-P E-P S-P O S-L S-P", "b-P l-P u-P o u-L u-P"]
)
def test_every_tagging_convention_gives_the_same_spans(tmp_path, tags):
    content = "".join(f"{token} NN {tag}\n" for token, tag in zip("abcdef", tags.split(), strict=True))
    assert slices(tmp_path, "train.txt", content) == [
        ("a b c d e f", [("a b", "P"), ("c", "P"), ("e", "L"), ("f", "P")])
    ]


def test_conll_sentences_are_documents_unless_grouped_and_a_hash_is_a_token(tmp_path):
    assert [text for text, _ in slices(tmp_path, "a.conll", "# id = 1\n" + CONLL)] == [
        "#tag Ada Lé Bob",
        "in New\u2005York",
    ]
    grouped = "-DOCSTART- O x\n\na I-P x\n\nb I-P x\n\n-DOCSTART- O x\nc O x\n"
    assert slices(tmp_path, "a.conll", grouped, label_column=1) == [("a\nb", [("a", "P"), ("b", "P")]), ("c", [])]


TEXT = "\U0001f4f7 Ada met Bob, who is a long way from here, or so they all say."
RESULT = [{"type": "labels", "value": {"start": 3, "end": 6, "text": "Ada", "labels": ["7"]}}, {"type": "relation"}]
EXPORTS = {
    "Prodigy": {"text": TEXT, "spans": [{"start": 2, "end": 5, "label": "7"}], "label": "x", "answer": "accept"},
    "doccano": {"text": TEXT, "label": [[2, 5, "7"], [2, 5, "7"]]},
    "a key in capitals": {"text": TEXT, "Spans": [[2, 5, "7"]]},
    "doccano, older": {"data": TEXT, "labels": [[2, 5, "7"]]},
    "doccano, relations": {"text": TEXT, "entities": [{"start_offset": 2, "end_offset": 5, "label": "7"}]},
    "doccano, by user": {"text": TEXT, "annotations": [{"start_offset": 2, "end_offset": 5, "label": 7}] * 2},
    "spaCy": [TEXT, {"entities": [[2, 5, "7"]]}],
    "spaCy's Doc": {"text": TEXT, "ents": [{"start": 2, "end": 5, "label": "7"}]},
    "Label Studio": {"data": {"t": TEXT}, "annotations": [{"was_cancelled": True, "result": []}, {"result": RESULT}]},
    "Label Studio, for import": {"data": {"text": TEXT}, "predictions": [{"result": RESULT}]},
}


@pytest.mark.parametrize("name", EXPORTS)
def test_exports_give_the_same_spans_by_line_indented_and_listed(tmp_path, name):
    record = EXPORTS[name]
    unlabelled = {"data": {"text": "x"}, "annotations": [], "predictions": [{"result": RESULT}]}
    contents = [f"{json.dumps(record)}\n{json.dumps(unlabelled)}", json.dumps([record, unlabelled])]
    for content in contents + [json.dumps(record, indent=2)] * isinstance(record, dict):
        assert slices(tmp_path, "a.json", content) == [(TEXT, [("Ada", "7")])]


def test_a_long_record_in_a_list_is_streamed(tmp_path, monkeypatch):
    monkeypatch.setattr(json_stream, "LIMIT", 60)
    monkeypatch.setattr("longrnn.files.charsets.CHUNK_BYTES", 7)
    content = json.dumps([EXPORTS["doccano"] | {"text": TEXT * 9}] * 2, indent=1)
    assert slices(tmp_path, "a.json", content) == [(TEXT * 9, [("Ada", "7")])] * 2
