"""The sweeps over an automaton's paths in CUDA, for float32. This side lays out the arcs; paths/ does the work.

In training a block of threads takes each lane. In decoding one long lane is cut into blocks of positions, whose
transfer matrices tell exactly what enters each, and those then run as lanes. One library serves every automaton.
"""

import functools
import math
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from longrnn.arrays import Tree
from longrnn.data.labels.automaton import Automaton
from longrnn.kernels import build, ffi
from longrnn.kernels.backend import UnavailableError
from longrnn.kernels.ffi import integers
from longrnn.kernels.native_paths import SOURCES, Row
from longrnn.kernels.path_sums import PathSums, Stepwise, Sums
from longrnn.kernels.trellis import LONGEST_RUN, Marks, Runs, Scores, States, Swept, Trellis, arcs_by_kind, edge_scores

LEAST_CAPABILITY = 75

_HANDLERS = ("sum_forward", "sum_backward", "spread", "best_forward", "trace", "runs")
# As in paths/cuda_lanes.cuh.
_WARP = 32
_ARCS_OF_THREAD = 4
_MOST_THREADS = 768


class _Seats(NamedTuple):
    """The threads of a block, each with some arcs of one state."""

    table: np.ndarray
    """The fields of `Seat`, `[thread, 20]`."""
    permitted: np.ndarray
    """`[kind, thread]`: a bit for each of the thread's arcs."""


