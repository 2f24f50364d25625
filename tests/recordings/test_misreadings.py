"""Recordings, tables and labels that are easy to misread. Each is read rightly, or refused."""

import json
import random

import numpy as np
import pytest
from pyedflib import highlevel

import longrnn
from longrnn import LongRNNError
from longrnn.config import Reading, Remembered
from longrnn.data import regression
from longrnn.data.read import read_inputs, read_labelled
from longrnn.files import batches
from tests.recordings import recording_cases as cases
from tests.recordings import support as recordings
from tests.recordings.recording_cases import EVENING, Channel, Event
from tests.support import contents


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def write(here):
    return lambda case: case(here, random.Random(case.__name__.replace("_", "-")))


def read(data, **settings):
    return read_labelled(data, Reading.of(**settings))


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


def test_an_empty_file_of_labels_does_not_show_that_anyone_looked(write, here):
    write(cases.labels_unmentioned)
    cases.write_lines(here / "scored" / "night2.txt", [])
    cases.write_lines(here / "scored" / "night3.csv", ["start,end,label"])
    assert read("nights", labels="scored").documents == 2
    assert rows(read("nights/night2.wav", labels="scored/night2.txt", unannotated_as_negative=True)) == {"none": 10_000}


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
    with pytest.raises(LongRNNError, match=r"rhythms\.hea call for .*rhythms.*both\.hea for .*beats"):
        read("records")
    with pytest.raises(LongRNNError, match=r"rhythms\.hea call for .*rhythms.*both\.hea for .*beats"):
        longrnn.plan("records/both.hea", valid="records/rhythms.hea")


TINY = {"hidden_size": 4, "batch_size": 4, "bptt": 16, "valid_fraction": 0, "steps": 1, "quiet": True}


@pytest.fixture(scope="module")
def run_in_microvolts(tmp_path_factory):
    folder = tmp_path_factory.mktemp("units")
    cases.edf_units(folder, random.Random(0))
    longrnn.train(folder / "uv.edf", folder / "run", **TINY)
    return folder / "run"


def test_channels_are_brought_to_the_unit_of_the_first_file_and_of_the_model(run_in_microvolts, write, here, cli):
    write(cases.edf_units)
    both = read(["uv.edf", "mv.edf"]).content.read()
    np.testing.assert_allclose(both[6000:], both[:6000], atol=1e-3)
    model = longrnn.load(run_in_microvolts)
    loss = json.loads(cli("eval", run_in_microvolts, "mv.edf", "--json").out)["loss"]
    assert loss == pytest.approx(model.evaluate("uv.edf")["loss"], rel=1e-5)
    cases.write_edf(here / "heat.edf", flat(5, 20, "degC"), [Event(1, 2, "burst")])
    with pytest.raises(LongRNNError, match=r"'EEG' is in 'degC'.* in 'uV'"):
        model.evaluate("heat.edf")


def test_a_hypnogram_counts_from_its_own_start(write):
    write(cases.hypnogram_own_start)
    expected = events(read("night.edf", labels="seconds.csv"))
    assert events(read("night.edf", labels="night-hypnogram.edf")) == expected
    assert events(read("night.edf", labels="night-hypnogram.edf", label_unit="seconds"))[0][0] == expected[0][0] - 1200


def test_a_recording_begins_within_a_second(write):
    write(cases.edf_subsecond_start)
    assert events(read("night.edf", labels="stamps.csv")) == events(read("night.edf", labels="seconds.csv"))


@pytest.mark.parametrize("labels", ["outside.edf", "within.edf"])
def test_markers_among_epochs_are_counted_and_left_out(write, caplog, labels):
    write(cases.hypnogram_markers)
    assert set(read("night.edf", labels=labels).labels) == {*cases.STAGES, "none"}
    assert "left out from among intervals: 2" in caplog.text
    assert "Lights on" in read("night.edf", labels=labels, overlaps="keep").labels


def test_moments_are_events_if_they_are_alone_or_recur_among_few_intervals(here):
    spikes = [Event(second, second, "spike") for second in (1, 2)]
    cases.write_edf(here / "a.edf", flat(10, 10), spikes[:1])
    cases.write_edf(here / "b.edf", flat(10, 10), [Event(0, 0, "Recording starts"), *spikes, Event(5, 7, "fit")])
    assert rows(read(here)) == {"spike": 3, "fit": 20, "none": 177}


