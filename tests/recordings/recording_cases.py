"""Small made-up recordings and tables that are easy to misread. Each case writes its files into a folder."""

import datetime
import itertools
import json
import math
import random
import struct
import wave
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

EVENING = datetime.datetime(2024, 3, 9, 22, 0)
STAGES = ("W", "N1", "N2", "N3", "R")
EDF_FULL_SCALE = 32_000
WFDB_GAIN = 200
WFDB_CODES = {"N": 1, "V": 5, "+": 28}


class Event(NamedTuple):
    """A label from `start` up to `end`, in seconds."""

    start: float
    end: float
    label: str


class Channel(NamedTuple):
    """A signal of an EDF file, whose values lie within `limit` of 0."""

    values: Sequence[float]
    rate: int
    unit: str = "uV"
    limit: float = 500


def write_lines(path: Path, lines: Iterable[str]) -> None:
    """Write lines as UTF-8, with no translation of their ends."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes("".join(line + "\n" for line in lines).encode())


def write_table(path: Path, header: str, rows: Iterable[Iterable[Any]]) -> None:
    """Write a table, with tabs if its header has them and otherwise with commas."""
    delimiter = "\t" if "\t" in header else ","
    cells = ((f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in row) for row in rows)
    write_lines(path, [header, *map(delimiter.join, cells)])


def shorts(values: Iterable[float], gain: float) -> bytes:
    """Give values, times `gain`, as little-endian integers of 16 bits."""
    return b"".join(struct.pack("<h", round(value * gain)) for value in values)


def regular(count: int, every: int, length: int, label: str) -> list[Event]:
    """Make `count` events of whole seconds, one in the middle of each period of `every`."""
    return [Event(start, start + length, label) for start in range((every - length) // 2, count * every, every)]


def signal(rng: random.Random, seconds: int, rate: int, events: Iterable[Event] = (), size: float = 1) -> list[float]:
    """Make noise that is higher by `size` during the events."""
    values = [rng.gauss(0, size / 10) for _ in range(seconds * rate)]
    for start, end, _ in events:
        for row in range(round(start * rate), round(end * rate)):
            values[row] += size
    return values


def runs(rng: random.Random, count: int, shortest: int, longest: int) -> list[str]:
    """Give a label for each row of `count` runs, which are rest and walk in turn."""
    return [("rest", "walk")[run % 2] for run in range(count) for _ in range(rng.randint(shortest, longest))]


def level(rng: random.Random, label: str) -> float:
    """Give a reading that tells walk from rest."""
    return rng.gauss(label == "walk", 0.2)


def hypnogram(epochs: int) -> list[Event]:
    """Make epochs of 30 seconds, which go through the stages in turn."""
    return [Event(30 * epoch, 30 * epoch + 30, STAGES[epoch % len(STAGES)]) for epoch in range(epochs)]


def write_wav(path: Path, values: Iterable[float], rate: int) -> None:
    """Write one channel of sound, in which full scale is 2."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with wave.open(str(path), "wb") as sound:
        sound.setparams((1, 2, rate, 0, "NONE", ""))
        sound.writeframes(shorts(values, 16_000))


def write_edf(
    path: Path,
    channel: Channel | None,
    events: Iterable[Event] = (),
    start: datetime.datetime = EVENING,
    onsets: Sequence[int] = (),
) -> None:
    """Write EDF+ in records of a second. With `onsets`, the second at which each begins, it is EDF+D."""
    count = len(channel.values) // channel.rate if channel else 1
    fraction = start.microsecond / 1e6
    notes = [f"+{onset + fraction:g}\x14\x14\0" for onset in onsets or range(count)]
    for number, (first, last, label) in enumerate(events):
        duration = f"\x15{last - first:g}" if last > first else ""
        notes[number % count] += f"+{first + fraction:g}{duration}\x14{label}\x14\0"
    room = max(map(len, notes)) // 2 + 1
    signals: list[Sequence[Any]] = [("EDF Annotations", "", "", -1, 1, -32_768, 32_767, "", room, "")]
    if channel:
        ranges = (-channel.limit, channel.limit, -EDF_FULL_SCALE, EDF_FULL_SCALE)
        signals.insert(0, ("EEG", "", channel.unit, *ranges, "", channel.rate, ""))
    header = f"{0:<8}{'X X X X':80}{'Startdate ' + f'{start:%d-%b-%Y}'.upper() + ' X X X':80}{start:%d.%m.%y%H.%M.%S}"
    header += f"{256 * (len(signals) + 1):<8}{'EDF+D' if onsets else 'EDF+C':44}{count:<8}{1:<8}{len(signals):<4}"
    for width, fields in zip((16, 80, 8, 8, 8, 8, 8, 80, 8, 32), zip(*signals, strict=True), strict=True):
        header += "".join(str(field).ljust(width) for field in fields)
    parts = [header.encode()]
    for number, note in enumerate(notes):
        if channel:
            values = channel.values[number * channel.rate : (number + 1) * channel.rate]
            parts.append(shorts(values, EDF_FULL_SCALE / channel.limit))
        parts.append(note.encode().ljust(2 * room, b"\0"))
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(b"".join(parts))


