"""Peak memory of reading, encoding and training on 100 MB and on 1 GB of span JSON Lines."""

import itertools
import tempfile
from pathlib import Path

from experiments.measure import command, heading, row
from experiments.sources import corpus

if __name__ == "__main__":
    lines = corpus("train").read_bytes().splitlines(keepends=True)
    heading("longrnn train, 100 steps", "File, MB", "Peak MiB", "Seconds")
    for megabytes in (100, 1000):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "data.jsonl")
            with path.open("wb") as file:
                for line in itertools.cycle(lines):
                    if file.tell() >= megabytes * 10**6:
                        break
                    file.write(line)
            result = command("train", path, "--out", Path(folder, "run"), "--steps", 100)
        row(megabytes, f"{result.peak:.0f}", f"{result.seconds:.0f}")
