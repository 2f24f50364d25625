"""Each command's help, and the flags that it describes."""

import ast
import contextlib
import re
import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal
from unittest import mock

import pytest
import tyro

import longrnn
from longrnn import LongRNNError
from longrnn.cli import COMMANDS, main
from longrnn.cli.fields import flags_of
from longrnn.cli.flags import parse, settings_of
from longrnn.cli.guides import GUIDES, MAIN_SETTINGS
from longrnn.cli.tag import Tag
from longrnn.config import GROUPS, Config
from longrnn.fitting import Job
from longrnn.tasks.defaults import resolve

PACKAGE = Path(longrnn.__file__).parent
FIXTURES = Path(__file__).parents[1] / "fixtures"
SETTINGS = {flag.name: flag for group in GROUPS.values() for flag in settings_of(group)}


class Parsed(Exception):
    """Ends a command once it has its flags."""


def command_flags(command):
    """The flags from which a command writes its help: its own, and the settings."""
    with mock.patch("longrnn.cli.flags.help_page", return_value="") as help_page, contextlib.suppress(SystemExit):
        main([command, "--help"])
    _, kind, settings = help_page.call_args.args
    return [*flags_of(kind), *(flag for group in settings.values() for flag in group)]


def listed(page):
    """The first spelling of each flag that has an entry in a page of help."""
    return re.findall(r"^  (--[a-z-]+)", page, re.MULTILINE)


