"""Signals in their fields' own files, and intervals as their labels."""

import datetime
import sys

import numpy as np
import pytest

from longrnn import LongRNNError, Span
from longrnn.config import Reading
from longrnn.data.holdout import split
from longrnn.data.read import read_inputs, read_labelled
from longrnn.files import batches
from tests.recordings import support as recordings
from tests.recordings.support import CHANNELS, RATE, START, labels_of, recording, write_table
from tests.support import contents, write_files

VALUES, INTERVALS = recording(6)
COLUMNS = dict(zip(CHANNELS, VALUES.T, strict=True))
MOMENTS = [START + datetime.timedelta(seconds=row / RATE) for row in range(len(VALUES) + 1)]


def spans_of(raw, document=0):
    return [(span.start, span.end, span.label) for span in contents(raw)[document][1] if span.label != "none"]


WRITERS = {
    "csv": lambda path: write_table(path, {"timestamp": MOMENTS[:-1], **COLUMNS}),
    "wav": lambda path: recordings.write_wav(path, VALUES),
    "flac": lambda path: recordings.write_wav(path, VALUES),
    "edf": lambda path: recordings.write_edf(path, VALUES),
    "hea": lambda path: recordings.write_wfdb(path, VALUES),
    "parquet": lambda path: recordings.write_parquet(path, {"time": MOMENTS[:-1], **COLUMNS}),
}


@pytest.mark.parametrize("suffix", WRITERS)
def test_every_kind_of_file_gives_the_same_values_rate_and_labels_in_pieces(tmp_path, monkeypatch, suffix):
    monkeypatch.setattr(batches, "BATCH_BYTES", 8 * 154)
    WRITERS[suffix](tmp_path / f"night.{suffix}")
    lines = (f"{start / RATE}\t{end / RATE}\t{label}\n" for start, end, label in INTERVALS)
    labels = write_files(tmp_path, {"night.txt": "".join(lines)})
    raw = read_labelled(tmp_path, Reading.of(labels=labels))
    np.testing.assert_allclose(raw.content.read(), VALUES, atol=1e-6)
    assert (spans_of(raw), raw.rate, list(raw.names)) == (INTERVALS, RATE, [["night", 0]])
    assert raw.label_counts()[1].sum() == len(VALUES)


@pytest.mark.parametrize("suffix", ["wav", "edf", "hea", "parquet"])
def test_a_missing_extra_and_a_damaged_file_are_named(tmp_path, monkeypatch, suffix):
    path = WRITERS[suffix](tmp_path / f"night.{suffix}")
    path.write_bytes(path.read_bytes()[:20])
    with pytest.raises(LongRNNError, match=f"night.{suffix}"):
        read_inputs(path, Reading())
    if suffix == "edf":  # whose library is always installed
        return
    for module in ("soundfile", "wfdb", "pyarrow.parquet"):
        monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(LongRNNError, match=rf"pip install 'longrnn\[{suffix.replace('hea', 'wfdb')}\]'"):
        read_inputs(path, Reading())


def test_times_find_their_rows_where_the_logger_paused(tmp_path):
    path = write_table(tmp_path / "a.csv", {"time": [10, 11, 12, 13, 50, 51, 52], "x": [3, 1, 4, 1, 5, 9, 2]})
    labels = write_files(tmp_path, {"b.csv": "start_seconds,end_seconds,label\n12,51,on\n"})
    assert spans_of(read_labelled(path, Reading.of(labels=labels))) == [(2, 5, "on")]


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ("start,end,label\n5,601,up\n", "line 2: rows 5 to 601 are not all in 'night'"),
        ("start,end,label\n9,5,up\n", "line 2: the interval ends before it starts"),
        ("start,end,label\n1.0,2.0,up\n", "could be rows or times"),
        ("start,end,label\n1,2,\n", "line 2: the interval has no label"),
        ("start,end,label\n1,20,up\n10,30,down\n", "overlap"),
        ("start,end,label\n100.5,200.5,up\n", "lie outside 'night', which has 600 rows, or 6 s"),
        ("start,end,label\n2.5,3.5,up\n100.5,200.5,up\n300.5,400,up\n", "2 intervals lie outside"),
        ("start,end,label\n01/03/2024 22:00,01/03/2024 22:01,up\n", "ambiguous"),
        ("start,end,label\n2024-03-01 22:00Z,2024-03-01 22:01Z,up\n", "time zone"),
        ("document,start,end,label\nday,1,2,up\n", r"\['day'\], and the recordings are \['night'\]"),
        ("a,b,c\n1,2,up\n", "no table of intervals"),
        ("document,start,end,label\n", "holds no interval"),
    ],
    ids=range(12),
)
def test_intervals_that_could_be_misread_are_refused(tmp_path, labels, message):
    with pytest.raises(LongRNNError, match=message):
        read_labelled(
            WRITERS["csv"](tmp_path / "night.csv"), Reading.of(labels=write_files(tmp_path, {"a.csv": labels}))
        )


