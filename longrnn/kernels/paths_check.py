"""A check of a kernel for paths against NumPy, on a small seeded problem. It compiles one program."""

import functools
from dataclasses import replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from longrnn.arrays import AnyArray
from longrnn.data.labels.automaton import FIRST, IMPOSSIBLE, KIND_SHIFT, LAST, LIVE, Automaton
from longrnn.data.labels.bioes import Bioes
from longrnn.data.labels.tracks import Tracks
from longrnn.kernels.cuda_paths import CudaPaths
from longrnn.kernels.native_paths import NativePaths
from longrnn.kernels.trellis import CERTAIN, LONGEST_RUN

_LABELS = 33
"""So many that a block has two warps, and that a team of threads shares the arcs of the state outside spans."""
_SIZE = 2 * LONGEST_RUN
_LENGTHS = (301, 1, 190)


class Results(NamedTuple):
    """Of one lane of whole documents."""

    total: float | Array
    marginals: AnyArray
    arcs: AnyArray


def plain_results(automaton: Automaton, scores: np.ndarray, marks: np.ndarray) -> Results:
    """Sum over the paths of whole documents, and find the best, as a textbook does and in float64."""
    permitted = automaton.permitted[marks >> KIND_SHIFT]
    arcs = np.where(permitted, scores[:, automaton.classes].astype(np.float64) + automaton.biases, IMPOSSIBLE)
    total = 0.0
    marginals = np.zeros(scores.shape)
    best_arcs = np.zeros(len(marks), int)
    for start, stop in zip(np.flatnonzero(marks & FIRST), np.flatnonzero(marks & LAST) + 1, strict=True):
        own = arcs[start:stop]
        before = _swept(np.logaddexp, own, automaton.leaves, automaton.enters, automaton.first)
        after = _swept(np.logaddexp, own[::-1], automaton.enters, automaton.leaves, automaton.last)[::-1]
        own_total = np.logaddexp.reduce(before[-1] + automaton.last)
        flows = np.exp(before[:-1, automaton.leaves] + own + after[1:, automaton.enters] - own_total)
        np.add.at(marginals[start:stop].T, automaton.classes, flows.T)
        total += own_total
        best = _swept(np.maximum, own, automaton.leaves, automaton.enters, automaton.first)
        state = np.argmax(best[-1] + automaton.last)
        for position in reversed(range(len(own))):
            terms = best[position, automaton.leaves] + own[position]
            arc = np.where(automaton.enters == state, terms, -np.inf).argmax()
            best_arcs[start + position] = arc
            state = automaton.leaves[arc]
    return Results(total, marginals, best_arcs)


def self_check(backend: CudaPaths | NativePaths) -> float:
    """Give the kernel's largest error, in probabilities or relative to the total. A right one stays below 1e-4."""
    automaton = Tracks.of(Bioes(tuple(map(str, range(_LABELS))))).automata[0]
    automaton = replace(automaton, biases=np.sin(np.arange(len(automaton.leaves))))
    length = sum(_LENGTHS)
    scores = np.random.default_rng(0).normal(size=(_SIZE, len(automaton.classes))).astype(np.float32)
    marks = np.where(np.arange(_SIZE) < length, automaton.free_kind << KIND_SHIFT | LIVE, 0).astype(np.int32)
    marks[np.cumsum(_LENGTHS) - _LENGTHS] |= FIRST
    marks[np.cumsum(_LENGTHS) - 1] |= LAST
    expected = plain_results(automaton, scores[:length], marks[:length])
    found, gradient, weight = jax.device_get(_results(backend, automaton, scores, marks))
    errors = (
        abs(found.total / expected.total - 1),
        np.abs(found.marginals[:length] - expected.marginals).max(),
        np.abs(gradient[:length] - expected.marginals).max(),
        np.any(found.arcs[:length] != expected.arcs),
        abs(weight / length - 1),
    )
    return float(np.max(errors))


@functools.partial(jax.jit, static_argnums=(0, 1))
def _results(
    backend: CudaPaths | NativePaths, automaton: Automaton, scores: Array, marks: Array
) -> tuple[Results, Array, Array]:
    """What decoding finds, with training's total; training's gradient; and the runs' weight if all are certain."""
    entering = jnp.full(automaton.states, -np.log(automaton.states), jnp.float32)
    lane = marks[:, None]

    def total_of(scores: Array) -> Array:
        return backend(automaton, scores[:, None], lane, jnp.full_like(lane, -1), entering[None])[0][0]

    total, gradient = jax.value_and_grad(total_of)(scores)
    leaving, _, record = backend.sum_forward(automaton, scores, marks, entering)
    marginals = backend.marginals(automaton, scores.shape[1], record, jax.nn.softmax(leaving))
    arcs = backend.best_arcs(automaton, backend.best_forward(automaton, scores, marks, entering).record, jnp.int32(0))
    codes = np.arange(len(automaton.classes), dtype=np.int32)
    runs, count = backend.runs(codes, arcs, jnp.full(_SIZE, CERTAIN, jnp.uint32), marks)
    weight = jnp.where(jnp.arange(_SIZE) < count, runs[:, 3] // CERTAIN, 0).sum()
    return Results(total, marginals, arcs), gradient, weight


def _swept(join: np.ufunc, arcs: np.ndarray, sources: np.ndarray, targets: np.ndarray, start: np.ndarray) -> np.ndarray:
    """The variables `[position + 1, state]` of a sweep from `start`, whose arcs into a state are combined by `join`."""
    variables = np.full((len(arcs) + 1, len(start)), -np.inf)
    variables[0] = start
    for position, row in enumerate(arcs):
        join.at(variables[position + 1], targets, variables[position, sources] + row)
    return variables
