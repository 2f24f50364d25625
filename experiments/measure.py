"""Timing in turn, and peak memory. Whatever is measured runs in a process of its own, so this imports no framework."""

import contextlib
import json
import multiprocessing
import os
import platform
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

MIB = 1 << 20
TUNED_MALLOC = {"MALLOC_MMAP_THRESHOLD_": str(1 << 32), "MALLOC_TRIM_THRESHOLD_": str(1 << 33)}

Trial = Callable[[], float]
"""Does some work, and gives the seconds that it took."""


class Times(list[float]):
    @property
    def median(self) -> float:
        return statistics.median(self)

    def show(self, scale: float = 1) -> str:
        return f"{self.median * scale:.3g} ({min(self) * scale:.3g}-{max(self) * scale:.3g})"

    def over(self, other: "Times") -> "Times":
        """The ratio in each round."""
        return Times(a / b for a, b in zip(self, other, strict=True))


def timed(work: Callable[[], object], repeats: int = 1) -> Trial:
    def trial() -> float:
        start = time.perf_counter()
        for _ in range(repeats):
            work()
        return (time.perf_counter() - start) / repeats

    return trial


def in_turn(contenders: Mapping[str, Callable[[], Trial]], rounds: int, tuned: Iterable[str] = ()) -> dict[str, Times]:
    """Each contender is made and warmed up in a process of its own, and then they take turns.

    Those named in `tuned` run with glibc's default malloc thresholds and with raised ones, and are given the faster.
    """
    entries: list[tuple[str, dict[str, str]]] = [(name, {}) for name in contenders]
    entries += [(name, TUNED_MALLOC) for name in tuned]
    context, pipes = multiprocessing.get_context("spawn"), []
    with contextlib.ExitStack() as stack:
        for name, environment in entries:
            ours, theirs = context.Pipe()
            process = context.Process(target=_serve, args=(contenders[name], theirs))
            with mock.patch.dict(os.environ, environment, XLA_PYTHON_CLIENT_PREALLOCATE="false"):
                process.start()
            theirs.close()
            stack.callback(process.join)
            pipes.append(stack.enter_context(ours))
            ours.recv()
        results = [Times() for _ in entries]
        for _ in range(rounds):
            for pipe, times in zip(pipes, results, strict=True):
                pipe.send(None)
                times.append(pipe.recv())
    ranked = sorted(zip(entries, results, strict=True), key=lambda pair: -pair[1].median)
    return dict.fromkeys(contenders, Times()) | {name: times for (name, _), times in ranked}


def _serve(make: Callable[[], Trial], pipe: Any) -> None:
    trial = make()
    with contextlib.suppress(EOFError):
        while True:
            pipe.send(trial())
            pipe.recv()


class Finished(NamedTuple):
    out: str
    seconds: float
    peak: float
    """The process's peak resident memory, in MiB."""


def python(*arguments: object) -> Finished:
    """Run Python to its end. On Linux a process's peak starts at its parent's, so a small process stands between."""
    launcher = subprocess.run([sys.executable, __file__, *map(str, arguments)], stdout=subprocess.PIPE, check=False)
    if launcher.returncode:
        raise SystemExit(launcher.returncode)
    return Finished(*json.loads(launcher.stdout))


def _launch(arguments: list[str]) -> Finished:
    start = time.perf_counter()
    with subprocess.Popen([sys.executable, *arguments], stdout=subprocess.PIPE, text=True) as process:
        out = process.stdout.read() if process.stdout else ""
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{arguments} failed.")
    return Finished(out, time.perf_counter() - start, usage.ru_maxrss / (MIB if sys.platform == "darwin" else 1024))


def command(*arguments: object) -> Finished:
    return python("-m", "longrnn", *arguments)


def metrics(run: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]


def heading(title: str, *columns: str) -> None:
    print(f"\n{title} ({platform.machine()}, {os.cpu_count()} cores)\n")
    row(*columns)
    row(*["---"] * len(columns))


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


if __name__ == "__main__":
    print(json.dumps(_launch(sys.argv[1:])))
