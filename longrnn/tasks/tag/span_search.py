"""What a tagger's decoder looks for: the best legal path of each of a scheme's tracks."""

import functools
from dataclasses import dataclass
from typing import Self

import jax.numpy as jnp
import numpy as np

from longrnn.data.labels.automaton import KIND_SHIFT
from longrnn.data.labels.scheme import Scheme
from longrnn.kernels.trellis import Marks, Scores
from longrnn.runtime.search import Search, Track

_LEAST_PERMITTED = -1e4
"""A class that the input permits must beat one that it forbids, whatever the network says."""


@dataclass(frozen=True)
class SpanSearch(Search):
    """The search of a scheme. Its runs never cross the edge of a span."""

    scheme: Scheme
    crf: bool
    constrained: bool
    """Whether the positions have kinds."""

    @classmethod
    def of(cls, scheme: Scheme, *, crf: bool, constrained: bool) -> Self:
        """Make the search for the outputs of a network with or without a CRF."""
        return cls(len(scheme.leaves), scheme.automata if crf else (), scheme, crf, constrained)

    @functools.cached_property
    def columns(self) -> list[slice]:
        """Each track's classes among the outputs."""
        firsts = (0, *self.scheme.track_starts)
        return [slice(first, first + len(part.leaves)) for first, part in zip(firsts, self.scheme.parts, strict=True)]

    @functools.cached_property
    def tracks(self) -> tuple[Track, ...]:
        """The automaton by which each track is decoded."""
        codes = np.concatenate([_codes(part) for part in self.scheme.parts])
        tracks = []
        for part, columns in zip(self.scheme.parts, self.columns, strict=True):
            automaton, classes = part.decoding
            own = automaton.classes if classes is None else classes[automaton.classes]
            tracks.append(Track(automaton, columns.start + own, codes))
        return tuple(tracks)

    def weighed(self, track: int, rows: Scores, marks: Marks) -> tuple[Scores, Marks]:
        """Put what the input forbids into the scores, so that there is a path even if it forbids them all."""
        part = self.scheme.parts[track]
        rows = rows[:, self.columns[track]]
        if self.constrained:
            permitted = jnp.asarray(part.automata[0].permitted).at[marks >> KIND_SHIFT].get(mode="clip")
            rows = jnp.where(permitted, jnp.fmax(rows, _LEAST_PERMITTED), -jnp.inf)
        elif not self.crf:
            rows = part.weigh(rows)
        return rows, marks & (1 << KIND_SHIFT) - 1 | self.tracks[track].automaton.free_kind << KIND_SHIFT


def _codes(scheme: Scheme) -> np.ndarray:
    """Classes are of one group if they have the same label on every level. One that opens a span begins a run.

    Where the scheme's `breaks` part the spans, a run has only one class, and ends if that breaks with itself.
    """
    opens = [level.opens for level in scheme.levels if level.opens is not None]
    if len(opens) < len(scheme.levels):
        classes = np.arange(len(scheme.leaves))
        return 2 * classes + np.any([*opens, scheme.breaks(classes.repeat(2))[::2]], axis=0)
    _, groups = np.unique([level.labels for level in scheme.levels], axis=1, return_inverse=True)
    return 2 * groups.ravel() + np.any(opens, axis=0)
