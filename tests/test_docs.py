"""Today's manual is right, and programs that follow an earlier release's manual still work. Never edit one of those."""

import ast
import difflib
import functools
import inspect
import json
import pkgutil
import re
import runpy
import shlex
import sys
import textwrap
from importlib.util import find_spec
from pathlib import Path

import pytest

import longrnn
from longrnn.cli import COMMANDS
from longrnn.processes import hosts
from longrnn.tasks.classify.model import Classifier
from tests.stored import FIXTURES
from tests.support import TINY, metrics, toy_documents, write_files, write_jsonl

ROOT = Path(__file__).parents[1]
MANUALS = [*sorted(FIXTURES.glob("manual-*")), ROOT]


@functools.cache
def text_of(manual):
    return "\n".join(page.read_text() for page in [manual / "README.md", *manual.glob("docs/*.md")])


def examples(manual, page):
    found = re.findall(r"```python\n(.*?)```", (manual / page).read_text(), re.DOTALL)
    return [example for example in found if "import torch" not in example or find_spec("torch")]


def all_examples(page):
    """A page's examples in all manuals, each in its place, and once if it has not changed."""
    merged = []
    for later in (examples(manual, page) for manual in MANUALS):
        edits = difflib.SequenceMatcher(None, merged, later).get_opcodes()
        merged = [each for edit, a, b, c, d in edits for each in merged[a:b] + later[c:d] * (edit != "equal")]
    return merged


def scripts(name):
    """The `main` of each version of a script."""
    versions = {path.read_text(): path for path in (manual / "examples" / name for manual in MANUALS)}
    return [runpy.run_path(str(path)).get("main") for path in versions.values()]


@pytest.mark.slow
def test_the_python_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec("\n".join(all_examples("docs/python.md")), {})
    assert metrics(tmp_path / "runs" / "watched")


@pytest.mark.slow
@pytest.mark.parametrize("page", ["layers", "classifying", "experiments"])
def test_a_guides_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec("\n".join(examples(ROOT, f"docs/{page}.md")), {})
    assert list(tmp_path.glob("runs/*/model"))


@pytest.mark.slow
def test_the_readmes_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    train = longrnn.train
    monkeypatch.setattr(longrnn, "train", lambda *arguments, **settings: train(*arguments, **settings, steps=4))
    for part in ("train", "test"):
        write_jsonl(tmp_path / f"{part}.jsonl", toy_documents(40))
    exec("\n".join(all_examples("README.md")), {})
    assert [metrics(tmp_path / "runs" / name)[-1]["step"] for name in ("a", "own")] == [4, 4]


@pytest.mark.parametrize("manual", MANUALS[:-1], ids=lambda manual: manual.name)
def test_earlier_examples_of_serving_and_exporting_run(manual, tmp_path, monkeypatch):
    """The tests of those pages run today's examples, which covers earlier ones that are the same."""
    monkeypatch.chdir(tmp_path)
    pages = ("docs/serving.md", "docs/onnx.md")
    earlier, todays = ([each for page in pages for each in examples(of, page)] for of in (manual, ROOT))
    assert earlier
    if not set(earlier) <= set(todays):
        serving, exporting = (examples(manual, page) for page in pages)
        exec("\n".join([*serving, 'model.export("tagger.onnx")', *exporting]), {"__name__": "example"})


@pytest.mark.slow
def test_the_scripts_with_their_own_network_head_and_loss_run_and_learn(tmp_path):
    train, test = (write_jsonl(tmp_path / f"{n}.jsonl", toy_documents(200, n)) for n in range(2))
    assert all(classifier(train, test, 150) > 0.95 for classifier in scripts("own_classifier.py"))
    assert all(regression(150) < 0.3 for regression in scripts("own_regression.py"))
    assert scripts("own_network.py")


@pytest.mark.slow
def test_the_optuna_search_prunes(tmp_path, monkeypatch):
    train = longrnn.train
    monkeypatch.setattr(longrnn, "train", lambda *arguments, **settings: train(*arguments, **settings | TINY))
    data = write_jsonl(tmp_path / "a.jsonl", toy_documents(40))
    for number, search in enumerate(scripts("optuna_search.py")):
        runs = tmp_path / f"search-{number}"
        pruned = [trial for trial in search(data, runs, trials=4, steps=8).trials if trial.state.name == "PRUNED"]
        assert pruned
        assert all(metrics(runs / str(trial.number))[-1]["step"] == trial.last_step < 8 for trial in pruned)


@pytest.mark.parametrize(
    ("name", "lines"), [("own_classifier", 60), ("own_regression", 60), ("optuna_search", 30), ("own_layer", 40)]
)
def test_the_scripts_are_as_short_as_the_manual_says(name, lines):
    assert len((ROOT / "examples" / f"{name}.py").read_text().splitlines()) < lines


class Checked(Exception):
    """Ends a run once its settings are checked, before it looks for any other process."""


