"""The sweeps over an automaton's paths in C++, for a CPU. This side lays out the arcs; paths/ does the work."""

import functools
from pathlib import Path
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from longrnn.arrays import Tree
from longrnn.data.labels.automaton import Automaton
from longrnn.kernels import build, ffi
from longrnn.kernels.ffi import integers
from longrnn.kernels.path_sums import PathSums, Stepwise, Sums
from longrnn.kernels.trellis import (
    Marks,
    Runs,
    Scores,
    States,
    StepwiseTrellis,
    Swept,
    arc_fields,
    arcs_by_kind,
    edge_scores,
)
from longrnn.system.host import thread_count

SOURCES = Path(__file__).parent / "paths"

Row = tuple[int, ...]
"""The shape of the scores without their first axis."""

_TARGET = "longrnn_paths"
_HANDLERS = ("sum_forward", "sum_backward", "link", "best_forward", "trace", "runs")
_LEAST_BUNDLE = 6


class _Tables(NamedTuple):
    """An automaton as the sums read it."""

    kinds: np.ndarray
    """For each kind: where its bundles begin, its other lone arcs, and those that merge, and where they end."""
    arcs: np.ndarray
    """The `arc_fields` of each, and its count as cpu_sums.h has it."""
    slots: int
    """The most arcs that merge at a position."""


class NativePaths(PathSums, StepwiseTrellis):
    """The C++, which takes only the arcs that each position permits."""

    def __call__(self, automaton: Automaton, scores: Array, marks: Array, gold: Array, entering: Array) -> Sums:
        """Run the kernel, or the plain form for any other type than float32."""
        if scores.dtype != jnp.float32:
            return Stepwise()(automaton, scores, marks, gold, entering)
        return _sums(automaton, scores.shape[1:], scores, marks.astype(jnp.int32), gold.astype(jnp.int32), entering)

    def floats(self, automaton: Automaton) -> int:
        """Count the shares that the forward pass records."""
        return _tables(automaton).slots + automaton.states

    def sum_forward(self, automaton: Automaton, scores: Scores, marks: Marks, entering: States) -> Swept:
        marks = marks[:, None]
        anything = jnp.full_like(marks, -1)
        (_, leaving), saved = _forward(
            automaton, (1, scores.shape[1]), scores[:, None], marks, anything, entering[None]
        )
        call = ffi.call(f"{_TARGET}_link", [(automaton.states, automaton.states)])
        (link,) = call(*_tables(automaton)[:2], *saved[:3], entering)
        return Swept(leaving[0], link, saved)

    def marginals(self, automaton: Automaton, classes: int, record: Tree, ending: States) -> Scores:
        return _backward(automaton, (1, classes), record, (np.ones(1, np.float32), ending[None]))[0][:, 0]

    def advance(self, automaton: Automaton, scores: Scores, marks: Marks, entering: States) -> tuple[States, Array]:
        results = (entering.shape, integers(len(marks), automaton.states, dtype=np.int16))
        call = ffi.call(f"{_TARGET}_best_forward", results)
        leaving, pointers = call(*arcs_by_kind(automaton), *edge_scores(automaton), marks, scores, entering)
        return leaving, pointers

    def trace(self, automaton: Automaton, pointers: Array, ends: Array) -> tuple[Array, Array]:
        call = ffi.call(f"{_TARGET}_trace", [integers(len(pointers)), integers(len(ends))])
        arcs, origins = call(automaton.leaves.astype(np.int32), pointers, ends)
        return arcs, origins

    def runs(self, codes: np.ndarray, classes: Array, weights: Array, marks: Marks) -> Runs:
        call = ffi.call(f"{_TARGET}_runs", [integers(len(classes), 4, dtype=np.uint32), integers()])
        runs, count = call(codes, classes, weights, marks)
        return runs, count


@functools.cache
def load() -> NativePaths:
    """Build the library if need be. It raises UnavailableError if that cannot be done."""
    ffi.register(build.cpp_library("cpu-paths", SOURCES, "cpu.cc"), _TARGET, _TARGET, _HANDLERS, "cpu")
    return NativePaths()


@functools.lru_cache(64)
def _tables(automaton: Automaton) -> _Tables:
    fields = np.c_[arc_fields(automaton), np.ones_like(automaton.enters)]
    parts = []
    for permitted in automaton.permitted:
        arcs = fields[permitted][np.argsort(automaton.enters[permitted], kind="stable")]
        arcs[:, 4] = np.bincount(arcs[:, 1])[arcs[:, 1]]
        lone = arcs[:, 4] == 1
        parts += [*_bundled(arcs[lone]), arcs[~lone]]
    edges = np.cumsum([0, *map(len, parts)], dtype=np.int32)
    kinds = np.lib.stride_tricks.sliding_window_view(edges, 4)[::3].copy()
    return _Tables(kinds, np.concatenate(parts, dtype=np.int32), max(1, *map(len, parts[2::3])))


def _bundled(arcs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give the bundles that some arcs make, as cpu_sums.h has them, and the arcs that are left over."""
    firsts = np.flatnonzero((np.diff(arcs[:, :4], axis=0, prepend=-2) != (1, 1, 0, 0)).any(1))
    lengths = np.diff(firsts, append=len(arcs))
    counts = np.where(lengths >= _LEAST_BUNDLE, lengths // 2 * 2, 0)
    is_left = np.arange(len(arcs)) >= np.repeat(firsts + counts, lengths)
    return np.c_[arcs[firsts, :4], counts][counts > 0], arcs[is_left]


def _forward(
    automaton: Automaton, row: Row, scores: Array, marks: Array, gold: Array, entering: Array
) -> tuple[Sums, Tree]:
    kinds, arcs, slots = _tables(automaton)
    positions, lanes = marks.shape
    shapes = [(lanes,), entering.shape, (lanes, positions, slots), (lanes, positions, automaton.states)]
    call = ffi.call(f"{_TARGET}_sum_forward", shapes)
    edges = edge_scores(automaton)
    total, leaving, shares, closings = call(kinds, arcs, *edges, marks, gold, scores, entering, groups=_groups(row[0]))
    return (total, leaving), (marks, shares, closings, leaving)


def _backward(automaton: Automaton, row: Row, saved: Tree, cotangents: Tree) -> tuple[Array, None, None, Array]:
    kinds, arcs, _ = _tables(automaton)
    positions, lanes = saved[0].shape
    call = ffi.call(f"{_TARGET}_sum_backward", [(positions, *row), (lanes, automaton.states)])
    d_scores, d_entering = call(kinds, arcs, *saved, *cotangents, groups=_groups(row[0]))
    return d_scores, None, None, d_entering


@functools.partial(jax.custom_vjp, nondiff_argnums=(0, 1))
def _sums(automaton: Automaton, row: Row, scores: Array, marks: Array, gold: Array, entering: Array) -> Sums:
    return _forward(automaton, row, scores, marks, gold, entering)[0]


_sums.defvjp(_forward, _backward)


def _groups(lanes: int) -> np.int64:
    return np.int64(min(lanes, thread_count()))