def write_wfdb(record: Path, values: Sequence[float], rate: int, per_frame: int = 1) -> None:
    """Write the header and the samples of a record with one signal. `rate` counts frames."""
    layout = f"16x{per_frame}" if per_frame > 1 else "16"
    first = f"{record.name} 1 {rate} {len(values) // per_frame}"
    write_lines(record.with_suffix(".hea"), [first, f"{record.name}.dat {layout} {WFDB_GAIN}/mV 16 0 0 0 0 ECG"])
    record.with_suffix(".dat").write_bytes(shorts(values, WFDB_GAIN))


def write_annotations(path: Path, marks: Iterable[tuple[int, str, str]]) -> None:
    """Write WFDB annotations, each a sample, a symbol and a note."""
    skip, note_follows = 59 << 10, 63 << 10
    data = b""
    last = 0
    for sample, symbol, note in sorted(marks):
        step = sample - last
        if step >= 1 << 10:
            data += struct.pack("<3H", skip, *divmod(step, 1 << 16))
            step = 0
        data += struct.pack("<H", WFDB_CODES[symbol] << 10 | step)
        if note:
            data += struct.pack("<H", note_follows | len(note)) + note.encode() + b"\0" * (len(note) % 2)
        last = sample
    path.write_bytes(data + b"\0\0")


def write_ecg(record: Path, rng: random.Random, count: int, late: int = 0) -> list[tuple[int, str, str]]:
    """Write a record at 100 Hz with `count` beats, and give their marks, which miss the peaks by up to `late` rows."""
    peaks = [50]
    while len(peaks) < count:
        peaks.append(peaks[-1] + rng.randint(60, 100))
    values = [rng.gauss(0, 0.05) for _ in range(peaks[-1] + 50)]
    for peak in peaks:
        for distance in range(-10, 11):
            values[peak + distance] += math.exp(-((distance / 3) ** 2))
    write_wfdb(record, values, 100)
    marks = [(peak + rng.randint(-late, late), "N", "") for peak in peaks]
    write_annotations(record.with_suffix(".atr"), marks)
    return marks


def whole_seconds(folder: Path, rng: random.Random) -> None:
    """Ten minutes at 50 Hz, with 20 events of 10 seconds, whose times are written as whole seconds."""
    events = regular(20, 30, 10, "apnea")
    write_edf(folder / "night.edf", Channel(signal(rng, 600, 50, events, 100), 50))
    write_table(folder / "scored.csv", "start,end,label", events)


def edf_units(folder: Path, rng: random.Random) -> None:
    """One recording twice, in microvolts and in millivolts. Each header states its unit."""
    events = regular(20, 15, 5, "burst")
    values = signal(rng, 300, 20, events, 100)
    write_edf(folder / "uv.edf", Channel(values, 20), events)
    write_edf(folder / "mv.edf", Channel([value / 1000 for value in values], 20, "mV", 0.5), events)


