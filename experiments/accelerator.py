"""On the accelerator that JAX finds: are the results right, does the plan hold, and how fast is it beside PyTorch?

It needs no data. The first `train` is timed by itself, with empty caches. Then all other jobs compile side by side, and
are timed one by one. Each row is printed as it is known. A failed check or job, or the time limit, gives exit status 1;
a missed aim does not. On a GPU, PyTorch must be a CUDA build, so that it uses cuDNN.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import NamedTuple

if not __package__:  # it is run by its path
    sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from experiments.accelerators import timings
from experiments.accelerators.checks import CHECKS, Finding
from experiments.accelerators.timings import Timing
from experiments.accelerators.turns import Deadlines, Failure, Job, Turns
from experiments.measure import Times, heading, row
from experiments.sources import corpus
from experiments.speed.ours import Work

MILLION = 1_000_000
FIRST_TRAIN = "first-train"
UPDATES = {
    "1x128": Work(128, 1, True, lanes=32, length=128),
    "2x128": Work(128, 2, True, lanes=32, length=128),
    "1x128-wide": Work(128, 1, True, lanes=256, length=128),
    "2x256": Work(256, 2, True, lanes=64, length=512),
    "2x384": Work(384, 2, True, lanes=64, length=512),
    "2x512": Work(512, 2, True, lanes=64, length=512),
    "3x1024": Work(1024, 3, False, lanes=64, length=256),
    "gru-256": Work(256, 1, True, lanes=64, length=256, cell="gru"),
}
NAMES = [FIRST_TRAIN, *UPDATES, "tagging", "gene-update", "genome", "gradient", "gradient-in-windows", *CHECKS]

_SHARE_FOR_COMPILING = 0.65
"""After this share of the time limit, the jobs that are ready no longer wait for the others."""


class Aim(NamedTuple):
    """A row of timings, and what it aims at on an H100."""

    title: str
    peer: str | None = None
    """The name of the peer's timing that it is set beside."""
    ratio: float | None = None
    """The least of the peer's time over longrnn's."""
    seconds: float | None = None
    """The most time."""


class Sizes(NamedTuple):
    """How much work there is."""

    updates: dict[str, Work]
    tagged: int
    gradient: int
    training_steps: int
    """For the models that tag."""


