"""Flags from dataclasses. tyro parses them, and the help and the refusal of a value are written here."""

import dataclasses
import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, TypedDict, TypeVar

import tyro
from tyro.constructors import ConstructorRegistry, PrimitiveConstructorSpec, PrimitiveTypeInfo

from longrnn.cli.fields import Flag, flags_of
from longrnn.cli.help import help_page
from longrnn.cli.network import import_network
from longrnn.config import GROUPS, Group, Machine
from longrnn.errors import LongRNNError, quote
from longrnn.hardware.gpu_pool import size_pool
from longrnn.report.notes import show_details
from longrnn.settings import rules_of
from longrnn.storage.config_file import given_settings

T = TypeVar("T")
Training = TypeVar("Training", bound="TrainingFlags")


@dataclass(frozen=True, kw_only=True)
class RunningFlags:
    """The flags of every command that runs a model."""

    verbose: tyro.conf.FlagCreatePairsOff[bool] = False
    """Also say how the work is done: the kernel, the windows, and the repair of their seams."""


@dataclass(frozen=True)
class TrainingFlags(RunningFlags):
    """The flags of `train` and `plan` that are not settings of the run."""

    inputs: Annotated[list[str], tyro.conf.Positional, tyro.conf.arg(metavar="DATA...")]
    """The training data: files or folders, or - for standard input. Their names and content show their format."""
    valid: Annotated[list[str] | None, tyro.conf.arg(metavar="DATA...")] = None
    """Validation data, which chooses the best model. By default a part of the training data is held out."""
    config: Annotated[Path | None, tyro.conf.arg(metavar="FILE.toml")] = None
    """A file of settings, such as hidden_size = 256. Flags override it."""
    network: Annotated[str | None, tyro.conf.arg(metavar="MODULE:NAME")] = None
    """Your own network in place of the built-in one, such as nets:Net or nets.py:Net. It is imported."""


def parse(kind: type[T], command: str, arguments: Sequence[str], groups: Mapping[str, type[Group]] | None = None) -> T:
    """Fill the dataclass `kind` from a command's arguments, or exit with help or a usage error.

    For each of the dataclasses in `groups`, the result also has a dict of those of its fields that were given. They
    are unchecked, since the checks must wait until a config file's settings have joined them.
    """
    groups = groups or {}
    settings = {group: settings_of(group, command) for group in groups.values()}
    named = set(itertools.takewhile(lambda argument: argument != "--", arguments))
    if named & {"-h", "--help", "--help-all"}:
        print(help_page(command, kind, settings, everything="--help-all" in named), flush=True)
        raise SystemExit(0)

    own = [flag for flag in flags_of(kind) if flag.name not in groups]
    fields: list[Any] = [(flag.name, _annotated(flag), _default_of(flag)) for flag in own]
    fields += [(name, _given_only(name, settings[group])) for name, group in groups.items() if settings[group]]
    whole: type[T] = dataclasses.make_dataclass(kind.__name__, fields, bases=(kind,), frozen=True, kw_only=True)
    flags = tyro.cli(whole, prog=f"longrnn {command}", args=arguments, config=(tyro.conf.OmitArgPrefixes,))
    for flag in own:
        if flag.is_positional and flag.is_required and getattr(flags, flag.name) == []:
            raise LongRNNError(
                f"{flag.placeholder.rstrip('.')} is missing. Name it before the flags, as `longrnn {command} --help` "
                "shows."
            )
    if isinstance(flags, RunningFlags) and flags.verbose:
        show_details()
    return flags


def parse_with_settings(
    kind: type[Training], command: str, arguments: Sequence[str]
) -> tuple[Training, dict[str, Any]]:
    """Give a command's own flags, and the settings that its flags and its config file give.

    A GPU's pool is sized here too, before the user's network can start JAX.
    """
    flags = parse(kind, command, arguments, GROUPS)
    given = {name: value for group in GROUPS for name, value in getattr(flags, group).items()}
    settings = given_settings(given, flags.config)
    size_pool(Machine(memory=settings.get("memory")).memory)
    if flags.network is not None:
        settings["network"] = import_network(flags.network)
    return flags, settings


def settings_of(group: type[Group], command: str) -> list[Flag]:
    """List the settings of a group that a command has flags for."""
    flags = (flag for kind in group.classes() for flag in flags_of(kind))
    return [flag for flag in flags if command in ("train", "plan", *rules_of(flag.field).commands)]


def _given_only(name: str, flags: Sequence[Flag]) -> type:
    return TypedDict(name, {flag.name: _annotated(flag) for flag in flags}, total=False)  # type: ignore[operator]


def _default_of(flag: Flag) -> Any:
    return dataclasses.field(default=flag.field.default, default_factory=flag.field.default_factory)


def _annotated(flag: Flag) -> Any:
    """Give a flag's type, with what tyro needs to speak of it as the help does."""
    about = tyro.conf.arg(help=flag.help, help_behavior_hint="")
    if flag.is_switch:
        return Annotated[flag.type, about]
    usual = ConstructorRegistry.get_primitive_spec(PrimitiveTypeInfo.make(flag.type, set()))
    assert isinstance(usual, PrimitiveConstructorSpec)

    def convert(words: list[str]) -> Any:
        try:
            return usual.instance_from_str(words)
        except ValueError:
            name = flag.placeholder if flag.is_positional else flag.spellings[0]
            raise LongRNNError(f"{name} is {quote(' '.join(words))}. It must be {flag.expected}.") from None

    spec = dataclasses.replace(usual, metavar=flag.placeholder, choices=None, instance_from_str=convert)
    return Annotated[flag.type, about, spec]
