"""Flags from dataclasses, by tyro."""

import ast
import dataclasses
import functools
import inspect
import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, TypedDict, TypeVar

import tyro

from longrnn.cli.network import import_network
from longrnn.config import GROUPS, Machine, given_settings
from longrnn.hardware.gpu_pool import size_pool

T = TypeVar("T")
Training = TypeVar("Training", bound="TrainingFlags")

_WITHOUT_A_FLAG = ("reading_version",)


def parse(kind: type[T], command: str, arguments: Sequence[str]) -> T:
    """Fill the dataclass `kind` from a command's arguments, or exit with help or a usage error."""
    return tyro.cli(kind, prog=f"longrnn {command}", args=arguments, config=(tyro.conf.OmitArgPrefixes,))


@dataclass(frozen=True)
class TrainingFlags:
    """The flags of `train` and `plan` that are not settings of the run."""

    inputs: Annotated[list[str], tyro.conf.Positional, tyro.conf.arg(metavar="DATA...")]
    """Files or folders. - is standard input."""
    valid: Annotated[list[str] | None, tyro.conf.arg(metavar="DATA...")] = None
    """Validation data. By default a part of the training data is held out."""
    config: Annotated[Path | None, tyro.conf.arg(metavar="FILE.toml")] = None
    """Settings, which the flags override."""
    network: Annotated[str | None, tyro.conf.arg(metavar="MODULE:NAME")] = None
    """Your own network in place of the built-in one, such as nets:Net or nets.py:Net. It is imported."""


def parse_with_settings(
    kind: type[Training], command: str, arguments: Sequence[str]
) -> tuple[Training, dict[str, Any]]:
    """Give a command's own flags, and the settings that its flags and its config file give.

    A GPU's pool is sized here too, before the user's network can start JAX.
    """
    groups = [(name, _given_only(group)) for name, group in GROUPS.items()]
    whole: type[Training] = dataclasses.make_dataclass(kind.__name__, groups, bases=(kind,), frozen=True, kw_only=True)
    whole.__doc__ = kind.__doc__
    flags = parse(whole, command, arguments)
    given = {name: value for group in GROUPS for name, value in getattr(flags, group).items()}
    settings = given_settings(given, flags.config)
    size_pool(Machine(memory=settings.get("memory")).memory)
    if flags.network is not None:
        settings["network"] = import_network(flags.network)
    return flags, settings


@functools.cache
def _given_only(group: type) -> type:
    """Make a group of settings into a dict that holds only the flags given, with the group's help and defaults shown.

    It has none of the group's checks, which must wait until the config file's settings have joined these.
    """
    helps = _field_docstrings(group)
    keys = {}
    for field in dataclasses.fields(group):
        if field.name in _WITHOUT_A_FLAG:
            continue
        about = tyro.conf.arg(help=helps.get(field.name), help_behavior_hint=f"(default: {field.default})")
        keys[field.name] = Annotated[field.type, about]
    given = TypedDict(group.__name__, keys, total=False)  # type: ignore[misc]
    given.__doc__ = group.__doc__
    return given


def _field_docstrings(group: type) -> dict[str, str]:
    (definition,) = ast.parse(inspect.getsource(group)).body
    assert isinstance(definition, ast.ClassDef)
    found = {}
    for pair in itertools.pairwise(definition.body):
        match pair:
            case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(value=ast.Constant(value=str(text))):
                found[name] = " ".join(text.split())
    return found
