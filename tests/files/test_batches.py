"""What keeps memory bounded changes no result, and what cannot stream is refused with its limit."""

import numpy as np
import pytest

from longrnn import Document, LongRNNError
from longrnn.config import Reading
from longrnn.data.raw.spans import SCORED_SPAN
from longrnn.data.read import read_labelled
from longrnn.files import batches, html, seen, spool
from longrnn.files.parts import FoundBatch, OutputInfo, Tagged
from tests.files.samples import npy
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


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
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


def test_a_stray_text_is_named_once_and_apart_from_unlabelled_records(tmp_path, caplog):
    write_files(tmp_path, {"README": "About.", "a.jsonl": '{"text": "Ada", "spans": []}\n{"text": "Bob"}\n'})
    assert read_labelled(tmp_path, Reading()).unlabelled == 2
    assert caplog.messages == [
        f"These files are plain text, which has no labels, and were left out: {tmp_path / 'README'}.",
        f"Unlabelled documents left out: 1. The first is {tmp_path / 'a.jsonl'}, line 2.",
    ]
