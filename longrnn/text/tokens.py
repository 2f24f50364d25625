"""The scheme for treebanks: tokens within sentences."""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from longrnn.config import Config
from longrnn.data.labels import spacing
from longrnn.data.labels.scheme import PARTS, Arc, Cover, Fold, Level, Scheme
from longrnn.data.raw.corpus import RawCorpus
from longrnn.files.parts import SENTENCE, TOKEN
from longrnn.system.column import Column

_BETWEEN_SENTENCES, _BETWEEN_TOKENS, _IN_A_TOKEN = range(3)
"""The automaton's states."""
_FIRST = 1
_LAST = 2
"""The bits of a class's detail: it begins its sentence, and it ends it."""
_SUFFIXES = ("", "-first", "-last", "-first-last")
"""How a class's name ends, by its detail."""


@dataclass(frozen=True)
class Tokens(Scheme):
    """BIOES for tokens, whose classes also say where sentences begin and end."""

    labels: tuple[str, ...] = (SENTENCE, TOKEN)
    inner_blanks: bool = True
    """Whether a token may have a blank inside."""

    name = "tokens"
    noun = "tokens and sentences"
    outer_label = SENTENCE
    results = ("spans", "probabilities", "sentences")

    @classmethod
    def fold(cls, config: Config) -> Fold:
        """Take all blanks for one, since raw text has kinds that treebanks lack."""
        return "blanks"

    @classmethod
    def for_labels(cls, labels: tuple[str, ...], base: object = None) -> Self:
        """Make the scheme, whose two labels are always the same."""
        return cls()

    def blanks(self, *, words: bool) -> str | None:
        """Let every blank constrain the tokens."""
        return spacing.all_blanks()

    def fitted(self, train: RawCorpus, targets: Column, kinds: Column | None) -> Self:
        """Allow blanks inside tokens only if the training data has some."""
        assert kinds is not None
        in_token = self._columns["label"] >= 0
        chunks = zip(targets.chunks(), kinds.chunks(), strict=True)
        found = any(in_token[classes[kind == spacing.BLANK]].any() for classes, kind in chunks)
        return dataclasses.replace(self, inner_blanks=found)

    def _arcs(self) -> Iterator[Arc]:
        yield Arc("O")
        yield Arc("gap", _BETWEEN_TOKENS, _BETWEEN_TOKENS, detail=1)
        for part, (opens, closes) in PARTS.items():
            before = {0: _BETWEEN_TOKENS, _FIRST: _BETWEEN_SENTENCES} if opens else {0: _IN_A_TOKEN}
            after = {0: _BETWEEN_TOKENS, _LAST: _BETWEEN_SENTENCES} if closes else {0: _IN_A_TOKEN}
            for first, last in itertools.product(before, after):
                detail = first + last
                yield Arc(f"{part}-{TOKEN}{_SUFFIXES[detail]}", before[first], after[last], 1, opens, closes, detail)

    def _details(self, covers: Sequence[Cover], labels: np.ndarray) -> np.ndarray:
        token, sentence = covers
        first = sentence.inside & (token.before == 0) & (sentence.before == 0)
        last = sentence.inside & (token.after == 0) & (sentence.after == 0)
        return np.where(token.inside, _FIRST * first + _LAST * last, sentence.inside)

    @property
    def levels(self) -> list[Level]:
        """Tokens, and then sentences, in which every class but O lies."""
        inside = np.arange(len(self.leaves)) > 0
        opens = inside & (self.leaves == _BETWEEN_SENTENCES)
        closes = inside & (self.enters == _BETWEEN_SENTENCES)
        return [*super().levels, Level(np.where(inside, 0, -1), opens, closes)]

    def permitted(self) -> np.ndarray:
        """Put every character but the blanks in a token, and end the sentence at a blank line."""
        in_token = self._columns["label"] >= 0
        inner = (self.leaves == _IN_A_TOKEN) & (self.enters == _IN_A_TOKEN)
        table = np.tile(in_token, (spacing.KINDS, 1))
        table[spacing.BLANK] = ~in_token | (self.inner_blanks & inner)
        table[spacing.PARAGRAPH] = np.arange(len(in_token)) == 0
        return table