def labels_mistyped_name(folder: Path, rng: random.Random) -> None:
    """Two recordings with 10 events each. Six rows of the labels have `nihgt2` for `night2`."""
    events = regular(10, 10, 4, "snore")
    for name in ("night1", "night2"):
        write_wav(folder / "nights" / f"{name}.wav", signal(rng, 100, 100, events), 100)
    names = ["night1"] * 10 + ["night2"] * 4 + ["nihgt2"] * 6
    rows = ((name, *event) for name, event in zip(names, events * 2, strict=True))
    write_table(folder / "scored.csv", "document,start (s),end (s),label", rows)


def labels_unmentioned(folder: Path, rng: random.Random) -> None:
    """Six recordings with 10 events each, of which only two were scored: in one table, and in a file for each."""
    events = regular(10, 10, 4, "snore")
    for number in range(6):
        write_wav(folder / "nights" / f"night{number}.wav", signal(rng, 100, 100, events), 100)
    for number in range(2):
        write_table(folder / "scored" / f"night{number}.csv", "start (s),end (s),label", events)
    rows = ((f"night{number}", *event) for number in range(2) for event in events)
    write_table(folder / "scored.csv", "document,start (s),end (s),label", rows)


def target_glitch(folder: Path, rng: random.Random) -> None:
    """A target of one feature. glitch.csv has one cell of 999999, and coded.csv has -9999 in 1% of the rows."""
    pressures = [math.sin(row / 40) + rng.gauss(0, 0.3) for row in range(6000)]
    for name, wrong in (
        ("clean", {}),
        ("glitch", {3210: 999_999}),
        ("coded", dict.fromkeys(rng.sample(range(6000), 60), -9999)),
    ):
        rows = ((pressure, wrong.get(row, 20 + 3 * pressure)) for row, pressure in enumerate(pressures))
        write_table(folder / f"{name}.csv", "pressure,flow", rows)


def hypnogram_own_start(folder: Path, rng: random.Random) -> None:
    """Ten minutes from 22:00, and a hypnogram whose header says that it begins at 22:02. seconds.csv is its equal."""
    epochs = [epoch for epoch in hypnogram(16) if epoch.label == "N2"]
    moved = [Event(start + 120, end + 120, label) for start, end, label in epochs]
    write_edf(folder / "night.edf", Channel(signal(rng, 600, 10, moved, 100), 10))
    write_edf(folder / "night-hypnogram.edf", None, epochs, EVENING + datetime.timedelta(minutes=2))
    write_table(folder / "seconds.csv", "start (s),end (s),label", moved)


def labels_clock_times(folder: Path, rng: random.Random) -> None:
    """An hour from 00:20:00, and 12 events by the clock on the wall, from 00:22:00 to 01:18:00."""
    start = datetime.datetime(2024, 3, 10, 0, 20)
    events = regular(12, 300, 60, "apnea")
    write_edf(folder / "night.edf", Channel(signal(rng, 3600, 2, events, 100), 2), start=start)
    times = ([f"{start + datetime.timedelta(seconds=edge):%H:%M:%S}" for edge in event[:2]] for event in events)
    write_table(folder / "scored.csv", "start,end,label", ((*edges, "apnea") for edges in times))


def labels_serial_dates(folder: Path, rng: random.Random) -> None:
    """14 hours at 1 Hz, and 14 events of 10 minutes whose times are a spreadsheet's days, such as 45360.934028."""
    events = regular(14, 3600, 600, "walk")
    write_edf(folder / "day.edf", Channel(signal(rng, 14 * 3600, 1, events, 100), 1))
    first = (EVENING - datetime.datetime(1899, 12, 30)) / datetime.timedelta(days=1)
    times = ([f"{first + edge / 86_400:.6f}" for edge in event[:2]] for event in events)
    write_table(folder / "scored.csv", "start,end,label", ((*edges, "walk") for edges in times))


def edf_subsecond_start(folder: Path, rng: random.Random) -> None:
    """A recording at 100 Hz that begins at 22:00:00.8, and its 10 events, as timestamps and as seconds."""
    start = EVENING.replace(microsecond=800_000)
    events = regular(10, 5, 1, "spindle")
    write_edf(folder / "night.edf", Channel(signal(rng, 50, 100, events, 100), 100), start=start)
    times = ([start + datetime.timedelta(seconds=edge) for edge in event[:2]] for event in events)
    write_table(folder / "stamps.csv", "start,end,label", ((*edges, "spindle") for edges in times))
    write_table(folder / "seconds.csv", "start (s),end (s),label", events)


