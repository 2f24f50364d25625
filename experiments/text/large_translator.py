"""A deep translator with large vocabularies, on made-up pairs: real steps within 6 GiB, and a refusal at 1 GiB."""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from experiments.measure import MIB, command, heading, metrics, row

SIZES, LENGTH, PAIRS = (33_386, 46_952), 60, 880
FLAGS = "--task seq2seq --unit word --embed-size 512 --hidden-size 1024 --layers 4 --batch-size 80 --lr 0.001"

if __name__ == "__main__":
    rng = np.random.default_rng(0)
    sides = (np.resize(rng.permutation(size), (PAIRS, LENGTH)).astype(str).tolist() for size in SIZES)
    with tempfile.TemporaryDirectory() as folder:
        data, valid, run = (Path(folder, name) for name in ("train.tsv", "valid.tsv", "run"))
        lines = [f"{' '.join(source)}\t{' '.join(target)}\n" for source, target in zip(*sides, strict=True)]
        data.write_text("".join(lines))
        valid.write_text("".join(lines[:16]))
        arguments = ["train", str(data), "--valid", str(valid), "--out", str(run), *FLAGS.split(), "--memory"]
        start = time.perf_counter()
        refused = subprocess.run([sys.executable, "-m", "longrnn", *arguments, "1GiB"], capture_output=True, text=True)
        heading("4 + 4 layers of 1,024", "--memory", "Result")
        row("1GiB", f"status {refused.returncode} after {time.perf_counter() - start:.0f} s: {refused.stderr.strip()}")
        for name, steps in (("6GiB", 2), ("6GiB, resumed", 3)):
            peak, last = command(*arguments, "6GiB", "--steps", steps, "--eval-every", 1).peak, metrics(run)[-1]
            planned = json.loads((run / "plan.json").read_text())["peak_bytes"] / MIB
            row(name, f"step {last['step']} after {last['seconds']:.0f} s; {peak:,.0f} MiB of {planned:,.0f} planned")