def test_every_command_line_is_parsed_and_lacks_only_its_files(cli, tmp_path, monkeypatch):
    def join(machine):
        machine.check_processes()
        raise Checked

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(hosts, "join", join)
    monkeypatch.setitem(sys.modules, "longrnn.processes.jax_cluster", None)  # so that nothing else can join any
    blocks = "\n".join(re.findall(r"```sh\n(.*?)```", "\n".join(map(text_of, MANUALS)), re.DOTALL))
    blocks = re.sub(r"\w+://", "memory://", blocks.replace("\\\n", ""))  # so that no bucket is looked for
    lines = set(re.findall(r"^(?:srun |.*\| )?longrnn (\w[^#<>|\n]*)", blocks, re.MULTILINE))
    assert {line.split()[0] for line in lines} == set(COMMANDS)
    for line in sorted(line for line in lines if not line.startswith("demo")):  # which needs no file
        try:
            result = cli(*shlex.split(line))
        except Checked:
            continue
        assert re.search("does not exist|[Nn]o such file|is not a (file|run folder)", result.err), (line, result.err)


UNLISTED = {
    "--help",
    "--help-all",
    "--gpus-per-node",
    "--gpu-bind",
    "--gpus-per-task",
    "--only",
    "--preload",
    "--no-header",
}
"""Those of help itself, those of other programs, and one that the first manual names though no release has had it."""


def test_every_flag_that_a_manual_names_exists(cli):
    helps = "\n".join(cli(command, "--help-all").out for command in COMMANDS)
    pages = [page for manual in MANUALS for page in [manual / "README.md", *manual.glob("docs/*.md")]]
    text = "\n".join(page.read_text() for page in pages if page.name != "results.md")
    ours = "\n".join(re.findall(r"`--[^`]*`|longrnn \w+ [^`\n]*", text))
    named = set(re.findall(r"(?<![\w-])--[a-z][a-z-]+\b(?!_)", ours))
    assert len(named) > 70 and named - set(re.findall(r"--[a-z-]+", helps)) - UNLISTED == set()


@pytest.mark.parametrize("manual", MANUALS, ids=lambda manual: "today" if manual == ROOT else manual.name)
def test_every_name_that_a_manual_shows_resolves(manual):
    text = text_of(manual)
    names = set(re.findall(r"(?<![\w/.])longrnn(?:\.\w+)+", text))
    for package, listed in re.findall(r"^from (longrnn\S*) import (.*)", text, re.MULTILINE):
        names |= {f"{package}.{name}" for name in listed.split(", ")}
    names -= {"longrnn.wings"}  # a group of entry points
    assert len(names) > 12
    for name in names:
        pkgutil.resolve_name(name)
    kinds = ("v1-tag", "v1-lm", "v1-seq2seq", "v2-spliced-genes", "with-corpus/regress")
    members = {name for kind in kinds for name in dir(longrnn.load(FIXTURES / kind / "run"))}
    members |= set(dir(Classifier))
    rows = re.findall(r"^\| `Model\.([^|]*)", text, re.MULTILINE)
    shown = {*re.findall(r"\b[Mm]odel\.(\w+)[(`]", text), *re.findall(r"\w+", " ".join(rows))}
    assert shown - members - {"json", "py", "safetensors"} == set()


def test_every_public_name_has_a_docstring_in_its_source():
    """`__doc__` would not do, since dataclasses and named tuples make one up."""

    def written(value):
        tree = ast.parse(textwrap.dedent(inspect.getsource(value)))
        return ast.get_docstring(tree if inspect.ismodule(value) else tree.body[0]) or ""

    packages = (longrnn, longrnn.data, longrnn.nn, longrnn.stitch)
    public = {name: getattr(package, name) for package in packages for name in package.__all__}
    assert [name for name, value in public.items() if len(written(value).split()) < 4] == []


def test_the_first_models_commands_run(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = (ROOT / "docs" / "first-model.md").read_text()
    record, commands = (re.findall(rf"```{kind}\n(.*?)```", page, re.DOTALL)[0] for kind in ("json", "sh"))
    write_files(tmp_path, {"train.jsonl": record, "test.jsonl": record, "new.txt": "Ada met Bob."})
    for line in commands.splitlines():
        brief = ["--steps", 40, "--batch-size", 1, "--bptt", 16] * ("train.jsonl" in line)
        assert cli(*line.split()[1:], *brief).status == 0, line
    assert json.loads((tmp_path / "tagged.jsonl").read_text())["spans"][1]["end"] == 11


def test_links_lead_to_pages_and_headings():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for target, anchor in re.findall(r"\]\((?!http)([^)#]+)#?([^)]*)\)", page.read_text()):
            assert (page.parent / target).exists(), (page, target)
            if anchor:
                headings = re.findall(r"^#+ (.*)", (page.parent / target).read_text(), re.MULTILINE)
                assert anchor in [heading.lower().replace(" ", "-") for heading in headings], (page, anchor)
