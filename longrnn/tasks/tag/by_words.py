"""A tagger whose positions are words: from a text to its words, and from their spans back to the text."""

import functools
import hashlib
import itertools
import logging
from collections.abc import Container, Generator, Iterable, Iterator
from typing import Any

from longrnn.config import Config, flag
from longrnn.data.dataset import Base
from longrnn.encoders.base import Encoder
from longrnn.errors import LongRNNError
from longrnn.formats.parts import FoundBatch, Tagged
from longrnn.labels import scheme_named
from longrnn.raw.corpus import RawCorpus
from longrnn.raw.words import WordCorpus

log = logging.getLogger(__name__)


def check_settings(config: Config) -> None:
    """Refuse a unit that a tagger cannot have, and the settings that are for characters beside words."""
    unit = config.data.unit
    if unit == "byte":
        raise LongRNNError("--unit is 'byte', and a tagger reads characters or words. Use --unit char.")
    for name in ("ngrams", "stride"):
        if unit == "word" and (value := getattr(config.model, name)) > 1:
            raise LongRNNError(f"{flag(name)} is {value}, and is for characters, but this run tags words. Drop it.")


def for_training(
    train: RawCorpus, valid: RawCorpus | None, config: Config, base: Base | None
) -> tuple[RawCorpus, RawCorpus | None]:
    """Give the training and the validation data the positions of the run's unit."""
    scheme = scheme_named(train.scheme)
    if config.data.unit != "word":
        if scheme.plain_tags:
            raise LongRNNError(
                f"{train.place} and on: this has {scheme.noun}, which needs --unit word. "
                "Drop --unit, and any --init-from of a model of characters."
            )
        return train, valid
    if scheme.outer_label:
        raise LongRNNError(
            f"{train.place} and on: {scheme.noun} are found in characters, so --unit word would be given the answer. "
            "To tag its words, name their column, as in --label-column upos."
        )
    if "words" not in scheme.results:
        raise LongRNNError(f"{train.place} and on: this is no text with words. Drop --unit word.")
    known = known_words(base.encoder) if base else ()
    return labelled_words(train, "training data", known), valid and labelled_words(valid, "validation data", known)


def known_words(encoder: Encoder) -> set[str]:
    """Give the forms that a tagger of words has learned, in small letters."""
    return set(filter(None, encoder.symbols))


def division_digest(text: RawCorpus) -> str | None:
    """Hash the words that a text's files give and its unlabelled stretches, if it has either.

    Runs that began before these were read know their data without them.
    """
    if text.reading_version == 1 or not (len(text.words) or len(text.unlabelled_ranges)):
        return None
    digest = hashlib.sha256(str(len(text.words)).encode())
    for ranges in itertools.chain(text.words.chunks(), text.unlabelled_ranges.chunks()):
        digest.update(ranges.data)
    return digest.hexdigest()


def labelled_words(text: RawCorpus, part: str, known: Container[str] = (), *, for_scoring: bool = False) -> WordCorpus:
    """Give labelled text a position for each word, and warn of spans that do not fit. `part` names it in warnings."""
    if text.features:
        raise LongRNNError(f"{text.place} and on: this is numbers, and a tagger with --unit word reads text.")
    words = WordCorpus.of(text, known, for_scoring=for_scoring)
    if not words.positions:
        raise LongRNNError(f"{text.place} and on: the {part} has nothing but blanks, so it has no word to tag.")
    if words.widened:
        fate = "count as misses" if for_scoring else "are widened to whole words"
        log.warning(
            f"Spans of the {part} that do not begin and end with words, and {fate}: {words.widened:,} of "
            f"{text.spans:,}. A model with --unit char can find them."
        )
    if words.lost:
        log.warning(f"Spans of the {part} that have no word to themselves, and are left out: {words.lost:,}.")
    return words


def in_text(documents: Iterable[Tagged], words: WordCorpus) -> Generator[Tagged, None, None]:
    """Give each tagged document of words its text, and spans that count its code points."""
    text = words.text

    def content(origin: int, start: int, stop: int) -> Iterator[Any]:
        return text.read(origin + start, origin + stop)

    def moved(batches: Iterable[FoundBatch], origin: int) -> Iterator[FoundBatch]:
        return (FoundBatch(words.in_code_points(batch.rows), origin, batch.labels) for batch in batches)

    for document, (origin, stop) in zip(documents, text.document_ranges(), strict=True):
        yield document._replace(
            length=stop - origin, content=functools.partial(content, origin), spans=moved(document.spans, origin)
        )