def test_every_sample_of_a_frame_is_a_row(write, here):
    write(cases.wfdb_samples_of_a_frame)
    cases.write_annotations(here / "r.atr", [(10, "N", ""), (50, "V", "")])
    raw = read("r.hea")
    np.testing.assert_allclose(raw.content.read()[:, 0], np.fromfile("r.dat", "<i2") / cases.WFDB_GAIN, atol=1e-6)
    assert (raw.rate, events(raw)) == (200, [(40, 41, "N"), (200, 201, "V")])


def test_the_index_of_a_data_frame_is_no_feature(write):
    write(cases.parquet_pandas_index)
    assert read("rows.parquet").features == ["level"]
    assert read("rows.parquet", feature_columns=["ticket"]).features == ["ticket"]


def test_the_label_column_is_one_of_the_intervals(write):
    write(cases.label_column_of_events)
    assert rows(read("eeg.edf", labels="events.tsv", label_column="response")) == {
        "left": 200,
        "right": 200,
        "none": 1600,
    }
    with pytest.raises(LongRNNError, match="no column 'answer'"):
        read("eeg.edf", labels="events.tsv", label_column="answer")
    assert "stimulus" in read("eeg.edf", labels="events.tsv", label_column=Remembered("answer")).labels


def test_a_mistyped_name_is_refused(write):
    write(cases.labels_mistyped_name)
    with pytest.raises(LongRNNError, match=r"'nihgt2'.*'night2'.*skip_unmatched_labels"):
        read("nights", labels="scored.csv")
    assert len(events(read("nights", labels="scored.csv", skip_unmatched_labels=True))) == 14


@pytest.mark.parametrize("name", ["night_02", "nigt2", "noght2", "night3", "night2b", "nights2", "day2"])
def test_only_a_slip_is_taken_for_a_mistyped_name(here, caplog, name):
    cases.write_wav(here / "night2.wav", [0.0] * 100, 10)
    cases.write_table(here / "a.csv", "file,start (s),end (s),label", [("night2", 1, 2, "on"), (name, 3, 4, "on")])
    if name in ("night_02", "nigt2", "noght2"):
        with pytest.raises(LongRNNError, match="much like"):
            read("night2.wav", labels="a.csv")
    else:
        assert events(read("night2.wav", labels="a.csv")) == [(10, 20, "on")]
        assert "intervals are left out: 1" in caplog.text


def test_the_other_columns_of_every_table_are_kept_for_the_output(write, run_in_microvolts, cli):
    write(cases.csv_other_columns)
    assert cli("tag", run_in_microvolts, "full.parquet", "--to", "csv").out.startswith("time,note,EEG,label,score\n")

    def columns(*files):
        blocks = list(read_inputs(files, Reading.of(feature_columns=["EEG"])).cells)
        return {name: [cell for block in blocks for cell in block[name]] for name in blocks[0]}

    full = columns("full.csv")
    typed = columns("full.parquet")
    assert list(typed) == ["time", "note", "EEG"] and typed["note"] == full["note"]
    assert list(map(float, typed["time"] + typed["EEG"])) == list(map(float, full["time"] + full["EEG"]))
    assert columns("bare.csv", "full.csv")["note"] == [""] * len(full["note"]) + full["note"]


def test_each_target_is_learned_and_scored_where_it_is_given(write, cli):
    write(cases.one_empty_target)
    model = longrnn.train("rows.csv", "run", target_columns=["flow", "lab"], lr=0.03, **TINY | {"steps": 50})
    scores = model.evaluate("rows.csv")["targets"]
    assert json.loads(cli("eval", "run", "rows.csv", "--json").out)["targets"] == scores
    assert (scores["flow"]["positions"], scores["lab"]["positions"]) == (2000, 20)
    assert scores["flow"]["r2"] > 0.95


def test_an_earlier_models_labels_are_kept_on_tracks(write, here, cli):
    write(cases.init_from_tracks)
    first = longrnn.train("night.wav", "first", labels="first.csv", overlaps="keep", **TINY)
    more = "--labels second.csv --overlaps keep --init-from first --batch-size 4 --bptt 16 --valid-fraction 0 --steps 1"
    assert cli("train", "night.wav", "--out", "second", *more.split()).status == 0
    lines = (here / "second.csv").read_text().splitlines()
    cases.write_lines(here / "third.csv", [line for line in lines if "apnea" not in line])
    third = longrnn.train("night.wav", "third", labels="third.csv", overlaps="keep", init_from="first", **TINY)
    assert first.classes == longrnn.load("second").classes == third.classes
    assert len(third.labels) == 3


