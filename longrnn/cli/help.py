"""A command's help: its examples and its main flags or, for `--help-all`, every flag."""

import inspect
import shutil
import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence

from longrnn import registry
from longrnn.cli.fields import Flag, flags_of
from longrnn.cli.guides import GUIDES

_NARROWEST = 60
_WIDEST = 100
_HELP_COLUMN = 25


def help_page(command: str, kind: type, settings: Mapping[type, Sequence[Flag]], *, everything: bool) -> str:
    """Write the help of a command whose own flags are the fields of `kind`, and which takes groups of `settings`."""
    guide = GUIDES[command]
    own = sorted(flags_of(kind), key=lambda flag: _place(flag, kind))
    common = [flag for flag in own if flag.name not in guide.rare]
    rare = [flag for flag in own if flag.name in guide.rare]
    by_name = {flag.name: flag for group in settings.values() for flag in group}
    main = [by_name[name] for name in guide.settings if name in by_name]
    lines = guide.examples | registry.merged(lambda wing: wing.examples.get(command, {}))
    examples = [f"  # {purpose}\n  {line}" for purpose, line in lines.items()]
    parts = [
        f"usage: longrnn {command} " + " ".join([*(flag.usage for flag in own if flag.is_required), "[FLAGS]"]),
        _wrapped(inspect.getdoc(kind) or ""),
        "\n".join(["Examples:" if len(examples) > 1 else "Example:", *examples]),
        *_section("Arguments:", common),
    ]
    if everything:
        parts += _section("Rarer flags:", rare)
        for group, flags in settings.items():
            parts += _section(inspect.getdoc(group) or "", flags)
    else:
        parts += _section("Main settings. Most data needs none:", main)
        if more := len(rare) + len(by_name) - len(main):
            parts.append(f"`longrnn {command} --help-all` lists {more} more.")
    return "\n\n".join(parts)


def _place(flag: Flag, kind: type) -> tuple[bool, ...]:
    """Order flags: what is required, then what is this command's alone, then what it shares with others."""
    if flag.is_positional:
        return (False,)
    return True, not flag.is_required, flag.name not in inspect.get_annotations(kind), flag.name == "verbose"


def _section(heading: str, flags: Iterable[Flag]) -> Iterator[str]:
    if entries := [_entry(flag) for flag in flags]:
        yield "\n".join([_wrapped(heading), *entries])


def _entry(flag: Flag) -> str:
    """Write a flag with its help beside it or, if the flag is too long for that, below it."""
    usage = f"  {flag.usage}  ".ljust(_HELP_COLUMN)
    text = _wrapped(flag.help, " " * _HELP_COLUMN)
    return f"{usage.rstrip()}\n{text}" if len(usage) > _HELP_COLUMN else usage + text.lstrip()


def _wrapped(text: str, indent: str = "") -> str:
    width = min(max(shutil.get_terminal_size().columns, _NARROWEST), _WIDEST)
    return textwrap.fill(
        " ".join(text.split()),
        width,
        initial_indent=indent,
        subsequent_indent=indent,
        break_long_words=False,
        break_on_hyphens=False,
    )
