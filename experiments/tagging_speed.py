"""Tagging one long document, beside PyTorch and beside plain sweeps."""

import hashlib
import json
import logging
import shutil
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

import longrnn
import ours
import peers
from measure import heading, in_turn, row
from sources import FOLDER, model, one_document

LENGTH, OVERLAPPING = 500_000, 256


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


def main() -> None:
    run = model("2x128")
    clock, whole = never_forgetting(run), partial(peers.torch_tagging, run, LENGTH)
    contenders: dict[str, Any] = {
        "longrnn": partial(ours.tagging, run, LENGTH),
        "longrnn, sequential": partial(ours.tagging, run, LENGTH, True),
        "longrnn, a model that never forgets": partial(ours.tagging, clock, LENGTH),
        "PyTorch, whole pass": whole,
        "PyTorch, half-overlapping windows": partial(whole, OVERLAPPING),
    }
    times = in_turn(contenders | {"product": ours.matrix_product}, 3, contenders)

    logging.basicConfig(format="%(message)s")
    logging.getLogger("longrnn").setLevel(logging.INFO)  # for the rounds of repair
    text = one_document(LENGTH).content
    expected = peers.torch_probabilities(run, text)()
    errors = [
        longrnn.load(run).probabilities(text) - expected,
        longrnn.load(run).probabilities(text, sequential=True) - expected,
        longrnn.load(clock).probabilities(text) - peers.torch_probabilities(clock, text)(),
        0,
        peers.torch_probabilities(run, text, OVERLAPPING)() - expected,
    ]
    heading(f"{LENGTH:,} positions, 2 x 128", "", "Seconds", "Over longrnn's", "Largest error in a probability")
    for name, error in zip(contenders, errors, strict=True):
        row(name, times[name].show(), times[name].over(times["longrnn"]).show(), f"{np.abs(error).max():.1g}")
    flops = ours.Work(128, 2, True, 1, LENGTH).flops / 3
    print(f"\nShare of the matrix-product rate: {flops * times['product'].over(times['longrnn']).median:.0%}")
    print("Never forgetting, over sequential:", times[list(contenders)[2]].over(times["longrnn, sequential"]).show())


if __name__ == "__main__":
    main()