def test_intervals_of_one_label_join_and_those_of_several_may_be_kept(tmp_path):
    path = WRITERS["wav"](tmp_path / "night.wav")
    labels = write_files(tmp_path, {"a.csv": "start,end,label\n30,50,up\n0,30,up\n40,60,up\n55,70,down\n"})
    trimmed = read_labelled(path, Reading.of(labels=labels, overlaps="trim"))
    assert contents(trimmed)[0][1] == [Span(0, 60, "up"), Span(60, 70, "down"), Span(70, 600, "none")]
    kept = read_labelled(path, Reading.of(labels=labels, overlaps="keep"))
    assert (kept.spans, kept.has_overlaps, kept.labels) == (4, True, ["up", "down"])


def test_each_recording_takes_the_label_file_of_its_name(tmp_path, caplog):
    for name in "abc":
        WRITERS["wav"](tmp_path / f"{name}.wav")
    write_files(tmp_path, {"b_labels.txt": "1\t2\tup\n", "a.txt": "0.5\t1\tdown\n"})
    raw = read_labelled(tmp_path, Reading.of(labels=[tmp_path]))
    assert [spans_of(raw, document) for document in range(raw.documents)] == [[(50, 100, "down")], [(100, 200, "up")]]
    assert "without any annotation left out: 1" in caplog.text
    with pytest.raises(LongRNNError, match="would get the same intervals"):
        read_labelled([tmp_path / "a.wav", tmp_path / "b.wav"], Reading.of(labels=[tmp_path / "a.txt"]))


def test_edf_has_its_own_annotations_and_channels_of_several_rates_by_name(tmp_path):
    path = recordings.write_edf(tmp_path / "a.edf", VALUES, INTERVALS, slow=np.arange(6) / 8)
    raw = read_labelled(path, Reading.of(feature_columns=["SLOW", "left"]))
    assert spans_of(raw) == INTERVALS
    np.testing.assert_allclose(raw.content.read(), np.c_[np.arange(6).repeat(RATE) / 8, VALUES[:, 0]], atol=1e-6)
    assert spans_of(read_labelled(WRITERS["wav"](tmp_path / "a.wav"), Reading.of(labels=[path]))) == INTERVALS
    with pytest.raises(LongRNNError, match=r"no column 'lefty'\. It has 'left'"):
        read_inputs(path, Reading.of(feature_columns=["lefty"]))


@pytest.mark.parametrize(
    ("samples", "symbols", "notes", "expected"),
    [
        ([10, 15, 20, 40, 45, 50], "(p)(N)", None, [(10, 21, "P"), (40, 51, "QRS")]),
        ([10, 90, 200], "NVN", None, [(10, 11, "N"), (90, 91, "V"), (200, 201, "N")]),
        ([0, 500], "NA", None, [(0, 500, "N"), (500, 600, "A")]),
        ([5, 300], "++", ["(N", "(AFIB"], [(5, 300, "N"), (300, 600, "AFIB")]),
    ],
)
def test_wfdb_annotations_are_waves_beats_epochs_or_rhythms(tmp_path, samples, symbols, notes, expected):
    recordings.write_wfdb(tmp_path / "a.hea", VALUES, samples, symbols, notes)
    raw = read_labelled(tmp_path, Reading())
    assert spans_of(raw) == expected
    assert raw.label_counts()[1].sum() == {"(p)(N)": 41, "++": 595}.get(symbols, len(VALUES))


def test_parquet_has_gaps_documents_and_labels(tmp_path):
    columns = {"document": ["a", "a", "b"], "x": [1.5, None, 2.5], "on": [True, False, None], "label": ["p", None, "q"]}
    raw = read_labelled(recordings.write_parquet(tmp_path / "a.parquet", columns), Reading())
    np.testing.assert_equal(raw.content.read(), [[1.5, 1], [np.nan, 0], [2.5, np.nan]])
    assert [spans_of(raw, 0), spans_of(raw, 1)] == [[(0, 1, "p")], [(0, 1, "q")]]


def test_recordings_of_two_rates_are_refused_unless_the_true_one_is_stated(tmp_path):
    paths = [recordings.write_wav(tmp_path / f"{rate}.wav", VALUES, rate) for rate in (100, 200)]
    with pytest.raises(LongRNNError, match=r"200\.wav.* has 200 rows a second, and the data before it has 100"):
        read_inputs(paths, Reading())
    assert read_inputs(paths, Reading.of(sample_rate=100)).rate == 100


def test_a_validation_part_knows_its_recordings_and_rows(tmp_path):
    values, intervals = recording(120)
    for name in "ab":
        write_table(tmp_path / f"{name}.csv", {"x": values[:, 0], "label": labels_of(intervals, len(values))})
    train, valid = split(read_labelled(tmp_path, Reading()), 0.1, 0)
    assert (list(train.names), list(valid.names)) == ([["a", 0], ["b", 0]], [["a", 10_800], ["b", 10_800]])
    assert valid.row_place(1205) == "row 10,805 of 'b'"
