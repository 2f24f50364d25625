"""Kill a run at 50 random moments, and compare its final state with an unbroken run's, bit for bit.

It saves after every other step, so that many kills meet a save. A third come at a random time from the start of the
process, and the rest at a random time after training has begun.
"""

import json
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np

from measure import command, heading, metrics, row
from sources import corpus

KILLS = 50
FLAGS = "--hidden-size 32 --layers 2 --batch-size 16 --dropout 0.2 --steps 900 --eval-every 100 --save-every 2"


def state(run: Path) -> list[object]:
    record = json.loads((run / "checkpoints" / "900" / "record" / "metadata").read_text())
    log = [(each["step"], each["loss"], each.get("valid_loss")) for each in metrics(run)]
    return [(run / "model" / "model.safetensors").read_bytes(), record["arrays_sha256"], log]


def main(folder: Path) -> bool:
    arguments = ["train", str(corpus("valid")), *FLAGS.split(), "--out"]
    command(*arguments, folder / "unbroken")
    rng, moments, run, starting = np.random.default_rng(0), Counter[str](), folder / "killed", 3.0
    for _ in range(KILLS):
        call, start = [sys.executable, "-m", "longrnn", *arguments, str(run)], time.perf_counter()
        with subprocess.Popen(call, stderr=subprocess.PIPE, text=True) as process:
            if early := rng.random() < 1 / 3:
                time.sleep(rng.uniform(0, starting))
            else:
                next(line for line in process.stderr or () if line.startswith("Compiled"))
                starting = time.perf_counter() - start
                time.sleep(rng.uniform(0, 1.5))
            process.kill()
        if process.returncode != -9:
            raise SystemExit("The run ended by itself before all the kills. Raise its steps.")
        saving = any(path.stat().st_mtime > time.time() - 1 for path in run.glob("checkpoints/.partial"))
        moments["while starting" if early else "inside a save" if saving else "between saves"] += 1
    reached = max(int(path.name) for path in run.glob("checkpoints/[0-9]*"))
    command(*arguments, run)
    same = [a == b for a, b in zip(state(run), state(folder / "unbroken"), strict=True)]
    heading(f"{KILLS} kills, up to step {reached}: {dict(moments)}", "Same model", "Same checkpoint", "Same log")
    row(*same)
    return all(same)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(not main(Path(scratch)))
