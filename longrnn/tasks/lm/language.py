"""Text for a language model: each position's target is its symbol, and its inputs end with the symbol before."""

import dataclasses
import itertools
import re
from collections.abc import Iterator

import numpy as np

from longrnn.config import Config
from longrnn.data.corpus import Corpus
from longrnn.data.dataset import Base, Dataset, unless_final
from longrnn.data.encoders.alphabet import UNKNOWN, count_symbols, with_ngrams
from longrnn.data.encoders.vocabulary import EDGE, Vocabulary, fit_vocabulary
from longrnn.data.groups import require_apart
from longrnn.data.holdout import split
from longrnn.data.raw.corpus import RawCorpus, extents
from longrnn.data.summary import count
from longrnn.errors import LongRNNError
from longrnn.system.column import Column
from longrnn.system.team import ALONE, Team, blocks
from longrnn.tasks.text_defaults import held_out_of_language

_WORD = re.compile(r"[^ \t\r\n\f\v]*")
_LONGEST_WORD = 1000
"""A longer one may be cut where two chunks meet."""


def prepare(
    data: RawCorpus, valid: RawCorpus | None, config: Config, base: Base | None, team: Team = ALONE
) -> Dataset[Vocabulary, Vocabulary]:
    """Hold out a part of the text, fit the vocabulary to the rest, and encode both."""
    settings = config.data
    train = data
    if valid is None:
        fraction = settings.valid_fraction
        if fraction is None:
            fraction = held_out_of_language(data.positions)
        train, valid = split(data, fraction, config.split_seed)
    else:
        require_apart(train, valid)
    # Words that are seen once stand for those that will be unseen, and so teach the unknown id.
    least = 2 if settings.unit == "word" and not settings.vocab_size else 1
    texts = (text for pieces in _documents(train) for text in pieces)
    vocabulary = fit_vocabulary(texts, settings.unit, settings.vocab_size, base and base.encoder, least=least)
    if base and base.is_final:
        vocabulary = base.encoder
    vocabulary = dataclasses.replace(
        vocabulary, order=config.model.ngrams, ngrams=(base.encoder if base else vocabulary).ngrams
    )
    parts = {name: _shifted(part, vocabulary, team=team) for name, part in (("train", train), ("valid", valid)) if part}
    parts = {name: part for name, part in parts.items() if part[0].positions}
    if "train" not in parts:
        raise LongRNNError(f"{data.place} and on: there is no {settings.unit} to learn from. Give some text.")
    seen = count_symbols(parts["train"][0], vocabulary.order, team=team)
    vocabulary, noise = unless_final(*with_ngrams(vocabulary, *seen, config.model.dropout), base)
    corpora = {name: _corpus(*part, vocabulary, team) for name, part in parts.items()}
    counts = {name: count(previous) for name, (previous, _) in parts.items()}
    given = [corpora["train"]] if train is data else list(corpora.values())
    positions = sum(corpus.positions for corpus in given)
    counts["given"] = dataclasses.replace(counts["train"], documents=data.documents, positions=positions)
    warnings = [
        f"{corpus.unknown / corpus.positions:.1%} of the positions in {name} are outside the vocabulary of "
        f"{len(vocabulary.known):,}, and count as one unknown symbol."
        for name, corpus in zip(("training", "validation"), corpora.values(), strict=False)
        if corpus.unknown > corpus.positions / 100
    ]
    return Dataset(vocabulary, noise, vocabulary, corpora["train"], corpora.get("valid"), counts, warnings)


def encode(raw: RawCorpus, vocabulary: Vocabulary, *, and_next: bool = False) -> Corpus:
    """Encode text. With `and_next`, each document has one more position, whose inputs end with its last symbol."""
    return _corpus(*_shifted(raw, vocabulary, and_next), vocabulary)


def require_text(raw: RawCorpus) -> RawCorpus:
    """Give the corpus back, or refuse it if it is numbers."""
    if raw.features:
        raise LongRNNError(
            f"{raw.place} and on: this is a table of numbers, and a language model reads text. "
            "Pass --format text to take its characters as they are."
        )
    return raw


def with_targets_as_inputs(corpus: Corpus) -> Corpus:
    """Add the targets to the inputs, as a last column.

    The device can then pick their probabilities, and no row over all symbols leaves it.
    """
    assert corpus.targets is not None
    inputs = Column(corpus.inputs.dtype, (corpus.inputs.shape[0] + 1,))
    for columns in zip(corpus.inputs.chunks(), corpus.targets.chunks(), strict=True):
        inputs.append(np.column_stack(columns))
    return dataclasses.replace(corpus, inputs=inputs)


def _documents(raw: RawCorpus) -> Iterator[Iterator[str]]:
    for starts, lengths in extents(raw.offsets):
        for start, length in zip(starts.tolist(), lengths.tolist(), strict=True):
            yield _between_words(raw.read(start, start + length))


def _between_words(chunks: Iterator[str]) -> Iterator[str]:
    tail = ""
    for chunk in chunks:
        text = tail + chunk
        end_backwards = text[-_LONGEST_WORD:][::-1]
        cut = len(text) - len(_WORD.findall(end_backwards)[0])
        yield text[:cut]
        tail = text[cut:]
    yield tail


def _shifted(
    raw: RawCorpus, vocabulary: Vocabulary, and_next: bool = False, team: Team = ALONE
) -> tuple[RawCorpus, Column]:
    """The documents with the id before each position as their content, and each position's own id."""
    dtype = np.min_scalar_type(-len(vocabulary.codes) - 1)
    previous = RawCorpus(Column(dtype))
    targets = Column(dtype)

    def ids_of(block: list[str | None]) -> list[np.ndarray]:
        """The block's ids, with the edge id after each document."""
        return [np.concatenate([[EDGE] if text is None else vocabulary.ids(text) for text in block]).astype(dtype)]

    last = np.array([EDGE], dtype)
    texts = (text for pieces in _documents(raw) for text in itertools.chain(pieces, [None]))
    for (ids,) in team.map(ids_of, blocks(texts, lambda text: len(text or ""))):
        both = np.concatenate([last, ids])
        kept = (ids != EDGE) | and_next
        previous.offsets.append(previous.positions + np.cumsum(kept)[ids == EDGE])
        previous.content.append(both[:-1][kept])
        targets.append(ids[kept])
        last = both[-1:]
    return previous, targets


def _corpus(previous: RawCorpus, targets: Column, vocabulary: Vocabulary, team: Team = ALONE) -> Corpus:
    inputs = Column(vocabulary.spec.dtype, (vocabulary.order,))
    for chunk in vocabulary.encode(previous, team):
        inputs.append(chunk)
    unknown = sum(int(np.count_nonzero(ids == UNKNOWN)) for ids in targets.chunks())
    return Corpus(inputs, previous.offsets, previous.levels, [], unknown, targets=targets)
