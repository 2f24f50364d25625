"""Exported graphs in ONNX Runtime, beside the models that they came from."""

import json
import sys
import time
from pathlib import Path

import numpy as np

import longrnn
from experiments.jobs import arguments, train
from experiments.measure import command, heading, python, row
from experiments.sources import FOLDER

LENGTH = 100_000


def in_the_graph(graph: Path, inputs: Path, out: Path) -> None:
    """Print the CPU seconds. This runs in a process of its own, whose peak is then ONNX Runtime's."""
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(graph, options)
    start = time.process_time()
    probabilities, classes = session.run(None, {"inputs": np.load(inputs)})
    print(time.process_time() - start)
    levels = session.get_modelmeta().custom_metadata_map["levels"]
    np.savez(out, probabilities=probabilities, classes=classes, levels=levels)


def spans_of(classes: np.ndarray, levels: list[dict]) -> set[tuple[int, int, str]]:
    """By the rule of docs/onnx.md."""
    found = set()
    for level in levels:
        path = classes if classes.ndim == 1 else classes[:, level["track"]]
        labels, opens, closes = (np.array(level[key])[path] for key in ("label", "opens", "closes"))
        cuts = np.flatnonzero((labels[1:] != labels[:-1]) | opens[1:] | closes[:-1]) + 1
        edges = zip([0, *cuts], [*cuts, len(path)], strict=True)
        found |= {(start, end, labels[start]) for start, end in edges if labels[start] is not None}
    return found


def compare(title: str, run: Path, content: str | np.ndarray) -> None:
    graph, inputs, out = (FOLDER / f"exported{suffix}" for suffix in (".onnx", ".npy", ".npz"))
    command("export", run, "--out", graph)
    np.save(inputs, np.array(list(map(ord, content))) if isinstance(content, str) else content)
    finished = python("-m", __spec__.name, "--graph", graph, inputs, out)
    theirs = np.load(out)

    model = longrnn.load(run)
    model.tag(content)
    start = time.process_time()
    spans = {(span.start, span.end, span.label) for span in model.tag(content)}
    seconds = time.process_time() - start
    differing = spans ^ spans_of(theirs["classes"], json.loads(theirs["levels"].item()))
    error = np.abs(model.probabilities(content) - theirs["probabilities"]).max()
    costs = f"{float(finished.out):.2f}", f"{seconds:.2f}", f"{finished.peak:.0f}"
    row(title, f"{error:.1g}", f"{len(differing)} of {len(spans):,}", *costs)


def main() -> None:
    data, _ = arguments(("defaults",))
    chinese = data / "ud_chinese_gsd_v1.4" / "zh-ud-train.conllu"
    lines = [line.split("\t") for line in chinese.read_text(encoding="utf-8").splitlines() if line[:1].isdigit()]
    text = "".join(line[1] for line in lines)[:LENGTH]

    office = data / "occupancy" / "datatraining.txt"
    sensors = np.loadtxt(office, np.float32, delimiter=",", skiprows=1, usecols=range(2, 7))

    ecg = data / "ecg_ludb" / "train.csv.gz"
    lead = np.loadtxt(ecg, np.float32, delimiter=",", skiprows=1, usecols=[1], max_rows=LENGTH, ndmin=2)
    lead[np.arange(LENGTH) % 1000 < 25] = np.nan

    jobs: dict[str, tuple[str | np.ndarray, list[object]]] = {
        "Chinese words and sentences: bigrams and a CRF": (text, [chinese]),
        "A table of five sensors": (np.resize(sensors, (LENGTH, 5)), [office, "--label-column", "Occupancy"]),
        "An ECG with gaps: a stride": (lead, [ecg, "--document-column", "doc"]),
    }
    costs = "CPU seconds: the graph", "model.tag", "The graph's peak MiB"
    heading(f"{LENGTH:,} positions", "Model", "Largest error", "Spans that differ", *costs)
    for number, (title, (content, flags)) in enumerate(jobs.items()):
        compare(title, train(f"exported-{number}", "defaults", *flags, minutes=0.3).run, content)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--graph"]:
        in_the_graph(*map(Path, sys.argv[2:]))
    else:
        main()
