"""Offsets in other units than code points are honoured, corrected or named, at any length of record."""

import json
import random
import unicodedata

import pytest

from longrnn import LongRNNError, Span
from longrnn.files import charsets, long_text
from longrnn.files.offsets import counting
from longrnn.files.span_json import json_stream
from tests.support import contents, read_files

TEXT = "\U0001f6b2\U0001f324 Oskar cycled to Norvik, by the café, today."
SPANS = [Span(3, 8, "PER"), Span(19, 25, "LOC"), Span(34, 38, "FAC")]
CHINESE = "北京和上海都是城市，天津和重庆也是。" + "这些地方的人口都很多，每年还有许多游客前来参观。" * 2
CITIES = [Span(0, 2, "LOC"), Span(3, 5, "LOC"), Span(10, 12, "LOC"), Span(13, 15, "LOC")]


def counted(text, unit):
    return {"code-points": len(text), "utf-16": len(text.encode("utf-16-le")) // 2, "bytes": len(text.encode())}[unit]


def triples(text, spans, unit):
    return [[counted(text[: span.start], unit), counted(text[: span.end], unit), span.label] for span in spans]


def regions(text, spans, unit):
    return [
        {"start": start, "end": end, "text": text[span.start : span.end], "labels": [label]}
        for span, (start, end, label) in zip(spans, triples(text, spans, unit), strict=True)
    ]


def task(text, found):
    return {"annotations": [{"result": [{"type": "labels", "value": each} for each in found]}], "data": {"text": text}}


def read(folder, *records, **reading):
    return contents(read_files(folder, {"a.jsonl": "\n".join(map(json.dumps, records))}, **reading))


@pytest.fixture(params=["short", "long"])
def any_length(request, monkeypatch):
    if request.param == "long":
        monkeypatch.setattr(json_stream, "LIMIT", 20)
        monkeypatch.setattr(charsets, "CHUNK_BYTES", 7)
        monkeypatch.setattr(long_text, "BLOCK", 5)
        monkeypatch.setattr(counting, "BLOCK", 5)


@pytest.mark.parametrize("way", counting.COUNTINGS, ids=str)
def test_positions_equal_those_found_by_encoding_each_prefix(any_length, way):
    text = "".join(random.Random(0).choices(["a", "é", "語", "\U0001f6b2", "\r\n", "\r", "\n", "e\u0301"], k=200))
    prefixes = (text[:stop].replace("\r\n", "\n") if way.crlf_as_one else text[:stop] for stop in range(len(text) + 1))
    prefixes = (unicodedata.normalize("NFC", prefix) if way.accents_composed else prefix for prefix in prefixes)
    expected = {counted(prefix, way.unit): stop for stop, prefix in enumerate(prefixes)}
    offsets = range(max(expected) + 2, -1, -1)
    found = counting.Ruler(long_text.LongText([text[:33], text[33:]])).ranges([(0, end) for end in offsets], way)
    assert found == [(0, expected.get(offset, counting.NOWHERE)) for offset in offsets]


@pytest.mark.parametrize("unit", ["code-points", "utf-16", "bytes"])
def test_a_stated_unit_is_honoured_in_every_layout(tmp_path, caplog, any_length, unit):
    found = triples(TEXT, SPANS, unit)
    objects = [{"start": float(start), "end": end, "label": label} for start, end, label in found]
    records = [
        {"label": found, "text": TEXT},
        {"text": TEXT, "spans": objects},
        [TEXT, {"entities": found}],
        task(TEXT, regions(TEXT, SPANS, unit)),
    ]
    assert read(tmp_path, *records, offsets=unit) == [(TEXT, SPANS)] * 4
    assert not caplog.text


@pytest.mark.parametrize("unit", ["utf-16", "bytes"])
@pytest.mark.parametrize("count", [1, 3])
def test_a_shift_is_refused_with_the_flag_for_either_reading(tmp_path, any_length, unit, count):
    text = TEXT + " It was a long way."
    record = {"text": text, "spans": triples(text, SPANS[:count], unit)}
    with pytest.raises(LongRNNError, match=rf"line 1: span .* would cover 'Oskar'.*offsets.*{unit}.*code-points"):
        read(tmp_path, record)
    [(_, spans)] = read(tmp_path, record, offsets="code-points")
    assert spans == [Span(*triple) for triple in record["spans"]]


def test_a_shifted_part_of_a_file_is_refused_and_a_slip_is_not(tmp_path):
    sound = {"text": TEXT, "spans": triples(TEXT, SPANS, "code-points")}
    shifted = {"text": TEXT, "spans": triples(TEXT, SPANS, "utf-16")}
    with pytest.raises(LongRNNError, match="line 401: span 5-10 covers 'kar c'"):
        read(tmp_path, *[sound] * 400, *[shifted] * 10)
    assert len(read(tmp_path, *[sound] * 20, {"text": TEXT, "spans": [[5, 10, "PER"]]})) == 21


def test_offsets_beyond_the_text_or_inside_a_character_name_the_unit_that_fits(tmp_path):
    with pytest.raises(LongRNNError, match=r"span 3-8 ends after the text.*offsets.*bytes"):
        read(tmp_path, {"text": "é Zoë!", "spans": [[3, 8, "PER"]]})
    with pytest.raises(LongRNNError, match=r"cuts a character.*offsets.*code-points"):
        read(tmp_path, {"text": TEXT, "spans": triples(TEXT, SPANS, "code-points")}, offsets="bytes")


def test_code_points_are_not_refused_in_unspaced_text_or_inside_words(tmp_path):
    chinese = {"text": CHINESE, "label": triples(CHINESE, CITIES, "code-points")}
    with_emoji = {"text": "\U0001f6b2" + CHINESE, "spans": [[1, 3, "LOC"], [4, 6, "LOC"]]}
    suffixes = {
        "text": "\U0001f6b2 Zoë walked, talked and rested",
        "spans": [[10, 12, "S"], [18, 20, "S"], [29, 31, "S"]],
    }
    for record, first in ((chinese, 0), (with_emoji, 1), (suffixes, 10)):
        assert read(tmp_path, record)[0][1][0].start == first


def test_unspaced_text_that_cannot_show_its_unit_is_refused_where_another_is_likely(tmp_path):
    with pytest.raises(LongRNNError, match="would cover '北京' if offsets counted UTF-16 units"):
        read(tmp_path, {"text": "\U0001f6b2" + CHINESE, "label": [[2, 4, "LOC"]]})
    with pytest.raises(LongRNNError, match="if offsets counted bytes"):
        read(tmp_path, {"text": CHINESE.replace("，", "和"), "spans": triples(CHINESE, CITIES, "bytes")})


@pytest.mark.parametrize("unit", ["utf-16", "bytes"])
def test_label_studios_quoted_text_corrects_its_offsets(tmp_path, any_length, unit):
    found = regions(TEXT, SPANS, unit)
    mixed = [*regions(TEXT, SPANS[:1], "code-points"), *found[1:]]
    records = task(TEXT, found), {"text": TEXT, "label": found}, task(TEXT, mixed)
    assert read(tmp_path, *records) == [(TEXT, SPANS)] * 3


def test_a_span_that_agrees_by_chance_is_counted_as_its_neighbours_are(tmp_path):
    text = "\U0001f6b2\U0001f6b2 a a Oskar"
    spans = [Span(3, 4, "A"), Span(7, 12, "PER")]
    assert read(tmp_path, task(text, regions(text, spans, "utf-16"))) == [(text, spans)]


def test_offsets_that_count_crlf_as_one_are_corrected_or_refused(tmp_path, any_length):
    text = "hi\r\nAda\r\nLee ran\r\nto Rome and Oslo"
    found = [
        {"start": 3, "end": 10, "text": "Ada\\nLee", "labels": ["P"]},
        {"start": 18, "end": 22, "text": "Rome", "labels": ["L"]},
    ]
    assert read(tmp_path, task(text, found)) == [(text, [Span(4, 12, "P"), Span(21, 25, "L")])]
    with pytest.raises(LongRNNError, match=r"would cover 'Ada'.*replace each \\r\\n"):
        read(tmp_path, {"text": text, "label": [[3, 6, "P"], [18, 22, "L"], [27, 31, "L"]]})


def test_spans_win_over_other_keys_and_their_text_is_checked_at_any_length(tmp_path, any_length):
    record = {"entities": [[19, 25, "LOC"]], "meta": {"a": [TEXT * 3]}, "spans": [[3, 8, "PER"]], "text": TEXT}
    assert read(tmp_path, record) == [(TEXT, SPANS[:1])]
    with pytest.raises(LongRNNError, match="covers 'Oskar' but says 'Other'"):
        read(tmp_path, {"text": TEXT, "spans": [{"start": 3, "end": 8, "label": "PER", "text": "Other"}]})


def test_accents_that_were_decomposed_after_labelling_are_corrected_or_refused(tmp_path):
    composed = "Zoë met Ada in Köln today"
    spans = [Span(0, 3, "PER"), Span(8, 11, "PER"), Span(15, 19, "LOC")]
    text = unicodedata.normalize("NFD", composed)
    moved = [Span(0, 4, "PER"), Span(9, 12, "PER"), Span(16, 21, "LOC")]
    assert read(tmp_path, task(text, regions(composed, spans, "code-points"))) == [(text, moved)]
    assert read(tmp_path, {"text": text, "label": triples(text, moved, "code-points")}) == [(text, moved)]
    with pytest.raises(LongRNNError, match=r"covers 'Zoe'.*compose the texts' accents"):
        read(tmp_path, {"text": text, "spans": triples(composed, spans, "code-points")})
