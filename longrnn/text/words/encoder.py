"""Words to ids: that of a word's form, and beside it those of its spelling, which also describe an unseen word.

All ids index one embedding table: an unknown id for each column, then the forms, and then the parts of spellings.
"""

import functools
import itertools
import operator
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import numpy as np

from longrnn.config import Config
from longrnn.data.encoders.base import Arrays, Encoder, InputSpec, WordDropout
from longrnn.data.raw.corpus import RawCorpus
from longrnn.system.files import Json
from longrnn.system.team import ALONE, Team
from longrnn.text.words.corpus import WordCorpus
from longrnn.text.words.neighbours import nearest_known

COLUMNS = ("form", "shape", "last1", "last2", "last3", "last4", "first1", "first2", "first3", "line")
"""What a word's ids stand for. `line` says whether it begins one."""
MOST_FORMS = 100_000
MOST_SPELLINGS = 50_000

_LAST_LETTER, _ENDING, _BEGINNING = map(COLUMNS.index, ("last1", "last3", "first3"))
_WIDTH = len(COLUMNS)
_AFFIXES = [*(slice(-length, None) for length in (1, 2, 3, 4)), *(slice(length) for length in (1, 2, 3))]
_LINE_VALUES = ("goes on", "begins")
_WORDS_AT_ONCE = 1 << 15
_MOST_COUNTED = 1 << 19
_LONG_RUN = re.compile(r"(.)\1\1+", re.DOTALL)
_RARE = 1.0
"""An id that was seen so often is replaced by the unknown one half of the time."""

Feature = tuple[int, str]
"""A column, and a value in it."""


