"""Tagging one long document, beside ONNX Runtime, OpenVINO, PyTorch and plain sweeps."""

import argparse
import hashlib
import json
import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

import longrnn
from experiments.measure import Trial, heading, in_turn, row, timed
from experiments.sources import FOLDER, model, one_document
from experiments.speed import ours, peers, runtimes

LENGTH = 300_000


def never_forgetting(source: Path) -> Path:
    """The same model, but unit 0 of the first layer's two directions is a clock that nothing resets."""
    folder = shutil.copytree(source / "model", FOLDER / "clock" / "model", dirs_exist_ok=True)
    tensors = safetensors.numpy.load_file(folder / "model.safetensors")
    for side in ("l0", "l0_reverse"):
        gates = slice(None, None, len(tensors[f"rnn.bias_ih_{side}"]) // 4)
        tensors[f"rnn.weight_ih_{side}"][gates] = tensors[f"rnn.weight_hh_{side}"][gates] = 0
        tensors[f"rnn.bias_ih_{side}"][gates] = 30, 30, 2**-19, 30
    safetensors.numpy.save_file(tensors, folder / "model.safetensors")
    about = json.loads((folder / "model.json").read_text())
    about["weights_sha256"] = hashlib.sha256((folder / "model.safetensors").read_bytes()).hexdigest()
    (folder / "model.json").write_text(json.dumps(about))
    return folder.parent


def in_longrnn(run: Path, text: str, dtype: Any = "float32", sequential: bool = False) -> Callable[[], np.ndarray]:
    loaded = longrnn.load(run, dtype=dtype)
    return lambda: loaded.probabilities(text, sequential=sequential)


def contender(make: Callable[[str], Callable[[], np.ndarray]], kept: Path) -> Trial:
    """The first trial only warms up, so it also keeps the result."""
    probabilities = make(one_document(LENGTH).content)
    trials = iter([timed(lambda: np.save(kept, probabilities()))])
    return lambda: next(trials, timed(probabilities))()


def makers(run: Path, windows_only: bool) -> dict[str, Any]:
    found: dict[str, Any] = {
        "longrnn": partial(in_longrnn, run),
        "longrnn, int8": partial(in_longrnn, run, dtype="int8"),
    }
    for runtime, dtype in (("ONNX Runtime", "float32"), ("ONNX Runtime", "int8"), ("OpenVINO", "float32")):
        for windows in (True,) if windows_only else (True, False):
            name = runtime + ", int8" * (dtype == "int8") + (", windows" if windows else ", whole pass")
            found[name] = partial(runtimes.probabilities, runtime, run, dtype, windows=windows)
    if not windows_only:
        found["PyTorch, half-overlapping windows"] = partial(peers.torch_probabilities, run, window=peers.OVERLAPPING)
        found["PyTorch, whole pass"] = partial(peers.torch_probabilities, run)
        found["longrnn, sequential"] = partial(in_longrnn, run, sequential=True)
        found["longrnn, a model that never forgets"] = partial(in_longrnn, never_forgetting(run))
    return found


def main(rounds: int, windows_only: bool) -> None:
    run = model("2x128")
    named = makers(run, windows_only)
    files = {name: FOLDER / f"probabilities-{number}.npy" for number, name in enumerate(named)}
    contenders: dict[str, Any] = {name: partial(contender, make, files[name]) for name, make in named.items()}
    times = in_turn(contenders | {"product": ours.matrix_product}, rounds)

    text = one_document(LENGTH).content
    whole = peers.torch_probabilities(run, text)()
    columns = ("Seconds", "Over longrnn's", "Over longrnn's int8", "Largest error", "Classes changed")
    heading(f"{LENGTH:,} positions, 2 x 128", "", *columns)
    for name, path in files.items():
        found = np.load(path)
        expected = peers.torch_probabilities(never_forgetting(run), text)() if "never" in name else whole
        ratios = [times[name].over(times[own]).show() for own in ("longrnn", "longrnn, int8")]
        changed = (found.argmax(1) != expected.argmax(1)).sum()
        row(name, times[name].show(), *ratios, f"{np.abs(found - expected).max():.1g}", f"{changed:,}")
    flops = ours.Work(128, 2, True, 1, LENGTH).flops / 3
    print(f"\nShare of the matrix-product rate: {flops * times['product'].over(times['longrnn']).median:.0%}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--windows-only", action="store_true", help="only the fastest forms of the peers")
    main(**vars(parser.parse_args()))
