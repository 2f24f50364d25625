"""DNA as a gene finder reads it: a fixed id for each base, so that either strand can be made from the other."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from longrnn.data.encoders.base import Arrays, Encoder, InputSpec
from longrnn.data.raw.corpus import RawCorpus
from longrnn.genomes.finder.automata import AMBIGUOUS, BASES
from longrnn.system.files import Json
from longrnn.system.team import ALONE, Team

COMPLEMENTS = np.array([0, 4, 3, 2, 1, 8, 7, 6, 5], np.uint8)
"""The id of each id's complement."""
PLAIN_BASES = np.array([AMBIGUOUS, 0, 1, 2, 3, 0, 1, 2, 3], np.uint8)
"""Each id's index in `BASES`, whether it is masked or not."""


@dataclass(frozen=True)
class Bases(Encoder):
    """Id 0 is any other letter, and 1 to 4 are A, C, G and T or U. With `masked_share`, 5 to 8 are small letters."""

    masked_share: float | None = None
    """The share of small letters in training, if soft-masking is an input."""

    @functools.cached_property
    def spec(self) -> InputSpec:
        """One column, with an id for each letter."""
        letters = [None, *BASES, *("" if self.masked_share is None else BASES.lower())]
        return InputSpec(keys=letters, unknown_warning="are not A, C, G, T or N. Check that this is DNA")

    def ids(self, codes: np.ndarray) -> np.ndarray:
        """Give the id of each code point."""
        return self._table.take(codes, mode="clip")

    def encode(self, raw: RawCorpus, team: Team = ALONE) -> Iterator[np.ndarray]:
        """Give the ids of the forward strands."""
        return (self.ids(codes)[:, None] for codes in raw.content.chunks())

    def describe(self) -> tuple[Json, Arrays]:
        """Describe the encoder as JSON."""
        return {"alphabet": self.spec.symbols, "masked_share": self.masked_share}, {}

    @classmethod
    def restore(cls, about: Json, arrays: Arrays) -> Self | None:
        """Rebuild the encoder of a stored gene finder."""
        return cls(about["masked_share"]) if "masked_share" in about else None

    @functools.cached_property
    def _table(self) -> np.ndarray:
        table = np.zeros(128, np.uint8)
        for index, letters in enumerate(("A", "C", "G", "TU"), 1):
            table[list(letters.encode())] = index
            table[list(letters.lower().encode())] = index if self.masked_share is None else index + len(BASES)
        return table


def letter_counts(raw: RawCorpus) -> np.ndarray:
    """Count each ASCII character of a text. The last count is also of all others."""
    counts = np.zeros(128, np.int64)
    for codes in raw.content.chunks():
        counts += np.bincount(codes.clip(max=127), minlength=128)
    return counts


def masked_share(raw: RawCorpus) -> float:
    """Give the share of a text's bases that are small letters."""
    counts = letter_counts(raw)
    return float(counts[list(b"acgtu")].sum() / max(1, counts[list(b"acgtuACGTU")].sum()))
