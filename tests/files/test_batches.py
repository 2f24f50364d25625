"""What keeps memory bounded changes no result, and what cannot stream is refused with its limit."""

import json
import re

import numpy as np
import pytest

from longrnn import Document, LongRNNError, Span
from longrnn.config import Reading
from longrnn.data.raw.spans import SCORED_SPAN
from longrnn.data.read import read_inputs, read_labelled
from longrnn.files import batches, charsets, html, seen, spool
from longrnn.files.parts import FoundBatch, OutputInfo, Tagged
from longrnn.files.span_json import json_stream
from longrnn.text.formats.conll import reader as conll_reader
from longrnn.text.formats.conll import writer as conll_writer
from longrnn.text.formats.conllu import writer as conllu_writer
from tests.files.samples import npy, word
from tests.support import contents, read_files, write_files


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(batches, "BATCH_BYTES", 3 * batches.SPAN_BYTES)


def test_a_spool_gives_each_key_its_items_in_order(small_batches):
    keys = np.random.default_rng(0).integers(5, size=101).tolist()
    lists = spool.KeyedSpool()
    for item, key in enumerate(keys):
        lists.add(key, item)
    lists.discard(3)
    assert list(lists) == [key for key in dict.fromkeys(keys) if key != 3]
    for key in range(6):
        assert list(lists.of(key)) == [item for item, own in enumerate(keys) if own == key != 3]


def test_spans_are_sorted_on_disk_as_in_memory(small_batches):
    spans = [(start, start + length, "A") for start, length in np.random.default_rng(0).integers(99_999, size=(50, 2))]
    assert list(spool.sorted_spans(spans)) == sorted(spans)


def test_names_beyond_the_room_are_still_compared_with_the_first(monkeypatch):
    monkeypatch.setattr(seen, "_MOST_BYTES", 8 * 3000)
    names = seen.SeenNames()
    assert not any(names.repeats(f"n{number}") for number in range(4000))
    assert [names.repeats(f"n{number}") for number in range(4000)] == [True] * 3000 + [False] * 1000


def test_rows_between_intervals_are_filled_across_batches(tmp_path, small_batches):
    labels = np.random.default_rng(0).choice(["up", "up", "down", "none", "none"], 60).tolist()
    rows = (f"{row},{row + 1},{label}\n" for row, label in enumerate(labels) if label != "none" or row % 2)
    data, intervals = write_files(tmp_path, {"a.npy": npy(np.zeros(60)), "b.csv": "start,end,label\n" + "".join(rows)})
    [(_, spans)] = contents(read_labelled(data, Reading.of(labels=[str(intervals)])))
    assert spans == contents(read_labelled(Document(np.zeros(60), target=labels), Reading()))[0][1]


@pytest.mark.parametrize("limit", [30, 64, 200])
def test_an_array_is_read_in_batches_as_json_reads_it(monkeypatch, limit):
    monkeypatch.setattr(json_stream, "LIMIT", limit)
    rng = np.random.default_rng(0)
    items = [1, -2.5, None, "a,b", '],"', '",', [], [1, [2], 3], {"a": [1], "b": {}}, {}, "},"]
    for _ in range(100):
        first, second = ([items[index] for index in rng.integers(len(items), size=rng.integers(20))] for _ in "ab")
        cursor = json_stream.Cursor(iter(json.dumps([first, second], separators=(rng.choice([",", " , "]), ":"))), "")
        found = [[item for batch in cursor.batches(cursor.value) for item in batch] for _ in cursor.members("[", "]")]
        assert found == [first, second]


@pytest.mark.parametrize("text", ["[1,,2,3]", "[,1,2]", "[1,2,]", "[1 2,3]", "[[1],[2,]"])
def test_a_broken_array_is_refused_in_batches_too(text):
    cursor = json_stream.Cursor(iter([text + ", 5"]), "")
    with pytest.raises(LongRNNError, match="broken JSON"):
        list(cursor.batches(cursor.value))


def random_columns(rng, layout):
    """Lines of all kinds, most of which are ordinary."""
    tokens = ["Ada", "saw", "#tag", "#", "-", "-X-", "_", "O", "word", "a\u00a0b", "\u6e29", "\u5ea6"]
    tags = {"plain": ["NOUN", "VERB", "O", "_"]}.get(layout, ["O", "O", "o", "B-PER", "I-PER", "E-PER", "S-LOC", "_"])
    tokens = ["\u6e29", "\u5ea6", "\u9ad8"] * 3 + ["ab"] if layout == "unspaced" else tokens
    lines = ["word\ttag"] * (layout == "header")
    for number in range(300):
        cells = [str(number)] * (layout == "numbered") + [
            rng.choice(tokens),
            *rng.choice(tags, 1 + (layout == "nested")),
        ]
        odd = ["", "", "", "\t", "# a comment", "-DOCSTART-\tO" + "\tO" * (len(cells) - 2), *lines[:1]]
        blank = rng.choice(["\t", "\t", "\t", " ", "  ", " \t"])
        lines.append(rng.choice(odd) if rng.random() < 0.15 and lines[-1:] == [""] else blank.join(cells))
        lines += [""] * (rng.random() < 0.15)
    return "\n".join(lines)


