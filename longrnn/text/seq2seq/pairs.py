"""Pairs of a source and a target, on disk: as they were read, and then as ids."""

import hashlib
import json
import math
from collections.abc import Iterable, Iterator

import numpy as np

from longrnn.config import Config
from longrnn.data.corpus import Corpus
from longrnn.data.dataset import Base, Dataset
from longrnn.data.encoders.alphabet import UNKNOWN, rarity
from longrnn.data.encoders.vocabulary import EDGE, Vocabulary, fit_vocabulary, symbols_of
from longrnn.data.raw.corpus import Records, new_offsets
from longrnn.data.raw.spans import no_spans
from longrnn.data.summary import Counts, count_documents
from longrnn.data.warnings import TRAINING, VALIDATION, merged
from longrnn.errors import LongRNNError
from longrnn.system.column import Column
from longrnn.system.team import ALONE, Team, blocks
from longrnn.text.formats.parallel_text import Pair
from longrnn.text.settings import Pairs

_DEFAULT_FRACTION = 0.1
_DEFAULT_MOST = 2000


class RawPairs:
    """Pairs as they were read, on disk."""

    def __init__(self, pairs: Iterable[Pair]) -> None:
        self._records = Records()
        self._digest = hashlib.sha256()
        self.documents = self._characters = 0
        for pair in pairs:
            self._records.append(pair)
            self._digest.update(json.dumps(pair[1:]).encode())
            self.documents += 1
            self._characters += len(pair.target)

    def __iter__(self) -> Iterator[Pair]:
        return (Pair(*record) for record in self._records)

    def identity(self) -> dict[str, int | str]:
        """Give the sizes and a digest of the texts, by which a resumed run knows them again."""
        return {"documents": self.documents, "positions": self._characters, "sha256": self._digest.hexdigest()}


def encode(pairs: Iterable[Pair], source: Vocabulary, target: Vocabulary, team: Team = ALONE) -> Corpus:
    """Encode pairs as ids. Each target ends with the edge id."""
    inputs = Column(source.spec.dtype, (1,))
    targets = Column(target.spec.dtype)
    offsets = new_offsets()
    target_offsets = new_offsets()
    unknown = 0

    def ids_of(block: list[Pair]) -> list[np.ndarray]:
        sides = (
            [source.ids(pair.source) for pair in block],
            [np.append(target.ids(pair.target), np.int32(EDGE)) for pair in block],
        )
        return [
            *(np.concatenate(side, dtype=np.int32) for side in sides),
            *(np.cumsum(list(map(len, side))) for side in sides),
        ]

    for ids, target_ids, ends, target_ends in team.map(ids_of, blocks(pairs, lambda p: len(p.source) + len(p.target))):
        offsets.append(len(inputs) + ends)
        target_offsets.append(len(targets) + target_ends)
        inputs.append(ids)
        targets.append(target_ids)
        unknown += int(np.count_nonzero(ids == UNKNOWN))
    return Corpus(inputs, offsets, no_spans(), [], unknown, targets=targets, target_offsets=target_offsets)


def prepare(
    data: RawPairs, valid: RawPairs | None, config: Config, base: Base | None, team: Team = ALONE
) -> Dataset[Vocabulary, Vocabulary]:
    """Drop the pairs that are too long, hold out a part, fit both vocabularies to the rest, and encode."""
    settings = config.data
    max_length = Pairs.within(settings).max_length
    units = settings.unit, Pairs.within(settings).target_unit or settings.unit
    if valid:
        fraction = 0.0
    elif settings.valid_fraction is None:
        fraction = min(_DEFAULT_FRACTION, _DEFAULT_MOST / data.documents)
    else:
        fraction = settings.valid_fraction

    def too_long(pair: Pair) -> bool:
        return any(len(symbols_of(text, unit)) > max_length for text, unit in zip(pair[1:], units, strict=True))

    def is_held(pair: Pair) -> bool:
        """Say whether a pair is held out. Its source decides, so that its other translations go with it."""
        digest = hashlib.sha256(json.dumps([config.split_seed, pair.source]).encode()).digest()
        return int.from_bytes(digest[:4]) < fraction * 2**32

    train = RawPairs(pair for pair in data if not too_long(pair) and not is_held(pair))
    held = RawPairs(pair for pair in valid or filter(is_held, data) if not too_long(pair))
    if not train.documents and not valid:
        train, held = held, train
    parts = [(TRAINING, data, train.documents + (0 if valid else held.documents))]
    if valid:
        parts.append((VALIDATION, valid, held.documents))
    warnings = [
        f"{part}Pairs left out for a side longer than --max-length {max_length:,}: "
        f"{given.documents - kept:,} of {given.documents:,}. The first is {next(filter(too_long, given)).place}."
        for part, given, kept in parts
        if kept < given.documents
    ]
    if not train.documents:
        raise LongRNNError(f"{warnings[0].removeprefix(TRAINING)} That leaves nothing to train on: raise it.")
    if not held.documents and (valid or fraction):
        warnings.append("Validation would hold no pair, so there is none, and the last model is kept.")
    size = settings.vocab_size
    source = fit_vocabulary((pair.source for pair in train), units[0], size, base.encoder if base else None)
    target = fit_vocabulary((pair.target for pair in train), units[1], size, base.scheme if base else None)
    if base and base.is_final:
        source = base.encoder
        target = base.scheme
    corpora = {
        name: encode(part, source, target, team) for name, part in (("train", train), ("valid", held)) if part.documents
    }
    counts = {name: _count(corpus) for name, corpus in corpora.items()}
    counts["given"] = counts["train"] if valid else _count(*corpora.values())
    seen = sum(np.bincount(ids[:, 0], minlength=source.size) for ids in corpora["train"].inputs.chunks())
    noise = rarity(np.asarray(seen)).astype(np.float32)
    return Dataset(source, noise, target, corpora["train"], corpora.get("valid"), counts, merged(warnings))


def growth(corpus: Corpus) -> float:
    """Measure how many positions nearly all targets have at most for each of their source's, beyond ten more."""
    assert corpus.target_offsets is not None
    sources, targets = (np.diff(column.read(0, 1 << 20)) for column in (corpus.offsets, corpus.target_offsets))
    return (
        math.ceil(100 * max(1.25 * np.quantile((targets - 10) / sources, 0.999), targets.sum() / sources.sum())) / 100
    )


def _count(*corpora: Corpus) -> Counts:
    """A pair counts as a document, and its target's symbols and end as its positions."""
    joined = new_offsets()
    origin = 0
    for corpus in corpora:
        assert corpus.targets is not None and corpus.target_offsets is not None
        for offsets in corpus.target_offsets.chunks(1):
            joined.append(origin + offsets)
        origin += len(corpus.targets)
    return count_documents(joined)
