"""What annotation tools leave unsaid in their exports, and Label Studio's CSV."""

import csv
import io
import json

import pytest

from longrnn import LongRNNError, Span
from longrnn.config import Reading
from longrnn.data.read import read_inputs
from tests.support import contents, read_files

ADA = {"start": 0, "end": 3, "label": "PER"}
BOB = {"start": 8, "end": 11, "label": "PER"}
TEXT = "Ada met Bob."
HEADER = ["annotation_id", "annotator", "id", "ner", "lead_time", "text"]


def read(folder, *records, **reading):
    return read_files(folder, {"a.jsonl": "\n".join(map(json.dumps, records))}, **reading)


def region(start, end, text):
    return json.dumps([{"start": start, "end": end, "text": text, "labels": ["Rider name"]}])


def table(*rows, **dialect):
    csv.writer(file := io.StringIO(), **dialect).writerows(rows)
    return file.getvalue()


def test_an_accepted_record_without_spans_holds_none_unless_spans_were_not_asked_for(tmp_path):
    accepted = {"text": "It rained.", "answer": "accept"}
    records = [
        {"text": TEXT, "answer": "accept", "spans": [ADA]},
        accepted,
        accepted | {"_view_id": "ner_manual"},
        accepted | {"_view_id": "classification"},
        accepted | {"label": "WEATHER"},
        accepted | {"_is_binary": True},
        accepted | {"answer": "ignore"},
    ]
    raw = read(tmp_path, *records)
    assert (raw.documents, raw.unlabelled, raw.spans) == (3, 4, 1)


def test_a_binary_decision_labels_only_its_span(tmp_path):
    accepted = {"text": TEXT, "answer": "accept"}
    records = [
        accepted | {"spans": [ADA], "_is_binary": True},
        accepted | {"spans": [BOB], "_view_id": "ner"},
        accepted | {"spans": [BOB], "_is_binary": True, "answer": "reject"},
        accepted | {"spans": [ADA], "_is_binary": False, "_view_id": "ner_manual"},
    ]
    raw = read(tmp_path, *records)
    assert (raw.documents, raw.spans) == (3, 3)
    assert raw.unlabelled_ranges.read().tolist() == [[3, 12], [12, 20], [23, 24]]


ROWS = [
    [1, 1, 7, region(7, 10, "Ada"), 1.5, ' "Hi",\r\nAda'],
    [2, 2, 7, "", 2.5, ' "Hi",\r\nAda'],
    [3, 1, 8, region(3, 6, "Bob"), 3.5, "\U0001f6b2 Bob"],
    [4, 1, 9, "", 4.5, "Nobody"],
    ["", "", 10, "", "", "Unseen"],
    ["Total", "", "", "", 12, ""],
]
DOCUMENTS = [
    (' "Hi",\r\nAda', [Span(8, 11, "Rider name")]),
    ("\U0001f6b2 Bob", [Span(2, 5, "Rider name")]),
]


@pytest.mark.parametrize(
    "content",
    [
        table(HEADER, *ROWS),
        table(["Export"], [], [name.title() for name in HEADER], *ROWS, delimiter=";").encode("utf-16"),
        table([*HEADER[:-1], "sentence"], *ROWS, quoting=csv.QUOTE_ALL).replace('","', '", "'),
    ],
    ids=["as exported", "from a spreadsheet", "padded, with a column of the project's own"],
)
def test_label_studios_csv_gives_each_tasks_first_annotation(tmp_path, content):
    limit = csv.field_size_limit()
    assert contents(read_files(tmp_path, {"a.csv": content})) == DOCUMENTS
    assert list(read_inputs(tmp_path / "a.csv", Reading()).ids)[:4] == [7, 8, 9, 10]
    assert csv.field_size_limit() == limit


def test_json_min_is_read_as_the_csv_is(tmp_path):
    records = [dict(zip(HEADER, row, strict=True)) for row in ROWS[:5]]
    records = [record | {"ner": json.loads(record["ner"] or "null")} for record in records]
    assert contents(read(tmp_path, *records)) == DOCUMENTS


def test_a_region_is_known_by_its_keys_and_other_results_are_passed_over(tmp_path):
    [value] = json.loads(region(0, 3, "Ada"))
    results = [{"type": "Labels", "value": value}, {"type": "choices", "value": {"start": 8, "end": 11}}]
    raw = read(tmp_path, {"data": {"text": TEXT}, "annotations": [{"result": results}]})
    assert contents(raw) == [(TEXT, [Span(0, 3, "Rider name")])]


def test_a_cell_may_be_longer_than_the_csv_module_allows(tmp_path):
    text = "Ada " * 40_000
    content = table(HEADER, [1, 1, 1, region(0, 3, "Ada"), 1, text])
    assert read_files(tmp_path, {"a.csv": content}).positions == len(text)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([HEADER, ROWS[0], [1, 1, 1, region(0, 3, "Ada")[:-9], 1, "Ada"]], "line 4: the cell .* is broken JSON"),
        ([HEADER, ROWS[2][:-1]], "line 2: the row has 5 cells"),
        ([[*HEADER[:-1], "title", "body"], [*ROWS[2], "more"]], "Name the one with the texts"),
    ],
)
def test_a_damaged_csv_is_refused(tmp_path, rows, message):
    with pytest.raises(LongRNNError, match=message):
        read_files(tmp_path, {"a.csv": table(*rows)})


HYPERTEXT = {"start": "/p[1]/text()[1]", "end": "/p[1]/text()[1]", "startOffset": 0, "hypertextlabels": ["PER"]}
REGION = {"start": 0, "end": 3, "labels": ["PER"]}
RESULTS = [{"type": "hypertextlabels", "value": HYPERTEXT}] * 2 + [{"type": "labels", "value": REGION}]


@pytest.mark.parametrize("more", ["", " and on" * 300_000], ids=["short", "long"])
@pytest.mark.parametrize("is_flat", [False, True], ids=["JSON", "JSON-MIN"])
def test_label_studios_regions_of_pages_are_counted(tmp_path, caplog, is_flat, more):
    text = "Ada ran" + more
    flat = {"text": text, "annotation_id": 1, "annotator": 1, "page": [HYPERTEXT] * 2, "label": [REGION]}
    record = flat if is_flat else {"data": {"text": text}, "annotations": [{"result": RESULTS}]}
    assert contents(read(tmp_path, record)) == [(text, [Span(0, 3, "PER")])]
    assert "such as HyperTextLabels, and are left out: 2." in caplog.text