def hypnogram_markers(folder: Path, rng: random.Random) -> None:
    """Hypnograms with `Lights off` and `Lights on`, which have no duration: outside the epochs, and within them."""
    epochs = [Event(start + 30, end + 30, label) for start, end, label in hypnogram(18)]
    write_edf(folder / "night.edf", Channel(signal(rng, 600, 10, size=100), 10))
    for name, off, on in (("outside", 12, 585), ("within", 42, 555)):
        write_edf(folder / f"{name}.edf", None, [Event(off, off, "Lights off"), *epochs, Event(on, on, "Lights on")])


def sleep_edf_names(folder: Path, rng: random.Random) -> None:
    """Two nights, named as in Sleep-EDF: the letter before the hyphen differs between a recording and its hypnogram."""
    for night, scorer in (("SC4001E", "C"), ("SC4012E", "H")):
        write_edf(folder / "psg" / f"{night}0-PSG.edf", Channel(signal(rng, 300, 10, size=100), 10))
        write_edf(folder / "hypnograms" / f"{night}{scorer}-Hypnogram.edf", None, hypnogram(10))


def bids_names(folder: Path, rng: random.Random) -> None:
    """Two people's recordings, named as in BIDS: sub-01_task-rest_eeg.edf has sub-01_task-rest_events.tsv."""
    events = regular(10, 10, 2, "blink")
    for name in ("sub-01_task-rest", "sub-02_task-rest"):
        write_edf(folder / "eeg" / f"{name}_eeg.edf", Channel(signal(rng, 100, 20, events, 100), 20))
        rows = ((start, end - start, label) for start, end, label in events)
        write_table(folder / "events" / f"{name}_events.tsv", "onset\tduration\ttrial_type", rows)


def csv_other_columns(folder: Path, rng: random.Random) -> None:
    """A table with a time and a note beside its feature, as CSV and as Parquet, and another with the feature alone."""
    import pyarrow.csv
    import pyarrow.parquet

    rows = [(level(rng, label), label) for label in runs(rng, 20, 20, 40)]
    write_table(folder / "bare.csv", "EEG,label", rows)
    noted = ((number / 20, rng.choice("abc"), value) for number, (value, _) in enumerate(rows))
    write_table(folder / "full.csv", "time,note,EEG", noted)
    pyarrow.parquet.write_table(pyarrow.csv.read_csv(folder / "full.csv"), folder / "full.parquet")


def one_empty_target(folder: Path, rng: random.Random) -> None:
    """2,000 rows with two targets. `flow` is in every row, and `lab` in every hundredth."""
    pressures = (rng.gauss(0, 1) for _ in range(2000))
    rows = ((each, 3 * each, "" if row % 100 else -each) for row, each in enumerate(pressures))
    write_table(folder / "rows.csv", "pressure,flow,lab", rows)


def wav_truncated(folder: Path, rng: random.Random) -> None:
    """A sound of 10,000 samples, and a copy that was cut off after 4,000. Its header still promises all."""
    events = regular(10, 10, 4, "snore")
    write_wav(folder / "whole.wav", signal(rng, 100, 100, events), 100)
    (folder / "cut.wav").write_bytes((folder / "whole.wav").read_bytes()[: -2 * 6000])
    write_table(folder / "scored.csv", "start (s),end (s),label", events)


def label_column_of_events(folder: Path, rng: random.Random) -> None:
    """Events as BIDS has them. All 10 have the `trial_type` stimulus, and their `response` is left or right."""
    events = regular(10, 10, 2, "stimulus")
    write_edf(folder / "eeg.edf", Channel(signal(rng, 100, 20, events, 100), 20))
    rows = ((start, end - start, label, ("left", "right")[n % 2]) for n, (start, end, label) in enumerate(events))
    write_table(folder / "events.tsv", "onset\tduration\ttrial_type\tresponse", rows)


