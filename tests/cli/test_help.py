"""Each command's help, and the flags that it describes."""

import re
import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import pytest
import tyro

import longrnn
from longrnn import LongRNNError, registry
from longrnn.cli import COMMANDS
from longrnn.cli.flags import Command, Switch, parse
from longrnn.config import Config
from longrnn.settings import WingSettings, setting
from longrnn.wing import FileFormat, Wing

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.fixture(autouse=True)
def terminal(monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")


def entries(page):
    """The help of each flag in a page, by the flag's first spelling."""
    found = re.findall(r"(?m)^ {0,2}(--[a-z][a-z-]*)(.*(?:\n {4}.*)*)", page.replace("│", " "))
    return {name: " ".join(text.split()) for name, text in found}


@pytest.mark.parametrize("name", COMMANDS)
def test_help_opens_with_examples_that_parse_and_help_all_has_every_flag_in_plain_words(cli, name):
    short, whole = cli(name, "a", "-h"), cli(name, "--help-all")
    assert (short.status, whole.status) == (0, 0)
    assert len(short.out.splitlines()) <= 90
    assert not re.search(r"None|[{}]|\b(STR|INT|FLOAT)\b", whole.out)
    assert [flag for flag, text in entries(whole.out).items() if "." not in text.replace("...", "")] == []
    assert ("--help-all" in short.out) == (entries(short.out).keys() < entries(whole.out).keys())
    assert ("--verbose" in entries(short.out)) == (name not in ("export", "report"))

    examples = re.findall(rf"(?m)^  longrnn {name}(.*)", short.out)
    assert examples
    for line in examples:
        command = parse(registry.load(f"longrnn.cli.{COMMANDS[name][0]}"), name, shlex.split(line))
        for group, given in command.given.items():
            group.of(**given)


def test_training_shows_a_dozen_settings_and_has_flags_for_all(cli):
    assert len(entries(cli("train", "--help").out).keys() - {"--out", "--valid", "--config", "--verbose"}) == 12
    shown = entries(cli("train", "--help-all").out)
    assert shown.keys() >= {"--" + name.replace("_", "-") for name in Config().flat()}
    assert shown["--bptt"].startswith("N|full ") and shown["--seed"].endswith("(default: 0)")
    assert "lm continues a text" in shown["--task"] and "One of: auto, jsonl" in shown["--format"]


@pytest.mark.parametrize(("fixture", "given"), [("v1-tag", []), ("v1-lm", ["--task", "lm", "--unit", "byte"])])
def test_no_default_is_shown_that_the_data_then_changes(cli, fixture, given):
    shown = entries(cli("plan", "--help-all").out)
    data = sorted((FIXTURES / fixture).glob("data.*"))
    keywords = {flag.removeprefix("--"): value for flag, value in zip(given[::2], given[1::2], strict=True)}
    chosen = longrnn.plan(data, memory="1MiB", **keywords).settings
    changed = [name for name, value in Config().flat().items() if value not in (chosen[name], "auto")]
    assert len(changed) > 3
    assert [name for name in changed if "(default" in shown["--" + name.replace("_", "-")]] == []


@dataclass(frozen=True)
class Loudness(WingSettings):
    """How loud files are."""

    group = "reading"

    volume: int = setting(11, commands=("tag",))
    """How loud."""


LOUD = Wing(
    formats=(FileFormat("loud", read="nowhere:read"),),
    settings=(Loudness,),
    examples={"tag": {"Tag loudly": "longrnn tag run a.loud --volume 12"}},
)


@pytest.mark.parametrize("installed", [False, True])
def test_a_wing_from_outside_has_its_flags_choices_and_examples(cli, tmp_path, monkeypatch, installed):
    monkeypatch.setattr(registry, "_registered", [])
    assert "--volume" not in cli("tag", "--help-all").out
    if installed:
        install(tmp_path, monkeypatch, f"{__name__}:LOUD")
    else:
        longrnn.register(LOUD)
    page = cli("tag", "--help-all").out
    assert entries(page)["--volume"] == "N How loud. (default: 11)"
    assert "loud" in entries(page)["--format"] and "longrnn tag run a.loud" in page
    assert "--volume" not in cli("eval", "--help-all").out
    assert "model.json" in cli("tag", tmp_path, "a", "--format", "loud", "--volume", 3).err


def install(folder, monkeypatch, reference):
    (folder / "loud-1.dist-info").mkdir()
    (folder / "loud-1.dist-info" / "entry_points.txt").write_text(f"[longrnn.wings]\nloud = {reference}\n")
    monkeypatch.syspath_prepend(folder)


def test_an_installed_wing_that_does_not_load_is_named(cli, tmp_path, monkeypatch):
    install(tmp_path, monkeypatch, "nowhere:WING")
    result = cli("tag", "run", "a")
    assert result.status == 2 and "The wing nowhere:WING does not load" in result.err


@dataclass(frozen=True, kw_only=True)
class Kinds:
    """A field of each type that a command has."""

    inputs: tyro.conf.Positional[list[str]]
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
    switch: Switch = False


@dataclass(frozen=True, kw_only=True)
class Idle(Kinds, Command):
    """Do nothing."""

    examples = {}  # noqa: RUF012

    def run(self):
        pass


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
            return {name: value for name, value in vars(call()).items() if name != "given"}
        except (SystemExit, LongRNNError):
            return "refused"

    arguments = line.split()
    plain = outcome(lambda: tyro.cli(Kinds, args=arguments))
    assert outcome(lambda: parse(Idle, "tag", arguments)) == plain
    assert (plain == "refused") == (len(arguments) <= 3)
