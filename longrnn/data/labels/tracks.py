"""What a tagger's outputs stand for: the classes of one track or of several, side by side."""

import dataclasses
import functools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from longrnn.data.description import fields_of, with_fields
from longrnn.data.labels import codec_named, scheme_named, spacing
from longrnn.data.labels.automaton import Automaton
from longrnn.data.labels.codec import Codec, label_indices
from longrnn.data.labels.scheme import RESULTS, Scheme
from longrnn.data.labels.track import Track
from longrnn.data.raw.corpus import RawCorpus
from longrnn.data.raw.spans import overlapping
from longrnn.files.scripts import BLANKS
from longrnn.system.files import Json

_OVERLAPPING = "tracks"
"""What a model whose spans may overlap stores in place of a scheme's name."""


@dataclass(frozen=True)
class Tracks:
    """Iterating gives each `Track`. There are several for spans that overlap, and for several columns of labels."""

    labels: tuple[str, ...]
    codecs: tuple[Codec, ...]
    depths: tuple[tuple[int, ...], ...]
    """For each label of each track, how many shorter spans of that label lie under those that the track holds."""
    columns: Scheme | None = None
    """The data's scheme, if each track is one of its columns."""

    @classmethod
    def of(cls, *codecs: Codec, columns: Scheme | None = None) -> Self:
        """Make the tracks of codecs that have no label in common."""
        labels = tuple(label for codec in codecs for label in codec.labels)
        return cls(labels, codecs, tuple((0,) * len(codec.labels) for codec in codecs), columns)

    def __iter__(self) -> Iterator[Track]:
        return iter(self._tracks)

    def __getitem__(self, number: int) -> Track:
        return self._tracks[number]

    def __len__(self) -> int:
        return len(self.codecs)

    @functools.cached_property
    def _tracks(self) -> list[Track]:
        tracks: list[Track] = []
        for codec in self.codecs:
            tracks.append(Track(codec, self.labels, tracks[-1].columns.stop if tracks else 0))
        return tracks

    @functools.cached_property
    def scheme(self) -> Scheme:
        """How the model's labelled data is read, and its results are written."""
        own = self.codecs[0].scheme
        if len(self) == 1:
            return own
        whole = self.columns or dataclasses.replace(own, results=RESULTS, by_row=False, plain_tags=False)
        return dataclasses.replace(whole, overlaps="keep")

    @functools.cached_property
    def classes(self) -> list[str]:
        """The name of each output. Those of the second track have names such as `B-PER/2`."""
        return [arc.name + f"/{number + 1}" * bool(number) for number, track in enumerate(self) for arc in track.arcs]

    @functools.cached_property
    def automata(self) -> tuple[Automaton, ...]:
        """The automaton of each track, with its classes counted over all."""
        return tuple(
            dataclasses.replace(track.automaton, classes=track.automaton.classes + track.columns.start)
            for track in self
        )

    @property
    def track_starts(self) -> tuple[int, ...]:
        """The first class of each track but the first."""
        return tuple(track.columns.start for track in self._tracks[1:])

    @property
    def tolerance(self) -> int:
        """The positions by which a span may be off, unless the user says otherwise."""
        return max(codec.tolerance for codec in self.codecs)

    def blanks(self, *, words: bool) -> str | None:
        """Name the blanks that constrain decoding, if any do. With `words`, the input came as words."""
        if self.scheme.heeds_blanks == "always":
            return spacing.all_blanks()
        return BLANKS if words and self.scheme.heeds_blanks == "in words" else None

    def targets_of(self, raw: RawCorpus, start: int, stop: int) -> np.ndarray:
        """Give the classes `[position, track]` of a corpus's positions `[start, stop)`."""
        margin = self.tolerance
        levels = [overlapping(level, start - margin, stop + margin) for level in raw.levels]
        targets = np.empty((stop - start, len(self)), np.int32)
        for number, track in enumerate(self):
            indices = label_indices(track.codec.labels, raw.labels)
            own = levels[: len(track.levels)] if len(self) == 1 else [self._share(number, raw, levels, indices)]
            for spans in own:
                spans["label"] = indices[spans["label"]]
            classes = track.targets(own, start - margin, stop + margin)[margin : margin + stop - start]
            targets[:, number] = np.where(classes < 0, classes, classes + track.columns.start)
        return targets

    def _share(self, number: int, raw: RawCorpus, levels: list[np.ndarray], indices: np.ndarray) -> np.ndarray:
        """The spans on one of several tracks. Only outside training can one find no track, or its own taken."""
        depths = np.array([*self.depths[number], -1])[indices]
        if column_of := self.scheme.column_of:  # to which a label belongs even if the model lacks it
            depths[[column_of(label) == column_of(self.codecs[number].labels[0]) for label in raw.labels]] = 0
        pairs = zip(levels, raw.level_depths, strict=True)
        own = np.sort(np.concatenate([spans[depths[spans["label"]] == depth] for spans, depth in pairs]), order="start")
        return own[own["start"] >= np.maximum.accumulate(np.r_[0, own["end"]])[:-1]]

    def describe_outputs(self) -> Json:
        """Describe all but the classes as JSON."""
        each = [{"scheme": codec.scheme.name, **fields_of(codec)} for codec in self.codecs]
        if len(self) == 1:
            return each[0]
        for about, track, depths in zip(each, self, self.depths, strict=True):
            about.update(classes=[arc.name for arc in track.arcs], depths=depths)
        return {"scheme": self.columns.name if self.columns else _OVERLAPPING, "labels": self.labels, "tracks": each}

    @classmethod
    def restore_outputs(cls, about: Json) -> Self:
        """Rebuild stored tracks. Damage raises ValueError or KeyError."""
        labels = tuple(about["labels"])
        each = about.get("tracks", [about])
        codecs = tuple(with_fields(codec_named(track["scheme"]), track) for track in each)
        depths = tuple(tuple(track.get("depths", [0] * len(labels))) for track in each)
        in_columns = len(each) > 1 and about["scheme"] != _OVERLAPPING
        tracks = cls(labels, codecs, depths, scheme_named(about["scheme"]) if in_columns else None)
        if tracks.classes != about["classes"]:
            raise ValueError("its classes do not follow from its labels")
        return tracks
