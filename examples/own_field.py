"""A field from outside the package: melodies, with a format, an encoder and a label scheme of their own.

A `.melody` file has a tune on each line, as MIDI pitches with a bar between phrases: `60 62 64 | 67 65 64 62`.
Import this file and use `longrnn.train` as usual, or run it in place of the command:

    python examples/own_field.py train tunes.melody --out runs/phrases
"""

import itertools
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

import longrnn
from longrnn.cli import main
from longrnn.config import Config, Reading
from longrnn.data.encoders.base import Encoder, InputSpec
from longrnn.data.labels.codec import Arc, Codec
from longrnn.data.labels.scheme import Scheme
from longrnn.data.raw.corpus import RawCorpus
from longrnn.files.input_file import File
from longrnn.files.parts import End, Part, RawSpans
from longrnn.system.team import ALONE, Team
from longrnn.wing import FileFormat, Wing


def read_melodies(file: File, reading: Reading, *, labelled: bool) -> Iterator[Part]:
    """Give each tune as a document whose code points are its pitches, with a span for each phrase."""
    for number, line in enumerate(file.lines(), 1):
        place = f"{file.name}, line {number}"
        phrases = [phrase.split() for phrase in line.split("|") if phrase.strip()]
        pitches = [pitch for phrase in phrases for pitch in phrase]
        if not all(pitch.isdecimal() and int(pitch) < 128 for pitch in pitches):
            raise longrnn.LongRNNError(f"{place}: write each pitch as a whole number below 128.")
        if not pitches:
            continue
        yield "".join(chr(int(pitch)) for pitch in pitches)
        if labelled:
            edges = itertools.accumulate(map(len, phrases), initial=0)
            yield RawSpans(place, [(start, end, "phrase") for start, end in itertools.pairwise(edges)])
        yield End(place, number, labelled)


@dataclass(frozen=True)
class Intervals(Encoder):
    """Each note as its step from the one before, so that a tune reads the same in every key."""

    widest: int = 12

    @classmethod
    def fit(cls, train: RawCorpus, config: Config, base: Self | None, team: Team) -> tuple[Self, np.ndarray] | None:
        """Take the data if it is melodies. There is nothing to learn from it, and no noise."""
        return (base or cls(), np.zeros(0)) if train.scheme == Phrases.scheme.name else None

    @property
    def spec(self) -> InputSpec:
        """An id for what is unknown, one for a tune's first note, and one for each step."""
        return InputSpec(keys=[None, "^", *(f"{step:+}" for step in range(-self.widest, self.widest + 1))])

    def encode(self, raw: RawCorpus, team: Team = ALONE) -> Iterator[np.ndarray]:
        """Give the ids, tune by tune."""
        for start, stop in raw.document_ranges():
            steps = np.diff(raw.content.read(start, stop).astype(int)).clip(-self.widest, self.widest)
            yield np.r_[1, 2 + self.widest + steps][: stop - start, None]


class Phrases(Codec):
    """Every note is in a phrase, so a note only begins one or goes on with one."""

    scheme = Scheme("phrases", "phrases of melodies")

    def arcs(self) -> Iterator[Arc]:
        """Give the two classes."""
        yield Arc("begins", label=0, opens=True)
        yield Arc("goes on", label=0)


longrnn.register(
    Wing(
        formats=(FileFormat("melody", ".melody", read_melodies, scheme="phrases"),),
        encoders=(Intervals,),
        schemes={"phrases": Phrases},
    )
)

if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
