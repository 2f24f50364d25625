"""A dataclass's fields as flags: their names, the values that they take, their help and their defaults."""

import ast
import dataclasses
import functools
import inspect
import itertools
import textwrap
import types
import typing
from collections.abc import Iterator
from dataclasses import MISSING, dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import tyro

from longrnn.settings import flag, rules_of, type_of

_PLACEHOLDERS = {int: "N", float: "NUMBER", str: "TEXT", Path: "FILE"}
_PLACEHOLDERS_BY_NAME = {
    "memory": "SIZE",
    "encoding": "NAME",
    "column": "COLUMN",
    "columns": "COLUMN",
    "labels": "FILE",
    "gff_type": "TYPE",
    "annotator": "SUFFIX",
    "delimiter": "CHARACTER",
    "init_from": "MODEL",
    "vectors": "FILE",
    "coordinator": "HOST:PORT",
}
"""For fields of text, by their name or its last word. A command's own may give a `metavar` to tyro instead."""
_LONGEST_CHOICES = 24
"""Choices that take more characters than this are listed in the help, and not after the flag's name."""


@dataclass(frozen=True)
class Flag:
    """One field of a dataclass, as the command line has it."""

    field: dataclasses.Field[Any]
    docstring: str

    @property
    def name(self) -> str:
        """The field's name."""
        return self.field.name

    @property
    def type(self) -> Any:
        """The field's type, with its choices."""
        return type_of(self.field)

    @property
    def is_positional(self) -> bool:
        """Whether its value is given without a name."""
        return tyro.conf.Positional in self._marks

    @property
    def is_required(self) -> bool:
        """Whether it has no default."""
        return self.field.default is MISSING and self.field.default_factory is MISSING

    @property
    def is_switch(self) -> bool:
        """Whether it takes no value."""
        return self._parts == [bool]

    @property
    def spellings(self) -> list[str]:
        """The ways to write its name. A switch may have one for on and one for off."""
        on = flag(self.name)
        off = flag(f"no_{self.name}")
        if not self.is_switch:
            return [on]
        if tyro.conf.FlagCreatePairsOff in self._marks:
            return [off if self.field.default else on]
        return [on, off]

    @property
    def choices(self) -> list[str]:
        """The particular words that it takes."""
        words = [str(word) for part in self._parts if typing.get_origin(part) is Literal for word in part.__args__]
        return ["True", "False"] if bool in self._parts and not self.is_switch else words

    @property
    def placeholder(self) -> str:
        """What stands for its value, such as `N|full` or `FILE...`."""
        if given := next(filter(None, (getattr(mark, "metavar", None) for mark in self._marks)), None):
            return given
        free = [_PLACEHOLDERS[part] for part in self._parts if part in _PLACEHOLDERS][:1]
        if str in self._parts:
            free = [_PLACEHOLDERS_BY_NAME.get(self.name) or _PLACEHOLDERS_BY_NAME.get(self.name.split("_")[-1], *free)]
        return "|".join(free + (["NAME"] if self._has_many_choices else self.choices)) + "..." * (... in self._parts)

    @property
    def expected(self) -> str:
        """What it takes, in words."""
        nouns = {int: "a whole number", float: "a number"}
        *others, last = [nouns[part] for part in self._parts if part in nouns] + self.choices or [self.placeholder]
        return f"{', '.join(others)} or {last}" if others else last

    @property
    def usage(self) -> str:
        """How it is written, such as `--bptt N|full`."""
        return self.placeholder if self.is_positional else f"{', '.join(self.spellings)} {self.placeholder}".rstrip()

    @property
    def help(self) -> str:
        """Its docstring, with its choices if they are many, and its default if that is fixed.

        A docstring that says "by default" has told what the default is, so the field's own value is not shown.
        """
        sentences = [self.docstring]
        choices = rules_of(self.field).choices
        if (
            choices
            and isinstance(meanings := choices(), dict)
            and all(isinstance(each, str) for each in meanings.values())
        ):
            sentences.append("; ".join(f"{word} {meaning}" for word, meaning in meanings.items()) + ".")
        elif self._has_many_choices:
            sentences.append(f"One of: {', '.join(self.choices)}.")
        default = self.field.default
        is_nothing = default is MISSING or default is None or default is False or default in ("", ())
        if not is_nothing and "by default" not in self.docstring.lower():
            sentences.append(f"Default: {'on' if default is True else default}.")
        return " ".join(sentences).strip()

    @property
    def _has_many_choices(self) -> bool:
        return len("|".join(self.choices)) > _LONGEST_CHOICES

    @property
    def _marks(self) -> tuple[Any, ...]:
        return getattr(self.type, "__metadata__", ())

    @functools.cached_property
    def _parts(self) -> list[Any]:
        return list(_parts_of(self.type))


def flags_of(kind: type) -> list[Flag]:
    """List the fields of a dataclass, with those that it inherits."""
    docstrings: dict[str, str] = {}
    for base in filter(dataclasses.is_dataclass, reversed(kind.__mro__)):
        docstrings |= _field_docstrings(base)
    return [
        Flag(field, docstrings.get(field.name, "")) for field in dataclasses.fields(kind) if field.name != "of_wings"
    ]


def _parts_of(kind: Any) -> Iterator[Any]:
    """Yield the plain types and the literals within a type, and `...` if it has any number of them."""
    origin = typing.get_origin(kind)
    arguments = typing.get_args(kind)
    if origin is Annotated:
        yield from _parts_of(arguments[0])
    elif origin in (typing.Union, types.UnionType, tuple):
        yield from itertools.chain.from_iterable(map(_parts_of, arguments))
    elif origin is list:
        yield from (*_parts_of(arguments[0]), ...)
    else:
        yield kind


@functools.cache
def _field_docstrings(kind: type) -> dict[str, str]:
    (definition,) = ast.parse(textwrap.dedent(inspect.getsource(kind))).body
    assert isinstance(definition, ast.ClassDef)
    found = {}
    for pair in itertools.pairwise(definition.body):
        match pair:
            case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(value=ast.Constant(value=str(text))):
                found[name] = " ".join(text.split())
    return found
