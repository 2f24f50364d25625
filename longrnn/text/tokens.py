"""The scheme for treebanks: tokens within sentences."""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from longrnn.config import Config
from longrnn.data.labels import spacing
from longrnn.data.labels.codec import PARTS, Arc, Codec, Cover
from longrnn.data.labels.scheme import Fold, Preparation, Scheme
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
_IN_A_WORD = (spacing.INNER, spacing.FIRST, spacing.LAST, spacing.ONLY)


class _OneBlank(Preparation):
    def fold(self, config: Config) -> Fold:
        """Take all blanks for one, since raw text has kinds that treebanks lack."""
        return "blanks"


@dataclass(frozen=True)
class Tokens(Codec):
    """BIOES for tokens, whose classes also say where sentences begin and end."""

    labels: tuple[str, ...] = (SENTENCE, TOKEN)
    inner_blanks: bool = True
    """Whether a token may have a blank inside."""

    scheme = Scheme(
        "tokens",
        "tokens and sentences",
        results=("spans", "probabilities", "sentences"),
        labels=labels,
        outer_label=SENTENCE,
        heeds_blanks="always",
        preparation=_OneBlank(),
    )

    def arcs(self) -> Iterator[Arc]:
        """Put every character but the blanks in a token, and end the sentence at a blank line."""
        yield Arc("O", kinds=(spacing.BLANK, spacing.PARAGRAPH))
        yield Arc("gap", _BETWEEN_TOKENS, _BETWEEN_TOKENS, detail=1, kinds=(spacing.BLANK,))
        for part, (opens, closes) in PARTS.items():
            before = {0: _BETWEEN_TOKENS, _FIRST: _BETWEEN_SENTENCES} if opens else {0: _IN_A_TOKEN}
            after = {0: _BETWEEN_TOKENS, _LAST: _BETWEEN_SENTENCES} if closes else {0: _IN_A_TOKEN}
            kinds = (*_IN_A_WORD, spacing.BLANK) if part == "I" and self.inner_blanks else _IN_A_WORD
            for first, last in itertools.product(before, after):
                name = f"{part}-{TOKEN}{_SUFFIXES[first + last]}"
                yield Arc(name, before[first], after[last], 1, opens, closes, first + last, kinds)

    def details(self, covers: Sequence[Cover]) -> np.ndarray:
        """Say where a token begins or ends its sentence, and whether a gap lies inside one."""
        token, sentence = covers
        first = sentence.inside & (token.before == 0) & (sentence.before == 0)
        last = sentence.inside & (token.after == 0) & (sentence.after == 0)
        return np.where(token.inside, _FIRST * first + _LAST * last, sentence.inside)

    def fitted(self, train: RawCorpus, targets: Column, kinds: Column | None) -> Self:
        """Allow blanks inside tokens only if the training data has some."""
        assert kinds is not None
        in_token = np.array([arc.label >= 0 for arc in self.arcs()])
        chunks = zip(targets.chunks(), kinds.chunks(), strict=True)
        found = any(in_token[classes[kind == spacing.BLANK]].any() for classes, kind in chunks)
        return dataclasses.replace(self, inner_blanks=found)
