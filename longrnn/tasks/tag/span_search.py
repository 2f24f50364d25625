"""What a tagger's decoder looks for: the best legal path of each of its tracks."""

import functools
from dataclasses import dataclass, replace
from operator import itemgetter

import jax
import jax.numpy as jnp
import numpy as np
from jax.lax import collapse

from longrnn.arrays import Tree
from longrnn.data.labels.automaton import KIND_SHIFT
from longrnn.data.labels.track import Level
from longrnn.data.labels.tracks import Tracks
from longrnn.kernels.trellis import Marks, Scores, Trellis
from longrnn.runtime.search import Found, FoundPath, Links, Search, Track, Variables

_LEAST_PERMITTED = -1e4
"""A class that the input permits must beat one that it forbids, whatever the network says."""
_MOST_UNROLLED = 8
"""Compiling takes some megabytes for each track that has code of its own."""


@dataclass(frozen=True)
class SpanSearch(Search):
    """The search of a tagger's tracks. Its runs never cross the edge of a span."""

    outputs: Tracks
    constrained: bool
    """Whether the positions have kinds."""

    @classmethod
    def of(cls, outputs: Tracks, *, crf: bool, constrained: bool) -> "SpanSearch":
        """Make the search for the outputs of a network with or without a CRF."""
        kind = _LoopedSearch if len(outputs) > _MOST_UNROLLED else cls
        return kind(len(outputs.classes), outputs.automata if crf else (), outputs, constrained)

    @functools.cached_property
    def tracks(self) -> tuple[Track, ...]:
        """The automaton by which each track is decoded."""
        codes = np.concatenate([_codes(track.levels) for track in self.outputs])
        return tuple(Track(each.decoded_by, each.columns.start + each.decoded_as, codes) for each in self.outputs)

    def weighed(self, track: int, rows: Scores, marks: Marks) -> tuple[Scores, Marks]:
        """Put what the input forbids into the scores, so that there is a path even if it forbids them all."""
        own = self.outputs[track]
        rows = rows[:, own.columns]
        if self.constrained:
            permitted = jnp.asarray(own.automaton.permitted).at[marks >> KIND_SHIFT].get(mode="clip")
            rows = jnp.where(permitted, jnp.fmax(rows, _LEAST_PERMITTED), -jnp.inf)
        if not self.summed:
            rows = own.decoding.weigh(rows)
        return rows, marks & (1 << KIND_SHIFT) - 1 | own.decoded_by.free_kind << KIND_SHIFT


class _LoopedSearch(SpanSearch):
    """Tracks that differ only in their labels' names take turns in one loop. It finds the same."""

    @functools.cached_property
    def _alike(self) -> list[tuple[SpanSearch, np.ndarray, np.ndarray, np.ndarray]]:
        """The search of one such track; and their numbers, their first classes and their rows of the variables."""
        groups: dict[object, list[int]] = {}
        for number, track in enumerate(self.outputs):
            key = replace(track.codec, labels=()), track.automaton, _codes(track.levels).tobytes()
            groups.setdefault(key, []).append(number)
        firsts = np.array((0, *self.outputs.track_starts), np.int32)
        rows = np.arange(len(self.automata)).reshape(-1, len(self.outputs)).T
        options = {"crf": bool(self.summed), "constrained": self.constrained}
        return [
            (SpanSearch.of(Tracks.of(self.outputs.codecs[own[0]]), **options), np.array(own), firsts[own], rows[own])
            for own in groups.values()
        ]

    def position_bytes(self, trellis: Trellis) -> int:
        return sum(len(numbers) * one.position_bytes(trellis) for one, numbers, _, _ in self._alike)

    def forward(
        self, trellis: Trellis, rows: Scores, marks: Marks, entering: Variables
    ) -> tuple[Variables, Links, Tree]:
        def sweep(one: SpanSearch, own: Tree) -> Tree:
            first, variables = own
            return one.forward(trellis, jax.lax.dynamic_slice_in_dim(rows, first, one.classes, 1), marks, variables)

        swept = [
            jax.lax.map(functools.partial(sweep, one), (firsts, jnp.asarray(entering)[at]))
            for one, _, firsts, at in self._alike
        ]
        leaving, links, records = zip(*swept, strict=True)
        order = np.concatenate([at for *_, at in self._alike]).argsort(axis=None)
        return collapse(jnp.concatenate(leaving), 0, 2)[order], collapse(jnp.concatenate(links), 0, 2)[order], records

    def backward(
        self, trellis: Trellis, rows: Scores, marks: Marks, record: Tree, endings: Variables, gold: jax.Array | None
    ) -> Found:
        def trace(one: SpanSearch, own: Tree) -> tuple[FoundPath, jax.Array | None]:
            number, first, recorded, variables = own
            scores = jax.lax.dynamic_slice_in_dim(rows, first, one.classes, 1)
            wanted = None if gold is None else gold[:, number, None] - first
            (path,), _, of_gold = one.backward(trellis, scores, marks, recorded, variables, wanted)
            runs = path.runs.at[:, 1:3].add(first.astype(path.runs.dtype))
            classes = None if path.classes is None else path.classes + first
            return FoundPath(path.run_count, runs, None, classes, path.weights), of_gold

        found: dict[int, Tree] = {}
        for (one, numbers, firsts, at), recorded in zip(self._alike, record, strict=True):
            stacked = jax.lax.map(functools.partial(trace, one), (numbers, firsts, recorded, endings[at]))
            found |= {number: jax.tree.map(itemgetter(place), stacked) for place, number in enumerate(numbers)}
        paths, of_gold = zip(*(found[number] for number in sorted(found)), strict=True)
        return Found(list(paths), None, None if gold is None else jnp.concatenate(of_gold, axis=1))


def _codes(levels: list[Level]) -> np.ndarray:
    """Classes are of one group if they have the same label on every level. One that opens a span begins a run.

    Where spans are not marked, a run has only one class, and a single position if that opens or closes a span.
    """
    if not levels[0].marked:
        return 2 * np.arange(len(levels[0].labels)) + (levels[0].opens | levels[0].closes)
    _, groups = np.unique([level.labels for level in levels], axis=1, return_inverse=True)
    return 2 * groups.ravel() + np.any([level.opens for level in levels], axis=0)
