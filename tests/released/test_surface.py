"""Every name, parameter and flag of each release. `surface.py` made the lists: never remake one, but add new ones."""

import ast
import inspect
import json
import re
import textwrap
from pathlib import Path

import pytest
import tyro

from longrnn.cli import COMMANDS, main
from longrnn.config import GROUPS, Config
from tests.released import surface

POSITIONALS = {
    "demo": [],
    "export": ["a", "--out", "b"],
    "train": ["a", "--out", "b"],
    "tag": ["a", "b"],
    "eval": ["a", "b"],
    "translate": ["a", "b"],
}


@pytest.fixture(params=sorted(Path(__file__).parent.glob("*.json")), ids=lambda path: path.stem)
def released(request):
    """A release's surface, with the defaults that CHANGELOG.md says have changed."""
    found = json.loads(request.param.read_text())
    found["settings"]["dtype"] = "auto"
    for command in ("train", "plan"):
        found["flags"][f"{command} --dtype"][1] = "auto"
    return found


def breaks(old, new):
    """The ways in which a call that suited the parameters `old` may fail or change under `new`."""
    now = {name: (index, kind, default) for index, (name, kind, default) in enumerate(new)}
    for index, (name, kind, default) in enumerate(old):
        if kind.startswith("VAR_"):
            if kind not in [each[1] for each in new]:
                yield f"*{name} is gone"
        elif name not in now:
            yield f"{name} is gone"
        elif kind != "KEYWORD_ONLY" and now[name][:2] != (index, kind):
            yield f"{name} has moved"
        elif default not in (None, now[name][2]):
            yield f"{name} has another default"
    for name, kind, default in new:
        if default is None and not kind.startswith("VAR_") and name not in [each[0] for each in old]:
            yield f"{name} is required"


def test_a_call_that_would_break_is_noticed():
    def broken(function):
        return list(breaks(surface.parameters(lambda a, b=1, *, c=2, **more: 0), surface.parameters(function)))

    assert broken(lambda a=0, b=1, d=3, *, e=4, c=2, **rest: 0) == []
    assert broken(lambda a, *, b=1, c=3, d: 0) == [
        "b has moved",
        "c has another default",
        "*more is gone",
        "d is required",
    ]
    assert broken(lambda x=0, b=1, *, c=2, **more: 0) == ["a is gone"]


def test_every_released_name_takes_the_same_calls(released):
    now = surface.signatures()
    assert released["signatures"].keys() - now.keys() == set()
    faults = {name: list(breaks(old, now[name])) for name, old in released["signatures"].items() if old is not None}
    assert {name: found for name, found in faults.items() if found} == {}


def test_objects_keep_their_attributes(released):
    now = surface.attributes()
    assert [(kind, name) for kind, old in released["attributes"].items() for name in old if name not in now[kind]] == []


def test_every_released_setting_is_a_keyword_with_the_same_default(released):
    assert released["settings"].items() <= Config().flat().items()
    assert Config.of(released["settings"]) == Config()


def values_for(metavar):
    """Every choice that a flag's help lists, and a value of each other kind."""
    choices = [choice for group in re.findall(r"\{(.*?)\}", metavar) for choice in group.split(",")]
    choices = [choice for choice in choices if choice not in ("None", "[STR [STR ...]]")]
    return choices + (["3"] if re.search(r"\b[A-Z]{3,}", metavar) else [])


class Parsed(Exception):
    """Ends a command once it has its flags."""


@pytest.mark.parametrize("command", COMMANDS)
def test_every_released_flag_keeps_its_default_and_its_choices_and_sets_its_value(released, command, monkeypatch):
    old = {key.split()[1]: about for key, about in released["flags"].items() if key.split()[0] == command}
    now = surface.flags(command)
    assert {flag: now.get(flag, [None, None])[1] for flag in old} == {flag: about[1] for flag, about in old.items()}
    for flag, (metavar, _) in old.items():
        assert set(values_for(metavar)) <= set(values_for(now[flag][0])), flag

    def parse_only(*arguments, **keywords):
        raise Parsed(parse(*arguments, **keywords))

    parse = tyro.cli
    monkeypatch.setattr(tyro, "cli", parse_only)
    for negative in (False, True):
        given = {flag: values_for(about[0])[-1:] for flag, about in old.items() if flag.startswith("--no-") == negative}
        arguments = [word for flag, values in given.items() for word in (flag, *values)]
        with pytest.raises(Parsed) as parsed:
            main([command, *POSITIONALS.get(command, ["a"]), *arguments])
        found = vars(parsed.value.args[0])
        found = found | {
            name: value
            for group in GROUPS
            if isinstance(found.get(group), dict)
            for name, value in found[group].items()
        }
        for flag, values in given.items():
            value = found[flag.removeprefix("--").removeprefix("no-").replace("-", "_")]
            value = value[0] if isinstance(value, list | tuple) else value
            assert str(value).removesuffix(".0") == (values[0] if values else str(not negative)), flag


def test_every_public_name_has_a_docstring_in_its_source():
    """`__doc__` would not do, since dataclasses and named tuples make one up."""

    def written(value):
        tree = ast.parse(textwrap.dedent(inspect.getsource(value)))
        return ast.get_docstring(tree if inspect.ismodule(value) else tree.body[0]) or ""

    docstrings = {name: written(value) for name, value in surface.public_names().items()}
    assert [name for name, text in docstrings.items() if len(text.split()) < 4] == []