def test_sound_that_is_cut_short_is_refused(write, here):
    write(cases.wav_truncated)
    with pytest.raises(LongRNNError, match="states 10,000 samples, and it has 4,000"):
        read_inputs("cut.wav", Reading())
    flac = recordings.write_wav(here / "cut.flac", recordings.recording(200)[0])
    flac.write_bytes(flac.read_bytes()[:20_000])
    with pytest.raises(LongRNNError, match=r"cut\.flac"):
        read_inputs(flac, Reading())


@pytest.mark.parametrize("size", [0, 0x7FFFF000, 0xFFFFFFFF])
def test_sound_whose_header_states_no_length_is_read(write, here, size):
    write(cases.wav_truncated)
    cut = (here / "cut.wav").read_bytes()
    (here / "live.wav").write_bytes(cut[:40] + size.to_bytes(4, "little") + cut[44:])
    assert read_inputs("live.wav", Reading()).positions == 4000


@pytest.mark.parametrize(
    ("name", "first", "count"), [("glitch", "999999, in 'flow' at row 3,210", 1), ("coded", "-9999", 60)]
)
def test_targets_far_from_all_others_are_refused_skipped_or_kept(write, name, first, count):
    write(cases.target_glitch)

    def known(**settings):
        return regression.read(f"{name}.csv", Reading.of(target_columns=["flow"], **settings)).count_known()

    with pytest.raises(LongRNNError, match=f"others: {count}. The first is {first}"):
        known()
    assert (known(far_targets="skip"), known(far_targets="keep")) == (6000 - count, 6000)


def test_targets_with_a_long_tail_or_many_zeros_are_ordinary():
    rng = np.random.default_rng(0)
    targets = np.c_[rng.lognormal(0, 2, 5000), (rng.random(5000) < 0.01) * rng.normal(100, 1, 5000)]
    assert regression.read(longrnn.Document(np.zeros(5000), target=targets), Reading()).count_known() == 5000


def test_sleep_edf_names_match_also_within_one_folder(write, here):
    write(cases.sleep_edf_names)
    for data, labels in (("psg", "hypnograms"), ("psg", sorted(here.glob("hypnograms/*"))), (here, here)):
        assert rows(read(data, labels=labels)) == dict.fromkeys(cases.STAGES, 1200)


def test_bids_names_match_and_a_moment_needs_no_duration(write, here):
    write(cases.bids_names)
    assert len(events(read("eeg", labels="events"))) == 20
    cases.write_table(here / "a.tsv", "onset\tduration\ttrial_type", [(2, "n/a", "press")])
    assert events(read("eeg/sub-01_task-rest_eeg.edf", labels="a.tsv")) == [(40, 41, "press")]


@pytest.mark.parametrize("name", ["wrist.tsv", "wrist.txt"])
def test_a_cell_names_a_table_by_its_file(here, name):
    cases.write_table(here / name, "x\ty", [(row % 7, row % 3) for row in range(30)])
    cases.write_table(here / "scored.csv", "file,start,end,label", [(name, 3, 9, "walk")])
    assert events(read(name, labels="scored.csv")) == [(3, 9, "walk")]


def test_ravens_selections_are_read(write):
    write(cases.raven_selections)
    raw = read(".", labels=".", label_column="Species")
    assert rows(raw) == {"wren": 1000, "robin": 1000, "none": 8000}


def test_label_files_of_speech_are_read_or_named(write, here):
    write(cases.speech_label_files)
    expected = [(start, start + 400, "speech") for start in range(300, 5000, 1000)]
    assert events(read("talk.wav", labels="talk.rttm")) == events(read("talk.wav", labels="talk.phn")) == expected
    with pytest.raises(LongRNNError, match="Praat's TextGrid"):
        read("talk.wav", labels="talk.TextGrid")
    cases.write_table(here / "tier.txt", "tmin\ttier\ttext\ttmax", [(3, "talk", "speech", 7)])
    assert events(read("talk.wav", labels="tier.txt", label_column="text")) == expected[:1]


def test_the_segments_of_a_record_are_not_records(write):
    write(cases.wfdb_segments)
    for raw in (read("records"), read_inputs("records", Reading())):
        assert (raw.documents, raw.positions) == (1, 4000)


