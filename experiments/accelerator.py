"""On the accelerator that JAX finds: are the results right, does the plan hold, and how fast is it beside PyTorch?

Each check runs in a process of its own and is printed as it ends. It needs no data, and stops at its time limit, which
counts as a failure. On a GPU, PyTorch must be a CUDA build, so that it uses cuDNN.
"""

import argparse
import json
import multiprocessing
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

import accelerator_checks as checks
import ours
import peers
from measure import heading, in_turn, row
from ours import Work
from sources import corpus

MILLION = 1_000_000


def device_kind() -> str:
    """Asked in another process, so that this one takes none of the device."""
    code = "import jax; print(jax.default_backend())"
    return subprocess.run([sys.executable, "-c", code], stdout=subprocess.PIPE, text=True, check=True).stdout.strip()


def checked(folder: Path, names: list[str], at_once: int) -> Iterator[tuple[str, float, float]]:
    """Each finding's name, value and limit. A check that fails outright is a finding too."""
    for first in range(0, len(names), at_once):
        call = [sys.executable, checks.__file__, str(folder)]
        children = {
            name: subprocess.Popen([*call, name], stdout=subprocess.PIPE, text=True)
            for name in names[first : first + at_once]
        }
        try:
            for name, child in children.items():
                yield from (tuple(json.loads(line)) for line in child.stdout or ())
                if status := child.wait():
                    yield f"{name}: exit status", abs(status), 0
        finally:
            for child in children.values():
                child.kill()


def races(run: Path, *, on_cpu: bool) -> dict[str, tuple[Any, Any, float]]:
    """Each race's two contenders, and the ratio of PyTorch's time to longrnn's that is aimed at on a GPU."""
    sizes = [(64, 32)] if on_cpu else [(hidden, lanes) for lanes in (32, 256) for hidden in (128, 64, 256)]
    length = 60_000  # cuDNN takes at most 65,535 positions
    found: dict[str, tuple[Any, Any, float]] = {
        f"Tagging {length:,} positions, against one whole pass": (
            partial(ours.tagging, run, length),
            partial(peers.torch_tagging, run, length),
            20,
        )
    }
    for hidden, lanes in sizes:
        work = Work(hidden, 1, True, lanes, steps=16 if on_cpu else 96)
        contenders = partial(ours.training, work), partial(peers.torch_training, work)
        found[f"A step of {work}, {lanes} lanes"] = (*contenders, 1.5 if hidden < 256 else 1)
    return found


def out_of_time(*_: object) -> NoReturn:
    for child in multiprocessing.active_children():
        child.kill()
    raise SystemExit("The time is up. What is not above has not been checked.")


def main(folder: Path, *, allow_cpu: bool, minutes: float) -> bool:
    start = time.monotonic()
    signal.signal(signal.SIGALRM, out_of_time)
    signal.alarm(round(60 * minutes))
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # several processes share the card
    os.environ["JAX_COMPILATION_CACHE_DIR"] = str(folder / "programs")
    os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"
    kind = device_kind()
    if kind == "cpu" and not allow_cpu:
        raise SystemExit("JAX finds no accelerator. Install the JAX that matches it, or pass --allow-cpu.")
    corpus("valid")

    heading(f"On a {kind.upper()}", "Check", "Measured", "Limit", "Holds")
    holds = True
    at_once = 1 if kind == "tpu" else 2 if kind == "cpu" else 4  # a TPU serves one process at a time
    for names, together in ((checks.ALONE, 1), (checks.SIDE_BY_SIDE, at_once)):
        for name, value, limit in checked(folder, names, together):
            row(name, f"{value:.3g}", f"{limit:.3g}", "yes" if value <= limit else "NO")
            holds &= value <= limit

    heading("Milliseconds", "Work", "longrnn", "PyTorch", "PyTorch / longrnn", "Aim on a GPU")
    if kind != "cpu":
        (seconds,) = in_turn({"longrnn": partial(ours.stitched_gradient, MILLION)}, 1).values()
        row("A stitched gradient of 2 x 128 over 1 M positions", seconds.show(1000), "", "", "under 15 s")
    for name, (mine, theirs, aim) in races(folder / "main", on_cpu=kind == "cpu").items():
        times = in_turn({"longrnn": mine, "PyTorch": theirs}, 2, ["longrnn", "PyTorch"] if kind == "cpu" else [])
        ratio = times["PyTorch"].over(times["longrnn"]).show()
        row(name, *(seconds.show(1000) for seconds in times.values()), ratio, aim)
    print(f"\nThat took {time.monotonic() - start:.0f} s.")
    return holds


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--allow-cpu", action="store_true", help="run, with less work, if there is no accelerator")
    parser.add_argument("--minutes", type=float, default=8, help="the time limit")
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(not main(Path(scratch), **vars(parser.parse_args())))
