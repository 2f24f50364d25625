"""Spans that overlap, on several tracks. Each track has a scheme of its own, and a class at every position.

A span's depth counts the shorter spans of its own label that it overlaps, one upon another. All spans of one label and
depth lie on one track, which they share with those that they never overlap in training.
"""

import dataclasses
import functools
import itertools
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from longrnn.data.labels import scheme_named
from longrnn.data.labels.automaton import Automaton
from longrnn.data.labels.scheme import Arc, Scheme, label_indices
from longrnn.data.raw.corpus import RawCorpus
from longrnn.data.raw.spans import overlapping
from longrnn.system.column import Column

_Layer = tuple[str, int]
"""A label and a depth."""


@dataclass(frozen=True)
class Tracks(Scheme):
    """The classes of all tracks, one after another. Those of the second have names such as `B-PER/2`."""

    tracks: tuple[Scheme, ...] = ()
    depths: tuple[tuple[int, ...], ...] = ()
    """For each track, the depth of each of its labels."""

    name = "tracks"
    overlaps = "keep"

    @classmethod
    def fitting(cls, kind: type[Scheme], train: RawCorpus, base: object = None) -> Self:
        """Lay the training data's spans on as few tracks as a greedy choice finds, the commonest first.

        The labels of a `base` of the same kind keep their tracks, unless they now overlap another label there.
        """
        conflicts = _conflicts(train)
        earlier = layers_of(base, kind)
        homes = {layer: number for number, own in enumerate(earlier) for layer in own}
        layers: list[dict[str, int]] = [{} for _ in earlier]
        counts = _layer_counts(train)
        for label, depth in dict.fromkeys([*homes, *sorted(counts, key=lambda layer: (-counts[layer], layer))]):
            rivals = conflicts.get((label, depth), set())
            choices = [layers[homes[label, depth]]] if (label, depth) in homes else layers
            free = next((each for each in choices if label not in each and rivals.isdisjoint(each.items())), None)
            if free is None:
                layers.append(free := {})
            free[label] = depth
        tracks = tuple(kind.for_labels(tuple(sorted(each))) for each in layers)
        depths = tuple(tuple(each[label] for label in sorted(each)) for each in layers)
        return cls(tuple(sorted(set().union(*layers))), tracks, depths)

    @property
    def read_as(self) -> str:
        """The name of its tracks' scheme."""
        return self.tracks[0].name

    @property
    def parts(self) -> tuple[Scheme, ...]:
        """The scheme of each track."""
        return self.tracks

    def blanks(self, *, words: bool) -> str | None:
        """Name the blanks that constrain each track."""
        return self.tracks[0].blanks(words=words)

    def fitted(self, train: RawCorpus, targets: Column, kinds: Column | None) -> Self:
        """Fit each track's decoding."""
        return dataclasses.replace(self, tracks=tuple(track.fitted(train, targets, kinds) for track in self.tracks))

    def _arcs(self) -> Iterator[Arc]:
        for number, track in enumerate(self.tracks):
            labels = [*label_indices(self.labels, track.labels).tolist(), -1]
            suffix = f"/{number + 1}" if number else ""
            yield from (arc._replace(name=arc.name + suffix, label=labels[arc.label]) for arc in track._arcs())

    @functools.cached_property
    def automata(self) -> tuple[Automaton, ...]:
        """The automaton of each track, with its classes counted over all."""
        own = (track.automata[0] for track in self.tracks)
        pairs = zip(own, (0, *self.track_starts), strict=True)
        return tuple(dataclasses.replace(automaton, classes=automaton.classes + first) for automaton, first in pairs)

    @functools.cached_property
    def track_starts(self) -> tuple[int, ...]:
        """The first class of each track but the first."""
        return tuple(itertools.accumulate(len(track.leaves) for track in self.tracks[:-1]))

    def targets_of(self, raw: RawCorpus, start: int, stop: int) -> np.ndarray:
        """Give the classes `[position, track]`. Only outside training can a span find no track, or its own taken."""
        levels = [overlapping(level, start, stop) for level in raw.levels]
        spans = np.concatenate(levels)
        depths = np.repeat(raw.level_depths, list(map(len, levels)))
        columns = []
        for track, own_depths, first in zip(self.tracks, self.depths, (0, *self.track_starts), strict=True):
            labels = label_indices(track.labels, raw.labels)[spans["label"]]
            belongs = np.array([*own_depths, -1])[labels] == depths
            own = spans[belongs]
            own["label"] = labels[belongs]
            own = np.sort(own, order="start")
            reach = np.maximum.accumulate(np.r_[0, own["end"]])[:-1]
            classes = track.targets([own[own["start"] >= reach]], start, stop)
            columns.append(np.where(classes < 0, classes, first + classes))
        return np.stack(columns, axis=1)

    def describe_outputs(self) -> dict[str, Any]:
        """Describe the scheme as JSON."""
        pairs = zip(self.tracks, self.depths, strict=True)
        tracks = [track.describe_outputs() | {"classes": track.classes, "depths": depths} for track, depths in pairs]
        return {"scheme": self.name, "labels": self.labels, "tracks": tracks}

    @classmethod
    def restore_outputs(cls, about: Mapping[str, Any]) -> Self:
        """Rebuild a stored scheme. Damage raises ValueError or KeyError."""
        tracks = tuple(scheme_named(each["scheme"]).restore_outputs(each) for each in about["tracks"])
        return cls(tuple(about["labels"]), tracks, tuple(tuple(each["depths"]) for each in about["tracks"]))


def layers_of(base: object, kind: type[Scheme]) -> list[list[_Layer]]:
    """List what each track of an earlier model holds, if its labels are of this `kind`."""
    if isinstance(base, Tracks) and isinstance(base.tracks[0], kind):
        pairs = zip(base.tracks, base.depths, strict=True)
        return [list(zip(track.labels, depths, strict=True)) for track, depths in pairs]
    return [[(label, 0) for label in base.labels]] if isinstance(base, kind) else []


def _layer_counts(raw: RawCorpus) -> Counter[_Layer]:
    counts = Counter[_Layer]()
    for level, depth in zip(raw.levels, raw.level_depths, strict=True):
        for spans in level.chunks():
            counts.update({(raw.labels[label], depth): n for label, n in Counter(spans["label"].tolist()).items()})
    return counts


def _conflicts(raw: RawCorpus) -> dict[_Layer, set[_Layer]]:
    """For each label and depth, those that its spans overlap somewhere."""
    conflicts: dict[_Layer, set[_Layer]] = {}
    levels = zip(raw.levels, raw.level_depths, strict=True)
    for (lower, lower_depth), (upper, upper_depth) in itertools.combinations(levels, 2):
        for below, above in _overlapping_labels(lower, upper):
            one = (raw.labels[below], lower_depth)
            other = (raw.labels[above], upper_depth)
            conflicts.setdefault(one, set()).add(other)
            conflicts.setdefault(other, set()).add(one)
    return conflicts


def _overlapping_labels(lower: Column, upper: Column) -> Iterator[Sequence[int]]:
    """The pairs of labels, one from each level, whose spans overlap."""
    for above in upper.chunks():
        first = lower.search(int(above["start"][0]) + 1, "end")
        for below in lower.chunks(first, lower.search(int(above["end"][-1]), "start")):
            firsts = below["end"].searchsorted(above["start"], "right")
            counts = below["start"].searchsorted(above["end"]) - firsts
            indices = np.arange(counts.sum()) + np.repeat(firsts - (np.cumsum(counts) - counts), counts)
            yield from np.unique(np.stack([below["label"][indices], above["label"].repeat(counts)], 1), axis=0).tolist()
