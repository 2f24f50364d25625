"""Words as a classifier reads them: an id for each form, and beside it those of the n-grams of words that end there.

A word is a run of characters that are neither blank nor punctuation, or one other character. In a script without
spaces, each character is one. A capital that only begins a word is read as a small letter.
"""

import functools
import itertools
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from longrnn.config import Config
from longrnn.data.encoders.alphabet import UNKNOWN, count_symbols, with_ngrams
from longrnn.data.encoders.base import Arrays, InputSpec
from longrnn.data.encoders.vocabulary import RESERVED, USUAL_SIZE, Vocabulary
from longrnn.data.raw.corpus import RawCorpus
from longrnn.files.scripts import UNSPACED_CLASS
from longrnn.system.column import Column
from longrnn.system.files import Json
from longrnn.system.team import Team

_LONGEST = 40
_PUNCTUATION = (
    r"!-/:-@\[-^`{-~\xa1\xab\xbb\xbf\u060c\u061f\u0964\u2010-\u2bff\u3000-\u303f\uff00-\uff20\U0001f000-\U0001faff"
)
_LETTERS = rf"[^\s{_PUNCTUATION}{UNSPACED_CLASS}]{{1,{_LONGEST}}}"
WORD = re.compile(rf"{_LETTERS}(?:['\u2019]{_LETTERS})?|\S")
_LAST_BLANK = re.compile(r"\s\S{0,1000}\Z")
_MOST_COUNTED = 1 << 20


def pieces_of(text: RawCorpus, start: int, stop: int) -> Iterator[str]:
    """Read a document in pieces that cut no word, unless it has over 1,000 characters without a blank."""
    rest = ""
    for chunk in text.read(start, stop):
        start += len(chunk)
        piece = rest + chunk
        blank = _LAST_BLANK.search(piece, max(0, len(piece) - 1001)) if start < stop else None
        cut = blank.start() if blank else len(piece)
        yield piece[:cut]
        rest = piece[cut:]


def form_of(word: str) -> str:
    """Give the form by which a word is known."""
    return (word.lower() if len(word) > 1 and word[1:].islower() else word).replace("\u2019", "'")


@dataclass(frozen=True, eq=False)
class Forms(Vocabulary):
    """The encoder of a classifier's words. It encodes what `coded` gives."""

    @classmethod
    def fitted(cls, text: RawCorpus, config: Config, base: Self | None, team: Team) -> tuple[Self, np.ndarray]:
        """Add the forms that a text has twice to those of `base`, and give each id's rate of word dropout."""
        words = Counter[str]()
        for piece in itertools.chain.from_iterable(pieces_of(text, *edges) for edges in text.document_ranges()):
            words.update(WORD.findall(piece))
            if len(words) > _MOST_COUNTED:  # only the rarest are miscounted
                words = Counter(dict(words.most_common(_MOST_COUNTED // 2)))
        counts = Counter[str]()
        for word, count in words.items():
            counts[form_of(word)] += count
        old = base.known if base else ()
        least = 1 if config.start.vectors else min(2, max(counts.values(), default=1))
        new = sorted(counts.keys() - set(old), key=lambda form: (-counts[form], form))
        new = [form for form in new[: config.data.vocab_size or USUAL_SIZE] if counts[form] >= least]
        forms = replace(cls.of("word", [*old, *new]), order=config.model.ngrams)
        forms = replace(forms, ngrams=base.ngrams) if base else forms
        return with_ngrams(forms, *count_symbols(forms.coded(text), forms.order, team=team), config.model.dropout)

    @functools.cached_property
    def spec(self) -> InputSpec:
        """A column for each length of n-gram."""
        return replace(super().spec, unknown_warning="are words unknown to the model. Check the language")

    def coded(self, text: RawCorpus) -> RawCorpus:
        """Give a text a position for each word, which holds its id."""
        words = RawCorpus(Column(np.min_scalar_type(RESERVED + len(self.known))))
        words.place = text.place
        words.side = text.side
        words.understood = text.understood
        for edges in text.document_ranges():
            for piece in pieces_of(text, *edges):
                words.content.append(np.fromiter(map(self._id_of, WORD.findall(piece)), words.content.dtype))
            words.offsets.append(words.positions)
        return words

    def count_unknown(self, inputs: np.ndarray) -> int:
        """Count the unknown words only if they are the most, since any new text has some."""
        unknown = super().count_unknown(inputs)
        return unknown if 2 * unknown > len(inputs) else 0

    def describe(self) -> tuple[Json, Arrays]:
        """Describe the forms as JSON, and the n-grams as an array."""
        about, arrays = super().describe()
        return about | {"encoder": type(self).__name__}, arrays

    @classmethod
    def restore(cls, about: Json, arrays: Arrays) -> Self | None:
        """Rebuild stored forms, and take their n-grams out of `arrays`."""
        if about.get("encoder") != cls.__name__:
            return None
        return super().restore({key: value for key, value in about.items() if key != "encoder"}, arrays)

    @classmethod
    def _of_stored_symbols(cls, about: Json) -> Self:
        return cls.of("word", about["alphabet"][RESERVED:])

    @functools.cached_property
    def _id_of(self) -> "functools._lru_cache_wrapper[int]":
        ids = self._ids
        return functools.lru_cache(1 << 16)(lambda word: ids.get(form_of(word), UNKNOWN))
