"""Code points to ids, with the ids of the n-grams that end at each position beside them.

All ids index one embedding table: unknown, the characters, an unknown for each n-gram length, and the n-grams. An
n-gram is known by its hash, among so many buckets that collisions are rare, and only if training saw it twice.
"""

import dataclasses
import functools
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal, TypeVar

import numpy as np

from longrnn.errors import LongRNNError
from longrnn.labels import spacing
from longrnn.raw.corpus import RawCorpus
from longrnn.system.column import CHUNK
from longrnn.system.hashing import mix
from longrnn.system.team import ALONE, Team

Fold = Literal["none", "case", "blanks"]
"""What counts as the same: ASCII letters of either case; or all blanks, but for the line end that ends a paragraph."""

UNKNOWN = 0
MAX_SYMBOLS, MAX_NGRAMS = 1 << 17, 100_000
_BUCKETS = 1 << 22


@dataclass(frozen=True, eq=False)
class Alphabet:
    codes: np.ndarray
    """The known code points. The id of `codes[i]` is `i + 1`."""
    order: int = 1
    """The length of the longest n-gram."""
    ngrams: np.ndarray = field(default_factory=lambda: np.empty(0, np.int32))
    """The known n-grams' buckets, in the order of their ids."""
    fold: Fold = "none"

    @property
    def dtype(self) -> np.dtype:
        return np.min_scalar_type(self.size)

    @property
    def width(self) -> int:
        return self.order

    def count_unknown(self, ids: np.ndarray) -> int:
        return int(np.count_nonzero(ids[:, 0] == UNKNOWN))

    @property
    def symbols(self) -> list[str | None]:
        return [None, *map(chr, self.codes.tolist())]

    @property
    def size(self) -> int:
        return len(self.codes) + self.order + len(self.ngrams)

    @functools.cached_property
    def unknown_ids(self) -> np.ndarray:
        """The unknown id for each n-gram length."""
        return np.r_[UNKNOWN, len(self.codes) + np.arange(1, self.order)]

    def encode(self, spool: RawCorpus, team: Team = ALONE) -> Iterator[np.ndarray]:
        """Chunks of ids `[position, order]`."""

        def ids_from(start: int) -> list[np.ndarray]:
            return [self._ids_of(*_chunk(spool, start, self.order, self.fold)).astype(self.dtype)]

        return (ids for (ids,) in team.map(ids_from, range(0, spool.positions, CHUNK)))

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
        table = np.zeros(_BUCKETS, np.int32)
        table[self.ngrams] = np.arange(self.size - len(self.ngrams), self.size)
        return table


A = TypeVar("A", bound=Alphabet)


def fit_alphabet(
    spool: RawCorpus,
    order: int,
    fold: Fold = "none",
    dropout: float = 0.5,
    base: Alphabet | None = None,
    team: Team = ALONE,
) -> tuple[Alphabet, np.ndarray]:
    """The alphabet of `base`, under its old ids, and of the training data; and how often to hide each id."""
    code_counts, bucket_counts = count_symbols(spool, order, fold, team)
    if fold == "blanks":  # raw text has them, even where a treebank has none
        code_counts[list(b" \n")] += 1
    base = base or Alphabet(np.empty(0, np.int64))
    codes = np.r_[base.codes, np.setdiff1d(np.flatnonzero(code_counts), base.codes)]
    if len(codes) > MAX_SYMBOLS:
        raise LongRNNError(
            f"{spool.place} and on: there are {len(codes):,} distinct characters, and the limit is {MAX_SYMBOLS:,}. "
            "Is this text, and is --encoding right?"
        )
    return with_ngrams(Alphabet(codes, order, base.ngrams, fold), code_counts, bucket_counts, dropout)


def count_symbols(
    spool: RawCorpus, order: int, fold: Fold = "none", team: Team = ALONE
) -> tuple[np.ndarray, np.ndarray]:
    """How often each code and each bucket of n-grams occurs."""
    code_counts = np.zeros(sys.maxunicode + 1, np.int64)
    bucket_counts = np.zeros(_BUCKETS if order > 1 else 0, np.float32)  # stops rising at 2**24, which is common enough
    for start in team.own(range(0, spool.positions, CHUNK)):
        codes, buckets = _chunk(spool, start, order, fold)
        counts = np.bincount(codes)
        code_counts[: len(counts)] += counts
        for bucket in buckets:
            np.add.at(bucket_counts, bucket, np.float32(1))
    team.add_counts(code_counts)
    team.add_counts(bucket_counts)
    return code_counts, np.minimum(bucket_counts, 2**24, out=bucket_counts)


def rarity(counts: np.ndarray) -> np.ndarray:
    """How often to hide symbols that were seen so many times, which teaches the unknown id."""
    return 0.25 / (0.25 + counts)


def with_ngrams(
    alphabet: A, code_counts: np.ndarray, bucket_counts: np.ndarray, dropout: float
) -> tuple[A, np.ndarray]:
    """The alphabet with the common n-grams after its own, and for each id how often training hides it as unknown.

    Rare ids are hidden most, since they are most like what will be unseen. Common characters are hidden now and then
    too, so that the unknown id is taught even by four bases. Common n-grams are hidden in proportion to `dropout`.
    """
    new = np.setdiff1d(np.flatnonzero(bucket_counts >= 2), alphabet.ngrams)
    ngrams = np.r_[alphabet.ngrams, np.sort(new[np.argsort(-bucket_counts[new], kind="stable")[:MAX_NGRAMS]])]
    hide_codes = np.maximum(rarity(code_counts[alphabet.codes]), 5e-4)
    hide_ngrams = 1 - (1 - 0.4 * dropout) * bucket_counts[ngrams] / (bucket_counts[ngrams] + 2)
    hide = np.r_[0, hide_codes, np.zeros(alphabet.order - 1), hide_ngrams].astype(np.float32)
    return dataclasses.replace(alphabet, ngrams=ngrams.astype(np.int32)), hide


def folded(spool: RawCorpus, start: int, stop: int, fold: Fold) -> np.ndarray:
    codes = spool.content.read(start, stop)
    if fold == "case":
        return np.where((ord("a") <= codes) & (codes <= ord("z")), codes - 32, codes)
    if fold == "blanks":
        kinds = spacing.kinds(spool, start, stop, spacing.all_blanks())
        return np.where(kinds == spacing.BLANK, ord(" "), codes)
    return codes


def _chunk(spool: RawCorpus, start: int, order: int, fold: Fold) -> tuple[np.ndarray, list[np.ndarray]]:
    """Code points, and the buckets of their n-grams from length 2 up. N-grams cross chunks but not documents."""
    first = max(0, start - order)
    stop = min(start + CHUNK, spool.positions)
    extended = folded(spool, first, stop, fold)
    codes = extended[start - first :]
    if order == 1:
        return codes, []
    padded = np.r_[np.zeros(order - start + first, np.int64), extended]
    return codes, _buckets(padded, spool.depths(start, stop), order)


def _buckets(codes: np.ndarray, depths: np.ndarray, order: int) -> list[np.ndarray]:
    """Of all but the first `order` codes, which are only context."""
    state, buckets = mix(codes[order:]), []
    for back in range(1, order):
        state = mix(state, np.where(depths >= back, codes[order - back : -back], -1))
        buckets.append((state % np.uint64(_BUCKETS)).astype(np.int32))
    return buckets