@pytest.mark.parametrize("layout", ["usual", "plain", "numbered", "nested", "header", "unspaced"])
def test_ordinary_lines_of_columns_are_read_at_once_as_they_are_one_by_one(tmp_path, monkeypatch, layout):
    paths = write_files(tmp_path, {"a.conll": random_columns(np.random.default_rng(0), layout)})
    monkeypatch.setattr(charsets, "CHUNK_BYTES", 500)
    monkeypatch.setattr(conll_reader, "_SAMPLED_LINES", 200)

    def everything():
        gold = read_labelled(paths, Reading.of(overlaps="keep"))
        given = read_inputs(paths, Reading())
        lines = [(document, line) for document, (_, _, block) in given.source_lines for line in block]
        ranges = [column.read().tolist() for column in (gold.words, gold.unlabelled_ranges, given.words)]
        return contents(gold), gold.labels, contents(given), list(given.ids), lines, ranges

    runs = []
    at_once = conll_reader._Reader._take_ordinary
    monkeypatch.setattr(conll_reader._Reader, "_take_ordinary", lambda *given: runs.append(1) or at_once(*given))
    quick = everything()
    assert len(runs) > 50
    monkeypatch.setattr(conll_reader, "_ordinary_lines", lambda _: re.compile("(?!)"))
    assert quick == everything()


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.conllu", "".join(word(number, "a" * 10**6) for number in range(1, 6)), "line 5: .*4,194,304 characters"),
        ("a.conll", "a\t" * 17_000 + "O\n", "17,001 columns, and the limit is 16,384"),
        ("a.json", json.dumps({"data": dict.fromkeys("abcde", "a" * 10**6)}), "line 1: .*over 4,194,304 characters"),
        ("a.gbk", "LOCUS a\nFEATURES\n     CDS 1\n" + f"{'':21}{'1' * 10**6}\n" * 2, "line 5: .*over 1,048,576"),
    ],
    ids=lambda value: value[:8],
)
def test_a_record_that_cannot_stream_is_refused_with_the_limit(tmp_path, name, content, message):
    with pytest.raises(LongRNNError, match=message):
        read_files(tmp_path, {name: content})


def written(write, text, spans, label, **info):
    rows = np.array([(start, end, 0, 0, 1, 0, 0) for start, end in spans], SCORED_SPAN)
    pieces = lambda start, stop: (text[at : min(stop, at + 10**5)] for at in range(start, stop, 10**5))  # noqa: E731
    document = Tagged("d", len(text), pieces, [FoundBatch(rows, 0, [label])], list)
    about = OutputInfo([label], None, {}, "bioes", [], None, "label", "", ["text"], 1, len(text), [], [], **info)
    return "".join(write([document], about))


@pytest.mark.parametrize("write", [conll_writer.write, conllu_writer.write])
def test_a_word_too_long_for_a_line_is_refused(write):
    with pytest.raises(LongRNNError, match="'d', position 2: the word has over 524,288 characters"):
        written(write, "a " + "b" * 10**6, [(0, 1), (2, 2 + 10**6)], "token")


def test_a_sentence_too_long_for_a_line_is_written_as_several(tmp_path):
    text = " ".join(["a" * 99_999] * 12)
    content = written(conllu_writer.write, text, [(at, at + 99_999) for at in range(0, len(text), 10**5)], "token")
    raw = read_files(tmp_path, {"a.conllu": content})
    assert [len(level) for level in raw.levels] == [12, 3] and contents(raw)[0][0] == text


def test_a_page_of_nested_spans_is_the_same_in_small_batches(monkeypatch):
    spans = [span for at in range(0, 90, 9) for span in ((at + 1, at + 3), (at + 4, at + 5), (at, at + 8))]
    whole = written(html.write, "abcdefgh " * 10, spans, "A", overlapping=True)
    assert whole.count('title="A 9-17') == 5 and whole.count('title="A 10-12') == 1
    monkeypatch.setattr(batches, "BATCH_BYTES", 1000)
    monkeypatch.setattr(spool, "_POSITIONS_SORTED_TOGETHER", 7)
    assert written(html.write, "abcdefgh " * 10, spans, "A", overlapping=True) == whole


HYPERTEXT = {"start": "/p[1]/text()[1]", "end": "/p[1]/text()[1]", "startOffset": 0, "hypertextlabels": ["PER"]}
REGION = {"start": 0, "end": 3, "labels": ["PER"]}
RESULTS = [{"type": "hypertextlabels", "value": HYPERTEXT}] * 2 + [{"type": "labels", "value": REGION}]


@pytest.mark.parametrize("limit", [json_stream.LIMIT, 40], ids=["short", "long"])
@pytest.mark.parametrize(
    "record",
    [
        {"data": {"text": "Ada ran"}, "annotations": [{"result": RESULTS}]},
        {"text": "Ada ran", "annotation_id": 1, "annotator": 1, "page": [HYPERTEXT] * 2, "label": [REGION]},
    ],
    ids=["JSON", "JSON-MIN"],
)
def test_label_studios_regions_of_pages_are_counted(tmp_path, monkeypatch, caplog, record, limit):
    monkeypatch.setattr(json_stream, "LIMIT", limit)
    assert contents(read_files(tmp_path, {"a.jsonl": json.dumps(record)})) == [("Ada ran", [Span(0, 3, "PER")])]
    assert "such as HyperTextLabels, and are left out: 2." in caplog.text


def test_a_stray_text_is_named_once_and_apart_from_unlabelled_records(tmp_path, caplog):
    write_files(tmp_path, {"README": "About.", "a.jsonl": '{"text": "Ada", "spans": []}\n{"text": "Bob"}\n'})
    assert read_labelled(tmp_path, Reading()).unlabelled == 2
    assert caplog.messages == [
        f"These files are plain text, which has no labels, and were left out: {tmp_path / 'README'}.",
        f"Unlabelled documents left out: 1. The first is {tmp_path / 'a.jsonl'}, line 2.",
    ]


def test_the_line_ends_that_close_texts_are_found(small_batches):
    texts = ["a\n", "", "\n", "b\nc", "d\r\n", "\r", "\n", "e\n\n"]
    raw = read_inputs(map(Document, texts), Reading())
    assert np.concatenate(list(raw.closing_line_ends())).tolist() == [1, 2, 7, 8, 10, 13]
