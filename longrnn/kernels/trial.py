"""The child process in which a CUDA kernel runs on the card, and is compared with a plain form on the CPU.

It takes a `Trial` as JSON and prints its `Finding`s. `verdict.py` starts it and judges the result, so that a kernel
that crashes or hangs takes nothing else with it.
"""

import functools
import json
import signal
import sys
import traceback
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import jax
import numpy as np

from longrnn.arrays import Tree
from longrnn.hardware.platforms import Card
from longrnn.kernels import cuda, cuda_paths
from longrnn.kernels.cuda_layout import Layout
from longrnn.kernels.lstm import lstm_in_blocks
from longrnn.kernels.paths_check import self_check
from longrnn.kernels.plain_cells import Problem, both_passes, largest_error, made_up
from longrnn.kernels.portable import Backend, Portable

STARTED = "The device works."
"""The first line printed. A failure before it says nothing about the kernel."""

_BLOCK = 6
_POSITIONS = 2 * _BLOCK
_MOST_OUTPUT_ERROR = 1e-5
_MOST_GRADIENT_ERROR = 1e-4
_MOST_MIXED_ERROR = 0.02
_MOST_LEEWAY_MISMATCH = 0.01
"""The share of leeways that may be more than 5% off. They jump where a cell saturates."""
_MOST_CELLS = 1 << 17
"""Units times lanes, which keeps the plain layer's time and the card's memory small."""


class Trial(NamedTuple):
    """What to try."""

    layout: Layout | None
    """That of a recurrent layer's kernel, or None for the kernels of paths."""
    card: Card
    most_seconds: int


class Finding(NamedTuple):
    """How far some of a kernel's results are from the right ones, and how far they may be."""

    results: str
    error: float
    limit: float


class _Results(NamedTuple):
    outputs: Tree
    gradients: Tree
    leeway: Tree


def try_paths(card: Card) -> list[Finding]:
    """Sum over a small automaton's paths, and decode them."""
    kernels = cuda_paths.load(cuda_paths.library(card.capability), card.ffi_platform)
    return [Finding("paths", self_check(kernels), _MOST_GRADIENT_ERROR)]


def try_layer(layout: Layout, card: Card) -> list[Finding]:
    """Run enough lanes to fill the card's groups, but for the last one."""
    lanes = min(layout.efficient_lanes(card.processors, directions=2), _MOST_CELLS // layout.hidden) - 1
    problem = made_up(layout.hidden, _POSITIONS, lanes, gates=layout.gates)
    in_blocks = layout.split and layout.gates == 4  # inference is in float32, and only an LSTM has a leeway
    on_cpu = jax.device_put(problem, jax.devices("cpu")[0])
    with ThreadPoolExecutor(1) as thread:
        plain = thread.submit(_results, None, in_blocks, on_cpu)
        kernel = cuda.load(layout, card)
        found, again = (jax.device_get(_results(kernel, in_blocks, problem)) for _ in range(2))
        expected = jax.device_get(plain.result())
    limits = (_MOST_OUTPUT_ERROR, _MOST_GRADIENT_ERROR) if layout.split else (_MOST_MIXED_ERROR, _MOST_MIXED_ERROR)
    mismatch = float(1 - np.isclose(found.leeway, expected.leeway, rtol=0.05).mean())
    return [
        Finding("outputs", largest_error(found.outputs, expected.outputs), limits[0]),
        Finding("gradients", largest_error(found.gradients, expected.gradients), limits[1]),
        Finding("leeways", mismatch, _MOST_LEEWAY_MISMATCH),
        Finding("two runs", largest_error(again[:2], found[:2]), 0),
    ]


@functools.partial(jax.jit, static_argnums=(0, 1))
def _results(backend: Backend | None, in_blocks: bool, problem: Problem) -> _Results:
    outputs, gradients = both_passes(backend, problem)
    if not in_blocks:
        return _Results(outputs, gradients, 0.0)
    *of_blocks, leeway = lstm_in_blocks(*problem[:3], _BLOCK, backend=backend or Portable())
    return _Results((outputs, of_blocks), gradients, leeway)


def main(trial: Trial) -> None:
    jax.block_until_ready(jax.device_put(np.ones(1)))
    print(STARTED, flush=True)
    signal.signal(signal.SIGALRM, signal.SIG_DFL)  # which ends the process even while it waits for the card
    signal.alarm(trial.most_seconds)
    print(json.dumps(try_layer(trial.layout, trial.card) if trial.layout else try_paths(trial.card)))


if __name__ == "__main__":
    try:
        layout, card, most_seconds = json.loads(sys.argv[1])
        main(Trial(layout and Layout(*layout), Card(*card), most_seconds))
    except Exception as error:
        traceback.print_exc()
        # The last line printed is taken for the cause, and XLA's messages may end with a list of its source files.
        sys.exit(f"{type(error).__name__}: {error}".splitlines()[0])
