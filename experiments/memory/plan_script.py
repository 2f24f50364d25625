"""The planned peak against the measured one in a script, where malloc keeps its own settings."""

import json
import sys
import tempfile
from pathlib import Path
from typing import Any

import longrnn
from experiments.measure import MIB, heading, python, row
from experiments.sources import PLAIN, corpus, one_document

GRID: list[dict[str, Any]] = [
    {"hidden_size": 16, "steps": 60},
    {"hidden_size": 128, "steps": 900, "eval_every": 60},
    {"hidden_size": 128, "steps": 30, "memory": "540MiB"},
    {"hidden_size": 128, "steps": 30, "bidirectional": False, "valid_fraction": 0},
    {"hidden_size": 512, "steps": 12, "batch_size": 4, "bptt": 32, "valid_fraction": 0},
    {"hidden_size": 1024, "steps": 6, "batch_size": 2, "bptt": 16, "bidirectional": False, "valid_fraction": 0},
    {"hidden_size": 64, "steps": 6, "bptt": "full", "batch_size": 2, "memory": "520MiB"},
]
TAGGING = [("420MiB", 150_000), ("640MiB", 150_000)]


def train(number: int, run: Path) -> None:
    settings: dict[str, Any] = PLAIN | {"eval_every": GRID[number]["steps"] // 3} | GRID[number]
    longrnn.train(corpus("valid"), run, quiet=True, **settings)
    print(json.loads((run / "plan.json").read_text())["peak_bytes"] / MIB)


def tag(number: int, run: Path) -> None:
    memory, length = TAGGING[number]
    model = longrnn.load(run, memory=memory)
    for _ in range(3):
        sum(1 for _ in model.iter_spans(one_document(length).content))
    print(memory.removesuffix("MiB"))


def show(name: str, job: str, number: int, run: Path) -> None:
    finished = python("-m", __spec__.name, job, number, run)
    planned = float(finished.out)
    row(name, round(planned), round(finished.peak), "yes" if finished.peak <= planned else "NO")


if __name__ == "__main__" and sys.argv[1:]:
    {"train": train, "tag": tag}[sys.argv[1]](int(sys.argv[2]), Path(sys.argv[3]))
elif __name__ == "__main__":
    heading("Peak memory of a script in MiB", "Work", "Planned, or allowed", "Measured", "Within")
    with tempfile.TemporaryDirectory() as folder:
        for number, settings in enumerate(GRID):
            show(f"`{settings}`", "train", number, Path(folder, str(number)))
        for number, (memory, length) in enumerate(TAGGING):
            show(f"Tagging {length:,} positions in {memory}", "tag", number, Path(folder, "2"))
