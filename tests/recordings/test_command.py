"""The recordings that are easy to misread, through the command."""

import json
import random

import pytest

from tests.recordings import recording_cases as cases

STAGES = dict.fromkeys(cases.STAGES, 1200)
READ = [
    (cases.labels_unmentioned, "nights --labels scored", {"snore": 8000, "none": 12_000}),
    (cases.parquet_class_label, "rows.parquet", {"rest", "walk"}),
    (cases.whole_seconds, "night.edf --labels scored.csv --label-unit seconds", {"apnea": 10_000, "none": 20_000}),
    (cases.labels_clock_times, "night.edf --labels scored.csv", {"apnea": 1440, "none": 5760}),
    (cases.wfdb_uneven_epochs, "gap.hea", {"N": 3000, "V": 2700}),
    (cases.hypnogram_own_start, "night.edf --labels night-hypnogram.edf", {"N2": 900, "none": 5100}),
    (cases.edf_subsecond_start, "night.edf --labels stamps.csv", {"spindle": 1000, "none": 4000}),
    (cases.hypnogram_markers, "night.edf --labels within.edf", {*STAGES, "none"}),
    (cases.wfdb_samples_of_a_frame, "r.hea --labels scored.csv", {"tremor": 8000, "none": 12_000}),
    (cases.label_column_of_events, "eeg.edf --labels events.tsv --label-column response", {"left", "right", "none"}),
    (cases.sleep_edf_names, "psg --labels hypnograms", STAGES),
    (cases.bids_names, "eeg --labels events", {"blink": 800, "none": 3200}),
    (cases.raven_selections, ". --labels . --label-column Species", {"wren": 1000, "robin": 1000, "none": 8000}),
    (cases.speech_label_files, "talk.wav --labels talk.rttm", {"speech": 2000, "none": 3000}),
    (cases.wfdb_segments, "records", {"N": 2499, "AFIB": 1500}),
    (cases.wfdb_no_length, "r.hea", {"N", "none"}),
    (cases.edf_discontinuous, "paused.edf", {"spike": 400, "none": 1600}),
    (cases.edf_irregular, "name.edf colons.edf count.edf", {"spike": 1200, "none": 4800}),
    (cases.parquet_pandas_index, "rows.parquet", {"rest", "walk"}),
    (cases.person_column, "rows.csv", {"rest", "walk"}),
]
REFUSED = [
    (cases.whole_seconds, "night.edf --labels scored.csv", "--label-unit seconds"),
    (cases.labels_serial_dates, "day.edf --labels scored.csv", "a spreadsheet's dates"),
    (cases.wfdb_rhythms_and_beats, "records", "--annotation-kind"),
    (cases.labels_mistyped_name, "nights --labels scored.csv", "--skip-unmatched-labels"),
    (cases.wav_truncated, "cut.wav --labels scored.csv", "states 10,000 samples, and it has 4,000"),
    (cases.target_glitch, "glitch.csv --target-columns flow", "999999"),
    (cases.speech_label_files, "talk.wav --labels talk.TextGrid", "Praat's TextGrid"),
    (cases.label_twin, "rows.csv", "'activity_code' only repeats the label"),
    (cases.person_column, "wearers.csv", "--document-column"),
]


@pytest.fixture
def plan(cli, tmp_path, monkeypatch):
    def run(case, arguments):
        """With too little memory, a plan tells what was read and compiles nothing."""
        monkeypatch.chdir(tmp_path)
        case(tmp_path, random.Random(0))
        small = "--hidden-size 4 --bptt 8 --batch-size 1 --valid-fraction 0 --memory 10MiB"
        return cli("plan", *arguments.split(), *small.split(), "--json")

    return run


@pytest.mark.parametrize(("case", "arguments", "expected"), READ, ids=[case.__name__ for case, *_ in READ])
def test_the_plan_has_one_feature_and_the_right_rows_of_each_label(plan, case, arguments, expected):
    found = json.loads(plan(case, arguments).out)
    rows = {label: counts["positions"] for label, counts in found["data"]["train"]["labels"].items()}
    assert (rows if isinstance(expected, dict) else set(rows)) == expected
    assert len(found["features"]) == 1


@pytest.mark.parametrize(("case", "arguments", "message"), REFUSED, ids=[case.__name__ for case, *_ in REFUSED])
def test_what_is_in_doubt_is_refused_with_its_cause(plan, case, arguments, message):
    result = plan(case, arguments)
    assert result.status == 2
    assert message in " ".join(result.err.split())


@pytest.mark.parametrize(
    ("case", "arguments", "sentence"),
    [
        (cases.labels_clock_times, "night.edf --labels scored.csv", "The intervals are read as times of day."),
        (cases.wfdb_uneven_epochs, "gap.hea", "The annotations are read as epochs."),
        (cases.person_column, "rows.csv", "The column 'person' parts the rows into documents."),
    ],
    ids=["unit", "kind", "column"],
)
def test_the_plan_says_what_was_taken_without_a_flag(plan, case, arguments, sentence):
    assert sentence in json.loads(plan(case, arguments).out)["data"]["train"]["understood"]