@dataclass(frozen=True)
class CudaPaths(PathSums, Trellis):
    """The kernels of one library, whose handlers are registered under names that begin with `target`."""

    target: str

    def __call__(self, automaton: Automaton, scores: Array, marks: Array, gold: Array, entering: Array) -> Sums:
        """Run the kernel, or the plain form for any other type than float32."""
        if scores.dtype != jnp.float32:
            return Stepwise()(automaton, scores, marks, gold, entering)
        marks = marks.astype(jnp.int32)
        return _sums(self.target, automaton, scores.shape[1:], False, scores, marks, gold.astype(jnp.int32), entering)

    def floats(self, automaton: Automaton) -> int:
        """Count the shares that the forward pass records."""
        return len(automaton.leaves) + automaton.states

    def sum_forward(self, automaton: Automaton, scores: Scores, marks: Marks, entering: States) -> Swept:
        scores, marks = _in_blocks(automaton, scores, marks)
        enterings, endings = self._spread(automaton, scores, marks, entering, best=False)
        return Swept(enterings[-1], endings[0], (scores, marks, enterings[:-1], endings[1:]))

    def marginals(self, automaton: Automaton, classes: int, record: Tree, ending: States) -> Scores:
        scores, marks, enterings, endings = record
        fixed = (self.target, automaton, scores.shape[1:], True)
        _, saved = _forward(*fixed, scores, marks, jnp.zeros(0, jnp.int32), enterings)
        of_blocks = (ending[:, None] * endings).sum(1)
        marginals, *_ = _backward(*fixed, saved, (jnp.ones(len(marks), jnp.float32), of_blocks))
        return marginals.reshape(-1, classes)

    def best_forward(self, automaton: Automaton, scores: Scores, marks: Marks, entering: States) -> Swept:
        scores, marks = _in_blocks(automaton, scores, marks)
        enterings, _ = self._spread(automaton, scores, marks, entering, best=True)
        of_edges = integers(*enterings.shape)
        results = [integers(*marks.shape, automaton.states, dtype=np.int16), of_edges, of_edges]
        tables = (*_seats(automaton, False), *edge_scores(automaton), automaton.leaves.astype(np.int32))
        pointers, _, crossings = ffi.call(f"{self.target}_best_forward", results)(*tables, marks, scores, enterings)
        link = jax.nn.one_hot(crossings[0], automaton.states, dtype=jnp.float32)
        return Swept(enterings[-1], link, (pointers, crossings[1:]))

    def best_arcs(self, automaton: Automaton, record: Tree, end: Array) -> Array:
        pointers, crossings = record
        call = ffi.call(f"{self.target}_trace", [integers(math.prod(pointers.shape[:2]))])
        return call(automaton.leaves.astype(np.int32), pointers, crossings[:, end])[0]

    def runs(self, codes: np.ndarray, classes: Array, weights: Array, marks: Marks) -> Runs:
        results = [integers(len(classes), 4, dtype=np.uint32), integers(), integers(-(-len(classes) // LONGEST_RUN))]
        runs, count, _ = ffi.call(f"{self.target}_runs", results)(codes, classes, weights, marks)
        return runs, count

    def _spread(
        self, automaton: Automaton, scores: Array, marks: Array, entering: Array, *, best: bool
    ) -> tuple[Array, Array]:
        """The forward variables at every edge of a block and, for the sums, each one's link to the chunk's end."""
        blocks = len(marks)
        states = automaton.states
        matrices = (blocks, states, states, 2)  # of doubles
        call = ffi.call(
            f"{self.target}_spread", [matrices, (blocks + 1, states), (0 if best else blocks + 1, states, states)]
        )
        edges, arcs = arcs_by_kind(automaton)
        most_arcs = np.diff(edges).max()
        _, enterings, endings = call(
            edges, arcs, *edge_scores(automaton), marks, scores, entering, best=best, most_arcs=most_arcs
        )
        return enterings, endings


def has_room_for(automaton: Automaton) -> bool:
    """Say whether a block has enough threads for an automaton, as it has for BIOES with 500 labels."""
    return max(len(_seats(automaton, backwards).table) for backwards in (False, True)) <= _MOST_THREADS


def compiler_flags(capability: int) -> list[str]:
    """Give what nvcc needs to build the kernels for a compute capability."""
    return [f"-arch=sm_{capability}"]


def library(capability: int) -> Path:
    """Give the compiled kernels, which are built on first use. It raises UnavailableError if that cannot be done."""
    if capability < LEAST_CAPABILITY:
        raise UnavailableError(f"their CUDA kernel needs compute capability 7.5, and this card has {capability / 10}")
    return build.cuda_library("cuda-paths", SOURCES, "cuda.cu", compiler_flags(capability))


@functools.cache
def load(path: Path, ffi_platform: str) -> CudaPaths:
    """Give the kernels of a compiled library."""
    target = ffi.target_of(path)
    ffi.register(path, target, "longrnn_paths", _HANDLERS, ffi_platform)
    return CudaPaths(target)


def _in_blocks(automaton: Automaton, scores: Array, marks: Array) -> tuple[Array, Array]:
    """Cut a chunk, whose length is a power of two, into `[block, position]`.

    Blocks are swept side by side and then chained one by one, so there are about as many as each has positions. They
    are long enough that their matrices take little memory.
    """
    wanted = max(math.isqrt(len(marks) // 2), 2 * automaton.states)
    length = math.gcd(len(marks), 1 << (wanted - 1).bit_length())
    return scores.reshape(-1, length, scores.shape[1]), marks.reshape(-1, length)


@functools.lru_cache(128)
def _seats(automaton: Automaton, backwards: bool) -> _Seats:
    """Share out the arcs that enter each state, or `backwards` those that leave it, among a team of threads."""
    own_ends, other_ends = (automaton.leaves, automaton.enters) if backwards else (automaton.enters, automaton.leaves)
    teams = [_team(np.flatnonzero(own_ends == state)) for state in range(automaton.states)]
    states = sorted(range(automaton.states), key=lambda state: -len(teams[state]))  # so that no team straddles a warp
    rows = [(state, len(teams[state]), place, 0, *arcs) for state in states for place, arcs in enumerate(teams[state])]
    idle = (-1, 1, 0, 0, *[-1] * _ARCS_OF_THREAD)
    table = np.array(rows + [idle] * (-len(rows) % _WARP))
    table[:, 3] = table[::_WARP, 1].repeat(_WARP)
    arcs = table[:, 4:]
    bits = (automaton.permitted[:, arcs] & (arcs >= 0)) << np.arange(_ARCS_OF_THREAD)
    table = np.concatenate(
        [table, other_ends[arcs], automaton.classes[arcs], automaton.biases.view(np.int32)[arcs]], axis=1
    )
    return _Seats(table.astype(np.int32), bits.sum(2).astype(np.uint8))


def _team(arcs: np.ndarray) -> np.ndarray:
    """The arcs `[thread, 4]` of a team, which is a power of two or whole warps, with -1 for none."""
    needed = max(1, -(-len(arcs) // _ARCS_OF_THREAD))
    threads = 1 << (needed - 1).bit_length() if needed <= _WARP else needed + -needed % _WARP
    return np.pad(arcs, (0, threads * _ARCS_OF_THREAD - len(arcs)), constant_values=-1).reshape(threads, -1)


def _forward(
    target: str,
    automaton: Automaton,
    row: Row,
    blocks: bool,
    scores: Array,
    marks: Array,
    gold: Array,
    entering: Array,
) -> tuple[Sums, Tree]:
    """With `blocks`, the lanes' axis comes before the positions'."""
    lanes = len(entering)
    record = (lanes, marks.size // lanes, len(automaton.leaves) + automaton.states)
    call = ffi.call(f"{target}_sum_forward", [(lanes,), entering.shape, record])
    tables = (*_seats(automaton, False), *edge_scores(automaton))
    total, leaving, shares = call(*tables, marks, gold, scores, entering, blocks=blocks)
    return (total, leaving), (marks, leaving, shares)


def _backward(
    target: str, automaton: Automaton, row: Row, blocks: bool, saved: Tree, cotangents: Tree
) -> tuple[Array, None, None, Array]:
    marks, leaving, shares = saved
    class_edges = np.r_[0, np.bincount(automaton.classes, minlength=row[1])].cumsum(dtype=np.int32)
    tables = (_seats(automaton, True).table, class_edges, np.argsort(automaton.classes, kind="stable").astype(np.int32))
    call = ffi.call(f"{target}_sum_backward", [(len(marks), *row), leaving.shape, shares.shape], {7: 2})
    d_scores, d_entering, _ = call(*tables, marks, leaving, *cotangents, shares, blocks=blocks)
    return d_scores, None, None, d_entering


@functools.partial(jax.custom_vjp, nondiff_argnums=(0, 1, 2, 3))
def _sums(target: str, automaton: Automaton, row: Row, blocks: bool, *arrays: Array) -> Sums:
    return _forward(target, automaton, row, blocks, *arrays)[0]


_sums.defvjp(_forward, _backward)
