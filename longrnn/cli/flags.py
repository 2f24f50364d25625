"""Flags from dataclasses, by tyro."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, TypeVar

import tyro

from longrnn.config import GROUPS, Machine, given_settings
from longrnn.hardware.gpu_pool import size_pool

T = TypeVar("T")


def parse(kind: type[T], command: str, arguments: Sequence[str]) -> T:
    return tyro.cli(kind, prog=f"longrnn {command}", args=arguments, config=(tyro.conf.OmitArgPrefixes,))


@dataclass(frozen=True)
class TrainingFlags:
    inputs: Annotated[list[str], tyro.conf.Positional, tyro.conf.arg(metavar="DATA...")]
    """Files or folders. - is standard input."""
    valid: Annotated[list[str] | None, tyro.conf.arg(metavar="DATA...")] = None
    """Validation data. By default a part of the training data is held out."""
    config: Annotated[Path | None, tyro.conf.arg(metavar="FILE.toml")] = None
    """Settings, which the flags override."""


def parse_with_settings(kind: type[T], command: str, arguments: Sequence[str]) -> tuple[T, dict[str, Any]]:
    """A command's own flags, and the settings that its flags and its config file give. It sizes a GPU's pool too."""
    groups = [(name, _unchecked(group)) for name, group in GROUPS.items()]
    fields = [(name, group, dataclasses.field(default_factory=group)) for name, group in groups]
    whole: Any = dataclasses.make_dataclass(kind.__name__, fields, bases=(kind,), frozen=True, kw_only=True)
    whole.__doc__ = kind.__doc__
    flags = parse(whole, command, arguments)
    given = {
        argument.partition("=")[0].lstrip("-").removeprefix("no-").replace("-", "_")
        for argument in arguments
        if argument.startswith("--")
    }
    values = {name: value for group in GROUPS for name, value in vars(getattr(flags, group)).items()}
    settings = given_settings({name: value for name, value in values.items() if name in given}, flags.config)
    size_pool(Machine(memory=settings.get("memory")).memory)
    return flags, settings


def _unchecked(group: Any) -> Any:
    """The group without its checks, which must wait until the config file's settings have joined these."""
    return type(group.__name__, (group,), {"__post_init__": lambda self: None, "__doc__": group.__doc__})
