"""On whatever device JAX finds: are the results right, does the plan hold, and how fast is it beside PyTorch?

On a GPU, PyTorch must be a CUDA build, so that it uses cuDNN. It needs no data, and is sized to take under 8 minutes.
"""

import json
import os
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import longrnn
import ours
import peers
from measure import MIB, heading, in_turn, python, row
from sources import corpus, one_document

SETTINGS: dict[str, Any] = {"layers": 2, "valid_fraction": 0}


def checks(run: Path) -> dict[str, Any]:
    """In a fresh process, so that the peak is this run's."""
    import resource

    import jax

    device = jax.local_devices()[0]
    steps = 40 if device.platform == "cpu" else 600
    plan = longrnn.plan(corpus("train"), **SETTINGS)
    model = longrnn.train(corpus("train"), run, steps=steps, quiet=True, **SETTINGS)
    resident = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    peak = (device.memory_stats() or {}).get("peak_bytes_in_use", resident)

    import exactness

    text = one_document(60_000).content  # cuDNN takes at most 65,535 positions
    expected = peers.torch_probabilities(run, text)()
    errors = [float(np.abs(model.probabilities(text, sequential=on) - expected).max()) for on in (True, False)]
    with jax.default_matmul_precision("highest"):
        gradient = exactness.error(2, np.float32)
    measured = {
        "Stitched gradient against autodiff": (gradient, 1e-4),
        "Plain sweeps against PyTorch": (errors[0], 1e-4),
        "Default tagging against PyTorch": (errors[1], 1e-4),
        "Peak MiB against the plan": (peak / MIB, plan.peak_bytes / MIB),
    }
    return {"device": plan.device, "on_cpu": device.platform == "cpu", "measured": measured}


def main(run: Path) -> bool:
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # PyTorch needs some of the device too
    found = json.loads(python(__file__, run).out)
    heading(found["device"], "Check", "Measured", "Limit", "Holds")
    for name, (value, limit) in found["measured"].items():
        row(name, f"{value:.3g}", f"{limit:.3g}", "yes" if value <= limit else "NO")

    heading("Milliseconds", "Work", "longrnn", "PyTorch", "PyTorch / longrnn")
    large = ours.Work(512, 2, True, lanes=256, steps=24)
    works = [(ours.Work(128, 2, True, steps=8 if found["on_cpu"] else 48), "float32")]
    works += [] if found["on_cpu"] else [(large, "float32"), (large, "bfloat16")]
    pairs: dict[str, tuple[Any, Any]] = {
        f"A step of {work}, {work.lanes} lanes, {dtype}": (
            partial(ours.training, work, dtype=dtype),
            partial(peers.torch_training, work, dtype == "bfloat16"),
        )
        for work, dtype in works
    }
    pairs["Tagging 500,000 positions, against PyTorch's inexact windows"] = (
        partial(ours.tagging, run, 500_000),
        partial(peers.torch_tagging, run, 500_000, 256),
    )
    for name, (mine, theirs) in pairs.items():
        times = in_turn({"longrnn": mine, "PyTorch": theirs}, 2, ["PyTorch"] * found["on_cpu"])
        row(name, *(seconds.show(1000) for seconds in times.values()), times["PyTorch"].over(times["longrnn"]).show())
    return all(value <= limit for value, limit in found["measured"].values())


if __name__ == "__main__":
    if sys.argv[1:]:
        print(json.dumps(checks(Path(sys.argv[1]))))
    else:
        with tempfile.TemporaryDirectory() as scratch:
            sys.exit(not main(Path(scratch)))
