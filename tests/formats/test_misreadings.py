"""Recordings, tables and labels that are easy to misread. Each is read rightly, or refused."""

import random

import pytest

from longrnn import LongRNNError
from longrnn.config import Reading
from longrnn.data.read import read_labelled
from tests.formats import recording_cases as cases
from tests.formats.recording_cases import Channel, Event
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
    with pytest.raises(LongRNNError, match="intervals with .labels"):
        read("b.edf")


def test_parquet_names_its_classes_and_has_no_label_at_minus_one(write):
    write(cases.parquet_class_label)
    raw = read("rows.parquet")
    assert sorted(raw.labels) == ["rest", "walk"]
    assert raw.positions - sum(rows(raw).values()) == 200