def sizes_for(kind: str) -> Sizes:
    if kind != "cpu":
        return Sizes(UPDATES, 10 * MILLION, MILLION, 1000)
    small = {
        name: work._replace(hidden=work.hidden // 8, lanes=work.lanes // 8, length=work.length // 8)
        for name, work in UPDATES.items()
    }
    return Sizes(small, 100_000, 4096, 50)


def aims_for(sizes: Sizes, dtype: str) -> dict[str, Aim]:
    """Give the rows by the names of longrnn's timings."""
    aims = {
        name: Aim(
            f"An update of {work}, {work.lanes} x {work.length}, {dtype}; cuDNN in float16 as one graph",
            peer=name,
            ratio=2.5 if UPDATES[name].hidden <= 256 else 1.4 if UPDATES[name].hidden <= 512 else 1,
        )
        for name, work in sizes.updates.items()
    }
    tagging = f"Tagging {sizes.tagged:,} positions, 2 x 128"
    return aims | {
        FIRST_TRAIN: Aim("The first train, to its first row of metrics", seconds=45),
        "spans": Aim(f"{tagging}, to spans; cuDNN in float32 in windows, to classes", "classes float32", ratio=2),
        "spans beside float16": Aim("The same; cuDNN in float16", "classes float16"),
        "probabilities": Aim(f"{tagging}, to probabilities; cuDNN in float32 in windows", "probabilities float32"),
        "probabilities beside float16": Aim("The same; cuDNN in float16", "probabilities float16"),
        "gene-update": Aim(f"An update of the gene finder, {dtype}", seconds=0.005),
        "genome": Aim(f"Tagging a genome of {sizes.tagged:,} bases", seconds=sizes.tagged / (10 * MILLION)),
        "gradient": Aim(f"An exact gradient of 2 x 128 over {sizes.gradient:,} positions, {dtype}", seconds=6),
        "gradient-in-windows": Aim("The same in float32, in 16 windows"),
    }


def jobs_for(names: list[str], folder: Path, sizes: Sizes, dtype: str) -> dict[str, Job]:
    """Give the named jobs, but for the first train. The peer's turn comes first, so that every row can be whole."""
    updates = {name: work for name, work in sizes.updates.items() if name in names}
    jobs: dict[str, Job] = {name: partial(timings.update, name, work, dtype, folder) for name, work in updates.items()}
    jobs |= {
        "tagging": partial(timings.tagging, sizes.tagged, sizes.training_steps, folder),
        "gene-update": partial(timings.gene_update, dtype, folder),
        "genome": partial(timings.genome, sizes.tagged, sizes.training_steps // 2, folder),
        "gradient": partial(timings.gradient, sizes.gradient, dtype, folder),
        "gradient-in-windows": partial(timings.gradient_in_windows, sizes.gradient, folder),
    }
    jobs |= {name: partial(check, folder) for name, check in CHECKS.items()}
    peer: dict[str, Job] = {}
    if updates or "tagging" in names:
        peer["PyTorch"] = partial(timings.peer, updates, sizes.tagged if "tagging" in names else None)
    return peer | {name: job for name, job in jobs.items() if name in names}


class Table:
    """Prints each result as it comes."""

    def __init__(self, kind: str, aims: dict[str, Aim]) -> None:
        self._aims = aims
        self._peers: dict[str | None, Times] = {}
        self._unmatched: dict[str | None, Times] = {}
        self.holds = True
        """Whether every check has held, and every job has come to its end."""
        self._on_a_gpu = kind == "gpu"
        title = f"On a {kind.upper()}, with times in milliseconds"
        if not self._on_a_gpu:
            title += ". PyTorch runs on the CPU in float32, whatever a row says, and no aim applies"
        heading(title, "Work or check", "longrnn", "PyTorch", "PyTorch / longrnn", "Limit, or aim on an H100", "Met")

    def add(self, result: tuple[object, ...]) -> None:
        if isinstance(result, Failure):
            row(f"The job {result.job} failed: {result.reason}", "", "", "", "", "NO")
            print(result.last_words, file=sys.stderr)
            self.holds = False
        elif isinstance(result, Finding):
            holds = result.value <= result.limit
            row(result.name, f"{result.value:.4g}", "", "", f"{result.limit:.4g}", "yes" if holds else "NO")
            self.holds &= holds
        elif isinstance(result, Timing) and result.of_peer:
            self._peers[result.name] = self._unmatched[result.name] = result.seconds
        elif isinstance(result, Timing):
            for name in (result.name, f"{result.name} beside float16"):
                if name in self._aims:
                    self._add_timing(self._aims[name], result)

    def finish(self) -> None:
        """Print the peer's timings that no row has shown."""
        for name, seconds in self._unmatched.items():
            row(name, "", _milliseconds(seconds), "", "", "")

    def _add_timing(self, aim: Aim, timing: Timing) -> None:
        peer = self._peers.get(aim.peer)
        self._unmatched.pop(aim.peer, None)
        ratio = peer.median / timing.seconds.median if peer else None
        wanted = met = ""
        if self._on_a_gpu and aim.seconds:
            wanted = f"{1000 * aim.seconds:,.0f}"
            met = "yes" if timing.seconds.median <= aim.seconds else "no"
        elif self._on_a_gpu and aim.ratio and ratio:
            wanted = f"{aim.ratio}x"
            met = "yes" if ratio >= aim.ratio else "no"
        beside = (_milliseconds(peer), f"{ratio:.2f}x") if peer else ("", "")
        row(f"{aim.title} [{timing.note}]", _milliseconds(timing.seconds), *beside, wanted, met)


def _milliseconds(seconds: Times) -> str:
    values = [1000 * value for value in (seconds.median, min(seconds), max(seconds))]
    median, least, most = (f"{value:,.0f}" if value >= 100 else f"{value:.3g}" for value in values)
    return f"{median} ({least}-{most})" if len(seconds) > 1 else median


def device_kind() -> str:
    """Asked in another process, so that this one takes none of the device."""
    code = "import jax; print(jax.default_backend())"
    return subprocess.run([sys.executable, "-c", code], stdout=subprocess.PIPE, text=True, check=True).stdout.strip()


def empty_the_caches(folder: Path) -> None:
    """Give this process's children caches of their own: of kernels, verdicts, programs and the driver's code."""
    os.environ["XDG_CACHE_HOME"] = str(folder / "cache")
    os.environ["CUDA_CACHE_PATH"] = str(folder / "cache" / "cuda")
    for name in ("LONGRNN_LIBRARIES", "JAX_COMPILATION_CACHE_DIR"):
        os.environ.pop(name, None)


def main(folder: Path, *, only: list[str], dtype: str, allow_cpu: bool, minutes: float, logs: Path | None) -> bool:
    logs = logs or folder
    logs.mkdir(parents=True, exist_ok=True)
    start = time.monotonic()
    deadlines = Deadlines(start + 60 * minutes * _SHARE_FOR_COMPILING, start + 60 * minutes, 60 * minutes / 5)
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # several processes share the card
    kind = device_kind()
    if kind == "cpu" and not allow_cpu:
        raise SystemExit("JAX finds no accelerator. Install the JAX that matches it, or pass --allow-cpu.")
    corpus("train")
    sizes = sizes_for(kind)
    table = Table(kind, aims_for(sizes, dtype))

    if FIRST_TRAIN in only:  # the others then find the kernel that it has built
        empty_the_caches(folder)
        job = partial(timings.first_train, FIRST_TRAIN, folder)
        for result in Turns({FIRST_TRAIN: job}, 1, deadlines._replace(end=start + 60 * minutes / 2), logs).results():
            table.add(result)

    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(folder / "programs"))
    os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"
    jobs = jobs_for(only, folder, sizes, dtype)
    at_once = {"tpu": 1, "cpu": 2}.get(kind, len(jobs))  # a TPU serves one process at a time
    # A whole gradient holds so much of the card that the peer and tagging would lack memory beside it.
    large = {name: jobs.pop(name) for name in list(jobs) if name.startswith("gradient")}
    for together in filter(None, (jobs, large)):
        for result in Turns(together, at_once, deadlines, logs).results():
            table.add(result)
    table.finish()
    print(f"\nThat took {time.monotonic() - start:.0f} s.")
    return table.holds


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=NAMES, default=NAMES, metavar="NAME", help=", ".join(NAMES))
    parser.add_argument("--dtype", default="mixed", help="the precision of longrnn's timed updates")
    parser.add_argument("--allow-cpu", action="store_true", help="run, with less work, if there is no accelerator")
    parser.add_argument("--minutes", type=float, default=8, help="the time limit")
    parser.add_argument("--logs", type=Path, help="a folder in which to keep each job's standard error")
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(not main(Path(scratch), **vars(parser.parse_args())))
