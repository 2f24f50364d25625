"""The search of many tracks, in which those that are alike take turns in one loop.

It finds what one search of them all does. But compiling takes some megabytes for each track that has code of its own.
"""

import functools
from collections.abc import Iterator
from dataclasses import dataclass, field
from operator import itemgetter

import jax
import jax.numpy as jnp
import numpy as np

from longrnn.arrays import Tree
from longrnn.data.labels.automaton import Automaton
from longrnn.kernels.trellis import Marks, Scores, Trellis
from longrnn.runtime.search import Found, FoundPath, Links, Search, Variables

MOST_UNROLLED = 8
"""So many tracks are searched without a loop."""


@jax.tree_util.register_dataclass
@dataclass
class _Paths:
    """Each loop's paths, stacked. They are taken apart on the host, since a program would need code for each."""

    stacked: list[FoundPath]
    order: tuple[int, ...] = field(metadata={"static": True})

    def __iter__(self) -> Iterator[FoundPath]:
        loops = jax.device_get(self.stacked)
        paths = [jax.tree.map(itemgetter(turn), loop) for loop in loops for turn in range(len(loop.runs))]
        return (paths[place] for place in self.order)


@dataclass(frozen=True)
class LoopedSearch(Search):
    """Searches that lie side by side, each over its own classes and with as many automata as the others."""

    parts: tuple[Search, ...]

    @classmethod
    def of(cls, *parts: Search) -> "LoopedSearch":
        """Join the searches of single tracks. Equal ones will share a loop."""
        return cls(sum(part.classes for part in parts), (), parts)

    @property
    def automata(self) -> tuple[Automaton, ...]:
        """Those of each part in turn."""
        return tuple(automaton for part in self.parts for automaton in part.automata)

    @functools.cached_property
    def _loops(self) -> dict[Search, np.ndarray]:
        """The numbers of the parts that each loop takes."""
        return {one: np.flatnonzero([part == one for part in self.parts]) for one in dict.fromkeys(self.parts)}

    @functools.cached_property
    def _firsts(self) -> np.ndarray:
        return np.cumsum([0, *(part.classes for part in self.parts)], dtype=np.int32)

    @functools.cached_property
    def _order(self) -> np.ndarray:
        """Where each part comes among the turns of all loops."""
        return np.concatenate(list(self._loops.values())).argsort()

    def position_bytes(self, trellis: Trellis) -> int:
        """Add up those of the parts."""
        return sum(part.position_bytes(trellis) for part in self.parts)

    def forward(
        self, trellis: Trellis, rows: Scores, marks: Marks, entering: Variables
    ) -> tuple[Variables, Links, Tree]:
        """Sweep each part. The record has one for each loop."""

        def sweep(part: Search, number: jax.Array) -> Tree:
            scores, variables = self._own(part, number, rows, entering)
            return part.forward(trellis, scores, marks, variables)

        swept = [jax.lax.map(functools.partial(sweep, part), numbers) for part, numbers in self._loops.items()]
        *stacked, records = zip(*swept, strict=True)
        leaving, links = (jax.lax.collapse(jnp.concatenate(each)[self._order], 0, 2) for each in stacked)
        return leaving, links, records

    def backward(
        self, trellis: Trellis, rows: Scores, marks: Marks, record: Tree, endings: Variables, gold: jax.Array | None
    ) -> Found:
        """Go back through each part, and count its classes over all."""

        def trace(part: Search, turn: tuple[jax.Array, Tree]) -> Found:
            number, recorded = turn
            first = jnp.asarray(self._firsts)[number]
            scores, variables = self._own(part, number, rows, endings)
            wanted = None if gold is None else gold[:, number, None] - first
            found = part.backward(trellis, scores, marks, recorded, variables, wanted)
            return found._replace(paths=[_counted_from(first, path) for path in found.paths])

        turns = zip(self._loops.items(), record, strict=True)
        found = [jax.lax.map(functools.partial(trace, part), (numbers, own)) for (part, numbers), own in turns]
        if paths := [path for each in found for path in each.paths]:
            of_gold = None if gold is None else jnp.concatenate([each.of_gold for each in found])[self._order, :, 0].T
            return Found(_Paths(paths, tuple(self._order.tolist())), None, of_gold)
        columns = np.concatenate([np.arange(*self._firsts[number : number + 2]) for number in self._order.argsort()])
        marginals = [each.log_marginals.swapaxes(0, 1).reshape(len(rows), -1) for each in found]
        return Found([], jnp.concatenate(marginals, axis=1)[:, columns.argsort()], None)

    def _own(self, part: Search, number: jax.Array, rows: Scores, variables: Variables) -> tuple[jax.Array, jax.Array]:
        """The columns of the scores, and the rows of the variables, that belong to the part with this `number`."""
        count = len(part.automata)
        scores = jax.lax.dynamic_slice_in_dim(rows, jnp.asarray(self._firsts)[number], part.classes, axis=1)
        return scores, jax.lax.dynamic_slice_in_dim(variables, number * count, count)


def _counted_from(first: jax.Array, path: FoundPath) -> FoundPath:
    runs = path.runs.at[:, 1:3].add(first.astype(path.runs.dtype))
    return FoundPath(path.run_count, runs, None, None if path.classes is None else path.classes + first, path.weights)
