"""Code points to ids, with the ids of the n-grams that end at each position beside them.

All ids index one embedding table: unknown, the characters, an unknown for each n-gram length, and the n-grams. An
n-gram is known by its hash, among so many buckets that collisions are rare, and only if training saw it twice.
"""

import dataclasses
import functools
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Self, TypeVar

import numpy as np

from longrnn.config import Config, Unit
from longrnn.data.encoders.base import Arrays, Encoder, InputSpec, WordDropout, keys_of
from longrnn.data.labels import scheme_named, spacing
from longrnn.data.labels.scheme import Fold
from longrnn.data.raw.corpus import RawCorpus
from longrnn.errors import LongRNNError
from longrnn.system.column import CHUNK
from longrnn.system.files import Json
from longrnn.system.hashing import mix
from longrnn.system.team import ALONE, Team

UNKNOWN = 0
MAX_SYMBOLS = 1 << 17
MAX_NGRAMS = 100_000
BUCKETS = 1 << 22
_STORED_NGRAMS = "ngrams.buckets"


@dataclass(frozen=True, eq=False)
class Alphabet(Encoder):
    """The encoder of text, which gives each character and each common n-gram an id."""

    codes: np.ndarray
    """The known code points. The id of `codes[i]` is `i + 1`."""
    order: int = 1
    """The length of the longest n-gram."""
    ngrams: np.ndarray = field(default_factory=lambda: np.empty(0, np.int32))
    """The known n-grams' buckets, in the order of their ids."""
    fold: Fold = "none"
    unit: Unit = "char"

    @classmethod
    def fit(
        cls, train: RawCorpus, config: Config, base: Self | None, team: Team
    ) -> "tuple[Alphabet, np.ndarray] | None":
        """Fit an alphabet to text, in which the ids of `base` stay, and give each id's rate of word dropout."""
        if train.features:
            return None
        fold = scheme_named(train.scheme).preparation.fold(config)
        earlier = base.of_code_points() if base else None
        return fit_alphabet(train, config.model.ngrams, fold, config.model.dropout, earlier, team)

    def of_code_points(self) -> "Alphabet":
        """Give the same symbols as an alphabet that reads a raw corpus's code points, as this one does already."""
        return self

    @functools.cached_property
    def spec(self) -> InputSpec:
        """A column for each length of n-gram."""
        unknowns = [("unknown", length) for length in range(1, self.order)]
        buckets = self.ngrams if type(self) is Alphabet else ~self.ngrams  # a vocabulary hashes other codes
        return InputSpec(self.order, [*keys_of(self.symbols), *unknowns, *buckets.tolist()], unit=self.unit)

    @property
    def symbols(self) -> list[str | None]:
        """The character of each id but the n-grams'. The first, None, is the unknown one."""
        return [None, *map(chr, self.codes.tolist())]

    @property
    def size(self) -> int:
        """The number of ids, n-grams included."""
        return len(self.codes) + self.order + len(self.ngrams)

    def noise(self, amounts: np.ndarray) -> WordDropout:
        """Make the word dropout that has `amounts` as its rates."""
        return WordDropout(amounts, self.unknown_ids)

    def describe(self) -> tuple[Json, Arrays]:
        """Describe the symbols as JSON, and the n-grams as an array."""
        arrays = {_STORED_NGRAMS: self.ngrams} if self.order > 1 else {}
        return {"alphabet": self.symbols, "fold": self.fold, "ngrams": self.order}, arrays

    @classmethod
    def restore(cls, about: Json, arrays: Arrays) -> Self | None:
        """Rebuild a stored alphabet, and take its n-grams out of `arrays`."""
        if "encoder" in about or not (symbols := cls._of_stored_symbols(about)):
            return None
        ngrams = arrays.pop(_STORED_NGRAMS, np.empty(0, np.int32))
        return dataclasses.replace(symbols, order=about["ngrams"], ngrams=ngrams, fold=about["fold"])

    @classmethod
    def _of_stored_symbols(cls, about: Json) -> Self | None:
        return cls(np.array([ord(symbol) for symbol in about["alphabet"][1:]], np.int64))

    @functools.cached_property
    def unknown_ids(self) -> np.ndarray:
        """The unknown id for each n-gram length."""
        return np.r_[UNKNOWN, len(self.codes) + np.arange(1, self.order)]

    def encode(self, raw: RawCorpus, team: Team = ALONE) -> Iterator[np.ndarray]:
        """Give the corpus's ids `[position, order]`, in chunks."""

        def ids_from(start: int) -> list[np.ndarray]:
            return [self._ids_of(*_chunk(raw, start, self.order, self.fold)).astype(self.spec.dtype)]

        return (ids for (ids,) in team.map(ids_from, range(0, raw.positions, CHUNK)))

    def encode_last(self, codes: list[int]) -> np.ndarray:
        """The ids `[1, order]` at a document's end, from its last `order` codes, or all if it has fewer."""
        extended = np.array([0] * (self.order + 1 - len(codes)) + codes)
        return self._ids_of(extended[-1:], _buckets(extended, np.array([len(codes) - 1]), self.order)).astype(np.int32)

    def _ids_of(self, codes: np.ndarray, buckets: list[np.ndarray]) -> np.ndarray:
        ids = [self._code_ids.take(codes, mode="clip")]
        for unknown, bucket in zip(self.unknown_ids[1:], buckets, strict=True):
            known = self._bucket_ids[bucket]
            ids.append(np.where(known, known, unknown))
        return np.stack(ids, axis=1)

    @functools.cached_property
    def _code_ids(self) -> np.ndarray:
        table = np.zeros(self.codes.max(initial=0) + 2, np.int32)  # every higher code point is clipped to the last
        table[self.codes] = np.arange(1, len(self.codes) + 1)
        return table

    @functools.cached_property
    def _bucket_ids(self) -> np.ndarray:
        table = np.zeros(BUCKETS, np.int32)
        table[self.ngrams] = np.arange(self.size - len(self.ngrams), self.size)
        return table


