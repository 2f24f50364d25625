"""The same recording and events give the same corpus, in whatever form they are written."""

import datetime
import itertools
import random

import numpy as np
import pytest

from longrnn.config import Reading
from longrnn.data.read import read_labelled
from tests.recordings import recording_cases as cases
from tests.recordings import support
from tests.recordings.support import CHANNELS, RATE, START, labels_of, recording
from tests.support import contents


def moment(row):
    return START + datetime.timedelta(seconds=row / RATE)


def clock(moment):
    return f"{moment:%H:%M:%S.%f}"[:-3]


TIMES = {
    "ISO": ("timestamp", lambda row: moment(row).isoformat()),
    "with a blank": ("Date", lambda row: f"{moment(row):%Y/%m/%d} {clock(moment(row))}"),
    "day first": ("DateTime", lambda row: f"{moment(row):%d.%m.%Y} {clock(moment(row))}"),
    "month first": ("time", lambda row: f"{moment(row):%m/%d/%Y} {clock(moment(row))}"),
    "month's name": ("time", lambda row: f"{moment(row):%d}-Mar-2024 {clock(moment(row))}"),
    "seconds": ("time", lambda row: row / RATE),
    "milliseconds": ("Time (ms)", lambda row: 1000 * row // RATE),
}
DIALECTS = [(",", "."), ("\t", "."), ("|", "."), (";", ","), ("\t", ","), (";", ".")]


def write_delimited(path, rng, header, rows):
    """Write a table in a random dialect, with its columns in a random order."""
    delimiter, mark = rng.choice(DIALECTS)
    quote = rng.choice(["", '"'])
    order = rng.sample(range(len(header)), len(header))

    def spelled(cell):
        return f"{cell:.10f}".replace(".", mark) if isinstance(cell, float) else f"{quote}{cell}{quote}"

    header = list(map(rng.choice([str, str.upper, str.title]), header))
    lines = [delimiter.join(spelled(row[column]) for column in order) for row in (header, *rows)]
    lines.insert(rng.randrange(1, len(lines)), "")
    title = rng.choice([[], ["Exported from ward 3", ""]])
    text = rng.choice(["\n", "\r\n"]).join([*title, *lines])
    path.write_bytes(text.encode(rng.choice(["utf-8", "utf-8-sig", "utf-16"])))
    return path


def write_recording(folder, rng, form, values):
    """Write the samples, and give the file and whether it has a date."""
    if form in TIMES:
        name, time = TIMES[form]
        rows = [(time(row), *own) for row, own in enumerate(values.tolist())]
        return write_delimited(folder / "night.csv", rng, [name, *CHANNELS], rows), isinstance(time(0), str)
    columns = {"time": np.array(list(map(moment, range(len(values)))), "M8[us]")}
    columns |= dict(zip(CHANNELS, values.T, strict=True))
    path = folder / f"night.{form}"
    if form == "npy":
        np.save(path, np.rec.fromarrays(list(columns.values()), names=list(columns)))
    elif form == "parquet":
        support.write_parquet(path, columns)
    else:
        {"edf": support.write_edf, "hea": support.write_wfdb}.get(form, support.write_wav)(path, values)
    return path, form in ("npy", "parquet", "edf")


def write_labels(folder, rng, intervals, *, dated):
    """Write the events in each form that such a recording can take, and in a random order."""
    spellings = [
        ("start (row)", "end (row)", lambda row: row),
        ("start", "stop", lambda row: row / RATE),
        ("Begin Time (s)", "End Time (s)", lambda row: row / RATE),
        ("start_ms", "end_ms", lambda row: 1000 * row // RATE),
        ("from (min)", "to (min)", lambda row: row / RATE / 60),
        ("start", "end", lambda row: f"0:00:{row / RATE:05.2f}"),
        *[("from", "to", time) for _, time in TIMES.values() if dated and isinstance(time(0), str)],
        *[("start", "end", lambda row: clock(moment(row)))] * dated,
    ]
    shuffled = rng.sample(intervals, len(intervals))
    for start, end, time in spellings:
        name = rng.choice(["night", "NIGHT.edf", "C:\\data\\night.csv"])
        rows = [(name, time(first), time(stop), label) for first, stop, label in shuffled]
        header = [rng.choice(["file", "document"]), start, end, rng.choice(["label", "event"])]
        yield write_delimited(folder / "scored.csv", rng, header, rows)
    events = [cases.Event(first / RATE, stop / RATE, label) for first, stop, label in shuffled]
    rows = [(first, stop - first, label) for first, stop, label in events]
    yield write_delimited(folder / "night_events.tsv", rng, ["onset", "duration", "trial_type"], rows)
    for name, line in (
        ("audacity.txt", lambda a, b, label: f"{a:.6f}\t{b:.6f}\t{label}\n\\\t100.0\t200.0"),
        ("a.rttm", lambda a, b, label: f"SPEAKER night 1 {a:.2f} {b - a:.2f} <NA> <NA> {label} <NA> <NA>"),
        ("a.phn", lambda a, b, label: f"{round(a * RATE)} {round(b * RATE)} {label}"),
    ):
        cases.write_lines(folder / name, itertools.starmap(line, events))
        yield folder / name
    cases.write_edf(folder / "hypnogram.edf", None, events, START)
    yield folder / "hypnogram.edf"


def assert_is(raw, values, intervals):
    [(content, spans)] = contents(raw)
    names = [name.lower() for name in raw.features]
    order = [names.index(name) for name in CHANNELS] if set(names) == set(CHANNELS) else [0, 1]
    np.testing.assert_allclose(np.array(content)[:, order], values, atol=1e-9)
    assert [(span.start, span.end, span.label) for span in spans if span.label != "none"] == intervals
    assert (len(names), raw.rate, raw.label_counts()[1].sum()) == (2, RATE, len(values))


@pytest.mark.parametrize(("seed", "form"), list(enumerate([*TIMES, "npy", "parquet", "wav", "flac", "edf", "hea"])))
def test_every_form_of_intervals_labels_the_same_rows_of_every_form_of_recording(tmp_path, seed, form):
    rng = random.Random(seed)
    values, intervals = recording(4, seed)
    path, dated = write_recording(tmp_path, rng, form, values)
    for labels in write_labels(tmp_path, rng, intervals, dated=dated):
        assert_is(read_labelled(path, Reading.of(labels=labels)), values, intervals)


@pytest.mark.parametrize("seed", range(10))
def test_a_column_of_labels_in_any_dialect_gives_those_events_too(tmp_path, seed):
    rng = random.Random(seed)
    values, intervals = recording(4, seed)
    name, time = rng.choice(list(TIMES.values()))
    rows = zip(map(time, range(len(values))), *values.T.tolist(), labels_of(intervals, len(values)), strict=True)
    path = write_delimited(tmp_path / "a.csv", rng, [name, *CHANNELS, "label"], rows)
    assert_is(read_labelled(path, Reading()), values, intervals)
