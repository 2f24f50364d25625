"""Toy recordings, and their files."""

import datetime
import io

import numpy as np

RATE = 100
START = datetime.datetime(2024, 3, 14, 22, 0, 0)
CHANNELS = ["left", "right"]


def recording(seconds, seed=0):
    """Noise on two channels, in which the first is higher during an `up` and the second during a `down`."""
    rng = np.random.default_rng(seed)
    values = 0.1 * rng.standard_normal((seconds * RATE, 2))
    intervals = []
    for origin in range(0, len(values), 2 * RATE):
        start = origin + int(rng.integers(30, 80))
        end = start + int(rng.integers(50, 90))
        channel = len(intervals) % 2
        values[start:end, channel] += 0.25
        intervals.append((start, end, ("up", "down")[channel]))
    return np.round(values * 1024) / 1024, intervals


def labels_of(intervals, length):
    labels = np.full(length, "none", object)
    for start, end, label in intervals:
        labels[start:end] = label
    return labels


def npy(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def write_table(path, columns):
    rows = zip(*columns.values(), strict=True)
    path.write_text("".join(",".join(map(str, row)) + "\n" for row in (columns, *rows)))
    return path


def write_wav(path, values, rate=RATE):
    import soundfile

    soundfile.write(path, values, rate, "PCM_16")
    return path


def write_edf(path, values, intervals=(), slow=None):
    import pyedflib

    signals = [*np.ascontiguousarray(values.T), *([] if slow is None else [slow])]
    scales = {"physical_min": -1, "physical_max": 1, "digital_min": -1024, "digital_max": 1024, "dimension": "V"}
    with pyedflib.EdfWriter(str(path), len(signals)) as edf:
        rates = [RATE * len(signal) // len(values) for signal in signals]
        named = zip([*CHANNELS, "slow"], rates, strict=False)
        edf.setSignalHeaders([scales | {"label": name, "sample_frequency": rate} for name, rate in named])
        edf.setStartdatetime(START)
        edf.writeSamples(signals)
        for start, end, label in intervals:
            edf.writeAnnotation(start / RATE, (end - start) / RATE, label)
    return path


def write_wfdb(path, values, samples=(), symbols=(), notes=None):
    import wfdb

    scales = {"fmt": ["16"] * 2, "adc_gain": [1024] * 2, "baseline": [0] * 2}
    wfdb.wrsamp(path.stem, RATE, ["V"] * 2, CHANNELS, values, write_dir=str(path.parent), **scales)
    if len(samples):
        wfdb.wrann(path.stem, "atr", np.array(samples), list(symbols), aux_note=notes, write_dir=str(path.parent))
    return path


def write_parquet(path, columns):
    import pyarrow.parquet

    pyarrow.parquet.write_table(pyarrow.table(columns), path, row_group_size=150)
    return path