def raven_selections(folder: Path, rng: random.Random) -> None:
    """A selection table of Raven, with 10 calls whose labels are in the column `Species`."""
    events = regular(10, 10, 2, "call")
    write_wav(folder / "dawn.wav", signal(rng, 100, 100, events), 100)
    header = "Selection\tView\tChannel\tBegin Time (s)\tEnd Time (s)\tLow Freq (Hz)\tHigh Freq (Hz)\tSpecies"
    rows = (
        (number, "Spectrogram 1", 1, float(start), float(end), 10.0, 40.0, ("wren", "robin")[number % 2])
        for number, (start, end, _) in enumerate(events, 1)
    )
    write_table(folder / "dawn.selections.txt", header, rows)


def wfdb_samples_of_a_frame(folder: Path, rng: random.Random) -> None:
    """A signal of 200 Hz, stored as 4 samples in each of 50 frames a second. Its 20 events are a tone of 50 Hz."""
    events = regular(20, 5, 2, "tremor")
    values = signal(rng, 100, 200)
    for start, end, _ in events:
        for row in range(round(start * 200), round(end * 200)):
            values[row] += math.sin(math.pi * row / 2)
    write_wfdb(folder / "r", values, 50, per_frame=4)
    write_table(folder / "scored.csv", "start (s),end (s),label", events)


