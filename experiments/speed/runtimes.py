"""A longrnn tagger in ONNX Runtime and in OpenVINO, by way of PyTorch's export, as their users would run it."""

import itertools
import json
import os
import sys
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np

from experiments.measure import timed
from experiments.sources import FOLDER
from experiments.speed.peers import torch_tagger

WINDOW = 1024
MARGIN = 128
"""Each window is read with so many positions more on each side."""
BATCH_SIZES = (8, 16, 32, 64)
CORES = len(os.sched_getaffinity(0))

Runner = Callable[[np.ndarray], np.ndarray]
"""From ids `[position, lane]` to probabilities `[position, lane, class]`."""


class Setting(NamedTuple):
    batch_size: int
    streams: int
    """The batches that run side by side, and share out the cores."""


def graph(run: Path, dtype: str) -> Path:
    """Export the model once. Its int8 form is ONNX Runtime's dynamic quantisation."""
    path = FOLDER / f"{run.name}-{dtype}.onnx"
    if path.exists():
        return path
    if dtype == "int8":
        from onnxruntime.quantization import quantize_dynamic

        quantize_dynamic(graph(run, "float32"), path, op_types_to_quantize=["LSTM"], per_channel=True)
        return path
    import torch

    class Probabilities(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.net = torch_tagger(run).cpu()

        def forward(self, ids: torch.Tensor) -> torch.Tensor:
            return self.net.head(self.net.rnn(self.net.embedding(ids))[0]).softmax(-1)

    example = (torch.zeros((5, 1), dtype=torch.int64),)
    axes = {"ids": {0: "position", 1: "lane"}}
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(Probabilities().eval(), example, path, input_names=["ids"], dynamic_axes=axes, dynamo=False)
    return path


def onnx_runtime(path: Path, streams: int) -> Runner:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = CORES // streams
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    return lambda ids: session.run(None, {"ids": ids})[0]


def open_vino(path: Path, streams: int) -> Runner:
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # or importing it would report its use
    import openvino

    settings = {"INFERENCE_PRECISION_HINT": "f32", "NUM_STREAMS": streams, "INFERENCE_NUM_THREADS": CORES}
    compiled = openvino.Core().compile_model(path, "CPU", settings)
    idle = [compiled.create_infer_request() for _ in range(streams)]

    def run(ids: np.ndarray) -> np.ndarray:
        request = idle.pop()
        probabilities = request.infer([ids])[0]
        idle.append(request)
        return probabilities

    return run


RUNTIMES = {"ONNX Runtime": onnx_runtime, "OpenVINO": open_vino}


def in_windows(runner: Runner, ids: np.ndarray, setting: Setting) -> np.ndarray:
    padded = np.pad(ids, (MARGIN, MARGIN + -len(ids) % WINDOW))
    windows = np.lib.stride_tricks.sliding_window_view(padded, WINDOW + 2 * MARGIN)[::WINDOW]
    rounds = -(-len(windows) // (setting.batch_size * setting.streams))

    def middles(batch: np.ndarray) -> np.ndarray:
        return runner(np.ascontiguousarray(batch.T))[MARGIN:-MARGIN].swapaxes(0, 1)

    with ThreadPoolExecutor(setting.streams) as pool:
        parts = list(pool.map(middles, np.array_split(windows, rounds * setting.streams)))
    return np.concatenate(parts).reshape(len(windows) * WINDOW, -1)[: len(ids)]


def fastest_setting(runtime: str, path: Path, ids: np.ndarray) -> Setting:
    """Time each batch size on one round of batches, with all cores on a batch and with a batch for each core."""
    kept = path.with_suffix(f".{runtime}.{CORES}.json")
    if not kept.exists():
        seconds = {}
        for setting in itertools.starmap(Setting, itertools.product(BATCH_SIZES, {1, CORES})):
            sample = ids[: WINDOW * setting.batch_size * setting.streams]
            runner = RUNTIMES[runtime](path, setting.streams)
            trial = timed(lambda: in_windows(runner, sample, setting))  # noqa: B023
            seconds[setting] = min(trial() for _ in range(3)) / len(sample)
        kept.write_text(json.dumps(min(seconds, key=seconds.__getitem__)))
    return Setting(*json.loads(kept.read_text()))


def probabilities(runtime: str, run: Path, dtype: str, text: str, windows: bool) -> Callable[[], np.ndarray]:
    """A function that gives the text's probabilities, in one pass or in windows. It starts from ids, not from text."""
    alphabet = json.loads((run / "model" / "model.json").read_text())["alphabet"]
    known = {symbol: index for index, symbol in enumerate(alphabet)}
    ids = np.array([known.get(symbol, 0) for symbol in text])
    path = graph(run, dtype)
    if not windows:
        whole = RUNTIMES[runtime](path, 1)
        return lambda: whole(ids[:, None])[:, 0]
    setting = fastest_setting(runtime, path, ids)
    runner = RUNTIMES[runtime](path, setting.streams)
    return lambda: in_windows(runner, ids, setting)
