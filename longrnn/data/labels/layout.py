"""Which tracks a tagger gets for its training data.

A span's depth counts the shorter spans of its own label that it overlaps, one upon another. All spans of one label and
depth lie on one track, which they share with those that they never overlap in training.
"""

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from longrnn.data.labels import codec_named, scheme_named
from longrnn.data.labels.tracks import Tracks
from longrnn.data.raw.corpus import RawCorpus
from longrnn.system.column import Column

_Layer = tuple[str, int]
"""A label and a depth."""


def tracks_for(train: RawCorpus, base: object, *, crf: bool) -> Tracks:
    """Lay out the training data's labels. Those of a `base` with the same kind of labels keep their places."""
    scheme = scheme_named(train.scheme)
    kind = codec_named(scheme.learned_as[crf] if scheme.learned_as else scheme.name)
    earlier: list[list[_Layer]] = []
    if isinstance(base, Tracks) and isinstance(base.codecs[0], kind) and (base.columns or not scheme.column_of):
        earlier = [
            list(zip(codec.labels, depths, strict=True)) for codec, depths in zip(base.codecs, base.depths, strict=True)
        ]
    counts = _layer_counts(train)
    if not scheme.column_of and (train.has_overlaps or len(earlier) > 1):
        layers = [dict(sorted(each.items())) for each in _packed(counts, _conflicts(train), earlier)]
        codecs = tuple(kind(tuple(each)) for each in layers)
        return Tracks(tuple(sorted(set().union(*layers))), codecs, tuple(tuple(each.values()) for each in layers))
    labels = dict.fromkeys([*scheme.labels, *(label for label, _ in itertools.chain(*earlier, sorted(counts)))])
    columns: dict[str, list[str]] = {}
    for label in labels:
        columns.setdefault(scheme.column_of(label) if scheme.column_of else "", []).append(label)
    return Tracks.of(*(kind(tuple(own)) for own in columns.values()), columns=scheme if len(columns) > 1 else None)


def _packed(
    counts: Counter[_Layer], conflicts: dict[_Layer, set[_Layer]], earlier: list[list[_Layer]]
) -> list[dict[str, int]]:
    """Each track's labels with their depths, on as few tracks as a greedy choice finds, the commonest first.

    The `earlier` ones keep their tracks, unless they now overlap another label there.
    """
    homes = {layer: number for number, own in enumerate(earlier) for layer in own}
    tracks: list[dict[str, int]] = [{} for _ in earlier]
    for label, depth in dict.fromkeys([*homes, *sorted(counts, key=lambda layer: (-counts[layer], layer))]):
        rivals = conflicts.get((label, depth), set())
        choices = [tracks[homes[label, depth]]] if (label, depth) in homes else tracks
        free = next((each for each in choices if label not in each and rivals.isdisjoint(each.items())), None)
        if free is None:
            tracks.append(free := {})
        free[label] = depth
    return tracks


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
