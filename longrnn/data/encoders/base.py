"""What an encoder is, and what a network's outputs can stand for. No caller asks which of either it has."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Protocol, Self

import numpy as np

from longrnn.config import Config, Unit
from longrnn.data.labels.scheme import Fold
from longrnn.data.raw.corpus import RawCorpus
from longrnn.system.hashing import Bits
from longrnn.system.team import ALONE, Team
from longrnn.wing import ContentKind

Arrays = dict[str, np.ndarray]
Inputs = Any
"""`[position, lane, column]`, as NumPy's array or as JAX's."""


class InputNoise(Protocol):
    """What training does to the inputs, so that the network does not rely on them too much.

    It is a named tuple of arrays, and works alike on the host and inside a program.
    """

    @property
    def takes_steps(self) -> bool:
        """Whether `applied` also takes a stride's rows, with each step as a position."""

    def applied(self, inputs: Inputs, positions: Bits, bits: Bits, key: Bits, step: Bits) -> Inputs:
        """Give noisy inputs. `bits` are random for each of the corpus's `positions`, and `key` for the `step`."""


class NoNoise(NamedTuple):
    """Leaves the inputs as they are."""

    @property
    def takes_steps(self) -> bool:
        """It takes anything."""
        return True

    def applied(self, inputs: Inputs, positions: Bits, bits: Bits, key: Bits, step: Bits) -> Inputs:
        """Give the inputs."""
        return inputs


class Encoder(Protocol):
    """Turns documents' content into a network's inputs, `[position, column]`: ids, or normalised features."""

    reads: ClassVar[ContentKind]
    advice: ClassVar[str]
    """What to do about content of the other kind."""
    unknown_warning: ClassVar[str]
    """What is wrong with the positions that `count_unknown` counts. It ends a sentence."""

    @classmethod
    def suits(cls, train: RawCorpus) -> bool:
        """Say whether a tagger of this data is to have this kind of encoder."""

    @classmethod
    def fit(
        cls, train: RawCorpus, config: Config, fold: Fold, base: Self | None, team: Team
    ) -> "tuple[Encoder, np.ndarray]":
        """Fit an encoder that keeps the meaning of the inputs of `base`, and give the amounts for its `noise`."""

    @property
    def unit(self) -> Unit:
        """What a position is, as the value of `--unit`."""

    @property
    def dtype(self) -> np.dtype:
        """The type of the inputs on disk."""

    @property
    def width(self) -> int:
        """The columns of the inputs."""

    @property
    def id_count(self) -> int:
        """The rows that an embedding needs, or 0 for numbers."""

    @property
    def spellings(self) -> int:
        """How many of the columns describe a word's spelling."""

    @property
    def feature_count(self) -> int:
        """The numbers that a network gets at each position, or 0 for text."""

    @property
    def feature_names(self) -> list[str] | None:
        """The names of the features, or None for text."""

    @property
    def symbols(self) -> list[str | None]:
        """The symbol of each id but the n-grams', with None for a reserved id. Numbers have none."""

    def row_keys(self) -> list[Hashable]:
        """Say what each row of the embedding stands for, so that another model's rows can be matched to it."""

    def encode(self, raw: RawCorpus, team: Team = ALONE) -> Iterator[np.ndarray]:
        """Give the inputs of the whole corpus, in chunks."""

    def caseless(self) -> Self:
        """Give the encoder for input in which a small letter is the same symbol as its capital."""

    def noise(self, amounts: np.ndarray) -> InputNoise:
        """Make the noise for training, with the `amounts` that `fit` gave."""

    def count_unknown(self, inputs: np.ndarray) -> int:
        """Count the positions that are unlike any in training."""

    def unknown_symbols(self, raw: RawCorpus) -> list[str]:
        """List the corpus's symbols that have no id, in order."""

    def shown(self, inputs: np.ndarray) -> Sequence[str]:
        """Show a tagger's inputs as a character or a word for each position."""

    def describe(self) -> tuple[dict[str, Any], Arrays]:
        """Describe the encoder as JSON and arrays."""

    @classmethod
    def describes(cls, about: Mapping[str, Any]) -> bool:
        """Say whether a stored description is of this kind of encoder."""

    @classmethod
    def restore(cls, about: Mapping[str, Any], arrays: Arrays) -> Self:
        """Rebuild a stored encoder, and take its own out of `arrays`. Damage raises ValueError or KeyError."""


class Outputs(Protocol):
    """What a network's outputs stand for: a label scheme, or a vocabulary."""

    @property
    def labels(self) -> tuple[str, ...]:
        """The labels of spans. A vocabulary has none."""

    @property
    def classes(self) -> Sequence[str | None]:
        """The name of each output."""

    def class_keys(self) -> list[Hashable]:
        """Say what each output stands for, so that another model's weights can be matched to it."""

    def describe_outputs(self) -> dict[str, Any]:
        """Describe all but the `classes` as JSON."""
