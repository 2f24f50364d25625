"""The jobs that accelerator.py times. Each compiles first, and then waits for its turn.

longrnn is used only as its users use it: an update's time comes from the rows that `train` logs.
"""

import contextlib
import json
import subprocess
import sys
import time
import traceback
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import longrnn
from experiments.accelerators.turns import Channel
from experiments.measure import Times, Trial, timed
from experiments.sources import PLAIN, corpus, made_up_genome, one_document
from experiments.speed import peers
from experiments.speed.ours import Work, settings_of

_NEVER = 10**9
_TRIALS = 5
_ENOUGH_SECONDS = 3
"""Fewer trials will do once they have taken so long."""
_LEAST_STRETCH = 0.25
"""The log's seconds are rounded to thousandths, so a trial spans at least so many."""
_TRAINING_BASES = 2_000_000
_WHOLE_DOCUMENT = PLAIN | {"layers": 2, "bptt": "full", "batch_size": 1, "eval_every": 1}


class Timing(NamedTuple):
    """The seconds that each trial of some work took."""

    name: str
    seconds: Times
    note: str = ""
    of_peer: bool = False


def update(name: str, work: Work, dtype: str, folder: Path, channel: Channel) -> None:
    """An update with its batch and its look-ahead, on the demo's corpus."""
    _time_updates(channel, name, corpus("train"), folder, settings_of(work) | {"dtype": dtype, "lr": 1e-3})


def gene_update(dtype: str, folder: Path, channel: Channel) -> None:
    """An update of the gene finder, with its defaults."""
    _time_updates(channel, "gene-update", [made_up_genome(_TRAINING_BASES)], folder, {"task": "genes", "dtype": dtype})


def gradient(length: int, dtype: str, folder: Path, channel: Channel) -> None:
    """One exact update of 2 x 128 over one document, in the windows that the plan chooses."""
    _time_updates(channel, "gradient", [one_document(length)], folder, _WHOLE_DOCUMENT | {"dtype": dtype})


