"""Each kind of model through each way in, on a small and a large input, beside its bare network.

The bare network is one compiled call, on ids or numbers that are on the device already. It has no seams to repair, and
nothing to read, decode or write. For a large input it runs in the fastest of some shapes. A command's time is also
compared with that of importing JAX and finding its devices.
"""

import argparse
import itertools
import logging
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import jax
import numpy as np

import longrnn
from experiments.measure import Times, Trial, command, heading, python, row, timed
from experiments.speed.subjects import SUBJECTS, Records, Subject, joined
from longrnn.data.packing import Shape
from longrnn.data.windows import Window

_SHAPES = [Shape(lanes, window) for lanes in (24, 96) for window in (64, 256)]
_SHORTEST_TRIAL = 0.1
"""In seconds. Shorter work is repeated."""
_PIECE = 1000
"""The positions that a stream is fed at once."""
_SAMPLED = 2000
_COMMAND = "the command"

Work = Callable[[], object]


def bare_call(model: Any, shape: Shape) -> Work:
    """Give what runs the model's network once, on random input of this shape."""
    network = model._network
    inputs, starts, *_ = network.window_shapes(shape, training=False)
    values = np.random.default_rng(0).integers(network.sizes.ids or 2, size=inputs.shape).astype(inputs.dtype)
    window = jax.device_put(Window(values, np.zeros(starts.shape, bool), np.zeros(starts.shape, bool)))
    call = jax.jit(lambda params, window: network.outputs(network.run(params, None, window).scores))
    return lambda: call(model._params, window).block_until_ready()


def bare_network(model: Any) -> Callable[[int], Trial]:
    """Give what times the bare network on so many steps."""
    trials = {shape: repeated(bare_call(model, shape)) for shape in _SHAPES}
    best = min(trials, key=lambda shape: min(trials[shape]() for _ in range(2)) / (shape.lanes * shape.window))

    def on_steps(steps: int) -> Trial:
        if steps < best.lanes * best.window:
            return repeated(bare_call(model, Shape(1, steps)))
        return lambda: trials[best]() * steps / (best.lanes * best.window)

    return on_steps


def steps_of(model: Any, content: Any) -> int:
    """Count the steps that the network takes on one document."""
    return int(model._network.stride.steps(model._corpus_of([longrnn.Document(content)]).positions))


def repeated(work: Work) -> Trial:
    """Warm the work up, and give its trial."""
    if timed(work)() > 10 * _SHORTEST_TRIAL and timed(work)() > _SHORTEST_TRIAL:
        return timed(work)
    return timed(work, max(1, round(_SHORTEST_TRIAL / timed(work)())))


def ways(subject: Subject, run: Path, model: Any, records: Records, folder: Path) -> Iterator[tuple[str, Work]]:
    """Give each way to get the results for these records."""
    whole = joined(records)
    one = getattr(model, subject.verb)
    many = getattr(model, f"{subject.verb}_many")
    yield f"`{subject.verb}`", partial(one, whole)
    yield f"`{subject.verb}_many`", lambda: list(many(records))
    if subject.verb == "tag":
        yield "`probabilities`", partial(model.probabilities, whole)
    if subject.exports:
        yield "`hidden_states`", partial(model.hidden_states, whole)
    if "long.parquet" in subject.files:
        yield "`tag_table`", partial(model.tag_table, _frame(model, whole), intervals=True)
    if subject.streams:
        yield "a stream", partial(_streamed, model, whole)
    for number, (name, write) in enumerate(subject.files.items()):
        write(path := folder / name, records)
        for to in subject.outputs[: None if number == 0 else 1]:
            yield f"{name} to {to}", partial(model.tag_files, path, folder / "out", to=to)
        if number == 0:
            yield _COMMAND, partial(command, "tag", run, path, "--out", folder / "out", "--to", subject.outputs[0])
    if subject.exports:
        yield "the ONNX graph", _in_graph(model, whole, folder / "graph.onnx")


def _frame(model: Any, rows: np.ndarray) -> Any:
    import pandas

    return pandas.DataFrame(rows, columns=model.features)


def _streamed(model: Any, whole: Any) -> None:
    stream = model.stream()
    for start in range(0, len(whole), _PIECE):
        stream.feed(whole[start : start + _PIECE])
    stream.close()


