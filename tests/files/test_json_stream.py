"""Records that are read piece by piece are those that Python's parser gives."""

import json

import numpy as np
import pytest

from longrnn import LongRNNError
from longrnn.files.long_text import LongText
from longrnn.files.span_json import json_stream
from longrnn.files.span_json.long_records import List

ITEMS = [1, -2.5, None, "a,b", '],"', '",', [], [1, [2], 3], {"a": [1], "b": {}}, {}, "},", "\U0001f4f7\n\\" * 9]


def in_memory(value):
    if isinstance(value, dict):
        return {key: in_memory(item) for key, item in value.items()}
    if isinstance(value, List):
        return list(map(in_memory, value))
    return value[:] if isinstance(value, LongText) else value


def entries(text, size=7):
    return list(json_stream.JsonStream((text[at : at + size] for at in range(0, len(text), size)), "a"))


@pytest.mark.parametrize("limit", [10, 64, 200])
def test_long_values_are_read_as_short_ones_are(monkeypatch, limit):
    monkeypatch.setattr(json_stream, "LIMIT", limit)
    rng = np.random.default_rng(0)
    for _ in range(50):
        record = {key: [ITEMS[index] for index in rng.integers(len(ITEMS), size=rng.integers(20))] for key in "ab"}
        text = json.dumps(record, separators=(rng.choice([",", " , "]), ":"), ensure_ascii=rng.random() < 0.5)
        assert [in_memory(entry.value) for entry in entries(f"{text}\n{text}")] == [record] * 2


def test_a_record_is_known_by_its_line_or_its_number_in_an_array():
    found = entries('{"a": 1}\n\n\ufeff{\n"a": 2}\n[{"a": 3}, {"a": 4}]')
    places = [("a, line 1", "a:1"), ("a, line 3", "a:3"), ("a, line 5", "a:1"), ("a, line 5", "a:2")]
    assert [entry[1:] for entry in found] == places


@pytest.mark.parametrize(
    ("text", "message"),
    [
        *((f'{{"a": {array}, "b": 5}}', "line 1: broken JSON") for array in ("[1,,2]", "[,1]", "[1,2,]", "[1 2,3]")),
        ('{"a": 1}\n{"a": 2,\n{"a": 3}', "line 2: broken JSON: expected a key, but line 3 has"),
        ('[{"a": 1},\n{"a": "b', "line 2: broken JSON: expected the end of a string, but the file ends"),
        (json.dumps({"data": dict.fromkeys("abcde", "a" * 10**6)}), "line 1: .*over 4,194,304 characters"),
    ],
    ids=range(7),
)
def test_a_fault_is_named_with_its_line(text, message):
    with pytest.raises(LongRNNError, match=message):
        entries(text, 1 << 18)
