"""The promises, held against own_network.py as a user runs it: the plan, a kill, and tagging 10 million positions."""

import json
import runpy
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import longrnn
from experiments.measure import MIB, heading, python, row
from experiments.sources import EXAMPLES, corpus, one_document

SCRIPT = EXAMPLES / "own_network.py"
POSITIONS = 10_000_000


def train(run: Path) -> float:
    """Run the script to its end, and give its peak in MiB."""
    return python(SCRIPT, corpus("valid"), run).peak


def kill_after_a_checkpoint(run: Path) -> int:
    """Stop the script once so that it saves, kill it some steps into its second start, and give the saved step."""
    for stop in (subprocess.Popen.terminate, subprocess.Popen.kill):
        arguments = [sys.executable, "-u", str(SCRIPT), str(corpus("valid")), str(run)]
        with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
            assert process.stdout
            for _ in range(5):
                process.stdout.readline()
            stop(process)
    return max(int(path.name) for path in (run / "checkpoints").iterdir() if path.name.isdecimal())


def tag(run: Path) -> None:
    model = longrnn.load(run, network=runpy.run_path(str(SCRIPT))["Net"])
    text = one_document(POSITIONS // 10).content * 10
    start = time.perf_counter()
    spans = sum(1 for _ in model.iter_spans(text))
    print(spans, time.perf_counter() - start)


def main(folder: Path) -> None:
    unbroken = folder / "unbroken"
    killed = folder / "killed"
    peak = train(unbroken)
    planned = json.loads((unbroken / "plan.json").read_text())["peak_bytes"] / MIB
    step = kill_after_a_checkpoint(killed)
    train(killed)
    weights = {(run / "model" / "model.safetensors").read_bytes() for run in (unbroken, killed)}
    tagging = python("-m", __spec__.name, unbroken)
    spans, seconds = map(float, tagging.out.split())
    heading("own_network.py", "What", "Result")
    row("Planned and measured peak", f"{planned:.0f} and {peak:.0f} MiB")
    row(f"Killed, and resumed from step {step}", "the same bits" if len(weights) == 1 else "OTHER BITS")
    row(f"Tagging {POSITIONS:,} positions", f"{spans:,.0f} spans in {seconds:.0f} s, at {tagging.peak:.0f} MiB")


if __name__ == "__main__" and sys.argv[1:]:
    tag(Path(sys.argv[1]))
elif __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