def _in_graph(model: Any, whole: Any, path: Path) -> Work:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    model.export(path)
    inputs = np.array(list(map(ord, whole))) if isinstance(whole, str) else whole
    return partial(onnxruntime.InferenceSession(path).run, None, {"inputs": inputs})


def compare(work: Work, baseline: Trial, rounds: int, *, is_command: bool = False) -> list[str]:
    """Give the work's milliseconds, and their ratio to the baseline's in the same rounds."""
    trial = repeated(work)
    pairs = [(trial(), baseline() + (_starting_jax() if is_command else 0)) for _ in range(rounds)]
    own, bare = map(Times, zip(*pairs, strict=True))
    return [f"{1000 * own.median:,.{2 if own.median < 0.1 else 0}f}", f"{own.over(bare).median:.2f}"]


def _starting_jax() -> float:
    return python("-c", "import jax; jax.devices()").seconds


def measure(name: str, subject: Subject, rounds: int, only: str, folder: Path) -> None:
    """Print a row for each way whose name holds `only`."""
    run = subject.trained(name)
    model = longrnn.load(run)
    bare = bare_network(model)
    cells: dict[str, list[str]] = {}
    for records in (subject.some(1), subject.some(subject.positions)):
        baseline = bare(steps_of(model, joined(records)))
        for way, work in ways(subject, run, model, records, folder):
            if only in way:
                cells.setdefault(way, []).extend(compare(work, baseline, rounds, is_command=way == _COMMAND))
    if subject.gold and only in "`evaluate`":
        steps = int(model._network.stride.steps(model.evaluate(subject.gold)["positions"]))
        cells["`evaluate`"] = ["", "", *compare(partial(model.evaluate, subject.gold), bare(steps), rounds)]
    if model.task == "lm" and only in "`generate`":
        step = bare(1)
        sampled = compare(partial(model.generate, length=_SAMPLED), lambda: _SAMPLED * step(), rounds)
        cells["`generate`"] = ["", "", *sampled]
    for way, figures in cells.items():
        row(name, way, *figures)


def measure_translator(name: str, subject: Subject, rounds: int, folder: Path) -> None:
    """A search has no bare network, so the ways from a file are compared with `translate` on a list."""
    run = subject.trained(name)
    model = longrnn.load(run)
    ((file, write),) = subject.files.items()
    path = folder / file
    works: dict[str, Work] = {
        "`translate_files`": partial(model.translate_files, path, folder / "out"),
        _COMMAND: partial(command, "translate", run, path, "--out", folder / "out"),
    }
    for way, work in works.items():
        figures = []
        for records in (subject.some(1), subject.some(subject.positions)):
            write(path, records)
            figures += compare(work, repeated(partial(model.translate, records)), rounds, is_command=way == _COMMAND)
        row(name, way, *figures)


def growth(name: str, subject: Subject, folder: Path) -> None:
    """Print the command's time and peak on the large input in its first format, and on ten times that."""
    run = subject.trained(name)
    for file, write in itertools.islice(subject.files.items(), 1):
        results = []
        for times in (1, 10):
            write(folder / file, subject.some(times * subject.positions))
            tag = partial(command, "tag", run, folder / file, "--out", folder / "out", "--to", subject.outputs[0])
            tag()  # which compiles
            results.append(tag())
        row(name, file, *(f"{each.seconds:.1f}" for each in results), *(f"{each.peak:.0f}" for each in results))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds the data sets' folders")
    parser.add_argument("--models", nargs="+", choices=SUBJECTS, default=list(SUBJECTS))
    parser.add_argument("--only", default="", help="time only the ways whose names hold this")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--growth", action="store_true", help="compare the large input with one ten times its size")
    flags = parser.parse_args()
    logging.getLogger("longrnn").setLevel(logging.ERROR)
    if flags.growth:
        heading("`longrnn tag`", "Model", "File", "Seconds", "At ten times the size", "Peak MiB", "At ten times")
    else:
        heading("Each way in", "Model", "Way", "One record: ms", "Over the bare network", "Large: ms", "Over it")
    for name in flags.models:
        subject = SUBJECTS[name](flags.data)
        with tempfile.TemporaryDirectory() as folder:
            if subject.verb == "translate":
                if not flags.growth:
                    measure_translator(name, subject, flags.rounds, Path(folder))
            elif flags.growth:
                growth(name, subject, Path(folder))
            else:
                measure(name, subject, flags.rounds, flags.only, Path(folder))


if __name__ == "__main__":
    main()
