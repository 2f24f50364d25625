"""What a tagger's decoder looks for: the best legal path of each of its tracks."""

import functools
from dataclasses import dataclass, replace
from typing import Self

import jax.numpy as jnp
import numpy as np

from longrnn.data.labels.automaton import KIND_SHIFT
from longrnn.data.labels.track import Level
from longrnn.data.labels.tracks import Tracks
from longrnn.kernels.trellis import Marks, Scores
from longrnn.runtime.looped_search import LoopedSearch
from longrnn.runtime.search import Search, Track

_LEAST_PERMITTED = -1e4
"""A class that the input permits must beat one that it forbids, whatever the network says."""


@dataclass(frozen=True)
class SpanSearch(Search):
    """The search of a tagger's tracks. Its runs never cross the edge of a span."""

    outputs: Tracks
    constrained: bool
    """Whether the positions have kinds."""

    @classmethod
    def of(cls, outputs: Tracks, *, crf: bool, constrained: bool) -> Self:
        """Make the search for the outputs of a network with or without a CRF."""
        return cls(len(outputs.classes), outputs.automata if crf else (), outputs, constrained)

    @functools.cached_property
    def tracks(self) -> tuple[Track, ...]:
        """The automaton by which each track is decoded."""
        codes = np.concatenate([_codes(track.levels) for track in self.outputs])
        return tuple(Track(each.decoded_by, each.columns.start + each.decoded_as, codes) for each in self.outputs)

    def looped(self) -> LoopedSearch:
        """Give the same search, in which tracks that differ only in their labels' names share a loop."""
        alike: dict[object, SpanSearch] = {}
        parts = []
        for track in self.outputs:
            key = replace(track.codec, labels=()), track.automaton, _codes(track.levels).tobytes()
            own = self.of(Tracks.of(track.codec), crf=bool(self.summed), constrained=self.constrained)
            parts.append(alike.setdefault(key, own))
        return LoopedSearch.of(*parts)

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


def _codes(levels: list[Level]) -> np.ndarray:
    """Classes are of one group if they have the same label on every level. One that opens a span begins a run.

    Where spans are not marked, a run has only one class, and a single position if that opens or closes a span.
    """
    if not levels[0].marked:
        return 2 * np.arange(len(levels[0].labels)) + (levels[0].opens | levels[0].closes)
    _, groups = np.unique([level.labels for level in levels], axis=1, return_inverse=True)
    return 2 * groups.ravel() + np.any([level.opens for level in levels], axis=0)
