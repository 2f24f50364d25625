"""Recordings, tables and labels that are easy to misread. Each is read rightly, or refused."""

import random

import pytest

from longrnn import LongRNNError
from longrnn.config import Reading
from longrnn.data.read import read_labelled
from tests.formats import recording_cases as cases
from tests.formats.recording_cases import EVENING, Channel, Event
from tests.support import contents


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def write(here):
    return lambda case: case(here, random.Random(case.__name__.replace("_", "-")))


def read(data, **settings):
    return read_labelled(data, Reading(**settings))


def events(raw):
    spans = (span for _, own in contents(raw) for span in own)
    return [(span.start, span.end, span.label) for span in spans if span.label != "none"]


def rows(raw):
    return dict(zip(raw.labels, raw.label_counts()[1].tolist(), strict=True))


def flat(seconds, rate, unit="uV"):
    return Channel([0.0] * seconds * rate, rate, unit)


@pytest.mark.parametrize("labels", ["scored.csv", "scored"])
def test_recordings_that_the_labels_do_not_mention_are_left_out(write, caplog, labels):
    write(cases.labels_unmentioned)
    raw = read("nights", labels=labels)
    assert (raw.documents, raw.unlabelled) == (2, 4)
    assert "unannotated_as_negative" in caplog.text
    assert rows(read("nights", labels=labels, unannotated_as_negative=True)) == {"snore": 8000, "none": 52_000}


def test_a_file_without_annotations_of_its_own_is_left_out(here):
    cases.write_edf(here / "a.edf", flat(10, 10), [Event(2, 4, "spike")])
    cases.write_edf(here / "b.edf", flat(10, 10))
    assert rows(read(here)) == {"spike": 20, "none": 80}
    assert rows(read(here, unannotated_as_negative=True)) == {"spike": 20, "none": 180}
    with pytest.raises(LongRNNError, match="intervals with `labels`"):
        read("b.edf")


def test_parquet_names_its_classes_and_has_no_label_at_minus_one(write):
    write(cases.parquet_class_label)
    raw = read("rows.parquet")
    assert sorted(raw.labels) == ["rest", "walk"]
    assert raw.positions - sum(rows(raw).values()) == 200


def test_whole_numbers_that_could_be_rows_or_seconds_need_their_unit(write):
    write(cases.whole_seconds)
    with pytest.raises(LongRNNError, match=r"could be rows or times.*label_unit"):
        read("night.edf", labels="scored.csv")
    assert rows(read("night.edf", labels="scored.csv", label_unit="seconds"))["apnea"] == 10_000


@pytest.mark.parametrize(
    ("rate", "header", "last", "is_read"),
    [
        (100, "start,end,label", 1800, True),
        (100, "start,end,label", 60, False),  # seconds, of a recording that was cropped
        (8000, "start,end,label", 19_000, False),  # milliseconds
        (1, "start,end,label", 15, True),
        (100, "document,start,end,label,score", 15, True),
    ],
)
def test_whole_numbers_are_rows_only_where_times_are_ruled_out(here, rate, header, last, is_read):
    cases.write_wav(here / "a.wav", [0.0] * 20 * rate, rate)
    cells = {"document": "a", "start": 5, "end": last, "label": "on", "score": 1}
    cases.write_table(here / "b.csv", header, [[cells[name] for name in header.split(",")]])
    if is_read:
        assert events(read("a.wav", labels="b.csv")) == [(5, last, "on")]
    else:
        with pytest.raises(LongRNNError, match="could be rows or times"):
            read("a.wav", labels="b.csv")


def test_times_are_of_the_day_if_only_those_fit(write):
    write(cases.labels_clock_times)
    expected = [(2 * start, 2 * end, label) for start, end, label in cases.regular(12, 300, 60, "apnea")]
    assert events(read("night.edf", labels="scored.csv")) == expected


def test_times_of_day_pass_midnight_and_need_their_unit_if_they_fit_both_ways(here):
    cases.write_edf(here / "late.edf", flat(300, 1), start=EVENING.replace(hour=23, minute=58))
    cases.write_table(here / "a.csv", "start,end,label", [("23:59:30", "00:00:30", "on")])
    assert events(read("late.edf", labels="a.csv")) == [(90, 150, "on")]
    cases.write_table(here / "a.csv", "start,end,label", [("00:01:00", "00:01:30", "on")])
    with pytest.raises(LongRNNError, match="both fit"):
        read("late.edf", labels="a.csv")
    assert events(read("late.edf", labels="a.csv", label_unit="clock")) == [(180, 210, "on")]
    assert events(read("late.edf", labels="a.csv", label_unit="seconds")) == [(60, 90, "on")]


def test_a_spreadsheets_dates_are_not_taken_for_seconds(write, here):
    write(cases.labels_serial_dates)
    with pytest.raises(LongRNNError, match="a spreadsheet's dates"):
        read("day.edf", labels="scored.csv")
    cases.write_table(here / "late.csv", "start,end,label", [(40_000.25, 40_100.25, "walk")])
    assert events(read("day.edf", labels="late.csv")) == [(40_000, 40_100, "walk")]


def test_an_epoch_that_was_not_scored_is_unlabelled(write, here):
    write(cases.wfdb_uneven_epochs)
    assert rows(read("even.hea")) == {"N": 3000, "V": 3000}
    assert rows(read("gap.hea")) == {"N": 3000, "V": 2700}
    assert rows(read("gap.hea", annotation_kind="beats")) == {"N": 10, "V": 9, "none": 5981}
    cases.write_annotations(here / "gap.atr", [(row, "V", "") for row in (100, 700, 900, 2500)])
    with pytest.raises(LongRNNError, match="too uneven for epochs"):
        read("gap.hea")


def test_all_records_have_one_kind_of_annotation(write, here):
    write(cases.wfdb_rhythms_and_beats)
    with pytest.raises(LongRNNError, match=r"both beats and rhythms.*annotation_kind"):
        read("records")
    assert rows(read("records", annotation_kind="rhythms"))["AFIB"] == 4000
    beats = read("records", annotation_kind="beats")
    assert (beats.documents, rows(beats)["N"]) == (1, 100)
    cases.write_ecg(here / "records" / "both", random.Random(0), 20)
    with pytest.raises(LongRNNError, match=r"rhythms\.hea has rhythms, and .* has beats"):
        read("records")
