"""The CUDA kernel by itself, on a GPU: its error beside a plain layer on the CPU, and its time for a position."""

import functools
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import jax
import numpy as np

from experiments.measure import heading, row
from longrnn.kernels.choice import choose_backend
from longrnn.kernels.plain_cells import Problem, both_passes, largest_error, made_up
from longrnn.kernels.portable import Backend
from longrnn.kernels.types import Saved

POSITIONS = 512
CHECKED_POSITIONS = 24
CHECKED_LANES = 67
CALLS = 8


class Case(NamedTuple):
    hidden: int
    lanes: int
    dtype: Any = "mixed"
    gates: int = 4
    directions: int = 2


CASES = [
    Case(64, 32),
    Case(128, 32),
    Case(128, 256),
    Case(256, 64),
    Case(256, 64, gates=3),
    Case(384, 64),
    Case(512, 64),
    Case(1024, 64, directions=1),
    Case(128, 32, "float32"),
    Case(128, 528, "float32"),
    Case(256, 64, "float32"),
    Case(1024, 64, "float32", directions=1),
]


def backend_of(case: Case) -> Backend:
    return choose_backend("cuda", case.dtype, case.hidden, case.gates)


def errors(case: Case) -> list[float]:
    """Of the outputs and of the gradients, relative to each array's largest value."""
    problem = made_up(case.hidden, CHECKED_POSITIONS, min(case.lanes, CHECKED_LANES), 0, case.gates, case.directions)
    expected = both_passes(None, jax.device_put(problem, jax.devices("cpu")[0]))
    return [largest_error(*pair) for pair in zip(both_passes(backend_of(case), problem), expected, strict=True)]


def forward(backend: Backend, problem: Problem) -> Any:
    return backend.forward(problem.weights, problem.carry, problem.steps, reverse=False, save=True)


def forward_and_backward(backend: Backend, problem: Problem) -> Any:
    _, outputs, saved = forward(backend, problem)
    return backend.backward(Saved(*problem[:3], saved), problem.cotangents[0], outputs, reverse=False).carry


def microseconds(work: Callable[[Backend, Problem], Any], case: Case) -> float:
    """For a position, in the fastest of a few rounds. The first compiles."""
    problem = jax.device_put(made_up(case.hidden, POSITIONS, case.lanes, 0, case.gates, case.directions))
    program = jax.jit(functools.partial(work, backend_of(case)))
    rounds = []
    for _ in range(4):
        start = time.perf_counter()
        for _ in range(CALLS):
            result = program(problem)
        jax.block_until_ready(result)
        rounds.append(time.perf_counter() - start)
    return 1e6 * float(np.min(rounds)) / CALLS / POSITIONS


def main() -> None:
    with ThreadPoolExecutor() as threads:
        found = list(threads.map(errors, CASES))
    title = f"On an {jax.devices()[0].device_kind}, in microseconds a position"
    heading(title, "Layer", "Lanes", "Precision", "Forwards", "Backwards", "Error of outputs", "Of gradients")
    for case, case_errors in zip(CASES, found, strict=True):
        forwards = microseconds(forward, case)
        backwards = microseconds(forward_and_backward, case) - forwards
        name = f"{case.hidden}" + ", GRU" * (case.gates == 3) + ", one way" * (case.directions == 1)
        row(name, case.lanes, case.dtype, f"{forwards:.2f}", f"{backwards:.2f}", *(f"{e:.0e}" for e in case_errors))


if __name__ == "__main__":
    main()
