"""DNA as a gene finder reads it: a fixed id for each base, so that either strand can be made from the other."""

import functools
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from longrnn.config import Config, Unit
from longrnn.data.encoders.base import Arrays, InputNoise, NoNoise
from longrnn.data.labels.scheme import Fold
from longrnn.data.raw.corpus import RawCorpus
from longrnn.genomes.finder.automata import AMBIGUOUS, BASES
from longrnn.system.team import ALONE, Team
from longrnn.wing import ContentKind

COMPLEMENTS = np.array([0, 4, 3, 2, 1, 8, 7, 6, 5], np.uint8)
"""The id of each id's complement."""
PLAIN_BASES = np.array([AMBIGUOUS, 0, 1, 2, 3, 0, 1, 2, 3], np.uint8)
"""Each id's index in `BASES`, whether it is masked or not."""


@dataclass(frozen=True)
class Bases:
    """Id 0 is any other letter, and 1 to 4 are A, C, G and T or U. With `masked_share`, 5 to 8 are small letters."""

    masked_share: float | None = None
    """The share of small letters in training, if soft-masking is an input."""

    reads: ClassVar[ContentKind] = "text"
    advice: ClassVar[str] = "Give it DNA, such as a FASTA file."
    unknown_warning: ClassVar[str] = "are not A, C, G, T or N. Check that this is DNA"

    unit: ClassVar[Unit] = "char"
    spellings: ClassVar[int] = 0
    dtype: ClassVar[np.dtype] = np.dtype(np.uint8)
    width: ClassVar[int] = 1
    feature_count: ClassVar[int] = 0
    feature_names: ClassVar[None] = None

    @classmethod
    def suits(cls, train: RawCorpus) -> bool:
        """Leave taggers to the other encoders: only the gene finder asks for this one."""
        return False

    @classmethod
    def fit(
        cls, train: RawCorpus, config: Config, fold: Fold, base: Self | None, team: Team
    ) -> tuple[Self, np.ndarray]:
        """Note how much of the data is masked, if that is an input. There is no noise."""
        return cls(masked_share(train) if fold == "none" else None), np.zeros(0)

    @property
    def symbols(self) -> list[str | None]:
        """The letter of each id."""
        return [None, *BASES, *("" if self.masked_share is None else BASES.lower())]

    @property
    def id_count(self) -> int:
        """The number of ids."""
        return len(self.symbols)

    def row_keys(self) -> list[Hashable]:
        """Give each id's letter."""
        return list(self.symbols)

    def ids(self, codes: np.ndarray) -> np.ndarray:
        """Give the id of each code point."""
        return self._table.take(codes, mode="clip")

    def encode(self, raw: RawCorpus, team: Team = ALONE) -> Iterator[np.ndarray]:
        """Give the ids of the forward strands."""
        return (self.ids(codes)[:, None] for codes in raw.content.chunks())

    def caseless(self) -> Self:
        """Give this encoder, which knows what a small letter means."""
        return self

    def noise(self, amounts: np.ndarray) -> InputNoise:
        """Leave the bases as they are, since one changed base can end a gene."""
        return NoNoise()

    def count_unknown(self, inputs: np.ndarray) -> int:
        """Count the positions that are no base."""
        return int(np.count_nonzero(inputs == 0))

    def unknown_symbols(self, raw: RawCorpus) -> list[str]:
        """List none, since every letter has an id."""
        return []

    def shown(self, inputs: np.ndarray) -> str:
        """Spell the ids."""
        return "".join(self.symbols[index] or "N" for index in inputs[:, 0].tolist())

    def describe(self) -> tuple[dict[str, Any], Arrays]:
        """Describe the encoder as JSON."""
        return {"alphabet": self.symbols, "masked_share": self.masked_share}, {}

    @classmethod
    def describes(cls, about: Mapping[str, Any]) -> bool:
        """Say whether a stored description is of this encoder."""
        return "masked_share" in about

    @classmethod
    def restore(cls, about: Mapping[str, Any], arrays: Arrays) -> Self:
        """Rebuild a stored encoder."""
        return cls(about["masked_share"])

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
