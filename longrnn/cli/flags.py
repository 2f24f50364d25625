"""Commands as dataclasses, whose fields tyro parses as flags and lays out as help."""

import abc
import ast
import dataclasses
import functools
import gc
import inspect
import itertools
import textwrap
import types
import typing
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import MISSING, dataclass
from typing import Annotated, ClassVar, Literal, TypedDict

import tyro
from tyro.constructors import ConstructorRegistry, PrimitiveConstructorSpec, PrimitiveTypeInfo

from longrnn import registry
from longrnn.config import Group
from longrnn.errors import LongRNNError, quote
from longrnn.settings import Values, flag, rules_of, type_of

Switch = tyro.conf.FlagCreatePairsOff[bool]
"""A flag that takes no value, and has no opposite."""

_LONGEST_CHOICES = 24
"""Choices that take more characters than this are listed in the help, and not after the flag's name."""


@dataclass(frozen=True, kw_only=True)
class Command(abc.ABC):
    """A command. Its docstring opens its help, and each field is a flag whose help is the field's docstring."""

    examples: ClassVar[Mapping[str, str]]
    """Each purpose, with a command line for it. The wings add theirs."""
    groups: ClassVar[Sequence[type[Group]]] = ()
    """The groups of settings that it also has flags for."""
    main_flags: ClassVar[Sequence[str] | None] = None
    """The flags that `--help` shows beside the required ones, if the others wait for `--help-all`."""
    expected: ClassVar[str] = ""
    """A pattern of the warnings that ask nothing of this command's user, and so wait for `--verbose`."""
    loads_a_model: ClassVar[bool] = False
    """Whether it begins by loading a model, after which it calls `resume_collecting` itself."""

    given: Mapping[type[Group], Values]
    """The settings that flags have given. They are unchecked, since a config file's may have to join them first."""

    @abc.abstractmethod
    def run(self) -> None:
        """Do the work, and show the result."""


@dataclass(frozen=True, kw_only=True)
class Running(Command):
    """A command that runs a model."""

    verbose: Switch = False
    """Also say how the work is done: the kernel, the windows, and the repair of their seams."""


def resume_collecting() -> None:
    """Turn on the garbage collector, which is off while a command imports, since modules leave it nothing to find."""
    if not gc.isenabled():
        gc.freeze()
        gc.enable()


def parse(kind: type[Command], name: str, arguments: Sequence[str]) -> Command:
    """Make the command of that `name` from the arguments that follow it, or exit with help or a usage error."""
    named = set(itertools.takewhile(lambda argument: argument != "--", arguments))
    own = own_fields(kind)
    shows_help = bool(named & {"-h", "--help", "--help-all"})
    groups = {group: settings for group in kind.groups if (settings := _settings_of(group, name, shows_help))}
    description = _description(kind, name)
    sections = {group.__name__.lower(): (inspect.getdoc(group), settings) for group, settings in groups.items()}
    if shows_help:
        arguments = ["--help"]
        if kind.main_flags and "--help-all" not in named:
            own = [field for field in own if field.default is MISSING or field.name in kind.main_flags]
            every = {key: value for settings in groups.values() for key, value in settings.items()}
            main = {key: every[key] for key in kind.main_flags if key in every}
            sections = {"main": ("Most data needs none of these.", main)}
            description += f"\n\n`longrnn {name} --help-all` lists further flags."

    fields = [
        (field.name, _flag_type(kind, field, shows_help), dataclasses.field(default=field.default)) for field in own
    ]
    for title, (summary, settings) in sections.items():
        section = TypedDict(title, settings, total=False)  # type: ignore[misc]
        fields.append((title, Annotated[section, tyro.conf.arg(help=summary)], dataclasses.field()))
    flags = dataclasses.make_dataclass("Flags", fields, kw_only=True)
    config = (tyro.conf.OmitArgPrefixes,)
    parsed: object = tyro.cli(flags, prog=f"longrnn {name}", description=description, args=arguments, config=config)
    values = vars(parsed)
    for field in own:
        if field.default is MISSING and values[field.name] == []:
            raise LongRNNError(
                f"{field.name.upper()} is missing. Name it before the flags, as `longrnn {name} --help` shows."
            )
    given = {group: values.pop(group.__name__.lower(), {}) for group in kind.groups}
    return kind(given=given, **values)


def own_fields(kind: type[Command]) -> list[dataclasses.Field[object]]:
    """List a command's flags that are in no group of settings: the required ones first, and the inherited ones last."""
    own = [field for field in dataclasses.fields(kind) if field.name != "given"]
    inherited = {field.name for field in own} - inspect.get_annotations(kind).keys()
    return sorted(own, key=lambda field: 0 if field.default is MISSING else 2 if field.name in inherited else 1)


