"""The sum over an automaton's paths in C++, for float32 on a CPU. This side lays out the arcs; paths/ does the work."""

import functools
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from longrnn.kernels import build, ffi
from longrnn.kernels.path_sums import PathSums, Stepwise, Sums
from longrnn.labels.automaton import Automaton
from longrnn.system.host import thread_count

SOURCES = Path(__file__).parent / "paths"

_FORWARD = "longrnn_paths_forward"
_BACKWARD = "longrnn_paths_backward"


class _Tables(NamedTuple):
    """An automaton as the C++ reads it."""

    kinds: np.ndarray
    """For each kind: where its lone arcs begin, where those that merge begin, and where they end."""
    arcs: np.ndarray
    """The state left, the state entered and the class of each."""
    slots: int
    """The most arcs that merge at a position."""


class NativePaths(PathSums):
    """The C++, which takes only the arcs that each position permits."""

    def __call__(self, automaton: Automaton, scores: Array, marks: Array, gold: Array, entering: Array) -> Sums:
        """Run the kernel, or the plain form for any other type than float32."""
        if scores.dtype != jnp.float32:
            return Stepwise()(automaton, scores, marks, gold, entering)
        return _sums(automaton, scores.shape[2], scores, marks.astype(jnp.int32), gold.astype(jnp.int32), entering)

    def floats(self, automaton: Automaton) -> int:
        """Count the shares that the forward pass records."""
        return _tables(automaton).slots + automaton.states


@functools.cache
def load() -> NativePaths:
    """Build the library if need be. It raises UnavailableError if that cannot be done."""
    symbols = {name: name for name in (_FORWARD, _BACKWARD)}
    ffi.register(build.cpp_library("cpu-paths", SOURCES, "sums.cc"), symbols, "cpu")
    return NativePaths()


@functools.lru_cache(64)
def _tables(automaton: Automaton) -> _Tables:
    kinds = []
    order: list[int] = []
    for permitted in automaton.permitted:
        arcs = np.flatnonzero(permitted)
        arcs = arcs[np.argsort(automaton.enters[arcs], kind="stable")]
        lone = np.bincount(automaton.enters[arcs])[automaton.enters[arcs]] == 1
        kinds.append((len(order), len(order) + lone.sum(), len(order) + len(arcs)))
        order += [*arcs[lone], *arcs[~lone]]
    fields = np.stack([automaton.leaves, automaton.enters, automaton.classes], axis=1)
    slots = max(end - merging for _, merging, end in kinds)
    return _Tables(np.array(kinds, np.int32), fields[order].astype(np.int32), max(1, int(slots)))


def _forward(
    automaton: Automaton, classes: int, scores: Array, marks: Array, gold: Array, entering: Array
) -> tuple[Sums, Any]:
    kinds, arcs, slots = _tables(automaton)
    positions, lanes = marks.shape
    shapes = [(lanes,), entering.shape, (lanes, positions, slots), (lanes, positions, automaton.states)]
    edges = (automaton.first.astype(np.float32), automaton.last.astype(np.float32))
    call = ffi.call(_FORWARD, shapes)
    total, leaving, shares, closings = call(kinds, arcs, marks, gold, scores, *edges, entering, groups=_groups(lanes))
    return (total, leaving), (marks, shares, closings, leaving)


def _backward(automaton: Automaton, classes: int, saved: Any, cotangents: Any) -> tuple[Array, None, None, Array]:
    kinds, arcs, _ = _tables(automaton)
    positions, lanes = saved[0].shape
    call = ffi.call(_BACKWARD, [(positions, lanes, classes), (lanes, automaton.states)])
    d_scores, d_entering = call(kinds, arcs, *saved, *cotangents, groups=_groups(lanes))
    return d_scores, None, None, d_entering


@functools.partial(jax.custom_vjp, nondiff_argnums=(0, 1))
def _sums(automaton: Automaton, classes: int, scores: Array, marks: Array, gold: Array, entering: Array) -> Sums:
    return _forward(automaton, classes, scores, marks, gold, entering)[0]


_sums.defvjp(_forward, _backward)


def _groups(lanes: int) -> np.int64:
    return np.int64(min(lanes, thread_count()))
