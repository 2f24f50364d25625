"""How settings are declared and checked: as fields of frozen dataclasses, whose docstrings are the flags' help."""

import dataclasses
import numbers
import os
import typing
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, NamedTuple, Self, TypeVar

from longrnn.errors import LongRNNError, quote

T = TypeVar("T")
Values = Mapping[str, Any]
"""Settings by their names, as a user or a file gives them."""

_LARGEST = 2**31 - 1
_HUGE = 1e300


class Bounds(NamedTuple):
    """The range of a number. `above` and `below` exclude the bound itself."""

    least: float
    most: float = _LARGEST
    above: bool = False
    below: bool = False

    def check(self, name: str, value: float) -> None:
        """Refuse a setting that is out of range."""
        if value < self.least or (self.above and value == self.least):
            limit = f"{'above' if self.above else 'at least'} {self.least:,}"
        elif value > self.most or (self.below and value == self.most):
            limit = f"{'below' if self.below else 'at most'} {self.most:,}"
        else:
            return
        raise LongRNNError(f"{flag(name)} is {value}. It must be {limit}.")


class Rules(NamedTuple):
    """What a setting's type does not say."""

    bounds: Bounds | None = None
    choices: Callable[[], Collection[str]] | None = None
    """Lists the words that it takes, where wings add to them. A mapping also says what each word means."""
    tasks: tuple[str, ...] | None = None
    """The only tasks that have a use for it."""
    commands: tuple[str, ...] = ()
    """For a setting of reading, the commands that take it beside `train` and `plan`."""
    remembered: bool = False
    """Whether a model stores it, and reads later files the same way."""


def setting(default: T, **rules: Any) -> T:
    """Declare a field with some of the `Rules`."""
    return dataclasses.field(default=default, metadata={"rules": Rules(**rules)})


def number(default: T, least: float, most: float = _LARGEST, *, above: bool = False, below: bool = False) -> T:
    """Declare a field with `Bounds`."""
    return setting(default, bounds=Bounds(least, most, above, below))


def rules_of(field: dataclasses.Field[object]) -> Rules:
    """Give the rules that a field was declared with."""
    return field.metadata.get("rules", Rules())


def type_of(field: dataclasses.Field[object]) -> Any:
    """Give a field's type, with its choices as they now are in place of `str`."""
    if (choices := rules_of(field).choices) is None:
        return field.type
    words: Any = Literal[*choices()]
    return words if field.default is not None else words | None


def flag(name: str) -> str:
    """Spell a setting's name as a flag."""
    return "--" + name.replace("_", "-")


@dataclass(frozen=True)
class Settings:
    """Fields that are checked against their types and bounds on construction, and made plain values."""

    def __post_init__(self) -> None:
        for field in self.fields():
            value = _typed(field.name, getattr(self, field.name), type_of(field))
            if (bounds := rules_of(field).bounds) and isinstance(value, int | float):
                bounds.check(field.name, value)
            object.__setattr__(self, field.name, value)

    @classmethod
    def fields(cls) -> list[dataclasses.Field[object]]:
        """List the fields that are settings."""
        return [field for field in dataclasses.fields(cls) if field.name != "of_wings"]


@dataclass(frozen=True)
class Extensible(Settings):
    """Settings that wings can add to."""

    of_wings: "tuple[WingSettings, ...]" = dataclasses.field(default=(), kw_only=True)
    """Those of the wings that are not all at their defaults."""


@dataclass(frozen=True)
class WingSettings(Settings):
    """What a wing adds to one group of settings. Each field becomes a flag, a keyword and a key of config files."""

    group: ClassVar[Literal["reading", "data", "inference"]]
    """Whether they say how files are read, what is learned, or how a trained model is run."""

    @classmethod
    def within(cls, group: Extensible) -> Self:
        """Take these settings out of their group, as in `MySettings.within(config.reading)`."""
        return next((each for each in group.of_wings if isinstance(each, cls)), None) or cls()

    @classmethod
    def reconciled(cls, values: Values) -> Values:
        """Given all of the group's values, refuse those that contradict these, or give them in their plain form."""
        return values

    def check_labels(self, labels: Sequence[str]) -> None:
        """Refuse a setting of reading that the training data's labels show to be a slip."""

    @classmethod
    def for_model(cls, labels: Sequence[str], scheme: str, given: Values) -> Values:
        """Give the settings of reading that a tagger with these labels implies, beside those that are `given`."""
        return {}


def _typed(name: str, value: object, kind: object) -> object:
    """Convert a setting to a plain value of type `kind`. NumPy's numbers pass, and `True` is not a number."""
    options = (kind,) if typing.get_origin(kind) is Literal else typing.get_args(kind) or (kind,)
    if tuple[str, ...] in options and value is not None:
        names = [value] if isinstance(value, str | os.PathLike) else value
        if isinstance(names, list | tuple):
            names = [os.fspath(each) if isinstance(each, os.PathLike) else each for each in names]
        if isinstance(names, list | tuple) and names and all(map(_is_name, names)):
            return tuple(dict.fromkeys(map(str, names)))
        raise LongRNNError(f"{flag(name)} is {quote(value)}. It must be one or more names.")
    if name.endswith("_column") and type(value) is int and _is_name(value):
        return str(value)
    if isinstance(value, os.PathLike) and str in options:
        return os.fspath(value)
    words = [word for option in options for word in typing.get_args(option)]
    if isinstance(value, bool) or value is None:
        if type(value) in options:
            return value
    elif isinstance(value, str):
        if str in options or value in words:
            return value
    elif isinstance(value, numbers.Integral) and int in options and abs(int(value)) < _HUGE:
        return int(value)
    elif isinstance(value, numbers.Real) and float in options and abs(typing.cast(float, value)) < _HUGE:
        return float(value)
    nouns = {int: "a whole number", float: "a finite number", bool: "true or false", str: "text"}
    expected = [nouns[option] for option in options if option in nouns] + words
    raise LongRNNError(f"{flag(name)} is {quote(value)}. It must be {' or '.join(expected)}.")


def _is_name(value: object) -> bool:
    return abs(value) < _HUGE if isinstance(value, int) else isinstance(value, str) and value != ""
