"""The host's share of `longrnn tag`: one long document from file to file, with a device that takes no time.

A trained model tags the document once, at an accelerator's shapes, and what each device call returns is recorded. The
timed runs are given those results instead, and must write the same file. So reading, encoding, windows, the check of
the seams, the host's part of every repair, decoding and writing are all real. Compiling, and the transfers to and from
a device, are left out.

The recording takes about 200 bytes of memory a position.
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
import numpy as np

import longrnn
from longrnn.data.packing import Shape
from longrnn.runtime.engine import Engine
from longrnn.runtime.schedule import BLOCK, Scheduler
from longrnn.runtime.sharding import Devices
from longrnn.stitch.parallel import Cuts
from longrnn.system.files import checksum
from measure import Times, heading, row
from sources import model, one_document

MILLION = 1_000_000


@contextlib.contextmanager
def accelerator_shapes() -> Iterator[None]:
    """Tag in windows that fill about 4 GiB of an accelerator, and repair until the seams have settled."""
    cuts = Cuts(first=Shape(512, 40 * BLOCK), repair=Shape(1024, BLOCK))
    schedule = Engine.schedule

    def with_cuts(*arguments: Any, **options: Any) -> Any:
        return schedule(*arguments, **options)._replace(cuts=cuts)

    with (
        mock.patch.object(Engine, "schedule", with_cuts),
        mock.patch.object(Scheduler, "most_calls", lambda *_: math.inf),
    ):
        yield


class Recording:
    """What the device's programs returned, in the order of their calls."""

    def __init__(self) -> None:
        self.results: list[Any] = []
        self._replayed: Iterator[Any] | None = None

    def replay(self, *, copying: bool) -> None:
        """Answer the next calls from the start of the recording. `copying` puts each answer in new memory."""
        self._replayed = (jax.tree.map(np.copy, result) if copying else result for result in self.results)

    def answer(self, call: Callable[[], Any]) -> Any:
        if self._replayed is not None:
            return next(self._replayed)
        self.results.append(jax.device_get(call()))
        return self.results[-1]


class Program:
    """A jitted function whose calls go through a recording."""

    def __init__(self, recording: Recording, jitted: Any) -> None:
        self._recording = recording
        self._jitted = jitted
        self.lower = jitted.lower

    def __call__(self, *arguments: Any) -> Any:
        return self._recording.answer(lambda: self._jitted(*arguments))


def load_recorded(run: Path, recording: Recording) -> longrnn.Model:
    jit = Devices.jit

    def recorded_jit(devices: Devices, fn: Callable[..., Any], **options: Any) -> Program:
        return Program(recording, jit(devices, fn, **options))

    with mock.patch.object(Devices, "jit", recorded_jit):
        return longrnn.load(run)


def measure(run: Path, length: int, rounds: int, folder: Path) -> None:
    source = folder / "in.txt"
    source.write_text(one_document(length, "train").content, encoding="utf-8")
    out = folder / "out.jsonl"
    recording = Recording()
    tagger = load_recorded(run, recording)

    logging.basicConfig(format="%(message)s")
    logging.getLogger("longrnn").setLevel(logging.INFO)  # for the rounds of repair
    tagger.tag_files(source, out)
    logging.getLogger("longrnn").setLevel(logging.WARNING)
    expected = checksum(out)
    spans = out.read_bytes().count(b', "score": ')
    shapes = dict.fromkeys(jax.tree.leaves(result)[0].shape[:2] for result in recording.results)
    print(f"{len(recording.results)} calls of {list(shapes)}, {spans:,} spans")

    heading(f"The host's share, {length:,} positions", "Device", "M positions a second", "CPU ns a position")
    for name, copying in {"Takes no time": False, "Copies its results into new memory": True}.items():
        rates = Times()
        cpu_seconds = Times()
        for _ in range(rounds):
            out.unlink()
            recording.replay(copying=copying)
            wall_start = time.perf_counter()
            cpu_start = time.process_time()
            tagger.tag_files(source, out)
            rates.append(length / (time.perf_counter() - wall_start))
            cpu_seconds.append(time.process_time() - cpu_start)
            if checksum(out) != expected:
                raise SystemExit("The replay wrote another file than the real run.")
        row(name, rates.show(1 / MILLION), cpu_seconds.show(1e9 / length))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", type=Path, help="a run on the demo's corpus; by default the 1 x 64 is trained")
    parser.add_argument("--length", type=int, default=10 * MILLION, help="positions in the document")
    parser.add_argument("--rounds", type=int, default=5, help="replays of each kind")
    flags = parser.parse_args()
    run = flags.model or model("1x64")
    with tempfile.TemporaryDirectory() as folder, accelerator_shapes():
        measure(run, flags.length, flags.rounds, Path(folder))


if __name__ == "__main__":
    main()
