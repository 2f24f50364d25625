"""The page of commands and settings, from the same fields and docstrings as `--help-all`."""

import dataclasses
import inspect
import textwrap
from collections.abc import Iterable, Iterator

from tyro.conf import Positional

from longrnn import registry
from longrnn.cli import COMMANDS
from longrnn.cli.flags import Command, examples_of, group_fields, help_of, own_fields, parts_of
from longrnn.config import GROUPS, Inference
from longrnn.settings import Bounds, flag, rules_of, type_of

Field = dataclasses.Field[object]

INTRODUCTION = """\
# Commands and settings

Every command and every flag, as `longrnn COMMAND --help-all` shows them. Most data needs no settings.

Each of the [settings](#settings) has one name in three places: the flag `--hidden-size 256`, the keyword
`hidden_size=256` of [`longrnn.train`](api.md#train), and the line `hidden_size = 256` in a TOML file for `--config`.
A setting that takes no value has an opposite, such as `--no-bidirectional`, which is `bidirectional=False` in Python.
Where a default follows the data or the task, `longrnn plan FILE --json` shows its value for your file.

A *position* is one character, word, base or row of a document. A *lane* is one of the sequences that run side by side,
and a *window* is the positions of a lane that are on the device at once."""

_POSITIONAL = Positional[str].__metadata__[0]  # type: ignore[attr-defined]
_NO_LIMIT = Bounds(0).most
"""An upper bound from here on only keeps a number from overflowing, and is not shown."""


def blocks() -> Iterator[str]:
    """Yield the page's blocks of Markdown: the commands, and then each group of settings."""
    yield INTRODUCTION
    rows = [f"| [{name}](#longrnn-{name}) | {summary} |" for name, (_, summary) in COMMANDS.items()]
    yield "\n".join(["| Command | Purpose |", "|---|---|", *rows])
    for name, (place, _) in COMMANDS.items():
        yield from _command(name, registry.load(f"longrnn.cli.{place}"))
    yield "## Settings"
    for group in (*GROUPS.values(), Inference):
        yield f"### {group.__name__}"
        yield inspect.getdoc(group) or ""
        yield _table(group_fields(group, "train"))


def _command(name: str, kind: type[Command]) -> Iterator[str]:
    """Yield a command's section: its examples, its own flags, and links to the settings that it takes."""
    yield f"## longrnn {name}"
    yield inspect.getdoc(kind) or ""
    examples = [f"# {purpose}\n{line}" for purpose, line in examples_of(kind, name).items()]
    yield "\n".join(["```sh", *examples, "```"])
    yield _table((kind, field) for field in own_fields(kind))
    items = []
    for group in kind.groups:
        flags = [f"`{flag(field.name)}`" for _, field in group_fields(group, name)]
        listed = "all" if len(flags) == len(group.all_fields()) else ", ".join(flags)
        item = f"- [{group.__name__}](#{group.__name__.lower()}): {listed}"
        if flags:
            items.append(textwrap.fill(item, 120, subsequent_indent="  ", break_on_hyphens=False))
    if items:
        yield "It also takes these settings:"
        yield "\n".join(items)


def _table(fields: Iterable[tuple[type, Field]]) -> str:
    """Make a table with a row for each field, which comes after the class that holds its docstring."""
    lines = ["| Flag | Takes | Meaning and default |", "|---|---|---|"]
    for owner, field in fields:
        is_positional = _POSITIONAL in getattr(field.type, "__metadata__", ())
        name = field.name.upper() if is_positional else flag(field.name)
        meaning = help_of(owner, field)
        if field.default is dataclasses.MISSING:
            meaning += " Required."
        if tasks := rules_of(field).tasks:
            meaning += f" Only for the task{'s' * (len(tasks) > 1)} {', '.join(tasks)}."
        cells = [f"`{name}`", _values(field), meaning.replace("|", "\\|")]
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


def _values(field: Field) -> str:
    """Say which values a flag takes."""
    parts = list(parts_of(type_of(field)))
    if parts == [bool]:
        return "no value"
    if bool in parts:
        return "`True`, `False`"
    if ... in parts:
        return "one or more values"
    words = [f"`{part}`" for part in parts if isinstance(part, str)]
    if str not in parts and (int in parts or float in parts):
        noun = "a whole number" if int in parts else "a number"
        return ", or ".join([noun + _range(rules_of(field).bounds), *words])
    return ", ".join(words) or "text"


def _range(bounds: Bounds | None) -> str:
    """Describe the bounds of a number, in words that follow its noun."""
    if bounds is None:
        return ""
    text = f" {'above' if bounds.above else 'from'} {bounds.least:,}"
    if bounds.most >= _NO_LIMIT:
        return text
    return f"{text} to {'below ' if bounds.below else ''}{bounds.most:,}"
