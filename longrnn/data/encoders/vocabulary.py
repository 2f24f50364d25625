"""The symbols that a language model or a translator reads and writes: characters, bytes or words."""

import codecs
import functools
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from longrnn.config import Config, Unit
from longrnn.data.encoders.alphabet import UNKNOWN, Alphabet
from longrnn.data.raw.corpus import RawCorpus
from longrnn.system.files import Json
from longrnn.system.team import Team

EDGE = 1
"""The id that comes before a document's first symbol, and after a target's last."""
RESERVED = 2
"""How many ids stand for no symbol: the unknown one, and the edge."""
USUAL_SIZE = 50_000

_WORD = re.compile(r"[^ \t\r\n\f\v]+|\n")
_MOST_COUNTED = 1 << 20
_STORED_SCHEME = "vocabulary"
"""What a model that gives symbols stores in place of a label scheme's name."""


def symbols_of(text: str, unit: Unit) -> Sequence[str]:
    """Split a text into symbols.

    A byte stands as the character of its number. Words are what ASCII blanks part, and the line end is one.
    """
    if unit == "word":
        return _WORD.findall(text)
    if unit == "char":
        return text
    try:
        return text.encode("utf-8", "surrogateescape").decode("latin-1")
    except UnicodeError:
        return text.encode("utf-8", "surrogatepass").decode("latin-1")


@dataclass(frozen=True, eq=False)
class Vocabulary(Alphabet):
    """An alphabet whose codes are ids already, so that its n-grams are of symbols."""

    known: tuple[str, ...] = ()

    labels: ClassVar[tuple[str, ...]] = ()

    @classmethod
    def fit(cls, train: RawCorpus, config: Config, base: Self | None, team: Team) -> None:
        """Take no tagger's data. The tasks that have vocabularies fit them with `fit_vocabulary`."""

    @classmethod
    def of(cls, unit: Unit, known: Iterable[str]) -> Self:
        """Make a vocabulary of the `known` symbols, in that order and without n-grams."""
        known = tuple(known)
        return cls(np.arange(1, RESERVED + len(known)), unit=unit, known=known)

    @property
    def symbols(self) -> list[str | None]:
        """The symbol of each id but the n-grams', with None for the unknown id and the edge."""
        return [*[None] * RESERVED, *self.known]

    @property
    def classes(self) -> list[str | None]:
        """The symbol of each output, with None for the unknown id and the edge."""
        return self.symbols

    def of_code_points(self) -> Alphabet:
        """Give a vocabulary of characters as a tagger's alphabet. Its n-grams are of other codes, and are left out."""
        return Alphabet(np.array(list(map(ord, self.known))))

    @classmethod
    def _of_stored_symbols(cls, about: Json) -> Self | None:
        return cls.of(about["unit"], about["alphabet"][RESERVED:]) if about.get("scheme") == _STORED_SCHEME else None

    def describe_outputs(self) -> Json:
        """Describe the vocabulary as what a model gives. Its symbols are stored as the classes."""
        return {"scheme": _STORED_SCHEME, "target_unit": self.unit}

    @classmethod
    def restore_outputs(cls, about: Json) -> Self:
        """Rebuild the vocabulary that a stored model gives."""
        return cls.of(about["target_unit"], about["classes"][RESERVED:])

    def ids(self, text: str) -> np.ndarray:
        """Give the id of each of a text's symbols."""
        symbols = symbols_of(text, self.unit)
        return np.fromiter(map(self._ids.get, symbols, itertools.repeat(UNKNOWN)), np.int32, len(symbols))

    def spell(self, ids: Iterable[int], *, after_word: bool = False) -> Iterator[str]:
        """The text of ids, piece by piece. An unknown id, and bytes that are not UTF-8, come out as U+FFFD."""
        decoder = codecs.getincrementaldecoder("utf-8")("replace")
        unknown = symbols_of("\N{REPLACEMENT CHARACTER}", "byte" if self.unit == "byte" else "char")
        for symbol in (self.known[id - RESERVED] if id >= RESERVED else str(unknown) for id in ids):
            if self.unit == "word":
                yield f" {symbol}" if after_word and symbol != "\n" else symbol
                after_word = symbol != "\n"
            else:
                yield decoder.decode(symbol.encode("latin-1")) if self.unit == "byte" else symbol
        yield decoder.decode(b"", final=True)

    def respaced(self, text: str) -> str:
        """Give a text the blanks that `spell` would give it."""
        return re.sub(" ?\n ?", "\n", " ".join(symbols_of(text, "word"))) if self.unit == "word" else text

    @functools.cached_property
    def _ids(self) -> dict[str, int]:
        return {symbol: id for id, symbol in enumerate(self.known, RESERVED)}


def fit_vocabulary(
    texts: Iterable[str], unit: Unit, size: int | None, base: Vocabulary | None = None, *, least: int = 1
) -> Vocabulary:
    """The symbols of `base` under their old ids, and then the commonest of those seen `least` times, up to `size`."""
    counts = Counter[str]()
    for text in texts:
        counts.update(symbols_of(text, unit))
        if len(counts) > _MOST_COUNTED:  # only the rarest are miscounted
            counts = Counter(dict(counts.most_common(_MOST_COUNTED // 2)))
    old = base.known if base else ()
    least = min(least, max(counts.values(), default=1))
    new = [symbol for symbol in counts.keys() - set(old) if counts[symbol] >= least]
    new.sort(key=lambda symbol: (-counts[symbol], symbol))
    return Vocabulary.of(unit, [*old, *new[: max(0, size - len(old)) if size else USUAL_SIZE]])
