"""What is looked for in a network's outputs, as pure functions of one chunk: best paths, marginals, or both.

All of a search's automata are swept in one program. Their forward variables and their links are stacked, and padded to
the most states.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from longrnn.arrays import Tree
from longrnn.data.labels.automaton import IMPOSSIBLE, Automaton
from longrnn.kernels.trellis import CERTAIN, NO_ARC, Marks, Scores, Trellis

_LEAST_MARGINAL = 1e-30
_POSITIONS_OF_RUN = 8
"""Runs are seldom shorter on average, so only as many as that would make are copied to the host at first."""
_FEW_RUNS = 1 << 14
_FLOATS_OF_TRACK = 18
"""For a position's arc, class, weight, run and gold, of two chunks."""

Variables = Float[Array, "automaton state"]
Links = Float[Array, "automaton state state"]


class Track(NamedTuple):
    """An automaton whose best path is looked for."""

    automaton: Automaton
    classes: np.ndarray
    """The class that each arc stands for, among the columns of the outputs."""
    codes: np.ndarray
    """Those of all columns, which say where `Trellis.runs` cuts."""


class FoundPath(NamedTuple):
    """A track's best path through a chunk, on the device."""

    run_count: Array
    runs: Array
    first_runs: Array | None
    """Of a long chunk."""
    classes: Array | None
    weights: Array | None
    """With gold classes: each position's class, and its probability in units of 1 / `CERTAIN`."""

    def fetched_runs(self) -> np.ndarray:
        """Copy the runs to the host, as `[field, run]`."""
        count = int(np.asarray(self.run_count))
        runs = self.runs if self.first_runs is None or count > len(self.first_runs) else self.first_runs
        return np.asarray(runs)[:count].T.astype(np.int64, order="C")


class Found(NamedTuple):
    """What a search finds in a chunk, on the device."""

    paths: Iterable[FoundPath]
    log_marginals: Array | None
    """Of a search that has no track."""
    of_gold: Array | None
    """The log probabilities of any gold classes that were given."""


@dataclass(frozen=True)
class Search:
    """A search for marginals alone. A subclass adds tracks. It is a value, by which compiled programs are shared."""

    classes: int
    summed: tuple[Automaton, ...]
    """Those of a CRF, whose outputs are scores. Without any, the outputs are log probabilities."""

    @property
    def tracks(self) -> tuple[Track, ...]:
        """The automata whose best paths are looked for."""
        return ()

    def weighed(self, track: int, rows: Scores, marks: Marks) -> tuple[Scores, Marks]:
        """Give what is added up along a track's paths, and the marks that constrain them."""
        return rows, marks

    @property
    def automata(self) -> tuple[Automaton, ...]:
        """The summed ones, and then those of the tracks."""
        return (*self.summed, *(track.automaton for track in self.tracks))

    def fresh(self) -> np.ndarray:
        """Give variables that may enter a document's first position."""
        return np.zeros((len(self.automata), max(automaton.states for automaton in self.automata)), np.float32)

    def position_bytes(self, trellis: Trellis) -> int:
        """Estimate what a position of a chunk takes. One chunk is kept while the next is swept."""
        sums = sum(2 * trellis.floats(automaton) + self.classes for automaton in self.summed)
        paths = sum(track.automaton.states + _FLOATS_OF_TRACK for track in self.tracks)
        return 4 * (3 * self.classes + sums + paths)

    def forward(
        self, trellis: Trellis, rows: Scores, marks: Marks, entering: Variables
    ) -> tuple[Variables, Links, Tree]:
        """Give the variables that leave a chunk, its links, and a record. Unreachable states' rows are zeros."""
        marks = marks.astype(jnp.int32)
        own = [entering[number, : automaton.states] for number, automaton in enumerate(self.automata)]
        swept = [trellis.sum_forward(automaton, rows, marks, own.pop(0)) for automaton in self.summed]
        for number, track in enumerate(self.tracks):
            swept.append(trellis.best_forward(track.automaton, *self.weighed(number, rows, marks), own.pop(0)))
        states = entering.shape[1]
        leaving = [jnp.pad(each.leaving, (0, states - len(each.link)), constant_values=IMPOSSIBLE) for each in swept]
        links = [jnp.where(each.leaving[:, None] > IMPOSSIBLE / 2, each.link, 0) for each in swept]
        links = [jnp.pad(link, (0, states - len(link))) for link in links]
        return jnp.stack(leaving), jnp.stack(links), [each.record for each in swept]

    def backward(
        self,
        trellis: Trellis,
        rows: Scores,
        marks: Marks,
        record: Tree,
        endings: Variables,
        gold: Int[Array, "position track"] | None,
    ) -> Found:
        """Go back through a chunk from the probabilities of the states at its end."""
        own = [(record[number], endings[number, : each.states]) for number, each in enumerate(self.automata)]
        marginals = [trellis.marginals(automaton, self.classes, *own.pop(0)) for automaton in self.summed]
        if marginals:
            rows = sum(marginals[1:], marginals[0])

        def logarithms(values: Array) -> Array:
            return jnp.log(values.clip(_LEAST_MARGINAL, 1)) if marginals else values

        def picked(classes: Array) -> Array:
            return logarithms(jnp.take_along_axis(rows, classes.clip(0), axis=1, mode="clip"))

        paths = []
        for track, (pointers, ending) in zip(self.tracks, own, strict=True):
            arcs = trellis.best_arcs(track.automaton, pointers, ending.argmax())
            classes = jnp.where(arcs == NO_ARC, -1, jnp.asarray(track.classes, jnp.int32).at[arcs].get(mode="clip"))
            probabilities = jnp.exp(picked(classes[:, None])[:, 0])
            weights = jnp.rint(CERTAIN * jnp.fmin(jnp.fmax(probabilities, 0), 1)).astype(jnp.uint32)
            runs, count = trellis.runs(track.codes.astype(np.int32), classes, weights, marks.astype(jnp.int32))
            first_runs = runs[: len(runs) // _POSITIONS_OF_RUN] if len(runs) > _FEW_RUNS else None
            paths.append(FoundPath(count, runs, first_runs, *((None, None) if gold is None else (classes, weights))))
        return Found(paths, None if paths else logarithms(rows), None if gold is None else picked(gold))

    def whole(self, trellis: Trellis, rows: Scores, marks: Marks, entering: Variables, gold: Array | None) -> Found:
        """Search a chunk that nothing follows."""
        leaving, _, record = self.forward(trellis, rows, marks, entering)
        return self.backward(trellis, rows, marks, record, jax.nn.softmax(leaving), gold)