A = TypeVar("A", bound=Alphabet)


def caseless(encoder: Encoder) -> Encoder:
    """Let an alphabet read small letters as capitals if training met none, so that soft-masked DNA is not unknown."""
    if isinstance(encoder, Alphabet) and encoder.codes.max() < ord("a"):
        return dataclasses.replace(encoder, fold="case")
    return encoder


def fit_alphabet(
    raw: RawCorpus,
    order: int,
    fold: Fold = "none",
    dropout: float = 0.5,
    base: Alphabet | None = None,
    team: Team = ALONE,
) -> tuple[Alphabet, np.ndarray]:
    """Add the training data's characters and n-grams to those of `base`, and give each id's rate of word dropout."""
    code_counts, bucket_counts = count_symbols(raw, order, fold, team)
    if fold == "blanks":  # raw text has them, even where a treebank has none
        code_counts[list(b" \n")] += 1
    base = base or Alphabet(np.empty(0, np.int64))
    codes = np.r_[base.codes, np.setdiff1d(np.flatnonzero(code_counts), base.codes)]
    if len(codes) > MAX_SYMBOLS:
        raise LongRNNError(
            f"{raw.place} and on: there are {len(codes):,} distinct characters, and the limit is {MAX_SYMBOLS:,}. "
            "Is this text, and is --encoding right?"
        )
    return with_ngrams(Alphabet(codes, order, base.ngrams, fold), code_counts, bucket_counts, dropout)


def count_symbols(raw: RawCorpus, order: int, fold: Fold = "none", team: Team = ALONE) -> tuple[np.ndarray, np.ndarray]:
    """How often each code and each bucket of n-grams occurs."""
    code_counts = np.zeros(sys.maxunicode + 1, np.int64)
    bucket_counts = np.zeros(BUCKETS if order > 1 else 0, np.float32)  # stops rising at 2**24, which is common enough
    for start in team.own(range(0, raw.positions, CHUNK)):
        codes, buckets = _chunk(raw, start, order, fold)
        counts = np.bincount(codes)
        code_counts[: len(counts)] += counts
        for bucket in buckets:
            np.add.at(bucket_counts, bucket, np.float32(1))
    team.add_counts(code_counts)
    team.add_counts(bucket_counts)
    return code_counts, np.minimum(bucket_counts, 2**24, out=bucket_counts)


def rarity(counts: np.ndarray) -> np.ndarray:
    """Give the rate of word dropout for symbols that were seen so many times."""
    return 0.25 / (0.25 + counts)


def with_ngrams(
    alphabet: A, code_counts: np.ndarray, bucket_counts: np.ndarray, dropout: float
) -> tuple[A, np.ndarray]:
    """Add the common n-grams after the alphabet's own, and give each id's rate of word dropout.

    Rare ids are dropped most, since they are most like what will be unseen. Common characters are dropped now and then
    too, so that the unknown id is taught even by four bases. Common n-grams are dropped in proportion to `dropout`.
    """
    new = np.setdiff1d(np.flatnonzero(bucket_counts >= 2), alphabet.ngrams)
    ngrams = np.r_[alphabet.ngrams, np.sort(new[np.argsort(-bucket_counts[new], kind="stable")[:MAX_NGRAMS]])]
    code_rates = np.maximum(rarity(code_counts[alphabet.codes]), 5e-4)
    ngram_rates = 1 - (1 - 0.4 * dropout) * bucket_counts[ngrams] / (bucket_counts[ngrams] + 2)
    rates = np.r_[0, code_rates, np.zeros(alphabet.order - 1), ngram_rates].astype(np.float32)
    return dataclasses.replace(alphabet, ngrams=ngrams.astype(np.int32)), rates


def _folded(raw: RawCorpus, start: int, stop: int, fold: Fold) -> np.ndarray:
    codes = raw.content.read(start, stop)
    if fold == "case":
        return np.where((ord("a") <= codes) & (codes <= ord("z")), codes - 32, codes)
    if fold == "blanks":
        kinds = spacing.kinds(raw, start, stop, spacing.all_blanks())
        return np.where(kinds == spacing.BLANK, ord(" "), codes)
    return codes


def _chunk(raw: RawCorpus, start: int, order: int, fold: Fold) -> tuple[np.ndarray, list[np.ndarray]]:
    """Code points, and the buckets of their n-grams from length 2 up. N-grams cross chunks but not documents."""
    first = max(0, start - order)
    stop = min(start + CHUNK, raw.positions)
    extended = _folded(raw, first, stop, fold)
    codes = extended[start - first :]
    if order == 1:
        return codes, []
    padded = np.r_[np.zeros(order - start + first, np.int64), extended]
    return codes, _buckets(padded, raw.depths(start, stop), order)


def _buckets(codes: np.ndarray, depths: np.ndarray, order: int) -> list[np.ndarray]:
    """The n-grams' buckets at all but the first `order` codes, which are only context."""
    state = mix(codes[order:])
    buckets = []
    for back in range(1, order):
        state = mix(state, np.where(depths >= back, codes[order - back : -back], -1))
        buckets.append((state % np.uint64(BUCKETS)).astype(np.int32))
    return buckets
