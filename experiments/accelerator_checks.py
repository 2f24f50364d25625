"""The checks that accelerator.py runs, one a process: `accelerator_checks.py FOLDER NAME`.

Each prints a line of JSON for each finding: its name, its value, and the most that the value may be.
"""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

import longrnn
from measure import MIB, command, metrics
from sources import PLAIN, PLAIN_FLAGS, corpus, one_document

Findings = Iterator[tuple[str, float, float]]

ALONE = ["main_job", "tight_budget"]
"""The first builds the kernel and holds its trial. The second watches the whole card."""
SIDE_BY_SIDE = ["resume", "whole_documents", "gradients", "bfloat16"]


def main_job(folder: Path) -> Findings:
    """Training with validation, and then tagging."""
    import jax

    import peers

    settings: dict[str, Any] = PLAIN | {"valid": corpus("test"), "layers": 2, "steps": 600, "eval_every": 300}
    if jax.default_backend() == "cpu":
        settings |= {"valid": [one_document(100_000, "test")], "steps": 100, "eval_every": 50}
    model = longrnn.train(corpus("valid"), folder / "main", quiet=True, **settings)
    plan = json.loads((folder / "main" / "plan.json").read_text())
    yield f"The peak in MiB against the plan, on {plan['device']}", _peak_bytes() / MIB, plan["peak_bytes"] / MIB
    yield "The share of validation positions that are wrong", 1 - metrics(folder / "main")[-1]["valid_accuracy"], 0.2
    text = one_document(60_000).content  # cuDNN takes at most 65,535 positions
    expected = peers.torch_probabilities(folder / "main", text)()
    for name, sequential in (("Plain sweeps", True), ("Parallel tagging", False)):
        error = np.abs(model.probabilities(text, sequential=sequential) - expected).max()
        yield f"{name} against PyTorch", float(error), 1e-4


def tight_budget(folder: Path) -> Findings:
    """An update of 2.4 GiB through the command, which sizes the GPU's pool."""
    from longrnn.cli import main
    from longrnn.hardware import cuda_driver, gpu_pool

    os.environ.pop(gpu_pool.PREALLOCATE, None)
    before = _used_on_the_card()
    flags = [*PLAIN_FLAGS, "--bptt", "2048", "--batch-size", "128", "--lookahead", "0"]
    flags += ["--valid-fraction", "0", "--steps", "2"]
    status = main(["train", str(corpus("valid")), "--out", str(folder / "tight"), *flags, "--memory", "1500MiB"])
    yield "Under --memory 1500MiB: exit status", status, 0
    plan = json.loads((folder / "tight" / "plan.json").read_text())
    yield "Under --memory 1500MiB: the peak against the plan", _peak_bytes() / MIB, plan["peak_bytes"] / MIB
    if cuda_driver.total_bytes():
        yield "Under --memory 1500MiB: all that it holds of the card", _used_on_the_card() - before, 1500


def resume(folder: Path) -> Findings:
    """With n-grams, whose embeddings must repeat their bits, and with nothing compiled shared between the processes."""
    os.environ["JAX_ENABLE_COMPILATION_CACHE"] = "false"
    flags = [corpus("valid"), "--ngrams", 3, "--batch-size", 8, "--valid-fraction", 0.01, "--eval-every", 10]
    for run, steps in (("unbroken", 30), ("resumed", 15), ("resumed", 30)):
        command("train", *flags, "--out", folder / run, "--steps", steps)
    unbroken, resumed = (_weights(folder / run) for run in ("unbroken", "resumed"))
    yield "Weights that differ after a resume, with n-grams", int((unbroken != resumed).sum()), 0


def whole_documents(folder: Path) -> Findings:
    """One step of plain gradient descent, so that the weights show the gradient."""
    settings: dict[str, Any] = PLAIN | {"bptt": "full", "batch_size": 1, "steps": 1, "valid_fraction": 0, "quiet": True}
    settings |= {"optimizer": "sgd", "lr": 100, "warmup_steps": 0, "forget_bias": 4}
    for run, window in (("whole", None), ("stitched", 256)):
        longrnn.train([one_document(4096)], folder / run, window=window, **settings)
    whole, stitched = (_weights(folder / run) for run in ("whole", "stitched"))
    yield "--bptt full in windows against one pass", float(np.abs(stitched - whole).max() / np.abs(whole).max()), 1e-4


def gradients(folder: Path) -> Findings:
    """At the precision that the trainer's programs have."""
    import jax

    import exactness
    from longrnn.hardware import platforms

    with jax.default_matmul_precision(platforms.current().matmul_precision):
        yield "A stitched gradient against autodiff", exactness.error(2, np.float32), 1e-4


def bfloat16(folder: Path) -> Findings:
    settings: dict[str, Any] = PLAIN | {"steps": 50, "batch_size": 8, "valid_fraction": 0, "quiet": True}
    for dtype in ("float32", "bfloat16"):
        longrnn.train(corpus("valid"), folder / dtype, dtype=dtype, **settings)
    exact, rounded = (metrics(folder / dtype)[-1]["loss"] for dtype in ("float32", "bfloat16"))
    yield "The loss in bfloat16 against float32", abs(rounded / exact - 1), 0.05


def _weights(run: Path) -> np.ndarray:
    import safetensors.numpy

    tensors = safetensors.numpy.load_file(run / "model" / "model.safetensors")
    return np.concatenate([array.ravel() for _, array in sorted(tensors.items()) if array.dtype == np.float32])


def _used_on_the_card() -> int:
    """The MiB that all processes hold of the fullest GPU, CUDA's own contexts included; or 0 if there is none."""
    if not shutil.which("nvidia-smi"):
        return 0
    query = ["nvidia-smi", "--query-gpu=memory.used", "--format=csv,noheader,nounits"]
    return max(map(int, filter(str.isdecimal, subprocess.check_output(query, text=True).split())), default=0)


def _peak_bytes() -> int:
    """The peak of the process on a CPU, and otherwise of the device's arrays, with the plan's allowance for CUDA."""
    import jax

    from longrnn.hardware import platforms
    from longrnn.system import host

    if not (statistics := jax.local_devices()[0].memory_stats()):
        return host.peak_bytes()
    return platforms.current().device_bytes() - statistics["bytes_in_use"] + statistics["peak_bytes_in_use"]


if __name__ == "__main__":
    for finding in globals()[sys.argv[2]](Path(sys.argv[1])):
        print(json.dumps(finding), flush=True)
