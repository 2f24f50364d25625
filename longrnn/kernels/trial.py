"""The child process in which the CUDA kernel is compared with the portable form, and both are timed.

It takes a `Trial` as JSON and prints a `Measurement`. `verdict.py` starts it and judges the result, so that a kernel
that crashes or hangs takes nothing else with it.
"""

import functools
import json
import signal
import sys
import time
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from longrnn.kernels import cuda
from longrnn.kernels.accelerated import Accelerated
from longrnn.kernels.backend import Backend
from longrnn.kernels.lstm import lstm, lstm_in_blocks
from longrnn.kernels.portable import Portable
from longrnn.kernels.types import Carry, Outputs, Steps, Weights

STARTED = "The device works."
"""The first line printed. A failure before it says nothing about the kernel."""

_ROWS = 50
_BLOCK = 8
_TIMED_CALLS = 10


class Trial(NamedTuple):
    """What to try."""

    library: str
    ffi_platform: str
    hidden: int
    bfloat16: bool
    checked_lanes: list[int]
    timed_lanes: list[int]
    timed_positions: int
    most_seconds: int


class Measurement(NamedTuple):
    """The kernel beside the portable form. Errors are relative to each array's largest value."""

    output_error: float
    gradient_error: float
    leeway_mismatch: float
    """The share of leeways that are more than 5% off. They jump where a cell saturates, so a few may be."""
    repeats: bool
    seconds: float
    portable_seconds: float


class Problem(NamedTuple):
    """A layer's arguments, and the cotangents of its results."""

    weights: Weights
    carry: Carry
    steps: Steps
    cotangents: tuple[Carry, Outputs]


def made_up(hidden: int, positions: int, lanes: int, features: int) -> Problem:
    """A seeded problem with both directions, resets, and forget gates that remember."""
    rng = np.random.default_rng(lanes)

    def draw(*shape: int, scale: float = 1.0) -> Any:
        return jax.device_put((rng.normal(size=shape) * scale).astype(np.float32))

    table = draw(2, 1 if features else _ROWS, 4 * hidden) + np.array([0, 3, 0, 0], np.float32).repeat(hidden)
    weights = Weights(table, draw(2, features, 4 * hidden, scale=0.3), draw(2, hidden, 4 * hidden, scale=hidden**-0.5))
    ids = rng.integers(table.shape[1], size=(positions, lanes), dtype=np.int32)
    steps = Steps(*jax.device_put((ids, draw(positions, lanes, features), rng.random((positions, lanes, 2)) < 0.05)))
    carry, d_carry = (Carry(draw(2, lanes, hidden), draw(2, lanes, hidden)) for _ in range(2))
    return Problem(weights, carry, steps, (d_carry, draw(positions, lanes, 2, hidden)))


@functools.partial(jax.jit, static_argnums=0)
def _both_passes(backend: Backend, problem: Problem) -> tuple[Any, Any]:
    """The results and the gradients."""

    def run(weights: Weights, carry: Carry, features: Any) -> tuple[Carry, Outputs]:
        return lstm(weights, carry, problem.steps._replace(features=features), reverse=False, backend=backend)

    results, pull = jax.vjp(run, problem.weights, problem.carry, problem.steps.features)
    return results, pull(problem.cotangents)


@functools.partial(jax.jit, static_argnums=0)
def _in_blocks(backend: Backend, problem: Problem) -> tuple[Any, Any]:
    """The results and the leeway."""
    *results, leeway = lstm_in_blocks(problem.weights, problem.carry, problem.steps, _BLOCK, backend=backend)
    return results, leeway


def measure(trial: Trial) -> Measurement:
    kernel = cuda.load(Path(trial.library), trial.bfloat16, trial.ffi_platform)
    reference = Portable(trial.bfloat16)  # which compiles far sooner than its unrolled form
    output_errors = []
    gradient_errors = []
    mismatches = [0.0]
    repeats = True
    with jax.default_matmul_precision("highest"):
        for index, lanes in enumerate(trial.checked_lanes):
            problem = made_up(trial.hidden, 3 * _BLOCK, lanes, features=8 * (index % 2))
            found, again, expected = (_both_passes(backend, problem) for backend in (kernel, kernel, reference))
            repeats &= _error(again, found) == 0
            output_errors.append(_error(found[0], expected[0]))
            gradient_errors.append(_error(found[1], expected[1]))
            if not trial.bfloat16:  # inference is in float32
                found, expected = (_in_blocks(backend, problem) for backend in (kernel, reference))
                output_errors.append(_error(found[0], expected[0]))
                mismatches.append(1 - np.isclose(found[1], expected[1], rtol=0.05).mean())
    problems = [made_up(trial.hidden, trial.timed_positions, lanes, features=0) for lanes in trial.timed_lanes]
    seconds, portable_seconds = (
        sum(_seconds(functools.partial(_both_passes, backend, problem)) for problem in problems)
        for backend in (kernel, Accelerated(trial.bfloat16))
    )
    return Measurement(
        output_error=float(np.max(output_errors)),
        gradient_error=float(np.max(gradient_errors)),
        leeway_mismatch=float(np.max(mismatches)),
        repeats=repeats,
        seconds=seconds,
        portable_seconds=portable_seconds,
    )


def _error(found: Any, expected: Any) -> float:
    """The largest relative difference between two trees of arrays, or NaN if either holds one."""
    pairs = zip(jax.tree.leaves(found), jax.tree.leaves(expected), strict=True)
    return float(np.max([np.abs(np.subtract(a, b)).max() / np.abs(b).max() for a, b in pairs if b.size]))


def _seconds(work: Callable[[], Any]) -> float:
    """The shortest of several calls, the first of which compiles."""
    times = []
    for _ in range(_TIMED_CALLS):
        start = time.perf_counter()
        jax.block_until_ready(work())
        times.append(time.perf_counter() - start)
    return min(times)


def main(trial: Trial) -> None:
    jax.block_until_ready(jax.numpy.ones((64, 64)) @ jax.numpy.ones((64, 64)))
    print(STARTED, flush=True)
    signal.signal(signal.SIGALRM, signal.SIG_DFL)  # which ends the process even while it waits for the card
    signal.alarm(trial.most_seconds)
    print(json.dumps(measure(trial)._asdict()))


if __name__ == "__main__":
    try:
        main(Trial(**json.loads(sys.argv[1])))
    except Exception as error:
        traceback.print_exc()
        # The last line printed is taken for the cause, and XLA's messages may end with a list of its source files.
        sys.exit(f"{type(error).__name__}: {error}".splitlines()[0])
