"""What an encoder is, and what a network's outputs can stand for."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Protocol, Self

import numpy as np

from longrnn.config import Config, Unit
from longrnn.data.description import fields_of, with_fields
from longrnn.data.encoders.side_scales import SideScales
from longrnn.data.labels.decoding import Tensor
from longrnn.data.raw.corpus import RawCorpus
from longrnn.system.files import Json
from longrnn.system.hashing import Bits, uniform
from longrnn.system.team import ALONE, Team
from longrnn.wing import ContentKind

Arrays = dict[str, np.ndarray]
Inputs = Tensor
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


class WordDropout(NamedTuple):
    """Noise that replaces ids by the unknown id, which teaches the network that id."""

    rates: Tensor
    """How often each id is replaced."""
    unknown_ids: Tensor
    """The unknown id of each column."""

    @property
    def takes_steps(self) -> bool:
        """It needs each position by itself."""
        return False

    def applied(self, inputs: Inputs, positions: Bits, bits: Bits, key: Bits, step: Bits) -> Inputs:
        """Replace each id at its rate."""
        dropped = uniform(bits[..., None], np.arange(inputs.shape[2])) < self.rates.take(inputs, mode="clip")
        return inputs.__array_namespace__().where(dropped, self.unknown_ids.astype(np.int32), inputs)


class NoiseOfIds(NamedTuple):
    """An encoder's noise, for inputs whose ids are followed by the numbers beside the text."""

    of_ids: InputNoise
    columns: Tensor
    """An array that is as long as the ids have columns."""

    @property
    def takes_steps(self) -> bool:
        """It needs each position by itself."""
        return False

    def applied(self, inputs: Inputs, positions: Bits, bits: Bits, key: Bits, step: Bits) -> Inputs:
        """Change the ids alone."""
        ids = self.of_ids.applied(inputs[..., : len(self.columns)], positions, bits, key, step)
        return inputs.__array_namespace__().concat([ids, inputs[..., len(self.columns) :]], axis=-1)


@dataclass(frozen=True, eq=False)
class InputSpec:
    """What an encoder's inputs are: ids, which have `keys`, or numbers, which have `feature_names`."""

    width: int = 1
    """The columns of the inputs."""
    keys: Sequence[Hashable] = ()
    """What each id stands for, so that another model's embedding can be matched to it. Only symbols are strings."""
    feature_names: list[str] | None = None
    unit: Unit = "char"
    """What a position of text is."""
    spellings: int = 0
    """How many of the columns describe a word's spelling."""
    unknown_warning: str = "are characters unknown to the model. Check the encoding"
    """What is wrong with the positions that `Encoder.count_unknown` counts. It ends a sentence."""

    @property
    def reads(self) -> ContentKind:
        """The kind of content that they are made from."""
        return "numbers" if self.feature_names else "text"

    @property
    def dtype(self) -> np.dtype:
        """Their type on disk."""
        return np.dtype(np.float32) if self.feature_names else np.min_scalar_type(len(self.keys))

    @property
    def id_count(self) -> int:
        """The rows that an embedding needs, or 0 for numbers."""
        return len(self.keys)

    @property
    def feature_count(self) -> int:
        """The numbers that a network gets at each position, or 0 for ids."""
        return self.width if self.feature_names else 0

    @property
    def symbols(self) -> list[str | None]:
        """The symbol of each id up to the last that has one, and None for the others."""
        symbols = [key if isinstance(key, str) else None for key in self.keys]
        while symbols and symbols[-1] is None:
            symbols.pop()
        return symbols


@dataclass(frozen=True, eq=False)
class Encoder(ABC):
    """Turns documents' content into a network's inputs, `[position, column]`. It is named in its wing's `encoders`.

    A subclass needs only `fit`, `spec` and `encode`. This one tells vowels from all other characters:

        @dataclass(frozen=True)
        class Vowels(Encoder):
            vowels: str = "aeiou"

            @classmethod
            def fit(cls, train, config, base, team):
                return (base or cls(), np.zeros(0)) if train.scheme == "verse" else None

            @property
            def spec(self):
                return InputSpec(keys=[None, "C", "V"])

            def encode(self, raw, team=None):
                for codes in raw.content.chunks():
                    yield 1 + np.isin(codes, list(map(ord, self.vowels)))[:, None]
    """

    side: SideScales | None = field(default=None, kw_only=True)
    """Those of the numbers beside the text, if it has any. longrnn fits and stores these itself."""

    @classmethod
    def fit(
        cls, train: RawCorpus, config: Config, base: Self | None, team: Team
    ) -> "tuple[Encoder, np.ndarray] | None":
        """Fit an encoder that keeps the meaning of the inputs of `base`, and give the amounts for its `noise`.

        None leaves the data to the next kind of encoder.
        """
        return None

    @property
    @abstractmethod
    def spec(self) -> InputSpec:
        """What its inputs are."""

    @abstractmethod
    def encode(self, raw: RawCorpus, team: Team = ALONE) -> Iterator[np.ndarray]:
        """Give the inputs of the whole corpus, in chunks."""

    def count_unknown(self, inputs: np.ndarray) -> int:
        """Count the positions that are unlike any in training. By default, those whose first id is 0."""
        return int(np.count_nonzero(inputs[:, 0] == 0)) if self.spec.keys else 0

    def noise(self, amounts: np.ndarray) -> InputNoise:
        """Make the noise for training. By default, each id is replaced by 0 at the rate that `amounts` has for it."""
        return WordDropout(amounts, np.zeros(self.spec.width)) if len(amounts) else NoNoise()

    def describe(self) -> tuple[Json, Arrays]:
        """Describe the encoder as JSON and arrays. By default, those are its class's name and its fields."""
        return {"encoder": type(self).__name__, "encoder_fields": fields_of(replace(self, side=None))}, {}

    @classmethod
    def restore(cls, about: Json, arrays: Arrays) -> Self | None:
        """Rebuild a stored encoder, if it is of this kind, and take its own out of `arrays`."""
        return with_fields(cls, about["encoder_fields"]) if about.get("encoder") == cls.__name__ else None


class Outputs(Protocol):
    """What a network's outputs stand for: the tracks of a tagger, a vocabulary, or the targets of a regression."""

    @property
    def labels(self) -> tuple[str, ...]:
        """The labels of spans. A vocabulary has none."""

    @property
    def classes(self) -> Sequence[str | None]:
        """The name of each output."""

    def describe_outputs(self) -> Json:
        """Describe all but the `classes` as JSON."""


def keys_of(names: Sequence[str | None]) -> list[Hashable]:
    """Give each symbol or class a key, by which another model's weights are matched to it, even if it has no name."""
    return [("reserved", index) if name is None else name for index, name in enumerate(names)]