def test_a_header_need_not_state_the_length(write):
    write(cases.wfdb_no_length)
    assert rows(read("r.hea")) == {"N": 40, "none": 3176}


def test_a_pause_parts_a_recording_and_its_events_keep_their_samples(write, here):
    write(cases.edf_discontinuous)
    whole, paused = read("unbroken.edf"), read("paused.edf")
    assert (whole.documents, whole.positions, list(paused.recordings)) == (1, 2000, ["paused#1", "paused#2"])
    assert events(paused) == events(whole)[:5] * 2
    np.testing.assert_equal(paused.content.read(), whole.content.read())
    (here / "copy.edf").write_bytes((here / "paused.edf").read_bytes())
    assert events(read("paused.edf", labels="copy.edf")) == events(paused)
    cases.write_table(here / "a.csv", "document,start (row),end (row),label", [("paused#2", 3, 9, "on")])
    assert events(read("paused.edf", labels="a.csv")) == [(3, 9, "on")]
    cases.write_table(here / "a.csv", "start (row),end (row),label", [(3, 9, "on")])
    with pytest.raises(LongRNNError, match="has pauses"):
        read("paused.edf", labels="a.csv")


def test_a_slightly_irregular_header_is_read_and_a_short_file_is_not(write, here):
    write(cases.edf_irregular)
    for name in ("name", "colons", "count"):
        assert read(f"{name}.edf").identity() == read("right.edf").identity()
    right = (here / "right.edf").read_bytes()
    (here / "commas.edf").write_bytes(right.replace(b"-500    ", b"-500,0\0\0").replace(b"spike", b"sp\xefke"))
    with pytest.raises(LongRNNError, match=r"annotation 1.*0xef.*encoding"):
        read("commas.edf")
    assert rows(read("commas.edf", encoding="latin-1"))["sp\xefke"] == 400
    assert contents(read("commas.edf", encoding="latin-1"))[0][0] == contents(read("right.edf"))[0][0]
    (here / "cut.edf").write_bytes((here / "right.edf").read_bytes()[:-1])
    with pytest.raises(LongRNNError, match="states 100 records, and it has 99"):
        read("cut.edf")


@pytest.mark.parametrize("batch_bytes", [100, 5000])
@pytest.mark.parametrize(("name", "bits"), [("a.edf", 15), ("a.bdf", 23)])
def test_edf_and_bdf_have_the_values_that_pyedflib_reads(monkeypatch, name, bits, batch_bytes):
    monkeypatch.setattr(batches, "BATCH_BYTES", batch_bytes)
    scales = {"physical_min": -3.7, "physical_max": 11, "digital_min": -(2**bits), "digital_max": 2**bits - 1}
    headers = [highlevel.make_signal_header(f"at {rate}", sample_frequency=rate, **scales) for rate in (30, 7)]
    highlevel.write_edf(name, [np.random.default_rng(rate).uniform(-3, 10, 25 * rate) for rate in (30, 7)], headers)
    fast, slow = highlevel.read_edf(name)[0]
    expected = np.c_[fast, slow[np.arange(750) * 7 // 30]].astype(np.float32)
    np.testing.assert_equal(read_inputs(name, Reading()).content.read(), expected)


def test_a_data_record_that_would_not_fit_in_memory_is_refused(write, here):
    write(cases.edf_irregular)
    right = (here / "right.edf").read_bytes()
    (here / "huge.edf").write_bytes(right[:688] + b"3000000 " + right[696:])
    with pytest.raises(LongRNNError, match="at most 4,194,304 bytes"):
        read("huge.edf")


def test_each_of_many_pauses_parts_a_recording(here):
    onsets = [0, 1, 2, 9, 20, 21, 100_000]
    cases.write_edf(here / "a.edf", flat(7, 10), [Event(2, 21, "on"), Event(100_000, 100_001, "off")], onsets=onsets)
    raw = read("a.edf")
    assert raw.offsets.read().tolist() == [0, 30, 40, 60, 70]
    assert events(raw) == [(20, 30, "on"), (0, 10, "on"), (0, 10, "on"), (0, 10, "off")]


def test_a_column_that_numbers_people_or_repeats_the_label_is_never_learned(write):
    write(cases.person_column)
    raw = read("rows.csv")
    assert (raw.documents, raw.features) == (3, ["level"])
    write(cases.label_twin)
    with pytest.raises(LongRNNError, match="'activity_code' only repeats the label"):
        read("rows.csv")