def gradient_in_windows(length: int, folder: Path, channel: Channel) -> None:
    """The same in float32 and in 16 windows, as on a small card."""
    settings = _WHOLE_DOCUMENT | {"dtype": "float32", "window": 1 << (length // 16 - 1).bit_length()}
    _time_updates(channel, "gradient-in-windows", [one_document(length)], folder, settings)


def tagging(length: int, steps: int, folder: Path, channel: Channel) -> None:
    """From a text to spans and to probabilities, with a trained model, whose memory decides the repairs."""
    settings: dict[str, Any] = PLAIN | {"layers": 2, "steps": steps, "eval_every": steps, "valid_fraction": 0}
    model = longrnn.train(corpus("valid"), folder / "tagging", quiet=True, **settings)
    text = one_document(length).content
    with channel.alone():  # from the first call on, since that takes much of the card
        note = f"{model.kernel}, {len(model.tag(text)):,} spans"
        model.probabilities(text)
        channel.report(Timing("spans", _trials(timed(lambda: model.tag(text))), note))
        channel.report(Timing("probabilities", _trials(timed(lambda: model.probabilities(text))), model.kernel))


def genome(length: int, steps: int, folder: Path, channel: Channel) -> None:
    """From bases to genes on both strands, with a gene finder that was trained on another genome."""
    settings: dict[str, Any] = {"task": "genes", "steps": steps, "eval_every": steps, "valid_fraction": 0}
    model = longrnn.train([made_up_genome(_TRAINING_BASES)], folder / "genome", quiet=True, **settings)
    unseen = made_up_genome(length, seed=1)
    gold = {(span.start, span.end, span.label) for span in unseen.spans or ()}
    with channel.alone():
        found = {(span.start, span.end, span.label) for span in model.tag(unseen.content)}
        note = f"{model.kernel}, exon F1 {2 * len(found & gold) / (len(found) + len(gold)):.2f}"
        channel.report(Timing("genome", _trials(timed(lambda: model.tag(unseen.content))), note))


def first_train(name: str, folder: Path, channel: Channel) -> None:
    """From starting the command, with its defaults, until it has logged a row. The caches must be empty."""
    run = folder / name
    log = run / "metrics.jsonl"
    start = time.perf_counter()
    with subprocess.Popen([sys.executable, "-m", "longrnn", "train", corpus("train"), "--out", run]) as command:
        while not (log.exists() and log.read_text().endswith("\n")):
            if command.poll() is not None:
                raise SystemExit("The command ended before it had logged a row.")
            time.sleep(0.05)
        seconds = time.perf_counter() - start
        command.kill()
    step = json.loads(log.read_text().splitlines()[0])["step"]
    channel.report(Timing(name, Times([seconds]), f"{_plan_of(run)['kernel']}, {step} updates"))


def peer(updates: dict[str, Work], tagged: int | None, channel: Channel) -> None:
    """All of PyTorch's timings, each the best of its variants. They share a turn, since nothing needs compiling."""
    import torch

    variants: dict[str, list[Callable[[], Trial]]] = {
        name: [partial(peers.torch_graphed_training, work, autocast=autocast) for autocast in (True, False)]
        for name, work in updates.items()
    }
    for output in ("classes", "probabilities") if tagged else ():
        for dtype in ("float32", "float16"):
            tagger = partial(peers.torch_tagging_in_windows, tagged or 0, output, dtype)
            variants[f"{output} {dtype}"] = [partial(tagger, windows_at_once) for windows_at_once in (1024, 4096)]
    peers.torch_training(Work(16, steps=1))()  # which loads cuDNN

    failed = False
    with channel.alone():
        for name, makers in variants.items():
            results = []
            for make in makers:
                try:
                    trial = make()
                    trial()
                    results.append(_trials(trial, enough_seconds=1))
                    del trial
                    torch.cuda.empty_cache()
                except RuntimeError:
                    traceback.print_exc()
                    failed = True
            if results:
                channel.report(Timing(name, min(results, key=lambda times: times.median), of_peer=True))
    if failed:
        raise SystemExit("Some of PyTorch's variants failed, so its timings may not be its best.")


def _trials(trial: Trial, enough_seconds: float = _ENOUGH_SECONDS) -> Times:
    end = time.monotonic() + enough_seconds
    times = Times([trial()])
    while len(times) < _TRIALS and time.monotonic() < end:
        times.append(trial())
    return times


def _time_updates(channel: Channel, name: str, data: Any, folder: Path, settings: dict[str, Any]) -> None:
    """Train without validating or saving. At the first row, by which all is compiled, wait for the turn."""
    run = folder / name
    times = Times()
    marks: list[dict[str, Any]] = []
    """The first row, and then those at which trials begin and end. The wait lies between the first two."""

    def watch(row: dict[str, Any]) -> None:
        if not marks:
            turn.enter_context(channel.alone())
        if len(marks) >= 2:
            seconds = row["seconds"] - marks[-1]["seconds"]
            if seconds < _LEAST_STRETCH:
                return
            times.append(seconds / (row["step"] - marks[-1]["step"]))
        marks.append(row)
        if len(times) == _TRIALS or (times and row["seconds"] - marks[1]["seconds"] > _ENOUGH_SECONDS):
            skipped = f", {row['skipped_steps']} skipped" if row["skipped_steps"] else ""
            planned = f", planned {1000 * _plan_of(run)['seconds_per_step']:.3g}"
            channel.report(Timing(name, times, _plan_of(run)["kernel"] + planned + skipped))
            turn.close()
            raise longrnn.StopTraining

    endless: dict[str, Any] = {"steps": _NEVER, "eval_every": _NEVER, "save_every": _NEVER, "save_minutes": _NEVER}
    with contextlib.ExitStack() as turn:
        longrnn.train(data, run, valid_fraction=0, callbacks=[watch], quiet=True, **endless | settings)


def _plan_of(run: Path) -> dict[str, Any]:
    return json.loads((run / "plan.json").read_text())