def wfdb_uneven_epochs(folder: Path, rng: random.Random) -> None:
    """20 epochs of 30 seconds at 10 Hz, each marked at its start. In gap.atr, one of them was not scored."""
    values = signal(rng, 600, 10)
    marks = [(300 * epoch, "NV"[epoch // 2 % 2], "") for epoch in range(20)]
    for name, own in (("even", marks), ("gap", marks[:7] + marks[8:])):
        write_wfdb(folder / name, values, 10)
        write_annotations(folder / f"{name}.atr", own)


def wfdb_rhythms_and_beats(folder: Path, rng: random.Random) -> None:
    """Two records with the rhythms N and AFIB. As in many databases, the annotations of one also have its 100 beats."""
    rhythms = [(1, "+", "(N"), (3001, "+", "(AFIB"), (5001, "+", "(N")]
    beats = write_ecg(folder / "records" / "both", rng, 100)
    write_annotations(folder / "records" / "both.atr", rhythms + beats)
    write_ecg(folder / "records" / "rhythms", rng, 100)
    write_annotations(folder / "records" / "rhythms.atr", rhythms)


def wfdb_segments(folder: Path, rng: random.Random) -> None:
    """A folder with one record of 4,000 samples in two segments, each of which has a header of its own."""
    for name in ("r_0001", "r_0002"):
        write_wfdb(folder / "records" / name, signal(rng, 20, 100), 100)
    write_lines(folder / "records" / "r.hea", ["r/2 1 100 4000", "r_0001 2000", "r_0002 2000"])
    write_annotations(folder / "records" / "r.atr", [(1, "+", "(N"), (1500, "+", "(AFIB"), (3000, "+", "(N")])


def wfdb_no_length(folder: Path, rng: random.Random) -> None:
    """A record of 40 beats, whose header leaves out the number of samples, as the format allows."""
    write_ecg(folder / "r", rng, 40)
    write_lines(folder / "r.hea", ["r 1 100", *(folder / "r.hea").read_text().splitlines()[1:]])


def edf_discontinuous(folder: Path, rng: random.Random) -> None:
    """Two files of EDF+D, with 100 seconds at 20 Hz and 10 events. One has no gap, and one a pause of a minute."""
    events = regular(10, 10, 2, "spike")
    channel = Channel(signal(rng, 100, 20, events, 100), 20)
    write_edf(folder / "unbroken.edf", channel, events, onsets=range(100))
    later = [Event(start + 60, end + 60, label) for start, end, label in events[5:]]
    write_edf(folder / "paused.edf", channel, events[:5] + later, onsets=[*range(50), *range(110, 160)])


def edf_irregular(folder: Path, rng: random.Random) -> None:
    """Intact samples under three slightly wrong headers: a name in Latin-1, colons in the time, and -1 records."""
    events = regular(10, 10, 2, "spike")
    write_edf(folder / "right.edf", Channel(signal(rng, 100, 20, events, 100), 20), events)
    right = (folder / "right.edf").read_bytes()
    for name, at, field in (("name", 8, b"X X X S\xf8ren"), ("colons", 176, b"22:00:00"), ("count", 236, b"-1 ")):
        (folder / f"{name}.edf").write_bytes(right[:at] + field + right[at + len(field) :])


def parquet_class_label(folder: Path, rng: random.Random) -> None:
    """Labels as numbers, which Hugging Face's metadata names rest and walk. The last 200 rows have -1, for no label."""
    import pyarrow
    import pyarrow.parquet

    names = ["rest", "walk"]
    labels = runs(rng, 40, 20, 40)
    numbers = [*map(names.index, labels[:-200]), *[-1] * 200]
    features = {"level": {"dtype": "float64", "_type": "Value"}, "label": {"names": names, "_type": "ClassLabel"}}
    table = pyarrow.table(
        {"level": [level(rng, label) for label in labels], "label": numbers},
        metadata={"huggingface": json.dumps({"info": {"features": features}})},
    )
    pyarrow.parquet.write_table(table, folder / "rows.parquet")


def parquet_pandas_index(folder: Path, rng: random.Random) -> None:
    """A frame of pandas whose index is a `ticket` number, which the file's metadata says."""
    import pandas

    labels = runs(rng, 40, 20, 40)
    tickets = pandas.Index(rng.sample(range(100_000), len(labels)), name="ticket")
    frame = pandas.DataFrame({"level": [level(rng, label) for label in labels], "label": labels}, tickets)
    frame.to_parquet(folder / "rows.parquet")


def speech_label_files(folder: Path, rng: random.Random) -> None:
    """A sound, and its 5 stretches of speech as RTTM, as Praat's TextGrid, and in samples as TIMIT has them."""
    events = regular(5, 10, 4, "speech")
    write_wav(folder / "talk.wav", signal(rng, 50, 100, events), 100)
    turns = (f"SPEAKER talk 1 {start} {end - start} <NA> <NA> {label} <NA> <NA>" for start, end, label in events)
    write_lines(folder / "talk.rttm", turns)
    write_lines(folder / "talk.phn", (f"{start * 100} {end * 100} {label}" for start, end, label in events))
    edges = [0, *(edge for event in events for edge in event[:2]), 50]
    extent = ["xmin = 0", "xmax = 50"]
    lines = ['File type = "ooTextFile"', 'Object class = "TextGrid"', "", *extent, "tiers? <exists>", "size = 1"]
    lines += ["item []:", "item [1]:", 'class = "IntervalTier"', 'name = "talk"', *extent, "intervals: size = 11"]
    for number, (start, end) in enumerate(itertools.pairwise(edges), 1):
        text = "" if number % 2 else "speech"
        lines += [f"intervals [{number}]:", f"xmin = {start}", f"xmax = {end}", f'text = "{text}"']
    write_lines(folder / "talk.TextGrid", lines)


def init_from_tracks(folder: Path, rng: random.Random) -> None:
    """Events that overlap: apnea, snore and arousal in the first labels, and only the first two in the second."""
    events = regular(10, 20, 8, "apnea") + regular(10, 20, 2, "snore")
    write_wav(folder / "night.wav", signal(rng, 200, 20, events, 0.5), 20)
    write_table(folder / "first.csv", "start (s),end (s),label", events + regular(5, 40, 2, "arousal"))
    write_table(folder / "second.csv", "start (s),end (s),label", events)


def person_column(folder: Path, rng: random.Random) -> None:
    """Three people of about 1,200 rows each, numbered in a column `person` and, in wearers.csv, `wearer`."""
    rows = [(person, level(rng, label), label) for person in (2, 9, 4) for label in runs(rng, 24, 40, 60)]
    write_table(folder / "rows.csv", "person,level,label", rows)
    write_table(folder / "wearers.csv", "wearer,level,label", rows)


def label_twin(folder: Path, rng: random.Random) -> None:
    """A feature of pure noise, and the label twice: as a word, and as a number in `activity_code`."""
    rows = ((rng.gauss(0, 1), 1 + (label == "walk"), label) for label in runs(rng, 20, 20, 60))
    write_table(folder / "rows.csv", "noise,activity_code,label", rows)