@dataclass(frozen=True, eq=False)
class Words(Encoder):
    """The encoder of a tagger whose positions are words."""

    features: tuple[Feature, ...]
    """What each id but the unknown ones stands for."""
    borrowed: Mapping[str, int] = field(default_factory=dict)
    """For forms that only the file of vectors had, the id of the known form with the nearest vector."""

    @classmethod
    def fit(cls, train: RawCorpus, config: Config, base: Self | None, team: Team) -> tuple[Self, np.ndarray] | None:
        """Add the forms and spellings of a corpus of words to those of `base`, and give each id's rate of dropout."""
        if not isinstance(train, WordCorpus):
            return None
        counts = _count_features(train)
        old = base.features if base else ()
        new = sorted(counts.keys() - set(old), key=lambda feature: (-counts[feature], feature))
        forms = [feature for feature in new if feature[0] == 0][:MOST_FORMS]
        spellings = [feature for feature in new if feature[0] > 0 and counts[feature] > 1][:MOST_SPELLINGS]
        encoder = cls((*old, *forms, *spellings))
        borrowed = {form: id for form, id in base.borrowed.items() if (0, form) not in counts} if base else {}
        if config.start.vectors:
            borrowed = nearest_known(Path(config.start.vectors), encoder.forms) | borrowed
        seen = np.array([counts[feature] for feature in encoder.features])
        kept = (1 - 0.2 * config.model.dropout) * seen / (seen + _RARE)
        return cls(encoder.features, borrowed), np.r_[np.zeros(_WIDTH), 1 - kept].astype(np.float32)

    @functools.cached_property
    def forms(self) -> dict[str, int]:
        """The id of each form that training saw, in small letters."""
        return {value: id for id, (column, value) in enumerate(self.features, _WIDTH) if column == 0}

    @functools.cached_property
    def spec(self) -> InputSpec:
        """A form's key is the form."""
        keys = [
            *((column, None) for column in range(_WIDTH)),
            *(each if each[0] else each[1] for each in self.features),
        ]
        warning = "are words that end in a character unknown to the model. Check the encoding"
        return InputSpec(_WIDTH, keys, unit="word", spellings=_WIDTH - 1, unknown_warning=warning)

    def encode(self, raw: RawCorpus, team: Team = ALONE) -> Iterator[np.ndarray]:
        """Give the corpus's ids `[word, column]`, in chunks."""
        assert isinstance(raw, WordCorpus)
        line_ids = self._ids_of([_LINE_VALUES], _WIDTH - 1)

        def ids_from(start: int) -> list[np.ndarray]:
            begins_line, words = raw.spelled(start, start + _WORDS_AT_ONCE)
            ranks = dict(zip(dict.fromkeys(words), itertools.count()))
            ids = self._ids_of(_values_of(ranks))[np.fromiter(map(ranks.__getitem__, words), np.intp)]
            return [np.hstack([ids, line_ids[begins_line.astype(int)]])]

        return (ids for (ids,) in team.map(ids_from, range(0, raw.positions, _WORDS_AT_ONCE)))

    def noise(self, amounts: np.ndarray) -> WordDropout:
        """Make the word dropout that has `amounts` as its rates."""
        return WordDropout(amounts, np.arange(_WIDTH))

    def count_unknown(self, inputs: np.ndarray) -> int:
        """Count the words whose last character is unknown. That the whole word is unseen is nothing unusual."""
        return int(np.count_nonzero((inputs[:, _LAST_LETTER] == _LAST_LETTER) & (inputs[:, 0] == 0)))

    def shown(self, inputs: np.ndarray) -> list[str]:
        """Show each word's form or, if that is unseen, what is known of its beginning and its end."""
        values = [""] * _WIDTH + [value for _, value in self.features]
        shown = []
        for form, first, last in inputs[:, [0, _BEGINNING, _ENDING]].tolist():
            own = values[form] and values[form].startswith(values[first]) and values[form].endswith(values[last])
            shown.append(values[form] if own else f"{values[first]}\N{HORIZONTAL ELLIPSIS}{values[last]}")
        return shown

    def describe(self) -> tuple[Json, Arrays]:
        """Describe the forms and the spellings as JSON."""
        spellings = [[COLUMNS[column], value] for column, value in self.features if column]
        forms = [key if isinstance(key, str) else None for key in self.spec.keys]
        return {"alphabet": forms, "spellings": spellings, "borrowed": dict(self.borrowed)}, {}

    @classmethod
    def restore(cls, about: Json, arrays: Arrays) -> Self | None:
        """Rebuild a stored encoder of words. The spellings fill the ids that are no form's, in order."""
        if "spellings" not in about:
            return None
        spellings = [(COLUMNS.index(name), value) for name, value in reversed(about["spellings"])]
        features = [spellings.pop() if form is None else (0, form) for form in about["alphabet"][_WIDTH:]]
        return cls(tuple(features), about["borrowed"])

    @functools.cached_property
    def _ids_by_column(self) -> list[dict[str, int]]:
        """The id of each value in each column. A form that training did not see may have borrowed one."""
        columns: list[dict[str, int]] = [dict(self.borrowed), *({} for _ in COLUMNS[1:])]
        for id, (column, value) in enumerate(self.features, _WIDTH):
            columns[column][value] = id
        return columns

    def _ids_of(self, values: Sequence[Iterable[str]], first_column: int = 0) -> np.ndarray:
        """Give `[row, column]` for some columns' values. An unknown id is the number of its column."""
        columns = (
            np.fromiter(map(self._ids_by_column[column].get, own, itertools.repeat(column)), self.spec.dtype)
            for column, own in enumerate(values, first_column)
        )
        return np.stack(list(columns), axis=1)


def _values_of(words: Collection[str]) -> list[Iterable[str]]:
    """Give the words' values in each column but the last."""
    forms = list(map(str.lower, words))
    return [forms, _shapes(words), *(map(operator.itemgetter(part), forms) for part in _AFFIXES)]


def _shapes(words: Collection[str]) -> Iterator[str]:
    """Keep the kinds of each word's characters, and two of each run: `McDonald's` gives `XxXxx'x`."""
    kinds = {
        ord(each): "X" if each.isupper() else "x" if each.isalpha() else "9" if each.isdigit() else each
        for each in set("".join(words))
    }
    shortened = functools.cache(functools.partial(_LONG_RUN.sub, r"\1\1"))
    return map(shortened, map(str.translate, words, itertools.repeat(kinds)))


def _count_features(train: WordCorpus) -> Counter[Feature]:
    words = Counter[str]()
    lines = 0
    for start in range(0, train.positions, _WORDS_AT_ONCE):
        begins_line, spelled = train.spelled(start, start + _WORDS_AT_ONCE)
        lines += int(begins_line.sum())
        words.update(spelled)
        if len(words) > _MOST_COUNTED:  # only the rarest are miscounted
            words = Counter(dict(words.most_common(_MOST_COUNTED // 2)))
    counts = Counter({(_WIDTH - 1, _LINE_VALUES[0]): train.positions - lines, (_WIDTH - 1, _LINE_VALUES[1]): lines})
    for column, values in enumerate(_values_of(words)):
        for value, count in zip(values, words.values(), strict=True):
            counts[column, value] += count
    return counts