@pytest.mark.parametrize("command", COMMANDS)
def test_help_opens_with_an_example_and_help_all_has_every_flag_in_plain_words(cli, command, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    short, whole = cli(command, "--help"), cli(command, "--help-all")
    assert (short.status, whole.status) == (0, 0)
    assert cli(command, "a", "-h").out == short.out
    assert short.out.index(f"\n  longrnn {command}") < short.out.index("\n  --")
    assert len(short.out.splitlines()) <= 70
    assert max(map(len, whole.out.splitlines())) <= 80
    assert not re.search(r"None|[{}]|\b(STR|INT|FLOAT)\b|\(default", whole.out)

    flags = command_flags(command)
    assert sorted(listed(whole.out)) == sorted(flag.spellings[0] for flag in flags if not flag.is_positional)
    assert [flag.name for flag in flags if not flag.docstring] == []
    assert set(GUIDES[command].rare) <= {flag.name for flag in flags}
    more = len(listed(whole.out)) - len(listed(short.out))
    assert re.findall(r"--help-all` lists (\d+) more", short.out) == [str(more)] * bool(more)
    assert ("--verbose" in listed(short.out)) == (command not in ("export", "report"))


def test_training_shows_a_dozen_settings(cli):
    shown = [name.removeprefix("--").replace("-", "_") for name in listed(cli("train", "--help").out)]
    assert shown == ["out", "valid", "config", "verbose", *MAIN_SETTINGS]
    assert len(MAIN_SETTINGS) == 12


def test_a_new_flag_is_shown_with_its_default(capsys):
    @dataclass(frozen=True)
    class Louder(Tag):
        """Tag loudly."""

        volume: int = 11
        """How loud."""

    with pytest.raises(SystemExit):
        parse(Louder, "tag", ["--help"])
    assert re.search(r"--volume N +How loud. Default: 11.", capsys.readouterr().out)


@pytest.mark.parametrize("line", [line for guide in GUIDES.values() for line in guide.examples.values()])
def test_every_example_parses_and_its_settings_go_together(line, monkeypatch):
    def parse_only(*arguments, **keywords):
        raise Parsed(parse(*arguments, **keywords))

    parse = tyro.cli
    monkeypatch.setattr(tyro, "cli", parse_only)
    program, *arguments = shlex.split(line)
    with pytest.raises(Parsed) as parsed:
        main(arguments)
    flags = vars(parsed.value.args[0])
    groups = (flags[name] for name in GROUPS if isinstance(flags.get(name), dict))
    resolve({name: value for group in groups for name, value in group.items()}, None)
    assert program == "longrnn"
    assert flags.get("inputs") != []


def settings_that_tasks_choose():
    """The names that stand as keys in the code that chooses defaults."""
    trees = [ast.parse(path.read_text()) for path in PACKAGE.glob("tasks/**/*defaults*.py")]
    for path in [*PACKAGE.glob("tasks/*/task.py"), *PACKAGE.glob("labels/*.py")]:
        functions = (node for node in ast.walk(ast.parse(path.read_text())) if isinstance(node, ast.FunctionDef))
        trees += [function for function in functions if function.name == "defaults"]
    keys = []
    for node in (node for tree in trees for node in ast.walk(tree)):
        match node:
            case ast.Dict():
                keys += node.keys
            case ast.Subscript(ctx=ast.Store()):
                keys.append(node.slice)
            case ast.Call(func=ast.Attribute(attr="setdefault")):
                keys.append(node.args[0])
    return {key.value for key in keys if isinstance(key, ast.Constant)} & SETTINGS.keys() | {"task"}


def test_a_default_that_a_task_chooses_is_said_to_follow_and_all_others_are_shown():
    chosen = settings_that_tasks_choose()
    assert {"hidden_size", "stride", "lr", "unit", "forget_bias"} <= chosen
    for name, flag in SETTINGS.items():
        if name in chosen:
            assert "Default:" not in flag.help, name
            assert "By default it follows" in flag.help or name == "encoding", name
        elif flag.field.default is not None and flag.field.default is not False:
            assert "Default:" in flag.help, name


@pytest.mark.parametrize(
    ("fixture", "given"),
    [
        ("v1-tag", {}),
        ("v2-word-tags", {}),
        ("v2-spliced-genes", {}),
        ("v1-genes", {"task": "tag"}),
        ("v1-rows", {}),
        ("v1-rows", {"task": "regress", "target_columns": "heat"}),
        ("v1-lm", {"task": "lm", "unit": "byte"}),
        ("v1-words", {"task": "lm", "unit": "word"}),
        ("v1-seq2seq", {"task": "seq2seq"}),
    ],
)
def test_the_search_for_those_defaults_misses_none_that_real_data_changes(fixture, given):
    job = Job(given)
    job.read(sorted((FIXTURES / fixture).glob("data.*")), None, {})
    changed = {name for name, value in job.config.flat().items() if value != Config().flat()[name]}
    assert changed - given.keys()
    assert changed - given.keys() <= settings_that_tasks_choose()


@dataclass(frozen=True)
class Kinds:
    """A field of each type that a command has."""

    inputs: Annotated[list[str], tyro.conf.Positional]
    count: int = 1
    limit: int | None = None
    share: float | Literal["drift"] = 1.0
    length: int | Literal["full"] | None = None
    size: str | int | None = None
    text: str = ""
    file: Path | None = None
    names: tuple[str, ...] | None = None
    word: Literal["full", ","] = "full"
    mark: Literal[".", ","] | None = None
    answer: bool | None = None
    pair: bool = True
    switch: tyro.conf.FlagCreatePairsOff[bool] = False


@pytest.mark.parametrize(
    "line",
    [
        "a - --count -3 --limit None --share 1e-3 --length full --size 500 --text None --file None --names --mark ,",
        "a --count=3 --limit 0 --share drift --length 8 --size None --text= --file b --names None --answer False",
        "a --names b None 3 --word , --mark None --answer None --no-pair --switch",
        "--limit 3 --answer True -- a --help",
        *("a --count None", "a --limit 1.5", "a --share full", "a --word None", "a --mark x", "a --answer true"),
        *("a --no-switch", "a --limit"),
    ],
)
def test_values_are_taken_and_refused_as_tyro_alone_would(line):
    def outcome(call):
        try:
            return vars(call())
        except (SystemExit, LongRNNError):
            return "refused"

    arguments = line.split()
    plain = outcome(lambda: tyro.cli(Kinds, args=arguments))
    assert outcome(lambda: parse(Kinds, "tag", arguments)) == plain
    assert (plain == "refused") == (len(arguments) <= 3)
