"""The checks that accelerator.py runs side by side, one a process."""

import json
import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import longrnn
from experiments.accelerators.turns import Channel
from experiments.measure import MIB, command, metrics
from experiments.sources import PLAIN, PLAIN_FLAGS, corpus, one_document


class Finding(NamedTuple):
    """What a check has measured, and the most that this may be."""

    name: str
    value: float
    limit: float


def main_job(folder: Path, channel: Channel) -> None:
    """Training with validation, and then tagging."""
    import jax

    from experiments.speed import peers

    settings: dict[str, Any] = PLAIN | {"valid": corpus("test"), "layers": 2, "steps": 600, "eval_every": 300}
    if jax.default_backend() == "cpu":
        settings |= {"valid": [one_document(100_000, "test")], "steps": 100, "eval_every": 50}
    model = longrnn.train(corpus("valid"), folder / "main", quiet=True, **settings)
    plan = json.loads((folder / "main" / "plan.json").read_text())
    name = f"The peak in MiB against the plan, on {plan['device']}"
    channel.report(Finding(name, _peak_bytes() / MIB, plan["peak_bytes"] / MIB))
    wrong = 1 - metrics(folder / "main")[-1]["valid_accuracy"]
    channel.report(Finding("The share of validation positions that are wrong", wrong, 0.2))
    text = one_document(60_000).content  # cuDNN takes at most 65,535 positions
    expected = peers.torch_probabilities(folder / "main", text)()
    for name, sequential in (("Plain sweeps", True), ("Parallel tagging", False)):
        error = np.abs(model.probabilities(text, sequential=sequential) - expected).max()
        channel.report(Finding(f"{name} against PyTorch", float(error), 1e-4))


def tight_budget(folder: Path, channel: Channel) -> None:
    """An update of 2.4 GiB through the command, which sizes the GPU's pool."""
    from longrnn.cli import main
    from longrnn.hardware import cuda_driver, gpu_pool

    os.environ.pop(gpu_pool.PREALLOCATE, None)
    flags = ["train", str(corpus("valid")), *PLAIN_FLAGS, "--bptt", "2048", "--batch-size", "128", "--lookahead", "0"]
    flags += ["--valid-fraction", "0", "--steps", "2", "--memory", "1500MiB"]
    command(*flags, "--out", folder / "compiled")  # so that the turn need not compile
    with channel.alone():  # which is needed to watch the whole card
        before = _used_on_the_card()
        status = main([*flags, "--out", str(folder / "tight")])
        held = _used_on_the_card() - before
    channel.report(Finding("Under --memory 1500MiB: exit status", status, 0))
    planned = json.loads((folder / "tight" / "plan.json").read_text())["peak_bytes"]
    channel.report(Finding("Under --memory 1500MiB: the peak against the plan", _peak_bytes() / MIB, planned / MIB))
    if cuda_driver.total_bytes():
        channel.report(Finding("Under --memory 1500MiB: all that it holds of the card", held, 1500))


def resume(folder: Path, channel: Channel) -> None:
    """With n-grams, whose embeddings must repeat their bits, and with nothing compiled shared between the processes."""
    os.environ["JAX_ENABLE_COMPILATION_CACHE"] = "false"
    flags = [corpus("valid"), "--ngrams", 3, "--batch-size", 8, "--valid-fraction", 0.01, "--eval-every", 10]
    with ThreadPoolExecutor(1) as thread:
        whole = thread.submit(command, "train", *flags, "--out", folder / "unbroken", "--steps", 30)
        for steps in (15, 30):
            command("train", *flags, "--out", folder / "resumed", "--steps", steps)
    whole.result()
    unbroken, resumed = (_weights(folder / run) for run in ("unbroken", "resumed"))
    channel.report(Finding("Weights that differ after a resume, with n-grams", int((unbroken != resumed).sum()), 0))


def whole_documents(folder: Path, channel: Channel) -> None:
    """One step of plain gradient descent, so that the weights show the gradient. The limit is float32's."""
    settings: dict[str, Any] = PLAIN | {"bptt": "full", "batch_size": 1, "steps": 1, "valid_fraction": 0, "quiet": True}
    settings |= {"optimizer": "sgd", "lr": 100, "warmup_steps": 0, "forget_bias": 4, "dtype": "float32"}
    for run, window in (("whole", None), ("stitched", 256)):
        longrnn.train([one_document(4096)], folder / run, window=window, **settings)
    whole, stitched = (_weights(folder / run) for run in ("whole", "stitched"))
    error = float(np.abs(stitched - whole).max() / np.abs(whole).max())
    channel.report(Finding("--bptt full in windows against one pass", error, 1e-4))


def gradients(folder: Path, channel: Channel) -> None:
    """At the precision that the trainer's programs have."""
    import jax

    from experiments.stitch import exactness
    from longrnn.hardware import platforms

    with jax.default_matmul_precision(platforms.current().matmul_precision):
        channel.report(Finding("A stitched gradient against autodiff", exactness.error(2, np.float32), 1e-4))


def precisions(folder: Path, channel: Channel) -> None:
    """The same 50 updates with rounded operands."""
    settings: dict[str, Any] = PLAIN | {"steps": 50, "batch_size": 8, "valid_fraction": 0, "quiet": True}
    losses = {}
    for dtype in ("float32", "mixed"):
        longrnn.train(corpus("valid"), folder / dtype, dtype=dtype, **settings)
        losses[dtype] = metrics(folder / dtype)[-1]["loss"]
    difference = abs(losses["mixed"] / losses["float32"] - 1)
    channel.report(Finding("The loss with --dtype mixed against float32", difference, 0.05))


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


CHECKS = {
    "main-job": main_job,
    "tight-budget": tight_budget,
    "resume": resume,
    "whole-documents": whole_documents,
    "stitching": gradients,
    "precisions": precisions,
}
