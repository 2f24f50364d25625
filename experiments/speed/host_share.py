"""The host's share of `longrnn tag`: one long document from file to file, with a device that takes no time.

A trained model tags the document once, at an accelerator's shapes, and what each of its programs returns is recorded.
The timed runs are given those results instead, and must write the same file. So reading, encoding, uploads, the host's
part of every repair, the making of spans and writing are all real. Only compiling and the programs' own time are left
out. Large results are not recorded, so the replay fails if the host reads one.

It takes about 5 GB of memory.
"""

import argparse
import contextlib
import logging
import math
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import jax

import longrnn
from experiments.measure import Times, heading, row
from experiments.sources import model, one_document
from longrnn.data.packing import Shape
from longrnn.hardware import platforms
from longrnn.runtime import searcher
from longrnn.runtime.schedule import BLOCK, Scheduler
from longrnn.stitch.parallel import Cuts
from longrnn.system.files import checksum
from longrnn.system.units import MIB

MILLION = 1_000_000
LARGEST_READ = 32 * MIB


class Unread:
    """Stands for a large array that stays on the device."""

    def __init__(self, array: jax.Array) -> None:
        self.shape = array.shape
        self.size = array.size
        self.dtype = array.dtype

    def __len__(self) -> int:
        return self.shape[0]

    def block_until_ready(self) -> None:
        pass


class Program:
    """A jitted function that records its results, and then gives them again without running."""

    def __init__(self, jitted: Any) -> None:
        self._jitted = jitted
        self.lower = jitted.lower
        self.results: list[Any] = []
        self._replayed: Iterator[Any] | None = None

    def replay(self) -> None:
        """Answer the next calls from the start of the recording."""
        self._replayed = iter(self.results)

    def __call__(self, *arguments: Any) -> Any:
        if self._replayed is not None:
            return next(self._replayed)
        result = self._jitted(*arguments)
        # A copy, since a later program may take over the array's memory.
        self.results.append(jax.tree.map(lambda x: Unread(x) if x.nbytes > LARGEST_READ else x.copy(), result))
        return result


class RecordingCpu(platforms.Cpu):
    """A CPU that plans with the memory of an accelerator, and whose programs are recorded."""

    def __init__(self) -> None:
        self.useful_inference_bytes = platforms.Accelerator.useful_inference_bytes
        self.programs: list[Program] = []

    def jit(self, fn: Callable[..., Any], **options: Any) -> Program:
        self.programs.append(Program(super().jit(fn, **options)))
        return self.programs[-1]


@contextlib.contextmanager
def as_on_an_accelerator(length: int) -> Iterator[RecordingCpu]:
    """Tag in many lanes, and repair until the seams have settled."""
    first = Shape(256, 40 * BLOCK)
    cuts = Cuts(first, Shape(512, BLOCK), calls=math.ceil(length / math.prod(first)), last_lanes=32)
    platform = RecordingCpu()
    with (
        mock.patch.object(platforms, "current", lambda: platform),
        mock.patch.object(searcher, "host_program", platform.jit),
        mock.patch.object(Scheduler, "cuts", lambda *_: cuts),
        mock.patch.object(Scheduler, "most_calls", lambda *_: math.inf),
    ):
        yield platform


def measure(run: Path, length: int, rounds: int, folder: Path, platform: RecordingCpu) -> None:
    source = folder / "in.txt"
    source.write_text(one_document(length, "train").content, encoding="utf-8")
    out = folder / "out.jsonl"
    tagger = longrnn.load(run)

    logging.basicConfig(format="%(message)s")
    logging.getLogger("longrnn").setLevel(logging.INFO)  # for the rounds of repair
    tagger.tag_files(source, out)
    logging.getLogger("longrnn").setLevel(logging.WARNING)
    expected = checksum(out)
    spans = out.read_bytes().count(b', "score": ')
    print(f"{sum(len(program.results) for program in platform.programs)} calls of programs, {spans:,} spans")

    rates = Times()
    cpu_seconds = Times()
    for _ in range(rounds):
        out.unlink()
        for program in platform.programs:
            program.replay()
        wall_start = time.perf_counter()
        cpu_start = time.process_time()
        tagger.tag_files(source, out)
        rates.append(length / (time.perf_counter() - wall_start))
        cpu_seconds.append(time.process_time() - cpu_start)
        if checksum(out) != expected:
            raise SystemExit("The replay wrote another file than the real run.")
    heading(f"The host's share, {length:,} positions", "Device", "M positions a second", "CPU ns a position")
    row("Takes no time", rates.show(1 / MILLION), cpu_seconds.show(1e9 / length))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", type=Path, help="a run on the demo's corpus; by default the 1 x 64 is trained")
    parser.add_argument("--length", type=int, default=10 * MILLION, help="positions in the document")
    parser.add_argument("--rounds", type=int, default=5, help="how many replays")
    flags = parser.parse_args()
    run = flags.model or model("1x64")
    with tempfile.TemporaryDirectory() as folder, as_on_an_accelerator(flags.length) as platform:
        measure(run, flags.length, flags.rounds, Path(folder), platform)


if __name__ == "__main__":
    main()
