"""What a release offers to scripts and to the shell. Run with a release on the path, it prints a list to keep."""

import contextlib
import dataclasses
import inspect
import io
import json
from pathlib import Path
from unittest import mock

from flax import nnx

import longrnn
from longrnn import cli
from longrnn.cli.fields import flags_of
from longrnn.config import Config

PACKAGES = (longrnn, longrnn.data, longrnn.nn, longrnn.stitch)
STORED = Path(__file__).parents[1] / "fixtures" / "v1-tag"


def public_names():
    return {f"{package.__name__}.{name}": getattr(package, name) for package in PACKAGES for name in package.__all__}


def members(kind):
    """A class's public methods and properties, and `__call__`, but for those that it has from another package."""
    own = [base for base in reversed(kind.__mro__) if base.__module__.startswith("longrnn")]
    names = {name for base in own for name in vars(base) if not name.startswith("_") or name == "__call__"}
    return {name: getattr(kind, name) for name in sorted(names)}


def parameters(function):
    """Each parameter's name, kind and default, in order."""

    def shown(default):
        return None if default is inspect.Parameter.empty else getattr(default, "__name__", repr(default))

    return [
        [each.name, each.kind.name, shown(each.default)] for each in inspect.signature(function).parameters.values()
    ]


def signatures():
    """The parameters of every public function, class and method. Whatever cannot be called has None."""
    found = {}
    for name, value in public_names().items():
        if inspect.isclass(value):
            if not issubclass(value, BaseException):
                found[name] = parameters(value.__new__ if issubclass(value, tuple) else value.__init__)[1:]
            for member, part in members(value).items():
                found[f"{name}.{member}"] = parameters(part) if inspect.isroutine(part) and callable(part) else None
            if dataclasses.is_dataclass(value):
                found |= {f"{name}.{field.name}": None for field in dataclasses.fields(value)}
        found.setdefault(name, parameters(value) if inspect.isroutine(value) else None)
    return found


def attributes():
    """Those that only an object has, and not its class."""
    lanes = longrnn.data.Lanes(STORED / "data.jsonl")
    objects = [longrnn.load(STORED / "run"), lanes, lanes.batch(0)]
    objects += [longrnn.nn.Stack(3, 4, rngs=nnx.Rngs(0)), longrnn.nn.LSTMCell(3, 4, rngs=nnx.Rngs(0))]
    return {type(each).__name__: [name for name in dir(each) if not name.startswith("_")] for each in objects}


def command_flags(command):
    """The flags from which a command writes its help: its own, and the settings."""
    with (
        mock.patch("longrnn.cli.flags.help_page", return_value="") as help_page,
        contextlib.redirect_stdout(io.StringIO()),
        contextlib.suppress(SystemExit),
    ):
        cli.main([command, "--help"])
    _, kind, settings = help_page.call_args.args
    return [*flags_of(kind), *(flag for group in settings.values() for flag in group)]


def flags(command):
    """Each flag of a command, with what it takes and its field's default."""
    found = {}
    for flag in command_flags(command):
        is_free = not flag.is_switch and flag.placeholder not in ("|".join(flag.choices), "NAME" * bool(flag.choices))
        takes = ["VALUE"] * is_free + [f"{{{','.join(flag.choices)}}}"] * bool(flag.choices)
        default = "required" if flag.is_required else str(flag.field.default) or "''"
        if not flag.is_positional:
            found |= {spelling: ["|".join(takes), default] for spelling in flag.spellings}
    return found


if __name__ == "__main__":
    foreign = set(dir(nnx.Module)) | set(dir(tuple))
    parts = {
        "signatures": signatures(),
        "attributes": {kind: sorted(set(names) - foreign) for kind, names in attributes().items()},
        "settings": Config().flat(),
        "flags": {f"{command} {flag}": about for command in cli.COMMANDS for flag, about in flags(command).items()},
    }
    lines = {
        part: ",\n".join(f"  {json.dumps(k)}: {json.dumps(v)}" for k, v in each.items()) for part, each in parts.items()
    }
    print("{\n" + ",\n".join(f' "{part}": {{\n{text}\n }}' for part, text in lines.items()) + "\n}")
