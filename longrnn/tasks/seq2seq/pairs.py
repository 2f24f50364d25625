"""Pairs of a source and a target, on disk: as they were read, and then as ids."""

import hashlib
import json
import math
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from longrnn.config import Config
from longrnn.data.corpus import Corpus
from longrnn.data.dataset import Base, Dataset
from longrnn.data.summary import Counts, count
from longrnn.encoders.alphabet import UNKNOWN, rarity
from longrnn.encoders.vocabulary import EDGE, Vocabulary, fit_vocabulary, symbols_of
from longrnn.errors import LongRNNError
from longrnn.formats.parallel_text import Pair
from longrnn.raw.corpus import RawCorpus, Records
from longrnn.system.column import Column
from longrnn.system.team import ALONE, Team, blocks

_DEFAULT_FRACTION, _DEFAULT_MOST = 0.1, 2000


class RawPairs:
    def __init__(self, pairs: Iterable[Pair]) -> None:
        self._records, self._digest = Records(), hashlib.sha256()
        self.documents = self._characters = 0
        for pair in pairs:
            self._records.append(pair)
            self._digest.update(json.dumps(pair[1:]).encode())
            self.documents += 1
            self._characters += len(pair.target)

    def __iter__(self) -> Iterator[Pair]:
        return (Pair(*record) for record in self._records)

    def identity(self) -> dict[str, Any]:
        return {"documents": self.documents, "positions": self._characters, "sha256": self._digest.hexdigest()}


def encode(pairs: Iterable[Pair], source: Vocabulary, target: Vocabulary, team: Team = ALONE) -> Corpus:
    """Each target ends with the edge id."""
    spool, unknown = RawCorpus(), 0
    inputs, targets, target_offsets = Column(source.dtype, (1,)), Column(target.dtype), Column(np.int64)
    target_offsets.append(0)

    def ids_of(block: list[Pair]) -> list[np.ndarray]:
        sides = (
            [source.ids(pair.source) for pair in block],
            [np.append(target.ids(pair.target), EDGE) for pair in block],
        )
        return [
            *(np.concatenate(side, dtype=np.int32) for side in sides),
            *(np.cumsum(list(map(len, side))) for side in sides),
        ]

    for ids, target_ids, ends, target_ends in team.map(ids_of, blocks(pairs, lambda p: len(p.source) + len(p.target))):
        spool.offsets.append(len(inputs) + ends)
        target_offsets.append(len(targets) + target_ends)
        inputs.append(ids)
        targets.append(target_ids)
        unknown += int(np.count_nonzero(ids == UNKNOWN))
    return Corpus(inputs, spool.offsets, spool.levels, [], unknown, targets=targets, target_offsets=target_offsets)


def prepare(
    data: RawPairs, valid: RawPairs | None, config: Config, base: Base | None, team: Team = ALONE
) -> Dataset[Vocabulary, Vocabulary]:
    settings = config.data
    units = settings.unit, settings.target_unit or settings.unit
    fraction = min(_DEFAULT_FRACTION, _DEFAULT_MOST / data.documents)
    fraction = 0 if valid else fraction if settings.valid_fraction is None else settings.valid_fraction

    def too_long(pair: Pair) -> bool:
        return any(
            len(symbols_of(text, unit)) > settings.max_length for text, unit in zip(pair[1:], units, strict=True)
        )

    def is_held(pair: Pair) -> bool:
        """By the source, so that its other translations go with it."""
        digest = hashlib.sha256(json.dumps([config.split_seed, pair.source]).encode()).digest()
        return int.from_bytes(digest[:4]) < fraction * 2**32

    train = RawPairs(pair for pair in data if not too_long(pair) and not is_held(pair))
    held = RawPairs(pair for pair in valid or filter(is_held, data) if not too_long(pair))
    if not train.documents and not valid:
        train, held = held, train
    given, warnings = data.documents + (valid.documents if valid else 0), []
    if long := given - train.documents - held.documents:
        first = next(pair for spool in (data, valid or ()) for pair in spool if too_long(pair))
        warnings.append(
            f"Pairs left out for a side longer than --max-length {settings.max_length:,}: {long:,} of {given:,}. "
            f"The first is {first.place}."
        )
    if not train.documents:
        raise LongRNNError(f"{warnings[0]} That leaves nothing to train on: raise it.")
    if not held.documents and (valid or fraction):
        warnings.append("Validation would hold no pair, so there is none, and the last model is kept.")
    source, target = (
        fit_vocabulary((pair[1 + side] for pair in train), unit, settings.vocab_size, base and base[side])
        for side, unit in enumerate(units)
    )
    corpora = {
        name: encode(part, source, target, team) for name, part in (("train", train), ("valid", held)) if part.documents
    }
    counts = {name: _count(corpus) for name, corpus in corpora.items()}
    counts["given"] = counts["train"] if valid else _count(*corpora.values())
    seen = sum(np.bincount(ids[:, 0], minlength=source.size) for ids in corpora["train"].inputs.chunks())
    noise = rarity(np.asarray(seen)).astype(np.float32)
    return Dataset(source, noise, target, corpora["train"], corpora.get("valid"), counts, warnings)


def growth(corpus: Corpus) -> float:
    """Nearly all targets have at most this many positions for each of their source's, and ten more."""
    assert corpus.target_offsets is not None
    sources, targets = (np.diff(column.read(0, 1 << 20)) for column in (corpus.offsets, corpus.target_offsets))
    return (
        math.ceil(100 * max(1.25 * np.quantile((targets - 10) / sources, 0.999), targets.sum() / sources.sum())) / 100
    )


def _count(*corpora: Corpus) -> Counts:
    """A pair counts as a document, and its target's symbols and end as its positions."""
    spool = RawCorpus()
    for corpus in corpora:
        assert corpus.target_offsets is not None
        origin = int(spool.offsets.read(spool.documents)[0])
        for offsets in corpus.target_offsets.chunks(1):
            spool.offsets.append(origin + offsets)
    return count(spool)
