"""Training on a recording of 8 channels for an epoch, and tagging it, from file to file. It needs 20 GB of disk.

The recording is noise at 1 kHz, in which a tone sounds for seconds at a time. Its labels are a table of intervals.
"""

import csv
import tempfile
from pathlib import Path

import numpy as np
import soundfile

from experiments.measure import command, heading, row

RATE = 1000
CHANNELS = 8
BLOCK = 20_000


def record(samples: int, sound: Path, labels: Path) -> None:
    random = np.random.default_rng(0)
    with soundfile.SoundFile(sound, "w", RATE, CHANNELS, "PCM_16") as file, labels.open("w") as table:
        table.write("start,end,label\n")
        for origin in range(0, samples, BLOCK):
            block = 0.1 * random.standard_normal((BLOCK, CHANNELS), np.float32)
            start = int(random.integers(2000, 10_000))
            end = start + int(random.integers(2000, 8000))
            block[start:end, 3] += 0.1 * np.sin(np.arange(end - start) / 3)
            file.write(block)
            table.write(f"{origin + start},{origin + end},tone\n")


if __name__ == "__main__":
    heading("A recording", "Samples", "Train, seconds", "Peak MiB", "Tag, seconds", "Peak MiB", "Tones found")
    for samples in (10_000_000, 100_000_000):
        with tempfile.TemporaryDirectory() as folder:
            sound, labels, run, out = (Path(folder, name) for name in ("a.wav", "a.csv", "run", "found.csv"))
            record(samples, sound, labels)
            trained = command("train", sound, "--labels", labels, "--out", run, "--epochs", 1)
            tagged = command("tag", run, sound, "--to", "intervals", "--out", out)
            found = len(list(csv.DictReader(out.read_text().splitlines())))
            cells = (f"{figure:.0f}" for each in (trained, tagged) for figure in (each.seconds, each.peak))
            row(f"{samples:,}", *cells, f"{found:,} of {samples // BLOCK:,}")