def group_fields(group: type[Group], command: str) -> list[tuple[type, dataclasses.Field[object]]]:
    """List the settings of a group that a command has flags for, with the wings', each after the class that has it."""
    return [
        (kind, field)
        for kind in group.classes()
        for field in kind.fields()
        if command in ("train", "plan", *rules_of(field).commands)
    ]


def examples_of(kind: type[Command], name: str) -> dict[str, str]:
    """Give a command line for each purpose of a command, with those that the wings add."""
    return {**kind.examples, **registry.merged(lambda wing: wing.examples.get(name, {}))}


def _description(kind: type[Command], name: str) -> str:
    lines = (f"  # {purpose}\n  {line}" for purpose, line in examples_of(kind, name).items())
    return "\n".join([inspect.getdoc(kind) or "", "", "Examples:", *lines])


def _settings_of(group: type[Group], command: str, with_help: bool) -> dict[str, object]:
    """Give the type of each flag that a command has for a group of settings, with the wings'."""
    return {field.name: _flag_type(kind, field, with_help) for kind, field in group_fields(group, command)}


def _flag_type(owner: type, field: dataclasses.Field[object], with_help: bool) -> object:
    """Annotate a field's type with its help, a placeholder such as `N|full`, and a plain refusal of a bad value."""
    kind = type_of(field)
    parts = list(parts_of(kind))
    words = [part for part in parts if isinstance(part, str)] + ["True", "False"] * (bool in parts)
    has_many_words = len("|".join(words)) > _LONGEST_CHOICES
    text = help_of(owner, field, words if has_many_words else ()) if with_help else ""
    about = tyro.conf.arg(help=text, help_behavior_hint="")
    if parts == [bool]:
        return Annotated[kind, about]

    numbers = {"N": "a whole number"} if int in parts else {"NUMBER": "a number"} if float in parts else {}
    is_named = str in parts or has_many_words or not (numbers or words)
    placeholder = field.name.upper() if is_named else "|".join([*numbers, *words])
    usual = ConstructorRegistry.get_primitive_spec(PrimitiveTypeInfo.make(kind, set()))
    assert isinstance(usual, PrimitiveConstructorSpec)

    def convert(given: list[str]) -> object:
        try:
            return usual.instance_from_str(given)
        except ValueError:
            expected = " or ".join([*numbers.values(), *words])
            raise LongRNNError(f"{flag(field.name)} is {quote(' '.join(given))}. It must be {expected}.") from None

    metavar = placeholder + "..." * (... in parts)
    return Annotated[kind, about, dataclasses.replace(usual, metavar=metavar, choices=None, instance_from_str=convert)]


def help_of(owner: type, field: dataclasses.Field[object], words: Sequence[str] = ()) -> str:
    """Give a field's docstring, with its choices' meanings or else the `words` that it takes, and its default."""
    text = docstrings_of(owner).get(field.name, "")
    choices = rules_of(field).choices
    meanings = choices() if choices else ()
    if isinstance(meanings, Mapping) and all(isinstance(each, str) for each in meanings.values()):
        text += " " + "; ".join(f"{word} {meaning}" for word, meaning in meanings.items()) + "."
    elif words:
        text += f" One of: {', '.join(words)}."
    # Where the docstring tells the default, the field's own value is only what that falls back on.
    is_told = field.default in (MISSING, None, "") or field.default is False or "by default" in text.lower()
    return text if is_told else f"{text} (default: {field.default})"


def parts_of(kind: object) -> Iterator[object]:
    """Yield the plain types and the literal words within a type, and `...` if it has any number of them."""
    origin = typing.get_origin(kind)
    arguments = typing.get_args(kind)
    if origin is Annotated:
        yield from parts_of(arguments[0])
    elif origin in (typing.Union, types.UnionType, Literal, tuple):
        yield from itertools.chain.from_iterable(map(parts_of, arguments))
    elif origin is list:
        yield from (*parts_of(arguments[0]), ...)
    else:
        yield kind


@functools.cache
def docstrings_of(kind: type) -> dict[str, str]:
    """Read the docstrings of a dataclass's fields from its source, with those that it inherits."""
    bases = filter(dataclasses.is_dataclass, kind.__bases__)
    found = {name: text for base in bases for name, text in docstrings_of(base).items()}
    try:
        (definition,) = ast.parse(textwrap.dedent(inspect.getsource(kind))).body
    except (OSError, TypeError):  # it was typed into a notebook or a shell
        return found
    for pair in itertools.pairwise(ast.iter_child_nodes(definition)):
        match pair:
            case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(value=ast.Constant(value=str(text))):
                found[name] = " ".join(text.split())
    return found
