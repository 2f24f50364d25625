"""A stream that is fed by lines: its time and memory along the way, and what a look-ahead costs in errors."""

import argparse
import itertools
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import longrnn
from experiments.measure import MIB, command, heading, row
from experiments.sources import FOLDER, MODELS, PLAIN_FLAGS, corpus, model, one_document
from longrnn import Span
from longrnn.system.host import resident_bytes

LOOKAHEADS = (0, 16, 32, 64, 128, 256, 512, 1024)
REPORTS = 5


def forward_model() -> Path:
    """The 2 x 128 model, but reading only forwards."""
    run = FOLDER / "2x128-forward"
    flags = [*PLAIN_FLAGS, *MODELS["2x128"], "--no-bidirectional"]
    command("train", corpus("train"), "--valid", corpus("valid"), "--out", run, *flags)
    return run


def lines_of(lines: Iterator[str], length: int) -> Iterator[str]:
    """The next lines, until they have `length` characters."""
    while length > 0:
        line = next(lines)
        length -= len(line)
        yield line


def along_a_stream(title: str, run: Path, length: int, lookahead: int | None) -> None:
    stream = longrnn.load(run).stream(lookahead=lookahead)
    lines = itertools.cycle(one_document(min(length, 500_000)).content.splitlines(keepends=True))
    heading(title, "Characters", "Lines", "ms a line", "99% are under", "CPU ms a line", "Resident MiB")
    characters = count = 0
    for _ in range(REPORTS):
        seconds, cpu = [], time.process_time()
        for line in lines_of(lines, length // REPORTS):
            start = time.perf_counter()
            stream.feed(line)
            seconds.append(time.perf_counter() - start)
            characters += len(line)
        count += len(seconds)
        times = (np.mean(seconds), np.quantile(seconds, 0.99), (time.process_time() - cpu) / len(seconds))
        row(f"{characters:,}", f"{count:,}", *(f"{1e3 * each:.2f}" for each in times), f"{resident_bytes() / MIB:.0f}")


def labels_of(spans: list[Span], length: int) -> np.ndarray:
    labels = np.full(length, "", object)
    for span in spans:
        labels[span.start : span.end] = span.label
    return labels


def against_a_whole_pass(title: str, run: Path, length: int, lookaheads: list[int]) -> None:
    """Spans differ if only one of the two results has them, and are counted against the spans of both."""
    tagger, text = longrnn.load(run), one_document(length).content
    whole = tagger.tag(text, sequential=True)
    heading(f"{title}, {length:,} characters", "Look-ahead", "Positions that differ", "Spans that differ", "ms a line")
    lines = text.splitlines(keepends=True)
    for lookahead in lookaheads:
        stream, start = tagger.stream(lookahead=lookahead), time.perf_counter()
        spans = [span for line in lines for span in stream.feed(line)] + stream.close()
        seconds = (time.perf_counter() - start) / len(lines)
        positions = np.mean(labels_of(spans, length) != labels_of(whole, length))
        share = len(set(spans) ^ set(whole)) / (len(spans) + len(whole))
        row(f"{lookahead:,}", f"{positions:.3%}", f"{share:.3%}", f"{1e3 * seconds:.2f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--length", type=int, default=10_000_000, help="the characters of the forward model's stream")
    parser.add_argument("--both-ways-length", type=int, help="the same for the other model; by default a tenth")
    parser.add_argument("--compared", type=int, default=200_000, help="the characters that meet a whole pass")
    parser.add_argument("--lookaheads", type=int, nargs="+", default=LOOKAHEADS)
    parser.add_argument("--run", type=Path, help="a run of the 2 x 128 tagger; by default it is trained on first use")
    parser.add_argument("--forward-run", type=Path, help="the same for the one that reads only forwards")
    flags = parser.parse_args()
    forward, both_ways = flags.forward_run or forward_model(), flags.run or model("2x128")
    along_a_stream("2 x 128, forwards", forward, flags.length, None)
    along_a_stream("2 x 128, both ways, look-ahead 128", both_ways, flags.both_ways_length or flags.length // 10, 128)
    against_a_whole_pass("2 x 128, forwards", forward, flags.compared, [0])
    against_a_whole_pass("2 x 128, both ways", both_ways, flags.compared, flags.lookaheads)
